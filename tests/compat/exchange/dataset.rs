//! Values of every type, size and encoding, and a way to compare two servers that have them.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::client::{Client, Reply, Request, words};
use crate::support::normalize::normalize;
use crate::support::seed;

pub const DATABASES: [u8; 3] = [0, 1, 15];
/// Enough for a counted tree of two levels.
const LARGE: usize = 9000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Era {
    Redis6,
    Valkey9,
    Redis8,
}

const BASIC: &str = "SET empty x; SETRANGE empty 0 y; SET small -7; SET wide 9007199254740993
    SET timed v; PEXPIREAT timed 4000000000000; SETBIT sparse 3000000 1; PFADD sketch a b c
    SADD intset 5 -70000 3; SADD wideset 1 -9000000000; SADD smallset a 1 b; HSET smallhash z 1 a -2
    ZADD smallzset 1.5 a -inf b inf c 3 1 3 2; GEOADD places 13.36 38.11 a 15.08 37.5 b
    RPUSH numbers 0 12 13 127 128 -1 -4096 4096 -32769 8388608 -2147483649 007
    XADD drained 1-1 a 1; XDEL drained 1-1; XGROUP CREATE unwritten g $ MKSTREAM
    XADD queue 1-1 a 1; XADD queue 2-0 b 2 c 3; XADD queue 3-5 a 4; XADD queue 4-1 a 5
    XGROUP CREATE queue g 0; XGROUP CREATE queue idle $; XGROUP CREATECONSUMER queue g lazy
    XREADGROUP GROUP g ann COUNT 2 STREAMS queue >; XREADGROUP GROUP g bo COUNT 1 STREAMS queue >
    XCLAIM queue g bo 0 1-1 RETRYCOUNT 7 TIME 5000; XDEL queue 2-0
    XTRIM stream MINID 150; XDEL stream 700-0 701-1; XGROUP CREATE stream g 0
    XREADGROUP GROUP g ann COUNT 6000 STREAMS stream >; XREADGROUP GROUP g bo COUNT 9 STREAMS stream >
    PEXPIREAT zset 4000000000001; SELECT 15; SET small other; SADD set a";

const FIELD_DEADLINES: &str = "SELECT 0; HSET timedhash a 1 b 2 c 3
    HPEXPIREAT timedhash 4000000000009 FIELDS 1 b; HPEXPIREAT timedhash 4000000000002 FIELDS 1 c
    HPEXPIREAT hash 4000000000003 FIELDS 3 m1 m500 m8999; HPEXPIREAT hash 4100000000000 FIELDS 1 m7";

const STREAM_STATE: &str = "XNACK stream g FAIL IDS 2 900-0 300-0; XNACK stream g FATAL IDS 1 402-0
    XADD once 1-1 a 1; XCFGSET once IDMP-DURATION 5000 IDMP-MAXSIZE 2; XADD once IDMP p t1 * a 2
    XADD once IDMP p t2 * a 3; XADD once IDMP p t3 * a 4; XADD once IDMP p t3 * a 4
    XADD once IDMPAUTO q * a 5 b 6 a 5";

/// Commands that need every index of a value to be right.
const SEQUEL: &str = "ZRANK zset m77; ZRANGE zset 8190 8200 WITHSCORES; ZCOUNT zset -50 (70
    ZADD zset 3 new -1000 low; ZREMRANGEBYRANK zset 100 8500; ZPOPMAX zset 3; ZADD smallzset 2 d
    LINDEX list 8200; LINSERT list BEFORE m4000 new; LTRIM list 300 -300; RPUSH list end
    SISMEMBER set m5; SREM set m6; SADD intset 4; SMEMBERS intset; APPEND long end; BITCOUNT sparse
    HPERSIST hash FIELDS 3 m1 m500 m8999; HDEL hash m8; HKEYS timedhash; PFCOUNT sketch
    XPENDING stream g; XACK stream g 201-0 300-0; XGROUP DELCONSUMER stream g bo
    XTRIM stream MINID ~ 555; XADD stream 9999-0 a b; XGROUP CREATE queue later 0
    XADD once IDMP p t2 * a 0; XADD once IDMPAUTO q * b 6 a 5 a 5; XLEN once; DBSIZE";

