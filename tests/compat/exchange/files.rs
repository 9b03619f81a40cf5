//! `cinnabar import` and `cinnabar export`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use fastrand::Rng;

use super::dataset::{self, Era, assert_same, assert_same_sequel};
use super::{SCARCE, assert_sound, filled_redis};
use crate::REDIS;
use crate::support::client::{Client, words};
use crate::support::process::{Server, wait_for};
use crate::support::{cinnabar, program, seed, stopped_cinnabar, variable};

pub const LOCAL: [&str; 4] = ["--bind", "127.0.0.1", "--save", ""];

fn tool(name: &str, file: &Path, directory: &Path, options: &str) -> Command {
    let mut command = Command::new(program());
    command.arg(name).arg(file).arg("--dir").arg(directory).args(options.split_whitespace());
    command
}

/// What it wrote to standard error, as an error if it failed.
fn run(name: &str, file: &Path, directory: &Path, options: &str) -> Result<String, String> {
    let output = tool(name, file, directory, options).output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {text}", output.status);
    if output.status.success() { Ok(text) } else { Err(text) }
}

fn saved(server: &Server) -> PathBuf {
    Client::connect(server.port).run("SAVE");
    server.directory().join("dump.rdb")
}

fn imported(file: &Path, options: &str) -> Server {
    let mut server = stopped_cinnabar(options);
    run("import", file, &server.directory(), options).unwrap();
    assert_sound(&server);
    server.start();
    server
}

pub fn loaded(program: &str, file: &Path) -> Server {
    let mut server = Server::new(program, &LOCAL);
    fs::copy(file, server.directory().join("dump.rdb")).unwrap();
    server.start();
    server
}

/// Returns a file that `redis-check-rdb` accepts, and what the export said.
fn exported(server: &Server, options: &str) -> (PathBuf, String) {
    let file = server.scratch().join("export.rdb");
    let said = run("export", &file, &server.directory(), options).unwrap();
    let check = Command::new("redis-check-rdb").arg(&file).output().unwrap();
    assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stdout));
    (file, said)
}

pub fn relative(name: &str) -> String {
    variable(name).unwrap_or_else(|| panic!("{name} is unset: use scripts/with relatives"))
}

/// A file of version 9 with no checksum.
fn snapshot(records: &[u8]) -> Vec<u8> {
    [b"REDIS0009", records, b"\xff\0\0\0\0\0\0\0\0"].concat()
}

#[test]
fn a_file_goes_from_redis_8_and_back() {
    let source = filled_redis("--maxmemory-policy allkeys-lfu");
    let mut server = imported(&saved(&source), SCARCE);
    server.kill();
    let back = loaded(REDIS, &exported(&server, SCARCE).0);
    assert_same(source.port, back.port, Era::Redis8);
    server.start();
    assert_same_sequel(source.port, server.port, Era::Redis8);
    for port in [server.port, back.port] {
        let mut client = Client::connect(port);
        assert_eq!(client.run("FCALL seven 0").integer(), 7);
        assert!(client.run("INFO keyspace").text().contains("expires=2,"));
    }
}

#[test]
fn a_file_from_redis_6_becomes_what_redis_8_makes_of_it() {
    let source = Server::started(relative("OLD_REDIS_SERVER"), &LOCAL);
    dataset::fill(source.port, Era::Redis6);
    let file = saved(&source);
    let (reference, server) = (loaded(REDIS, &file), imported(&file, ""));
    assert_same(reference.port, server.port, Era::Redis8);
}

#[test]
fn a_file_goes_from_valkey_and_back() {
    let valkey = relative("VALKEY_SERVER");
    let source = Server::started(&valkey, &LOCAL);
    dataset::fill(source.port, Era::Valkey9);
    let mut server = imported(&saved(&source), "");
    assert_same(source.port, server.port, Era::Valkey9);
    let mut clients = [source.port, server.port].map(Client::connect);
    let payload = clients[0].run("DUMP timedhash");
    clients[1].call(&[&b"RESTORE"[..], b"again", b"0", payload.bytes()]);
    assert_eq!(clients[1].run("HPEXPIRETIME again FIELDS 1 b").to_string(), "[4000000000009]");
    // Valkey has its own form for the deadlines of fields, and reads no version that has Redis's.
    clients.iter_mut().for_each(|client| _ = client.run("DEL hash timedhash again"));
    server.kill();
    let back = loaded(&valkey, &exported(&server, "").0);
    assert_same(source.port, back.port, Era::Valkey9);
}

