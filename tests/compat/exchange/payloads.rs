//! `DUMP` and `RESTORE`.

use std::thread;
use std::time::Duration;

use crc::{CRC_64_REDIS, Crc};
use fastrand::Rng;

use super::dataset::{Era, assert_same, assert_same_sequel, describe, each_key};
use super::{SCARCE, assert_sound, filled_redis};
use crate::redis;
use crate::support::client::{Client, Reply};
use crate::support::{cinnabar, seed};

fn restore(client: &mut Client, key: &[u8], payload: &[u8]) -> Reply {
    client.call(&[b"RESTORE", key, b"0", payload, b"REPLACE"])
}

fn copy_all(from: u16, to: u16) {
    let mut target = Client::connect(to);
    each_key(from, |source, database, key| {
        let deadline = source.call(&[b"PEXPIRETIME", key]).integer().max(0).to_string();
        let payload = source.call(&[b"DUMP", key]);
        target.run(&format!("SELECT {database}"));
        let reply =
            target.call(&[b"RESTORE", key, deadline.as_bytes(), payload.bytes(), b"ABSTTL"]);
        assert_eq!(reply.text(), "OK", "{}", key.escape_ascii());
    });
}

fn sealed(record: &[u8]) -> Vec<u8> {
    let summed = [record, b"\x0e\0"].concat();
    [&summed[..], &Crc::<u64>::new(&CRC_64_REDIS).checksum(&summed).to_le_bytes()].concat()
}

#[test]
fn every_value_goes_from_redis_and_back() {
    for options in ["", "--packed-max-bytes 0"] {
        let (source, mut server) = (filled_redis(""), cinnabar(&format!("{SCARCE} {options}")));
        copy_all(source.port, server.port);
        server.crash_and_restart();
        let back = redis("--sanitize-dump-payload yes");
        copy_all(server.port, back.port);
        assert_same(source.port, back.port, Era::Redis8);
        if options.is_empty() {
            assert_same_sequel(source.port, server.port, Era::Redis8);
        } else {
            assert_same(source.port, server.port, Era::Redis8);
        }
        server.terminate();
        assert_sound(&server);
    }
}

#[test]
fn fields_that_have_expired_are_left_out() {
    let (source, server) = (redis(""), cinnabar(""));
    let (mut source, mut client) = (Client::connect(source.port), Client::connect(server.port));
    let script = "redis.call('HSET', 'h', 'a', 1, 'b', 2)
        redis.call('HPEXPIRE', 'h', 20, 'FIELDS', 1, 'a') local some = redis.call('DUMP', 'h')
        redis.call('HPEXPIRE', 'h', 20, 'FIELDS', 1, 'b') return {some, redis.call('DUMP', 'h')}";
    let payloads = source.call(&["EVAL", script, "0"]);
    thread::sleep(Duration::from_millis(25));
    for (payload, fields) in payloads.items().iter().zip([r#"["b"]"#, "[]"]) {
        assert_eq!(restore(&mut client, b"h", payload.bytes()).text(), "OK");
        assert_eq!(client.run("HKEYS h").to_string(), fields);
    }
}

#[test]
fn duplicates_and_false_lengths_are_refused() {
    let members = (0..600).flat_map(|n| format!("\x03{:03}", n % 599).into_bytes());
    let large_set = [b"\x02\x42\x58".to_vec(), members.collect()].concat();
    let records: [&[u8]; _] = [
        b"\x02\x02\x01a\x01a",
        b"\x02\x02\x011\xc0\x01",
        &large_set,
        b"\x04\x02\x01a\x01x\x01a\x01y",
        b"\x03\x02\x01a\x011\x01a\x012",
        b"\x03\x02\x01a\x011\x01a\x011",
        b"\x03\x01\x01a\xfd",
        b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x01\0\x01\0",
        b"\x01\0",
        b"\x01\x81\xff\xff\xff\xff\xff\xff\xff\xff\x01a",
        b"\0\x80\x1f\xff\xff\xffa",
        b"\0\xc3\x02\x80\x1f\xff\xff\xff\0a",
        b"\x1c\x01\0\0\x03\x05hello",
        b"",
    ];
    for options in ["", "--packed-max-bytes 0"] {
        let server = cinnabar(options);
        let mut client = Client::connect(server.port);
        client.run("SET k kept");
        for record in records {
            let reply = restore(&mut client, b"k", &sealed(record));
            assert_eq!(reply.text(), "ERR Bad data format", "{}", record.escape_ascii());
        }
        assert_eq!(client.run("GET k").text(), "kept");
    }
}

/// What survives damage must be a sound value: one that can be read whole, and that Redis takes.
#[test]
fn damaged_payloads_are_refused_or_sound() {
    let (source, mut server) = (filled_redis("--sanitize-dump-payload yes"), cinnabar(""));
    let (mut reference, mut client) = (Client::connect(source.port), Client::connect(server.port));
    reference.run("XNACK queue g FAIL IDS 1 3-5");
    let keys = "wide intset smallset smallhash smallzset numbers timedhash queue once widezset";
    let (mut random, mut accepted) = (Rng::with_seed(seed()), 0);
    for key in keys.split(' ') {
        let payload = reference.run(&format!("DUMP {key}"));
        let whole = &payload.bytes()[..payload.bytes().len() - 10];
        for _ in 0..4 * whole.len() {
            let (mut record, at) = (whole.to_vec(), random.usize(..whole.len()));
            match random.u8(..5) {
                0 => record.truncate(at),
                1 => record[at] ^= 1 << random.u8(..8),
                2 => record[at] = random.u8(..),
                3 => _ = record.remove(at),
                _ => _ = record.splice(at..=at, *b"\x81\xff\xff\xff\xff\xff\xff\xff\xff"),
            }
            let reply = restore(&mut client, b"k", &sealed(&record));
            if reply.is_error() {
                assert_eq!(reply.text(), "ERR Bad data format", "{}", record.escape_ascii());
            } else if let Reply::Bulk(again) = client.run("DUMP k") {
                describe(&mut client, b"k", Era::Redis8);
                let reply = restore(&mut reference, b"k", &again);
                assert_eq!(reply.text(), "OK", "{}", record.escape_ascii());
                client.run(&format!("RENAME k {accepted}"));
                accepted += 1;
            }
        }
    }
    assert!(accepted > 100);
    server.terminate();
    assert_sound(&server);
}
