//! A primary dies, is cut off from etcd, or is asked to give way; and etcd itself goes down.

use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::{created, meanwhile};
use crate::support::client::{Client, words};
use crate::support::cluster::{Cluster, Router};
use crate::support::process::{Server, wait_for};
use crate::support::program;
use crate::support::relay::Relay;

/// Longer than a lease and the wait after it.
const OUTAGE: Duration = Duration::from_secs(7);

fn signal(node: &Server, signal: Signal) {
    kill_process(Pid::from_raw(node.pid().cast_signed()).unwrap(), signal).unwrap();
}

fn await_replicas(cluster: &Cluster, count: usize) {
    wait_for("the replicas to be in sync", || {
        let status = cluster.admin("status");
        let is_well = |line: &&str| line.contains("replica of") && !line.contains([',', ';']);
        (status.lines().filter(is_well).count() == count).then_some(())
    });
}

#[test]
fn the_most_advanced_replica_takes_over_from_a_dead_primary() {
    let mut cluster = created(3, "--replicas 2");
    let [primary, behind, ahead] = cluster.servers_of("list", 0)[..] else {
        panic!("two replicas")
    };
    let mut client = Client::connect(cluster.nodes[primary].port);
    // It is stopped for less time than a lease lasts, and misses more than its socket holds.
    signal(&cluster.nodes[behind], Signal::STOP);
    let filler = "x".repeat(1 << 20);
    (0..24).for_each(|_| drop(client.call(&["SET", "filler", &filler])));
    let mut confirmed = 0;
    let mut write = || {
        [["RPUSH", "list", "x"], ["WAIT", "1", "0"]].iter().for_each(|it| client.queue(it));
        if let Ok((length, _)) = client.receive().and_then(|it| Ok((it, client.receive()?))) {
            confirmed = length.integer();
        }
    };
    write();
    meanwhile(write, || {
        thread::sleep(Duration::from_millis(100));
        cluster.nodes[primary].kill();
    });
    let killed = Instant::now();
    signal(&cluster.nodes[behind], Signal::CONT);

    let mut router = Router::new(cluster.nodes[behind].port);
    let length = wait_for("writes to resume", || {
        router.call("RPUSH list y").ok().filter(|it| !it.is_error())
    });
    assert!(killed.elapsed() < Duration::from_secs(10), "{:?}", killed.elapsed());
    assert!(length.integer() > confirmed);
    assert_eq!(cluster.servers_of("list", ahead)[0], ahead);

    cluster.nodes[primary].start();
    await_replicas(&cluster, 2);
    let mut old = Client::connect(cluster.nodes[primary].port);
    assert_eq!(old.pipeline(["READONLY", "LLEN list"].map(words))[1], length);
}

#[test]
fn a_replica_does_not_copy_an_empty_node_at_its_primarys_address() {
    let mut cluster = created(2, "--replicas 1");
    let [primary, replica] = cluster.servers_of("a", 0)[..] else { panic!("no replica") };
    Client::connect(cluster.nodes[primary].port).pipeline(["SET a 1", "WAIT 1 0"].map(words));
    let mut stranger = cluster.node(&cluster.etcd.url);
    stranger.port = cluster.nodes[primary].port;
    cluster.nodes[primary].kill();
    stranger.start();
    let mut client = Client::connect(cluster.nodes[replica].port);
    client.await_info("role", "master");
    let value =
        wait_for("the slots", || Some(client.call(&["GET", "a"])).filter(|it| !it.is_error()));
    assert_eq!(value.text(), "1");
}

