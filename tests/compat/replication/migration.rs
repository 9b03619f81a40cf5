//! Following a real Redis or Valkey, and `redis-cli --rdb`.

use std::process::Command;

use crate::REDIS;
use crate::differential::{churn, respell_scores};
use crate::exchange::dataset::{self, Era, assert_same, assert_same_sequel, contents};
use crate::exchange::{LOCAL, assert_sound, loaded, relative};
use crate::support::cinnabar;
use crate::support::client::{Client, Reply, words};
use crate::support::process::{Server, wait_for};
use crate::support::relay::Relay;

fn source(program: &str, diskless: &str) -> Server {
    let options = format!(
        "--repl-diskless-sync {diskless} --repl-diskless-sync-delay 0 --repl-backlog-size 64mb"
    );
    Server::started(program, &[&LOCAL[..], &options.split(' ').collect::<Vec<_>>()].concat())
}

fn follower(port: u16) -> Server {
    cinnabar(&format!("--maxmemory 4mb --replicaof 127.0.0.1 {port}"))
}

fn catch_up(source: &Server, follower: &Server) {
    let [mut ahead, mut behind] = [source.port, follower.port].map(Client::connect);
    wait_for("the migration to catch up", || {
        assert!(behind.info("master_link_stopped").is_none_or(|it| it == "0"), "the link stopped");
        let is_up = behind.info("master_link_status").is_some_and(|it| it == "up");
        (is_up && ahead.info("master_repl_offset") == behind.info("slave_repl_offset"))
            .then_some(())
    });
}

/// Of a consumer group it compares what Redis's own replicas get right. They miss a consumer that
/// has had no entry, and each release works out `lag` in its own way. Only Redis 6 keeps a deleted
/// entry pending when it is claimed.
fn assert_replicated(subject: &str, source: &Server, follower: &Server, era: Era) {
    let [expected, actual] = [source.port, follower.port].map(|port| {
        let mut all = contents(port, Era::Valkey9.min(era));
        let sorted_sets = all.values_mut().filter(|facts| facts[0].text() == "zset");
        sorted_sets.for_each(|facts| respell_scores(&mut facts[3]));
        for facts in all.values_mut().filter(|facts| facts[0].text() == "stream") {
            for group in facts[3].items_mut() {
                let kept = ["name", "last-delivered-id", "pending"].into_iter();
                let kept = kept.take(if era == Era::Redis6 { 2 } else { 3 });
                *group = Reply::Array(kept.map(|it| group.field(it).unwrap().clone()).collect());
            }
        }
        all
    });
    dataset::assert_equal(subject, &expected, &actual);
}

/// A snapshot that is cut at first, and then every family of the differential test's commands,
/// with cuts and kills that must need no second snapshot.
fn migrate_under_load(program: &str, diskless: &str, era: Era) {
    let source = source(program, diskless);
    dataset::fill(source.port, era);
    let relay = Relay::to(source.port);
    relay.cut_after(300_000);
    let mut server = follower(relay.port);
    catch_up(&source, &server);
    assert_replicated("the snapshot", &source, &server, era);
    let mut client = Client::connect(source.port);
    let snapshots = client.info("sync_full");
    churn(source.port, |family, random, is_over| {
        if is_over {
            catch_up(&source, &server);
            assert_replicated(family, &source, &server, era);
        } else if random.u8(..4) == 0 {
            server.crash_and_restart();
        } else {
            relay.cut_after(random.i64(..5000));
        }
    });
    assert_eq!(client.info("sync_full"), snapshots);
    Client::connect(server.port).pipeline(["REPLICAOF NO ONE", "SET moved in"].map(words));
    server.terminate();
    assert_sound(&server);
}

#[test]
fn from_redis() {
    migrate_under_load(REDIS, "yes", Era::Redis8);
}

#[test]
fn from_valkey() {
    migrate_under_load(&relative("VALKEY_SERVER"), "yes", Era::Valkey9);
}

