//! The TLS port, with certificates that each test makes.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
};

use crate::access::{ask, await_blocked};
use crate::support::certificates::{Authority, Credentials};
use crate::support::client::{Client, encode};
use crate::support::process::{Server, free_port, wait_for};
use crate::support::stopped_cinnabar;

type Stream = StreamOwned<ClientConnection, TcpStream>;

struct Site {
    server: Server,
    port: u16,
    authority: Authority,
}

impl Site {
    fn stopped(options: &str) -> Self {
        let port = free_port();
        let mut server = stopped_cinnabar(&format!("--tls-port {port} {options}"));
        for name in ["cert", "key", "ca-cert"] {
            let path = server.scratch().join(name);
            server.arguments.extend([format!("--tls-{name}-file").into(), path.into()]);
        }
        let site = Self { server, port, authority: Authority::new() };
        site.write_files();
        site
    }

    fn started(options: &str) -> Self {
        let mut site = Self::stopped(options);
        site.server.start();
        site
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.server.scratch().join(name), bytes).unwrap();
    }

    fn write_files(&self) {
        let (certificate, key) = self.authority.issue("localhost");
        // As an editor on Windows would save it.
        self.write("cert", format!("\u{feff}{}", certificate.pem().replace('\n', "\r\n")));
        self.write("key", key.serialize_pem());
        self.write("ca-cert", self.authority.0.pem());
    }

    fn socket(&self) -> TcpStream {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap()
    }

    fn connect(
        &self,
        version: &'static SupportedProtocolVersion,
        own: Option<Credentials>,
    ) -> Stream {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.0.der().clone()).unwrap();
        #[expect(deprecated, reason = "it is the provider that the server has")]
        let provider = tokio_rustls::rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder =
            builder.with_protocol_versions(&[version]).unwrap().with_root_certificates(roots);
        let configuration = match own {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
                builder.with_client_auth_cert(vec![certificate.der().clone()], key).unwrap()
            }
        };
        let session =
            ClientConnection::new(Arc::new(configuration), "localhost".try_into().unwrap());
        StreamOwned::new(session.unwrap(), self.socket())
    }
}

/// Succeeds only if the server ends the session in good order.
fn converse(mut stream: Stream, requests: &[u8]) -> io::Result<String> {
    let mut answer = String::new();
    stream.write_all(&[requests, b"QUIT\r\n"].concat())?;
    stream.read_to_string(&mut answer).map(|_| answer)
}

#[test]
fn large_requests_and_replies_pass_in_both_versions() {
    let site = Site::started("--tls-auth-clients no");
    let (value, mut requests) = (crate::noise(1, 3 << 20), Vec::new());
    encode(&["SET", "k", &value], &mut requests);
    requests.extend(b"GET k\r\nGET k\r\n");
    requests.extend(b"PING\r\n".repeat(5000));
    let bulk = format!("${}\r\n{value}\r\n", value.len());
    let expected = format!("+OK\r\n{bulk}{bulk}{}+OK\r\n", "+PONG\r\n".repeat(5000));
    for version in [&TLS12, &TLS13] {
        assert!(converse(site.connect(version, None), &requests).unwrap() == expected);
    }
    // No later request pushes this reply out, and the socket is full before it is read.
    let (mut stream, mut answer) = (site.connect(&TLS13, None), vec![0; 4 * bulk.len()]);
    stream.write_all(&b"GET k\r\n".repeat(4)).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    stream.read_exact(&mut answer).unwrap();
    assert!(answer == bulk.repeat(4).as_bytes());
}

#[test]
fn blocked_clients_are_served_and_one_that_has_gone_takes_nothing() {
    let site = Site::started("--tls-auth-clients no");
    let mut admin = Client::connect(site.server.port);
    let [gone, waiter] = [1, 2].map(|count| {
        let mut stream = site.connect(&TLS13, None);
        stream.write_all(b"BLPOP queue 0\r\n").unwrap();
        await_blocked(&mut admin, count);
        stream
    });
    drop(gone);
    admin.run("RPUSH queue job");
    assert_eq!(converse(waiter, b"").unwrap(), "*2\r\n$5\r\nqueue\r\n$3\r\njob\r\n+OK\r\n");
}

#[test]
fn client_certificates_are_checked_as_configured() {
    for (policy, expected) in
        [("yes", [true, false, false]), ("optional", [true, true, false]), ("no", [true; 3])]
    {
        let site = Site::started(&format!("--tls-auth-clients {policy}"));
        let offers = [Some(site.authority.issue("ann")), None, Some(Authority::new().issue("ann"))];
        let served = offers.map(|own| converse(site.connect(&TLS13, own), b"").is_ok());
        assert_eq!(served, expected, "{policy}");
    }
}