fn script(text: &str) -> impl Iterator<Item = Request> {
    text.split([';', '\n']).map(words)
}

pub fn fill(port: u16, era: Era) {
    let (mut client, mut random) = (Client::connect(port), Rng::with_seed(seed()));
    let mut noise = |length| (0..length).map(|_| random.u8(..)).collect::<Vec<_>>();
    let with = |start: &str, last: Vec<u8>| [words(start), vec![last]].concat();
    let mut requests = vec![
        with("SET blank", Vec::new()),
        [words("SET"), vec![noise(300), noise(40)]].concat(),
        with("SET long", noise(700_000)),
        with("SET compressed", noise(5000).repeat(60)),
        with("HSET widehash f", noise(9000)),
        with("ZADD widezset 1", noise(100)),
    ];
    // The sizes at which a listpack's cell needs more bytes to say its length.
    for length in [63, 64, 125, 126, 4095, 4096, 16377, 16378, 16379] {
        // Redis 6 writes this one in a way that Redis 8.8, the reference, cannot read.
        let length = length + 9 * usize::from(length == 16378 && era == Era::Redis6);
        requests.push(with("XADD cells * f", noise(length)));
        requests.push(with("RPUSH cellist", noise(length)));
    }
    for n in 0..LARGE {
        let (score, names) = (random.i32(-200..200), if n % 7 == 0 { "b 1 c" } else { "a" });
        requests.extend(script(&format!(
            "RPUSH list m{n}; SADD set m{n}; HSET hash m{n} {n}; ZADD zset {score} m{n}
             XADD stream {}-{} {names} {n}",
            n + 1,
            (n + 1) % 3
        )));
    }
    requests.extend((0..200).map(|n| words(&format!("SET key:{n} {n}.5"))));
    requests.extend(script(BASIC).chain([words("SELECT 0")]));
    if era >= Era::Valkey9 {
        requests.extend(script(FIELD_DEADLINES));
        let code = "#!lua name=lib\nredis.register_function('seven', function() return 7 end)";
        requests.push(with("FUNCTION LOAD", code.into()));
    }
    requests.extend(script(STREAM_STATE).filter(|_| era == Era::Redis8));
    client.pipeline(requests);
}

/// Visits every key, with its database selected.
pub fn each_key(port: u16, mut visit: impl FnMut(&mut Client, u8, &[u8])) {
    let mut client = Client::connect(port);
    for database in DATABASES {
        client.run(&format!("SELECT {database}"));
        let mut names = client.run("KEYS *");
        names.items_mut().sort();
        names.items().iter().for_each(|name| visit(&mut client, database, name.bytes()));
    }
}

