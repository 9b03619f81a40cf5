//! Power loss: log bytes that were never synced are cut off or garbled before the restart.
//!
//! The server is not asked what it synced. A preloaded library watches its calls to libc.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use fastrand::Rng;

use crate::operating::preloadable;
use crate::support::client::Client;
use crate::support::process::{Server, wait_for};
use crate::support::{cinnabar, stopped_cinnabar, variable};
use crate::writers::Writers;

fn segments(server: &Server) -> Vec<PathBuf> {
    let directory = server.directory().join("log").canonicalize().unwrap();
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension() == Some("log".as_ref())).collect()
}

/// Makes the server report its syncs, and returns the file that they go to.
fn watch_syncs(server: &mut Server) -> PathBuf {
    let library = preloadable("sync_recorder", server.scratch());
    let ledger = server.scratch().join("ledger");
    fs::write(&ledger, "").unwrap();
    server.environment =
        vec![("LD_PRELOAD".into(), library.into()), ("SYNC_LEDGER".into(), ledger.clone().into())];
    ledger
}

/// Spoils bytes in one of the ways that an interrupted disk can.
fn spoil(bytes: &mut Vec<u8>, synced: usize, random: &mut Rng) {
    let start = random.usize(synced..bytes.len());
    let end = random.usize(start..bytes.len()) + 1;
    match random.u8(..5) {
        0 => bytes.truncate(synced),
        1 => bytes.truncate(start),
        2 => bytes[start..end].fill(0),
        3 => random.fill(&mut bytes[start..end]),
        _ => bytes[start] ^= 1 << random.u8(..8),
    }
}

/// Returns how many acknowledged commands were lost over all rounds.
fn lose_power_repeatedly(options: &str) -> usize {
    let mut server = stopped_cinnabar(&format!("--io-threads 2 {options}"));
    let ledger = watch_syncs(&mut server);
    let mut writers = Writers::new();
    let mut lost = 0;
    server.start();
    for _ in 0..variable("ROUNDS").unwrap_or(6) {
        let mut synced = HashMap::<PathBuf, usize>::new();
        writers.write_and_kill(&mut server);
        for line in fs::read_to_string(&ledger).unwrap().lines() {
            let (length, path) = line.split_once(' ').unwrap();
            let known = synced.entry(path.into()).or_default();
            *known = length.parse::<usize>().unwrap().max(*known);
        }
        for path in segments(&server) {
            let mut bytes = fs::read(&path).unwrap();
            let synced = synced.get(&path).copied().unwrap_or(0);
            let written = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            if synced < written {
                let padding = bytes.split_off(written);
                spoil(&mut bytes, synced, &mut writers.random);
                bytes.extend(padding);
                fs::write(&path, bytes).unwrap();
            }
        }
        fs::write(&ledger, "").unwrap();
        server.start();
        lost += writers.audit(&server);
    }
    lost
}

#[test]
fn always_keeps_everything_acknowledged() {
    assert_eq!(lose_power_repeatedly("--appendfsync always --maxmemory 4mb"), 0);
}

#[test]
fn everysec_keeps_a_prefix_of_history() {
    lose_power_repeatedly("--appendfsync everysec --maxmemory 4mb");
}

#[test]
fn no_keeps_a_prefix_of_history() {
    let lost = lose_power_repeatedly("--appendfsync no");
    assert!(lost > 0, "no write was lost, so the simulation does nothing");
}

#[test]
fn after_a_failed_sync_nothing_depends_on_the_doubtful_log() {
    let mut server = stopped_cinnabar("--appendfsync always");
    let ledger = watch_syncs(&mut server);
    server.start();
    let port = server.port;
    let is_acknowledged = |key| {
        let mut client = Client::connect(port);
        client.queue(&["SET", key, "value"]);
        client.receive().is_ok_and(|reply| !reply.is_error())
    };
    assert!(is_acknowledged("before"));
    let doubtful = segments(&server);
    fs::remove_file(&ledger).unwrap();
    assert!(!is_acknowledged("during"));
    fs::write(&ledger, "").unwrap();
    wait_for("writes to resume", || is_acknowledged("after").then_some(()));
    // A later sync that succeeds says nothing about the pages that the failed one dropped.
    server.kill();
    doubtful.iter().for_each(|path| drop(fs::remove_file(path)));
    server.start();
    let values = Client::connect(server.port).run("MGET before after");
    assert_eq!(values.to_string(), r#"["value", "value"]"#);
}

#[test]
fn damage_to_synced_bytes_stops_the_start() {
    let mut server = cinnabar("--appendfsync always");
    let mut client = Client::connect(server.port);
    client.run("SET early needle");
    for index in 0..20 {
        client.run(&format!("SET later {index}"));
    }
    server.kill();
    let find = |path: PathBuf| {
        let bytes = fs::read(&path).unwrap();
        Some((memchr::memmem::find(&bytes, b"needle")?, path, bytes))
    };
    let (at, path, mut bytes) = segments(&server).into_iter().find_map(find).expect("the write");
    bytes[at] ^= 1;
    fs::write(&path, &bytes).unwrap();
    let stderr = server.try_start().expect_err("a refusal");
    assert!(stderr.contains("damaged"), "{stderr}");

    // The refusal changed nothing, so a repaired log still has all the data.
    bytes[at] ^= 1;
    assert_eq!(fs::metadata(&path).unwrap().len(), bytes.len() as u64);
    fs::write(&path, &bytes).unwrap();
    server.start();
    let values = Client::connect(server.port).run("MGET early later");
    assert_eq!(values.to_string(), r#"["needle", "19"]"#);
}