#[test]
fn from_redis_6() {
    migrate_under_load(&relative("OLD_REDIS_SERVER"), "no", Era::Redis6);
}

#[test]
fn streamed_commands_leave_what_they_left_in_redis_and_reach_replicas() {
    let source = source(REDIS, "no");
    let server = follower(source.port);
    let end = follower(server.port);
    Client::connect(end.port).await_info("master_link_status", "up");
    let mut listener = Client::connect(end.port);
    listener.run("SUBSCRIBE news");
    dataset::fill(source.port, Era::Redis8);
    let replies =
        Client::connect(source.port).pipeline(["PUBLISH news done", "WAIT 1 0"].map(words));
    assert_eq!(replies[1].integer(), 1);
    assert_eq!(listener.receive().unwrap().items()[2].text(), "done");
    assert_same(source.port, end.port, Era::Valkey9);

    let mut client = Client::connect(server.port);
    assert!(client.call(&["DEL", "list"]).text().starts_with("READONLY"));
    client.run("REPLICAOF NO ONE");
    assert_eq!(client.run("FCALL seven 0").integer(), 7);
    assert_same_sequel(source.port, server.port, Era::Valkey9);
}

#[test]
fn a_deadline_that_passes_on_the_way_is_left_to_redis() {
    let source = source(REDIS, "yes");
    let relay = Relay::to(source.port);
    let server = follower(relay.port);
    catch_up(&source, &server);
    let mut client = Client::connect(source.port);
    relay.stall(true);
    let script = "MULTI;SET key 1 PX 100;INCR key;PERSIST key;HSETEX hash PX 100 FIELDS 1 f v;\
                  HPERSIST hash FIELDS 1 f;SET gone 1 PX 100;EXEC";
    client.pipeline(script.split(';').map(words));
    wait_for("the deadline", || client.run("GET gone").is_null().then_some(()));
    relay.stall(false);
    catch_up(&source, &server);
    let replies =
        Client::connect(server.port).pipeline(["GET key", "HLEN hash", "DBSIZE"].map(words));
    assert_eq!((replies[0].text(), replies[1].integer(), replies[2].integer()), ("2".into(), 1, 2));
}

#[test]
fn what_cannot_be_applied_stops_the_link_and_is_named() {
    let source = source(REDIS, "yes");
    let mut writer = Client::connect(source.port);
    writer.run("SET before value");
    let mut server = follower(source.port);
    catch_up(&source, &server);
    writer.pipeline(
        ["MULTI", "SET beside value", "ARSET array 0 secret", "EXEC", "SET after value"].map(words),
    );
    let stop = |server: &Server| {
        let mut client = Client::connect(server.port);
        client.await_info("master_link_stopped", "1");
        (client.info("master_link_error").unwrap(), client.run("KEYS *").to_string())
    };
    for _ in 0..2 {
        let (error, keys) = stop(&server);
        assert!(error.contains("ARSET") && !error.contains("secret"), "{error}");
        assert_eq!(keys, r#"["before"]"#);
        server.crash_and_restart();
    }
    let (error, keys) = stop(&follower(source.port));
    assert!(error.contains(r#"the key "array""#), "{error}");
    assert_eq!(keys, "[]");
}

#[test]
fn redis_cli_takes_a_snapshot_that_redis_loads() {
    let server = cinnabar("--maxmemory 4mb");
    dataset::fill(server.port, Era::Valkey9);
    let fetch = |option: &str| {
        let file = server.scratch().join("dump.rdb");
        let mut command = Command::new("redis-cli");
        let output =
            command.args(["-p", &server.port.to_string(), option]).arg(&file).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        loaded(REDIS, &file)
    };
    assert_same(server.port, fetch("--rdb").port, Era::Valkey9);
    let functions = fetch("--functions-rdb");
    let replies = Client::connect(functions.port).pipeline(["FCALL seven 0", "DBSIZE"].map(words));
    assert_eq!([replies[0].integer(), replies[1].integer()], [7, 0]);
}