/// All that can be seen of a key, in so far as a server of that era shows it as Redis 8 does.
pub fn describe(client: &mut Client, key: &[u8], era: Era) -> Vec<Reply> {
    // Redis 6 neither shows nor replicates deadlines, only lifetimes. Here they are whole hours.
    let seconds = (era == Era::Redis6).then(|| client.call(&[b"TTL", key]).integer());
    let lifetime = seconds.map(|it| Reply::Integer(it.signum() + it.saturating_add(1800) / 3600));
    let mut ask = |line: &str, rest: &[Reply]| {
        let word = |word: Vec<u8>| if word == b"@" { key.into() } else { word };
        let mut request: Request = words(line).into_iter().map(word).collect();
        request.extend(rest.iter().map(|word| word.bytes().into()));
        let mut reply = client.call(&request);
        assert!(!reply.is_error(), "{line}: {reply}");
        if !line.starts_with("XINFO") {
            normalize(&request, &mut reply);
        } else if reply.field("radix-tree-nodes").is_some() {
            reply.items_mut()[5] = Reply::Null;
            // Redis gives an empty stream from an old file the greatest id as its first.
            if reply.items()[1] == Reply::Integer(0) {
                reply.items_mut()[13] = Reply::Null;
            }
        }
        reply
    };
    let deadline = lifetime.unwrap_or_else(|| ask("PEXPIRETIME @", &[]));
    let mut facts = vec![ask("TYPE @", &[]), deadline];
    let lines: &[&str] = match &*facts[0].text() {
        "string" => &["GET @"],
        "list" => &["LLEN @", "LRANGE @ 0 -1"],
        "set" => &["SCARD @", "SMEMBERS @"],
        "zset" => &["ZCARD @", "ZRANGE @ 0 -1 WITHSCORES"],
        "hash" if era == Era::Redis6 => &["HLEN @", "HGETALL @"],
        "hash" => {
            let fields = ask("HKEYS @", &[]);
            let line = format!("HPEXPIRETIME @ FIELDS {}", fields.items().len());
            facts.push(ask(&line, fields.items()));
            &["HLEN @", "HGETALL @"]
        }
        "stream" if era == Era::Redis8 => &["XINFO STREAM @ FULL COUNT 0"],
        "stream" => &["XRANGE @ - +", "XINFO GROUPS @"],
        _ => &[],
    };
    facts.extend(lines.iter().map(|line| ask(line, &[])));
    facts.extend((era == Era::Redis8).then(|| ask("OBJECT ENCODING @", &[])));
    facts
}

pub type Contents = BTreeMap<String, Vec<Reply>>;

pub fn contents(port: u16, era: Era) -> Contents {
    let mut all = Contents::new();
    each_key(port, |client, database, key| {
        all.insert(format!("{database} {}", key.escape_ascii()), describe(client, key, era));
    });
    all
}

#[track_caller]
pub fn assert_same(expected: u16, actual: u16, era: Era) {
    let [expected, actual] = [expected, actual].map(|port| contents(port, era));
    assert!(expected.len() > 200);
    assert_equal("the dataset", &expected, &actual);
}

#[track_caller]
pub fn assert_equal(subject: &str, expected: &Contents, actual: &Contents) {
    assert_eq!(Vec::from_iter(expected.keys()), Vec::from_iter(actual.keys()), "{subject}");
    for ((key, expected), actual) in expected.iter().zip(actual.values()) {
        let (expected, actual) = first_difference(expected, actual);
        assert!(expected == actual, "{subject}, {key}: {expected:?} became {actual:?}");
    }
}

fn first_difference<'a>(expected: &'a [Reply], actual: &'a [Reply]) -> (&'a [Reply], &'a [Reply]) {
    match (0..).zip(expected.iter().zip(actual)).find(|(_, (a, b))| a != b) {
        Some((_, (Reply::Array(a), Reply::Array(b)))) => first_difference(a, b),
        Some((at, _)) => (&expected[at..=at], &actual[at..=at]),
        None => (expected, actual),
    }
}

/// Checks that two servers with the dataset go on alike.
#[track_caller]
pub fn assert_same_sequel(expected: u16, actual: u16, era: Era) {
    let mut clients = [expected, actual].map(Client::connect);
    for request in script(SEQUEL) {
        let [expected, actual] = clients.each_mut().map(|client| client.call(&request));
        assert!(!expected.is_error(), "{expected}");
        assert_eq!(expected, actual, "{}", request.join(&b' ').escape_ascii());
    }
    assert_same(expected, actual, era);
    // Released entries are claimed first, in the order of their release.
    let claim = "XREADGROUP GROUP g cy COUNT 2 CLAIM 99999999 STREAMS stream >";
    let [expected, actual] = clients.each_mut().map(|client| {
        let mut reply = client.run(claim);
        // A released entry has been idle since 1970, so that figure follows the clock.
        for entry in reply.items_mut()[0].items_mut()[1].items_mut() {
            entry.items_mut()[2] = Reply::Integer(entry.items()[2].integer().signum());
        }
        reply
    });
    assert_eq!(expected, actual);
}
