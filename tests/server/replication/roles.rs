//! Waiting for replicas, and changing places with them.

use std::fs;

use super::{assert_same, catch_up, refusal, replica_of, syncs};
use crate::access::await_blocked;
use crate::operating::assert_sound;
use crate::support::client::{Client, words};
use crate::support::process::{Server, wait_for};
use crate::support::relay::Relay;
use crate::support::{cinnabar, stopped_cinnabar};

/// A primary, and a replica that reaches it through the relay.
fn relayed_pair() -> (Server, Relay, Server) {
    let primary = cinnabar("");
    let relay = Relay::to(primary.port);
    let replica = replica_of(relay.port, "");
    assert_eq!(Client::connect(primary.port).run("WAIT 1 0").integer(), 1);
    (primary, relay, replica)
}

fn follow(replica: &Server, primary: &Server) {
    Client::connect(replica.port).run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
}

#[test]
fn waits_count_only_the_replicas_that_have_the_write() {
    let (primary, relay, replica) = relayed_pair();
    let mut client = Client::connect(primary.port);
    relay.stall(true);
    client.run("SET key value");
    assert_eq!(client.run("WAIT 1 50").integer(), 0);
    assert_eq!(client.run("WAITAOF 1 1 50").to_string(), "[1, 0]");
    relay.stall(false);
    assert_eq!(client.run("WAITAOF 1 1 0").to_string(), "[1, 1]");
    assert_eq!(client.run("WAIT 2 50").integer(), 1);
    let mut other = Client::connect(replica.port);
    assert_eq!(other.run("GET key").text(), "value");
    assert!(refusal(&mut other, "WAIT 0 0").contains("replica instances"));

    let offset = client.info("master_repl_offset").unwrap();
    let expected =
        format!(r#"["master", {offset}, [["127.0.0.1", "{}", "{offset}"]]]"#, replica.port);
    assert_eq!(client.run("ROLE").to_string(), expected);
    let expected = format!(r#"["slave", "127.0.0.1", {}, "connected", {offset}]"#, relay.port);
    assert_eq!(other.run("ROLE").to_string(), expected);
}

#[test]
fn writes_need_enough_replicas() {
    let primary = cinnabar("--min-replicas-to-write 1");
    let mut client = Client::connect(primary.port);
    let mut is_refused = |request: &[&str]| client.call(request).to_string().contains("NOREPLICAS");
    assert!(is_refused(&["SET", "key", "value"]));
    assert!(is_refused(&["EVAL", "return redis.call('SET', 'key', 1)", "0"]));
    assert!(!is_refused(&["GET", "key"]));
    let replica = replica_of(primary.port, "");
    wait_for("writes to be taken", || (!is_refused(&["SET", "key", "value"])).then_some(()));
    drop(replica);
    wait_for("writes to be refused", || is_refused(&["SET", "key", "value"]).then_some(()));
}

#[test]
fn a_failover_loses_nothing_and_copies_nothing() {
    let (primary, relay, replica) = relayed_pair();
    let sibling = replica_of(primary.port, "");
    let [mut admin, mut writer, mut waiter] = [primary.port; 3].map(Client::connect);
    waiter.queue(&words("BLPOP queue 0"));
    waiter.flush().unwrap();
    await_blocked(&mut admin, 1);
    relay.stall(true);
    admin.run("SET before value");
    admin.run(&format!("FAILOVER TO 127.0.0.1 {}", replica.port));
    assert_eq!(admin.info("master_failover_state").unwrap(), "waiting-for-sync");
    writer.queue(&words("SET during value"));
    writer.flush().unwrap();
    relay.stall(false);
    assert!(writer.receive().unwrap().text().starts_with("READONLY"));
    assert!(waiter.receive().unwrap().text().starts_with("UNBLOCKED"));

    let mut successor = Client::connect(replica.port);
    successor.run("SET after value");
    assert_eq!(successor.run("MGET before during").to_string(), r#"["value", $-1]"#);
    follow(&sibling, &replica);
    assert_same(&replica, &primary);
    assert_same(&replica, &sibling);
    assert_eq!(syncs(&replica), [0, 2]);
}

#[test]
fn a_failover_that_times_out_or_is_aborted_gives_writes_back() {
    let (primary, relay, replica) = relayed_pair();
    let mut client = Client::connect(primary.port);
    relay.stall(true);
    client.pipeline(["SET a 1", "FAILOVER TIMEOUT 50", "SET b 2", "FAILOVER"].map(words));
    assert!(refusal(&mut client, "REPLICAOF NO ONE").contains("while failing over"));
    client.pipeline(["FAILOVER ABORT", "SET c 3"].map(words));
    relay.stall(false);
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 0]);
}

#[test]
fn an_old_primary_resumes_unless_it_has_writes_of_its_own() {
    let (mut primary, relay, replica) = relayed_pair();
    Client::connect(primary.port).run("SET shared value");
    // It waits for its replica as it stops.
    primary.terminate();
    Client::connect(replica.port).pipeline(["REPLICAOF NO ONE", "SET new value"].map(words));
    primary.start();
    follow(&primary, &replica);
    assert_same(&replica, &primary);
    assert_eq!(syncs(&replica), [0, 1]);
    drop(relay);

    let mut client = Client::connect(primary.port);
    client.pipeline(["REPLICAOF NO ONE", "SET stray value"].map(words));
    follow(&primary, &replica);
    assert_same(&replica, &primary);
    assert_eq!(syncs(&replica), [1, 1]);
    assert_eq!(client.run("MGET shared stray").to_string(), r#"["value", $-1]"#);
}

#[test]
fn a_promoted_replica_finishes_or_drops_what_its_primary_had_begun() {
    for (command, expected) in
        [("ZREMRANGEBYRANK board 1 -1", "[1, 0]"), ("ZUNIONSTORE copy 1 board", "[60000, 0]")]
    {
        let (primary, relay, mut replica) = relayed_pair();
        let mut end = replica_of(replica.port, "");
        let mut writer = Client::connect(primary.port);
        writer.pipeline((0..60_000).map(|n| words(&format!("ZADD board {n} member{n}"))));
        catch_up(&primary, &replica);
        relay.stall(true);
        writer.run(command);
        relay.cut_after(1 << 20);
        // It cannot connect again.
        writer.run("CONFIG SET requirepass secret");
        relay.stall(false);
        let mut client = Client::connect(replica.port);
        client.await_info("master_link_status", "down");
        client.pipeline(["REPLICAOF NO ONE", "SET written value"].map(words));
        let sizes = client.pipeline(["MULTI", "ZCARD board", "ZCARD copy", "EXEC"].map(words));
        assert_eq!(sizes[3].to_string(), expected);
        assert_same(&replica, &end);
        for server in [&mut replica, &mut end] {
            server.terminate();
            assert_sound(&server.directory());
        }
    }
}

#[test]
fn the_role_is_rewritten_into_the_config_file() {
    let (primary, mut server) = (cinnabar(""), stopped_cinnabar(""));
    let file = server.scratch().join("cinnabar.conf");
    fs::write(&file, "").unwrap();
    server.arguments.insert(0, file.into());
    server.start();
    for (change, role) in [
        (format!("SLAVEOF localhost {}", primary.port), "slave"),
        ("SLAVEOF NO ONE".into(), "master"),
    ] {
        let requests = ["MULTI", &change, "CONFIG REWRITE", "CLIENT KILL TYPE normal", "EXEC"];
        Client::connect(server.port).pipeline(requests.map(words));
        server.crash_and_restart();
        assert_eq!(Client::connect(server.port).info("role").unwrap(), role);
    }
}

#[test]
fn what_is_no_host_or_no_cinnabar_is_refused() {
    let server = cinnabar("");
    let mut client = Client::connect(server.port);
    for request in [
        ["REPLICAOF", "a\r\nrole:master", "1"],
        ["REPLCONF", "ip-address", "a,port=1"],
        ["REPLCONF", "cinnabar", "999"],
        ["PSYNC", "?", "-1"],
    ] {
        assert!(client.call(&request).is_error(), "{request:?}");
    }
    assert_eq!(client.run("ROLE").to_string(), r#"["master", 0, []]"#);
}
