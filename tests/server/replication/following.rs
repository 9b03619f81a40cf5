//! What a replica has and shows, and when it syncs in full.

use std::fs;

use super::{assert_same, catch_up, refusal, replica_of, syncs};
use crate::access::await_blocked;
use crate::noise;
use crate::operating::{assert_sound, bytes_under, figure};
use crate::support::cinnabar;
use crate::support::client::{Client, words};
use crate::support::process::wait_for;
use crate::support::relay::Relay;

const LIBRARY: &str = "#!lua name=lib\nredis.register_function{function_name='seven', \
                       callback=function() return 7 end, flags={'no-writes'}}";

fn fill(client: &mut Client, prefix: &str, keys: u64) {
    client.pipeline((0..keys).map(|key| words(&format!("SET {prefix}{key} {}", noise(key, 1000)))));
}

#[test]
fn a_chain_passes_on_data_messages_functions_and_wake_ups() {
    let primary = cinnabar("");
    let mut writer = Client::connect(primary.port);
    fill(&mut writer, "early", 100);
    let middle = replica_of(primary.port, "");
    let end = replica_of(middle.port, "");
    let [mut listener, mut waiter, mut reader] = [end.port; 3].map(Client::connect);
    listener.run("SUBSCRIBE news");
    listener.run("SSUBSCRIBE shard");
    waiter.queue(&words("XREAD BLOCK 0 STREAMS stream $"));
    waiter.flush().unwrap();
    await_blocked(&mut reader, 1);

    writer.call(&["FUNCTION", "LOAD", LIBRARY]);
    writer.pipeline(
        ["MULTI", "PUBLISH news one", "XADD stream 1-1 a b", "EXEC", "SPUBLISH shard two"]
            .map(words),
    );
    assert_eq!(waiter.receive().unwrap().to_string(), r#"[["stream", [["1-1", ["a", "b"]]]]]"#);
    assert_eq!([0; 2].map(|_| listener.receive().unwrap().items()[2].text()), ["one", "two"]);
    assert_eq!(reader.run("FCALL seven 0").integer(), 7);
    assert_same(&primary, &end);
    assert_eq!(reader.run("DBSIZE").integer(), 101);
}

#[test]
fn a_replica_refuses_writes_and_builds_large_results_for_itself() {
    let primary = cinnabar("");
    let mut writer = Client::connect(primary.port);
    writer.pipeline((0..30_000).map(|n| words(&format!("ZADD board {n} member{n}"))));
    writer.run("PFADD sketch a b c");
    let mut replica = replica_of(primary.port, "--maxmemory 4mb");
    let mut client = Client::connect(replica.port);
    let script = |client: &mut Client, code: &str| client.call(&["EVAL", code, "0"]);
    assert!(refusal(&mut client, "SET key value").starts_with("READONLY"));
    for code in ["return redis.call('DEL', 'board')", "#!lua\nreturn 1"] {
        assert!(script(&mut client, code).text().starts_with("READONLY"));
    }
    assert_eq!(script(&mut client, "return redis.call('ZCARD', 'board')").integer(), 30_000);
    assert_eq!(client.run("ZUNION 2 board board").items().len(), 30_000);
    assert_eq!(client.run("PFCOUNT sketch").integer(), 3);

    writer.run("ZUNIONSTORE double 2 board board");
    assert_same(&primary, &replica);
    replica.crash_and_restart();
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 1]);
    replica.terminate();
    assert_sound(&replica.directory());
}

#[test]
fn what_has_expired_is_hidden_but_only_the_primary_removes_it() {
    let primary = cinnabar("");
    let relay = Relay::to(primary.port);
    let replica = replica_of(relay.port, "");
    let [mut writer, mut reader] = [primary.port, replica.port].map(Client::connect);
    writer.pipeline((0..300).map(|n| words(&format!("HSET large f{n} v"))));
    let timed = "MULTI;SET key v PX 1500;HSET small a 1 b 2;HPEXPIRE small 1500 FIELDS 1 a;\
                 HPEXPIRE large 1500 FIELDS 1 f7;EXEC;WAIT 1 0";
    writer.pipeline(timed.split(';').map(words));
    relay.stall(true);
    let saved = writer.pipeline(["PERSIST key", "HPERSIST large FIELDS 1 f7"].map(words));
    assert_eq!(saved[0].integer(), 1);

    wait_for("the key to be hidden", || reader.run("GET key").is_null().then_some(()));
    wait_for("the field to be hidden", || {
        (reader.run("HLEN large").integer() == 299).then_some(())
    });
    assert_eq!(reader.run("HKEYS small").to_string(), r#"["b"]"#);
    reader.run("DEBUG COMPACT");
    relay.stall(false);
    assert_same(&primary, &replica);
    assert_eq!(reader.run("GET key").text(), "v");
    assert_eq!(reader.run("HLEN large").integer(), 300);
}

#[test]
fn readers_see_whole_transactions_and_whole_bulk_removals() {
    let primary = cinnabar("");
    let replica = replica_of(primary.port, "");
    let [mut writer, mut reader] = [primary.port, replica.port].map(Client::connect);
    writer.pipeline((0..60_000).map(|n| words(&format!("ZADD board {n} member{n}"))));
    writer.pipeline(["MSET a 0 b 0", "WAIT 1 0"].map(words));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            writer
                .pipeline((0..3000).flat_map(|_| ["MULTI", "INCR a", "DECR b", "EXEC"].map(words)));
            writer.run("ZREMRANGEBYRANK board 1 -1");
        });
        let mut size = 60_000;
        while size != 1 {
            let pair = reader.run("MGET a b");
            assert_eq!(
                pair.items().iter().map(|it| it.text().parse::<i64>().unwrap()).sum::<i64>(),
                0
            );
            size = reader.run("ZCARD board").integer();
            assert!(size == 1 || size == 60_000, "saw {size} members");
        }
    });
}