#[test]
fn bloom_filters_move_between_cinnabars_and_are_never_dropped_unannounced() {
    let mut server = cinnabar("");
    let mut client = Client::connect(server.port);
    client.pipeline((0..500).map(|n| words(&format!("BF.ADD seen {n}"))));
    client.run("SET k v");
    let payload = client.run("DUMP seen");
    server.kill();
    let (file, said) = exported(&server, "");
    assert!(said.contains("Redis will refuse this file for its 1 Bloom filters"), "{said}");
    let copy = imported(&file, "");
    let mut client = Client::connect(copy.port);
    client.call(&[&b"RESTORE"[..], b"again", b"0", payload.bytes()]);
    assert_eq!(client.run("DUMP again"), payload);
    let found = client.pipeline((0..500).map(|n| words(&format!("BF.EXISTS seen {n}"))));
    assert!(found.iter().all(|reply| reply.integer() == 1));

    let (file, said) = exported(&server, "--without-bloom-filters");
    assert!(said.contains("left out 1 Bloom filters"), "{said}");
    let back = loaded(REDIS, &file);
    assert_eq!(Client::connect(back.port).run("KEYS *").to_string(), r#"["k"]"#);
}

#[test]
fn imported_deadlines_are_acted_on() {
    let scratch = tempfile::tempdir().unwrap();
    let (file, now) = (scratch.path().join("dump.rdb"), std::time::UNIX_EPOCH.elapsed().unwrap());
    let soon = (now.as_millis() as u64 + 1500).to_le_bytes();
    let records: [&[u8]; _] = [
        b"\xf7\x81\0\0\0\0\0\0\0\x01\x02\x02\x05\x01x\0",
        b"\xfd\x01\0\0\0\x02\x04gone\x01\x01a\x01\x05empty\0\0\x04kept\x01v\xfc",
        &soon,
        b"\0\x04soon\x01v\x18\x04hash",
        &soon,
        b"\x01\x01\x01f\x01v",
    ];
    fs::write(&file, snapshot(&records.concat())).unwrap();
    let server = imported(&file, "");
    let mut client = Client::connect(server.port);
    wait_for("the keys to expire", || (client.run("DBSIZE").integer() == 1).then_some(()));
    assert_eq!(client.run("KEYS *").to_string(), r#"["kept"]"#);
}

#[test]
fn a_bad_file_is_explained_and_changes_nothing() {
    let (source, mut server) = (filled_redis(""), cinnabar(""));
    let mut client = Client::connect(server.port);
    client.run("SET old value");
    client.call(&[
        "FUNCTION",
        "LOAD",
        "#!lua name=old\nredis.register_function('f', function() end)",
    ]);
    let (good, directory) = (saved(&source), server.directory());
    assert!(run("import", &good, &directory, "--replace").unwrap_err().contains("in use"));
    server.kill();
    assert!(run("import", &good, &directory, "").unwrap_err().contains("has data already"));

    let whole = fs::read(&good).unwrap();
    let members = (0..600).flat_map(|n| format!("\x03{:03}", n % 599).into_bytes());
    let large_set = [b"\x02\x01s\x42\x58".to_vec(), members.collect()].concat();
    let mut cases = vec![
        (b"*1\r\n$4\r\nPING\r\n".to_vec(), "not an RDB file"),
        (b"REDIS0015".to_vec(), "version 15 is unsupported"),
        (
            snapshot(b"\x1c\x01k\x01"),
            r#"at offset 12, in the key "k" (array, database 0): type 28"#,
        ),
        (snapshot(b"\x07\x01k\x81\0\0\0\0\0\0\0\x01\0"), "module type AAAAAAAAA is unsupported"),
        (snapshot(b"\xfe\x10\0\x01k\x01v"), "database 16): Cinnabar has only 16 databases"),
        (snapshot(b"\0\x01k\x01v\0\x01k\x01w"), r#"the key "k" is there twice"#),
        (snapshot(&large_set), r#"the key "s" has the same member twice"#),
        (snapshot(b"\xf5\x0f#!lua name=a\n(("), "in a function library"),
        ([&whole[..], b"*1\r\n"].concat(), "more follows the snapshot"),
        ([&whole[..whole.len() - 8], b"12345678"].concat(), "checksum is wrong"),
    ];
    let mut random = Rng::with_seed(seed());
    for _ in 0..6 {
        let (mut flipped, at) = (whole.clone(), random.usize(9..whole.len()));
        flipped[at] ^= 1 << random.u8(..8);
        cases.extend([(whole[..at].to_vec(), "truncated"), (flipped, "at offset")]);
    }
    let (file, missing) = (server.scratch().join("bad.rdb"), server.scratch().join("missing"));
    for (bytes, cause) in cases {
        fs::write(&file, bytes).unwrap();
        let said = run("import", &file, &directory, "--replace").unwrap_err();
        assert!(said.contains(cause), "{said}");
    }
    run("import", &file, &missing, "").unwrap_err();
    assert!(run("export", &file, &missing, "").unwrap_err().contains("not a data directory"));
    assert!(!missing.exists());

    // A pipe holds little, so the import has read nearly all of this when it is killed.
    let mut import = tool("import", "-".as_ref(), &directory, &format!("--replace {SCARCE}"));
    let mut import = import.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    import.stdin.as_mut().unwrap().write_all(&whole[..whole.len() - 1]).unwrap();
    import.kill().unwrap();
    import.wait().unwrap();
    server.start();
    let mut client = Client::connect(server.port);
    assert_eq!(client.run("KEYS *").to_string(), r#"["old"]"#);
    client.run("FCALL f 0");

    server.kill();
    run("import", &good, &directory, "--replace").unwrap();
    server.start();
    assert_same(source.port, server.port, Era::Redis8);
    assert!(Client::connect(server.port).call(&["FCALL", "f", "0"]).is_error());
}
