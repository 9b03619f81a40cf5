//! Real Sentinels, configured as in `config/`, replace a primary that is killed under load.

use std::fs;
use std::process::Command;

use crate::REDIS;
use crate::clients::run_against;
use crate::support::client::Client;
use crate::support::process::{Server, wait_for};
use crate::support::stopped_cinnabar;

const EXAMPLE: &str = include_str!("../../../config/sentinel.conf");
/// The shortest `down-after-milliseconds` that Sentinel's pings allow, with room for a busy machine.
const DETECTION: &str = "2000";

/// Starts a server with a config file, which Sentinel has it rewrite.
fn configured(mut server: Server, text: &str) -> Server {
    let file = server.scratch().join("server.conf");
    fs::write(&file, text).unwrap();
    server.arguments.insert(0, file.into());
    server.start();
    server
}

#[test]
fn writes_resume_nothing_confirmed_is_lost_and_the_old_primary_rejoins() {
    let mut primary = configured(stopped_cinnabar(""), "");
    let replica =
        configured(stopped_cinnabar(""), &format!("replicaof 127.0.0.1 {}\n", primary.port));
    assert_eq!(Client::connect(primary.port).run("WAIT 1 0").integer(), 1);
    let text = EXAMPLE
        .replace(" 6379 ", &format!(" {} ", primary.port))
        .replace("cinnabar 5000", &format!("cinnabar {DETECTION}"));
    let sentinels = [0; 3].map(|_| configured(Server::new(REDIS, &["--sentinel"]), &text));
    for mut sentinel in sentinels.iter().map(|it| Client::connect(it.port)) {
        wait_for("the Sentinels to find each other and the replica", || {
            let facts = sentinel.info("master0")?;
            facts.ends_with("slaves=1,sentinels=3").then_some(())
        });
    }

    let mut python = Command::new("python");
    python.arg("tests/clients/python/test_sentinel.py").env("DETECTION_MILLISECONDS", DETECTION);
    run_against(&sentinels[0], python.env("PRIMARY_PID", primary.pid().to_string()));

    primary.wait();
    primary.start();
    let mut new = Client::connect(replica.port);
    assert_eq!(new.run("WAIT 1 0").integer(), 1);
    let mut old = Client::connect(primary.port);
    assert_eq!(old.info("master_port"), Some(replica.port.to_string()));
    assert!(old.run("LRANGE writes 0 -1") == new.run("LRANGE writes 0 -1"));
}
