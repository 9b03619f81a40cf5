//! Replication between Cinnabars.

mod chaos;
mod following;
mod roles;

use crate::support::cinnabar;
use crate::support::client::{Client, Reply, words};
use crate::support::process::{Server, wait_for};

/// A replica of the server at `port`, in step with it.
fn replica_of(port: u16, options: &str) -> Server {
    let replica = cinnabar(&format!("--replicaof 127.0.0.1 {port} {options}"));
    Client::connect(replica.port).await_info("master_link_status", "up");
    replica
}

/// Waits until the replica has all that the primary has.
fn catch_up(primary: &Server, replica: &Server) {
    let mut clients = [primary.port, replica.port].map(Client::connect);
    wait_for("the replica to catch up", || {
        let [ahead, behind] = clients
            .each_mut()
            .map(|it| ["master_replid", "master_repl_offset"].map(|name| it.info(name)));
        let is_linked = clients[1].info("master_link_status").is_some_and(|it| it == "up");
        (is_linked
            && ahead[1] == behind[1]
            && (ahead[0] == behind[0] || clients[0].info("master_replid2") == behind[0]))
            .then_some(())
    });
}

/// Full syncs, and partial ones.
fn syncs(primary: &Server) -> [u64; 2] {
    let mut client = Client::connect(primary.port);
    ["sync_full", "sync_partial_ok"].map(|name| crate::operating::figure(&mut client, name))
}

/// Each key's name, deadline and serialized value, and the functions.
fn contents(server: &Server) -> Vec<(String, Vec<Reply>)> {
    let mut client = Client::connect(server.port);
    let mut all = vec![("functions".into(), vec![client.run("FUNCTION DUMP")])];
    for database in 0..3 {
        client.run(&format!("SELECT {database}"));
        for name in client.run("KEYS *").items().iter().map(Reply::text) {
            let facts =
                client.pipeline(["PEXPIRETIME", "DUMP"].map(|it| words(&format!("{it} {name}"))));
            all.push((format!("{database} {name}"), facts));
        }
    }
    all
}

#[track_caller]
fn assert_same(primary: &Server, replica: &Server) {
    catch_up(primary, replica);
    let (expected, actual) = (contents(primary), contents(replica));
    let names = |all: &[(String, _)]| Vec::from_iter(all.iter().map(|(name, _)| name.clone()));
    assert_eq!(names(&expected), names(&actual));
    for (expected, actual) in expected.iter().zip(&actual) {
        assert!(expected == actual, "{} differs", expected.0);
    }
}

#[track_caller]
fn refusal(client: &mut Client, line: &str) -> String {
    let reply = client.call(&words(line));
    assert!(reply.is_error(), "{line}: {reply}");
    reply.text()
}
