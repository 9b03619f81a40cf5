//! What a client sees of slots.

use super::created;
use crate::redis;
use crate::support::client::{Client, Reply, words};
use crate::support::process::{free_port, wait_for};

/// `~` stands for a space within a word, and `^` for a line break.
const REQUESTS: &str = "MSET a 1 b 2; MSET {a}1 1 {a}2 2; MGET {a}1 {a}2; CLUSTER KEYSLOT {a}1
    CLUSTER KEYSLOT {}a; CLUSTER COUNTKEYSINSLOT 15495; CLUSTER COUNTKEYSINSLOT 15494; DEL {a}2
    CLUSTER GETKEYSINSLOT 15495 9; CLUSTER GETKEYSINSLOT 15495 0; CLUSTER GETKEYSINSLOT 16384 1
    CLUSTER GETKEYSINSLOT 1 -1; CLUSTER COUNTKEYSINSLOT -1; CLUSTER COUNTKEYSINSLOT x
    CLUSTER FAILOVER; CLUSTER FAILOVER x; CLUSTER REPLICAS x; CLUSTER; ASKING; READONLY; READWRITE
    SELECT 0; SELECT 1; SELECT 99; SELECT x; SWAPDB 0 1; MOVE a 1; COPY {a}1 {a}2 DB 1
    COPY {a}1 {a}2 DB 0; REPLICAOF NO ONE; FAILOVER; KEYS {a}*1; KEYS {a}2; KEYS {b}*; RPUSH {a}l 1 2
    SORT {a}l BY x*; SORT {a}l BY {a}*; SORT {a}l BY {*}; SORT {a}l BY none; SORT {a}l GET #
    SORT {a}l GET {b}*; SORT {a}l GET {a}*; SORT {a}l STORE b; BLPOP a b 1; SSUBSCRIBE a b
    MULTI; SET a 1; SET b 1; EXEC; EXEC; MULTI; MGET a b; SET a 1; EXEC; MULTI; SET a 1; GET {a}1; EXEC
    WATCH a b; EVAL return~1 2 a b; EVAL return~redis.call('GET','b') 1 a
    EVAL redis.call('MGET','a','b') 0; EVAL #!lua^redis.call('GET','b') 1 a
    EVAL #!lua^redis.call('GET','b')~redis.call('GET','a') 0; EVAL #!lua~flags=no-cluster^return~1 0
    EVAL #!lua~flags=allow-cross-slot-keys^return~redis.call('GET','a') 1 b";

#[test]
fn replies_are_those_of_a_redis_cluster() {
    let reference = redis(&format!("--cluster-enabled yes --cluster-port {}", free_port()));
    let cluster = created(1, "");
    let mut clients = [reference.port, cluster.nodes[0].port].map(Client::connect);
    clients[0].run("CLUSTER ADDSLOTSRANGE 0 16383");
    wait_for("Redis to serve", || (!clients[0].call(&["GET", "a"]).is_error()).then_some(()));
    for line in REQUESTS.split([';', '\n']) {
        let request: Vec<_> =
            line.split_whitespace().map(|it| it.replace('~', " ").replace('^', "\n")).collect();
        let [expected, actual] = clients.each_mut().map(|client| client.call(&request));
        assert_eq!(expected.to_string(), actual.to_string(), "{line}");
    }
    let [expected, actual] = clients.each_mut().map(|client| {
        let shards = client.run("CLUSTER SHARDS");
        let node = &shards.items()[0].field("nodes").unwrap().items()[0];
        let names: Vec<_> = node.items().iter().step_by(2).cloned().collect();
        let mode = client.run("HELLO").field("mode").cloned();
        assert_eq!(node.field("id"), Some(&client.run("CLUSTER MYID")));
        (shards.items()[0].field("slots").cloned(), names, mode, client.info("cluster_enabled"))
    });
    assert_eq!(expected, actual);
}

#[test]
fn commands_go_to_their_slots_and_messages_everywhere() {
    let cluster = created(4, "--replicas 1");
    let mut clients: Vec<_> = cluster.nodes.iter().map(|it| Client::connect(it.port)).collect();
    let [primary, replica] = cluster.servers_of("a", 0)[..] else { panic!("no replica") };
    let moved = format!("MOVED 15495 127.0.0.1:{}", cluster.nodes[primary].port);
    clients[primary].pipeline(["SET a 1", "WAIT 1 0"].map(words));
    for (index, client) in clients.iter_mut().enumerate().filter(|(index, _)| *index != primary) {
        assert_eq!(client.call(&["GET", "a"]).text(), moved);
        client.run("READONLY");
        assert_eq!(client.call(&["GET", "a"]).text(), if index == replica { "1" } else { &moved });
        assert_eq!(client.call(&["SET", "a", "2"]).text(), moved);
        client.run("READWRITE");
        assert_eq!(client.call(&["GET", "a"]).text(), moved);
    }
    let other = cluster.servers_of("b", 0)[0];
    let error = clients[other].call(&["EVAL", "return redis.call('GET', 'a')", "1", "b"]).text();
    assert!(error.contains("non local key"), "{error}");

    let mut listeners: Vec<_> = cluster.nodes.iter().map(|it| Client::connect(it.port)).collect();
    listeners.iter_mut().for_each(|it| drop(it.run("SUBSCRIBE news")));
    listeners[replica].run("SSUBSCRIBE a");
    for (index, client) in clients.iter_mut().enumerate() {
        client.run(&format!("PUBLISH news {index}"));
        for listener in &mut listeners {
            assert_eq!(listener.receive().unwrap().items()[2].text(), index.to_string());
        }
    }
    clients[primary].run("SPUBLISH a last");
    assert_eq!(listeners[replica].receive().unwrap().items()[2].text(), "last");
}

#[test]
fn waiters_shard_channels_and_functions_follow_their_slot() {
    let mut cluster = created(1, "");
    let [mut waiter, mut listener, mut client] =
        [0; 3].map(|_| Client::connect(cluster.nodes[0].port));
    let library = "#!lua name=l\nredis.register_function('seven', function() return 7 end)";
    client.call(&["FUNCTION", "LOAD", library]);
    client.pipeline(["SET a 1", "SET b 2"].map(words));
    listener.pipeline(["SSUBSCRIBE a", "SSUBSCRIBE b"].map(words));
    waiter.queue(&["BLPOP", "{a}list", "0"]);
    waiter.flush().unwrap();
    client.await_info("blocked_clients", "1");

    cluster.add(1);
    let mut newcomer = Client::connect(cluster.nodes[1].port);
    assert_eq!(
        newcomer.call(&["GET", "a"]).text(),
        format!("MOVED 15495 127.0.0.1:{}", cluster.nodes[0].port)
    );
    assert!(newcomer.call(&["FLUSHALL"]).text().starts_with("CLUSTERDOWN"));
    cluster.admin("rebalance");
    assert_eq!(
        waiter.receive().unwrap().text(),
        format!("MOVED 15495 127.0.0.1:{}", cluster.nodes[1].port)
    );
    let notice = [Reply::Bulk("sunsubscribe".into()), Reply::Bulk("a".into()), Reply::Integer(1)];
    assert_eq!(listener.catch_up(), [Reply::Array(notice.into())]);
    assert_eq!(newcomer.run("FCALL seven 1 a").integer(), 7);
    assert_eq!([&mut client, &mut newcomer].map(|it| it.run("DBSIZE").integer()), [1, 1]);
}
