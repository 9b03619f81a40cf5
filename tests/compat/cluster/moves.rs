//! Slots move while clients write, and while nodes and the command are killed.

use std::process::Stdio;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::{created, meanwhile};
use crate::exchange::assert_sound;
use crate::exchange::dataset::{Contents, Era, assert_equal, describe};
use crate::redis;
use crate::support::client::{Client, Request, words};
use crate::support::cluster::{Cluster, Router};
use crate::support::normalize::normalize;
use crate::support::process::wait_for;
use crate::support::{cinnabar, program, seed};

/// `@` is a hash tag, `%` a member, `?` a small number, `&` a serial number and `$` a long value.
/// What has a `;` is a transaction.
const WRITES: &str = "HSET @h % $ % $ | HDEL @h % | HPEXPIREAT @h 400000000000? FIELDS 1 % | SET @? $
    ZADD @z ? % ? % ? % | ZREM @z % | ZINCRBY @z ? % | ZRANK @z % | ZUNIONSTORE @u 1 @z | DEL @?
    RPUSH @l $ $ $ | LPOP @l | LINSERT @l BEFORE % $ | SADD @s % % % | SREM @s % | COPY @h @c REPLACE
    APPEND @t $ | SETRANGE @t ?000 $ | PEXPIREAT @z 400000000000? | PERSIST @z | RENAME @c @d
    XADD @x &-0 f $ | XGROUP CREATE @x g 0 MKSTREAM | XREADGROUP GROUP g c? COUNT 1 STREAMS @x >
    XTRIM @x MAXLEN 90 | RENAME @h @e ; HSET @e % $ ; RENAME @e @h | INCR @n ; SADD @s & | DEL @u";
const TAGS: u32 = 48;

/// Gives the same writes to the cluster and to a lone Redis.
struct Twins {
    router: Router,
    redis: Client,
    random: Rng,
    serial: u64,
}

impl Twins {
    fn step(&mut self) {
        let (random, tag) = (&mut self.random, format!("{{{}}}", self.serial as u32 * 7 % TAGS));
        self.serial += 1;
        let templates: Vec<_> = WRITES.split(['|', '\n']).collect();
        let template = random.choice(templates).unwrap();
        let fill = |mark| match mark {
            '@' => tag.clone(),
            '%' => format!("member{}", random.u32(..200)),
            '?' => random.digit(10).into(),
            '&' => self.serial.to_string(),
            '$' => random.alphabetic().to_string().repeat(random.usize(1..200)),
            other => other.into(),
        };
        let line: String = template.chars().map(fill).collect();
        let line = if line.contains(';') { format!("MULTI;{line};EXEC") } else { line };
        let requests: Vec<Request> = line.split(';').map(words).collect();
        let mut expected = requests.iter().map(|request| self.redis.call(request)).last().unwrap();
        let mut actual = self.router.send(tag.as_bytes(), &requests).unwrap();
        [&mut expected, &mut actual].into_iter().for_each(|it| _ = normalize(&requests[0], it));
        assert_eq!(expected, actual, "{line}");
    }
}

fn contents(ports: impl IntoIterator<Item = u16>) -> Contents {
    let mut all = Contents::new();
    for mut client in ports.into_iter().map(Client::connect) {
        let names = client.run("KEYS *");
        assert_eq!(client.run("DBSIZE").integer() as usize, names.items().len());
        for name in names.items() {
            let facts = describe(&mut client, name.bytes(), Era::Valkey9);
            assert!(all.insert(name.text(), facts).is_none(), "two nodes have {name}");
        }
    }
    all
}

fn assert_all_sound(cluster: &mut Cluster) {
    for node in &mut cluster.nodes {
        assert!(node.terminate().success());
        assert_sound(node);
    }
}

