use super::declarations::Setting;
use super::*;

const EXAMPLE: &str = include_str!("../../config/cinnabar.conf");

fn from_file(bytes: impl AsRef<[u8]>) -> Result<Settings, String> {
    let mut settings = Settings::default();
    settings.read_lines(bytes.as_ref(), 0).map(|()| settings)
}

fn from_words(line: &str) -> Result<Settings, String> {
    match from_command_line(line.split(' '))? {
        Invocation::Run(settings) => Ok(*settings),
        Invocation::Print(text) => panic!("{line} printed {text}"),
    }
}

#[test]
fn the_example_file_has_every_setting_at_its_default() {
    assert_eq!(from_file(EXAMPLE), Ok(Settings::default()));
    for Setting { name, .. } in declarations::all() {
        let sets = |line: &str| line.trim_start_matches("# ").split(' ').next() == Some(name);
        assert!(EXAMPLE.lines().any(sets), "{name}");
    }
}

#[test]
fn what_is_shown_reads_back() {
    let settings = from_words(
        "--bind * -::* --port 1 --dir /d --maxmemory 2GB --appendfsync no --io-threads 77 \
         --maxclients 5 --loglevel nothing --logfile l --enable-debug-command yes \
         --packed-max-bytes=1k",
    )
    .unwrap();
    assert_eq!((settings.maxmemory, settings.packed_max_bytes), (2 << 30, 1000));
    let lines = settings.entries().map(|(name, value)| format!("{name} {value:?}\n"));
    assert_eq!(from_file(lines.collect::<String>()), Ok(settings));
}

#[test]
fn an_untidy_file_reads_like_a_clean_one() {
    let clean = from_words("--port 7000 --appendfsync always --dir Données");
    assert!(clean.is_ok());
    let text = "\u{feff}PORT\t7000 \r\n\r\n  # it's\r\n AppendFsync 'ALWAYS'\r\ndir \"Données\"";
    assert_eq!(from_file(text), clean);
    assert_eq!(
        from_file(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        clean
    );
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (line, cause) in [
        (&b"colour red"[..], "unknown setting 'colour'"),
        (b"port", "port needs a value"),
        (b"port 1 2", "invalid port '1 2': expected one value"),
        (b"port 65536", "invalid port '65536': expected a number from 0 to 65535"),
        (b"maxmemory 1.5gb", "invalid maxmemory '1.5gb': expected a whole number"),
        (b"maxmemory 99999999999999gb", "invalid maxmemory"),
        (b"maxmemory 1m", "invalid maxmemory '1m': expected at least 1mb"),
        (b"bind ::1 nowhere", "invalid bind '::1 nowhere': 'nowhere' is not an IP address"),
        (b"save often", "invalid save 'often': expected numbers"),
        (b"maxmemroy 1gb", "unknown setting 'maxmemroy' (did you mean maxmemory?)"),
        (b"port 1 # one", "invalid port '1 # one': a comment must have a line to itself"),
        (b"# old Mac\rport 1", "a carriage return without a line feed"),
        (b"rename-command FLUSHALL \"\"", "rename-command cannot be honoured"),
        (b"SlaveOf 10.0.0.1:6379", "invalid replicaof '10.0.0.1:6379': expected a host and a port"),
        (b"cluster-etcd 10.0.0.5:2379", "invalid cluster-etcd: expected URLs such as"),
        (b"cluster-etcd http://ann:secret@host", "invalid cluster-etcd: a password belongs"),
        (b"loadmodule a.so", "loadmodule cannot be honoured"),
        (b"include /no/such.conf", "cannot read /no/such.conf"),
        (b"dir \"a", "unbalanced quotes"),
        (b"dir caf\xe9", "not valid UTF-8"),
    ] {
        let error = from_file([b"# caf\xe9\n\n", line].concat()).unwrap_err();
        assert!(error.starts_with(&format!("line 3: {cause}")), "{error}");
    }
}

#[test]
fn stray_arguments_are_refused() {
    assert_eq!(from_words("-p 1"), Err("unexpected argument '-p' (see --help)".into()));
    assert_eq!(from_words("a.conf b"), Err("unexpected argument 'b' (see --help)".into()));
    assert_eq!(from_words("--dir --port 1"), Err("dir needs a value".into()));
    assert!(from_words("/no/such.conf").unwrap_err().starts_with("cannot read /no/such.conf"));
}

#[test]
fn settings_of_redis_that_mean_nothing_are_named() {
    let text = "hz 5\nsave 60 1\nsave 9 9\nappendonly no\ncluster-enabled no\ndaemonize no";
    let mut settings = from_file(text).unwrap();
    assert_eq!(settings.without_effect(), ["appendonly", "hz", "save"]);
    assert_eq!(settings.change("appendonly", "yes"), Ok(()));
    assert!(settings.change("appendonly", "no").is_err() && settings.change("hz", "5").is_err());
}

#[test]
fn includes_are_read_in_order_and_a_cycle_ends() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    let write = |name, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("b.conf", "port 2");
    write("a.conf", "port 1\nmaxclients 1");
    write("c.old", &format!("include {path}/c.old"));
    let settings = from_file(format!("maxclients 9\ninclude {path}/*.conf")).unwrap();
    assert_eq!((settings.port, settings.maxclients), (2, 1));
    assert!(from_file(format!("include {path}/c.old")).unwrap_err().ends_with("in a cycle"));

    let text = format!("port 9\ninclude {path}/b.conf\n");
    let rewritten =
        from_words("--port 3").unwrap().rewritten(text.as_bytes(), |_: &_| Ok(None)).unwrap();
    let expected = format!("include {path}/b.conf\n\n# Added by CONFIG REWRITE\nport 3\n");
    assert_eq!(String::from_utf8(rewritten).unwrap(), expected);
}

#[test]
fn a_rewrite_touches_only_what_differs() {
    let old = b"# caf\xe9\r\nPort 1\r\nhz 5\r\n maxmemory  1GB\r\nport 2\r\n# end";
    let mut settings = from_file(old).unwrap();
    assert_eq!(settings.rewritten(old, |_: &_| Ok(None)).unwrap(), old);
    (settings.port, settings.maxclients) = (3, 4);
    let new = b"# caf\xe9\r\nport 3\r\nhz 5\r\n maxmemory  1GB\r\n# end\r\n\
        \r\n# Added by CONFIG REWRITE\r\nmaxclients 4\r\n";
    assert_eq!(settings.rewritten(old, |_: &_| Ok(None)).unwrap(), new);
}

#[test]
fn any_text_survives_a_rewrite() {
    for text in ["a\nport 1", "\"", "it's", "\\x41", " #", "\r\0\u{fffd}é\u{2028}\u{a0}"] {
        let settings = Settings { logfile: Some(text.into()), ..Settings::default() };
        assert_eq!(from_file(settings.rewritten(b"", |_: &_| Ok(None)).unwrap()), Ok(settings));
    }
}