#[test]
fn a_certificate_can_name_its_user() {
    let site = Site::started(
        "--tls-auth-clients-user CN --requirepass pw --user ann on +@all --user bob off +@all",
    );
    let whoami = |name| {
        converse(site.connect(&TLS13, Some(site.authority.issue(name))), b"ACL WHOAMI\r\n").unwrap()
    };
    assert_eq!(whoami("ann"), "$3\r\nann\r\n+OK\r\n");
    assert!(whoami("bob").starts_with("-NOAUTH") && whoami("cy").starts_with("-NOAUTH"));
    let mut admin = Client::connect(site.server.port);
    admin.run("AUTH pw");
    assert_eq!(ask(&mut admin, "ACL LOG").matches("tls-cert").count(), 2);
}

#[test]
fn only_a_timely_handshake_of_an_allowed_kind_gets_in() {
    let site = Site::started(
        "--tls-auth-clients no --tls-handshake-timeout 1 --tls-protocols TLSv1.3 \
         --tls-ciphersuites TLS_CHACHA20_POLY1305_SHA256",
    );
    let (mut silent, mut plain) = (site.socket(), site.socket());
    plain.write_all(b"SET k v\r\n").unwrap();
    assert!(converse(site.connect(&TLS12, None), b"").is_err());
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    let mut stream = site.connect(&TLS13, None);
    stream.flush().unwrap();
    let suite = stream.conn.negotiated_cipher_suite().unwrap().suite();
    assert_eq!(suite.as_str(), Some("TLS13_CHACHA20_POLY1305_SHA256"));
    assert_eq!(converse(stream, b"EXISTS k\r\n").unwrap(), ":0\r\n+OK\r\n");
}

#[test]
fn a_hangup_reads_the_certificates_again_unless_they_are_bad() {
    let mut site = Site::started("--tls-auth-clients no");
    let hang_up = |site: &Site, message: &str| {
        kill_process(Pid::from_raw(site.server.pid().cast_signed()).unwrap(), Signal::HUP).unwrap();
        wait_for(message, || site.server.output().contains(message).then_some(()));
        converse(site.connect(&TLS13, None), b"").unwrap();
    };
    site.write("key", "");
    hang_up(&site, "keeping the old TLS certificates");
    site.authority = Authority::new();
    site.write_files();
    hang_up(&site, "read the TLS certificates again");
}

#[test]
fn a_bad_file_stops_the_start_with_its_cause() {
    let mut site = Site::stopped("");
    let (certificate, key) = site.authority.issue("other");
    let (pem, key) = (certificate.pem(), key.serialize_pem());
    let nonsense =
        |kind| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n").into_bytes();
    for (name, bytes, cause) in [
        ("cert", certificate.der().to_vec(), "holds no certificate in PEM form"),
        ("cert", pem[..200].into(), "is damaged"),
        ("cert", nonsense("CERTIFICATE"), "holds no usable X.509 v3 certificate"),
        ("key", pem.clone().into(), "holds no private key"),
        ("key", key.clone().into(), "is not the key of the first certificate"),
        ("key", nonsense("ENCRYPTED PRIVATE KEY"), "is encrypted"),
        ("key", nonsense("PRIVATE KEY"), "holds no usable key"),
        ("ca-cert", Vec::new(), "holds no certificate"),
    ] {
        site.write_files();
        site.write(name, bytes);
        let (error, path) =
            (site.server.try_start().unwrap_err(), site.server.scratch().join(name));
        assert!(error.contains(&format!("tls-{name}-file {} {cause}", path.display())), "{error}");
    }
}

#[test]
fn a_replica_follows_only_a_primary_whose_authority_it_trusts() {
    let site = Site::started("");
    let mut writer = Client::connect(site.server.port);
    writer.call(&["SET", "large", &crate::noise(1, 3 << 20)]);
    site.write("stranger", Authority::new().0.pem());
    for (authority, is_trusted) in [("stranger", false), ("ca-cert", true)] {
        let mut replica =
            stopped_cinnabar(&format!("--tls-replication yes --replicaof 127.0.0.1 {}", site.port));
        for (setting, file) in
            [("client-cert", "cert"), ("client-key", "key"), ("ca-cert", authority)]
        {
            let path = site.server.scratch().join(file);
            replica.arguments.extend([format!("--tls-{setting}-file").into(), path.into()]);
        }
        replica.start();
        let mut reader = Client::connect(replica.port);
        if is_trusted {
            writer.run("APPEND large x");
            assert_eq!(writer.run("WAIT 1 0").integer(), 1);
            assert_eq!(reader.run("STRLEN large").integer(), (3 << 20) + 1);
        } else {
            let error = wait_for("an error", || reader.info("master_link_error"));
            assert!(error.contains("certificate"), "{error}");
        }
    }
}