#[test]
fn growing_and_shrinking_under_load_shows_no_error_and_loses_nothing() {
    let (reference, mut cluster) =
        (redis(""), Cluster::new(program(), "--maxmemory 4mb --packed-max-bytes 256"));
    cluster.add(3);
    cluster.admin("create");
    let redis = Client::connect(reference.port);
    let mut twins =
        Twins { router: cluster.router(), redis, random: Rng::with_seed(seed()), serial: 0 };
    (0..10_000).for_each(|_| twins.step());
    let slots = |cluster: &Cluster, count| cluster.admin("status").matches(count).count();

    cluster.add(1);
    meanwhile(|| twins.step(), || cluster.admin("rebalance"));
    assert_eq!(slots(&cluster, "primary of 4096 slots"), 4);
    assert_equal(
        "four",
        &contents([reference.port]),
        &contents(cluster.nodes.iter().map(|it| it.port)),
    );

    meanwhile(|| twins.step(), || cluster.remove(1));
    assert_eq!(slots(&cluster, "primary of 546"), 3);
    assert_equal(
        "three",
        &contents([reference.port]),
        &contents(cluster.nodes.iter().map(|it| it.port)),
    );
    assert_all_sound(&mut cluster);
}

#[test]
fn a_moved_key_reaches_the_replica_and_keeps_its_deadlines() {
    let mut cluster = created(2, "--replicas 1");
    let mut router = cluster.router();
    let members: String = (0..2000).map(|it| format!(" member{it} {it}")).collect();
    for key in ["{a}hash", "{a}kept"] {
        router.run(&format!("HSET {key}{members}"));
        router.run(&format!("HPEXPIRE {key} 3000 FIELDS 2 member1 member2"));
    }
    router.run("PEXPIRE {a}hash 3000");
    cluster.add(2);
    cluster.admin("rebalance");
    let [primary, replica] = cluster.servers_of("a", 0)[..] else { panic!("no replica") };
    assert!(primary >= 2 && replica >= 2);
    let mut client = Client::connect(cluster.nodes[replica].port);
    wait_for("expiry", || (client.run("DBSIZE").integer() == 1).then_some(()));
    client.run("READONLY");
    assert_eq!(client.run("HLEN {a}kept").integer(), 1998);
    assert_all_sound(&mut cluster);
}

/// A sorted set and a stream with a consumer group, each several times the budget, and small keys.
fn fill_large(port: u16) {
    let padding = "x".repeat(200);
    let lines = (1..=40_000).flat_map(|it| {
        [
            format!("ZADD {{a}}board {} {it}{padding}", it % 977),
            format!("XADD {{d}}log {it}-0 f {padding}"),
            format!("SET key{} {it}", it % 3000),
        ]
    });
    let end = "XGROUP CREATE {d}log g 0;XREADGROUP GROUP g ann COUNT 5000 STREAMS {d}log >;PEXPIREAT {a}board 4000000000000";
    Client::connect(port)
        .pipeline(lines.chain(end.split(';').map(String::from)).map(|line| words(&line)));
}

#[test]
fn a_standalone_directory_is_spread_whatever_is_killed() {
    let mut first = cinnabar("--maxmemory 4mb");
    fill_large(first.port);
    let expected = contents([first.port]);
    first.terminate();
    let mut cluster = Cluster::new(program(), "--maxmemory 4mb");
    first.arguments.extend(["--cluster-etcd".into(), (&cluster.etcd.url).into()]);
    cluster.adopt(first);
    cluster.add(1);

    let mut random = Rng::with_seed(seed());
    for line in ["create".into(), format!("remove 127.0.0.1:{}", cluster.nodes[1].port)] {
        for round in 0..6 {
            let mut command = cluster.command(&line).stderr(Stdio::null()).spawn().unwrap();
            thread::sleep(Duration::from_millis(random.u64(100..500)));
            if let Some(node) = cluster.nodes.get_mut(round % 3) {
                node.crash_and_restart();
            }
            command.kill().and_then(|()| command.wait()).unwrap();
        }
        cluster.admin(&line);
        assert_equal(&line, &expected, &contents(cluster.nodes.iter().map(|it| it.port)));
        assert_eq!(cluster.servers_of("a", 0), [usize::from(line == "create")]);
    }
    assert_all_sound(&mut cluster);
}