#[test]
fn a_requested_failover_shows_no_error_and_loses_nothing() {
    let cluster = created(2, "--replicas 1");
    let (mut router, mut count) = (cluster.router(), 0);
    let write = || {
        count += 1;
        assert_eq!(router.run("INCR counter").integer(), count);
    };
    meanwhile(write, || {
        for _ in 0..2 {
            let replica = cluster.servers_of("counter", 0)[1];
            let mut client = Client::connect(cluster.nodes[replica].port);
            assert!(client.call(&["CLUSTER", "FAILOVER", "FORCE"]).is_error());
            client.run("CLUSTER FAILOVER");
            client.await_info("role", "master");
            cluster.admin("rebalance");
            assert_eq!(client.info("sync_partial_err").unwrap(), "0");
        }
    });
}

/// Writes to each node all along. Returns when the last write that the first acknowledged was sent,
/// once the second has acknowledged some, with the time of its first.
fn watch_writers(cluster: &Cluster, [old, new]: [usize; 2], upset: impl FnOnce()) -> [Instant; 2] {
    let write = |client: &mut Option<Client>, index: usize| {
        let mut own = client.take().unwrap_or_else(|| Client::connect(cluster.nodes[index].port));
        own.queue(&["INCR", "counter"]);
        let reply = own.receive().inspect(|_| *client = Some(own));
        thread::sleep(Duration::from_millis(1));
        reply.is_ok_and(|it| !it.is_error())
    };
    let (mut last, mut client) = (None, None);
    let write_to_old = || {
        let sent = Instant::now();
        last = if write(&mut client, old) { Some(sent) } else { last };
    };
    let first = meanwhile(write_to_old, || {
        thread::sleep(Duration::from_millis(100));
        upset();
        let mut client = None;
        while !write(&mut client, new) {}
        let first = Instant::now();
        thread::sleep(Duration::from_secs(1));
        first
    });
    [last.expect("writes before the upset"), first]
}

#[test]
fn a_primary_that_is_cut_off_from_etcd_stops_before_its_replica_starts() {
    let mut cluster = Cluster::new(program(), "--maxmemory 64mb");
    let relay = Relay::to(cluster.etcd.port);
    cluster.adopt(cluster.node(&format!("http://127.0.0.1:{}", relay.port)));
    cluster.add(1);
    cluster.admin("create --replicas 1");
    assert_eq!(cluster.servers_of("counter", 0), [0, 1]);

    let [last, first] = watch_writers(&cluster, [0, 1], || relay.sever(true));
    assert!(last < first, "two writers for {:?}", last - first);
    let mut old = Client::connect(cluster.nodes[0].port);
    assert!(old.call(&["GET", "counter"]).text().starts_with("CLUSTERDOWN"));
    relay.sever(false);
    await_replicas(&cluster, 1);
    assert!(old.call(&["GET", "counter"]).text().starts_with("MOVED"));
}

#[test]
fn a_primary_that_was_frozen_takes_no_write_when_it_wakes() {
    let cluster = created(2, "--replicas 1");
    let [old, new] = cluster.servers_of("counter", 0)[..] else { panic!("no replica") };
    let mut clients = [old, new].map(|index| Client::connect(cluster.nodes[index].port));
    clients[0].run("INCR counter");
    signal(&cluster.nodes[old], Signal::STOP);
    clients[1].await_info("role", "master");
    clients[0].queue(&["INCR", "counter"]);
    clients[0].flush().unwrap();
    signal(&cluster.nodes[old], Signal::CONT);
    assert!(clients[0].receive().unwrap().is_error());
}

#[test]
fn writes_go_on_while_etcd_is_down() {
    let mut cluster = created(2, "--replicas 1");
    cluster.add(1);
    cluster.admin("rebalance");
    let (mut router, before) = (cluster.router(), cluster.admin("status"));
    let write = || {
        ["SET a 1", "SET b 1"].iter().for_each(|line| drop(router.run(line)));
        thread::sleep(Duration::from_millis(2));
    };
    meanwhile(write, || {
        cluster.etcd.kill();
        thread::sleep(OUTAGE);
        cluster.etcd.start();
        thread::sleep(OUTAGE);
    });
    assert_eq!(cluster.admin("status"), before);
}