#[test]
fn it_resumes_after_a_cut_or_a_restart_of_either_side() {
    let mut primary = cinnabar("--appendfsync always");
    let mut replica = replica_of(primary.port, "");
    for round in 0..4 {
        match round {
            0 => assert_eq!(
                Client::connect(replica.port).run("CLIENT KILL TYPE master").integer(),
                1
            ),
            1 => assert_eq!(
                Client::connect(primary.port).run("CLIENT KILL TYPE replica").integer(),
                1
            ),
            _ => _ = replica.kill(),
        }
        fill(&mut Client::connect(primary.port), &format!("round{round}:"), 300);
        match round {
            2 => primary.restart(),
            3 => primary.crash_and_restart(),
            _ => {}
        }
        if round > 1 {
            replica.start();
        }
        assert_same(&primary, &replica);
        assert_eq!(syncs(&primary), [[1, 1], [1, 2], [0, 1], [0, 1]][round], "in round {round}");
    }
}

#[test]
fn the_backlog_is_bounded_and_a_replica_behind_it_syncs_in_full() {
    let primary = cinnabar("--repl-backlog-size 2mb");
    let mut replica = replica_of(primary.port, "");
    let (mut writer, backlog) =
        (Client::connect(primary.port), primary.directory().join("backlog"));
    replica.kill();
    for _ in 0..8 {
        fill(&mut writer, "key", 1000);
        writer.run("COMPACT");
    }
    assert!((2 << 20..4 << 20).contains(&bytes_under(&backlog)));
    replica.start();
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [2, 0]);

    replica.kill();
    writer.run("CONFIG SET repl-backlog-ttl 1");
    wait_for("the backlog to go", || (!backlog.exists()).then_some(()));
}

#[test]
fn the_old_data_stays_until_the_new_is_whole() {
    let (primary, mut replica) = (cinnabar(""), cinnabar(""));
    fill(&mut Client::connect(primary.port), "new", 4000);
    let (mut client, relay) = (Client::connect(replica.port), Relay::to(primary.port));
    client.pipeline(["SET old value", "CLIENT SETNAME same"].map(words));
    let start = format!("REPLICAOF 127.0.0.1 {}", relay.port);
    relay.cut_after(1 << 20);
    client.run(&start);
    wait_for("the sync to be cut", || client.info("master_link_error"));
    relay.stall(true);
    replica.crash_and_restart();
    let mut client = Client::connect(replica.port);
    assert_eq!(client.run("KEYS *").to_string(), r#"["old"]"#);

    relay.stall(false);
    client.run(&start);
    assert_same(&primary, &replica);
    assert!(client.run("GET old").is_null());
    wait_for("the old files to go", || {
        fs::read_dir(replica.directory().join("staging")).unwrap().next().is_none().then_some(())
    });
}

#[test]
fn a_start_finishes_an_interrupted_exchange_of_files() {
    let [mut old, mut new] = ["old", "new"].map(|name| {
        let server = cinnabar("");
        Client::connect(server.port).run(&format!("SET {name} value"));
        server
    });
    old.kill();
    new.terminate();
    fs::rename(new.directory().join("rocksdb"), old.directory().join("incoming")).unwrap();
    old.start();
    assert_eq!(Client::connect(old.port).run("KEYS *").to_string(), r#"["new"]"#);
}

#[test]
fn it_signs_in_and_says_why_it_cannot() {
    let primary = cinnabar("");
    let mut admin = Client::connect(primary.port);
    admin.run("ACL SETUSER copier on >secret +psync +replconf");
    admin.pipeline(["SET key value", "CONFIG SET requirepass other"].map(words));
    let replica =
        cinnabar(&format!("--replicaof 127.0.0.1 {} --replica-serve-stale-data no", primary.port));
    let mut client = Client::connect(replica.port);
    assert!(wait_for("an error", || client.info("master_link_error")).contains("NOAUTH"));
    assert!(refusal(&mut client, "GET key").starts_with("MASTERDOWN"));
    client.run("CONFIG SET masteruser copier masterauth secret");
    client.await_info("master_link_status", "up");
    assert_eq!(client.run("GET key").text(), "value");
    assert_eq!(figure(&mut admin, "connected_slaves"), 1);
}

#[test]
fn a_silent_link_is_given_up_and_made_again() {
    let primary = cinnabar("");
    let relay = Relay::to(primary.port);
    let replica = replica_of(relay.port, "--repl-timeout 2");
    relay.stall(true);
    Client::connect(replica.port).await_info("master_link_status", "down");
    relay.stall(false);
    catch_up(&primary, &replica);
}
