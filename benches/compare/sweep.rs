//! The `sweep` suite: the operations of `sweep.txt`, each timed briefly beside the peers, and
//! listed from Cinnabar's worst ratio to Redis to its best. It finds what is slow by accident; its
//! runs are too short to pay for deferred work.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use crate::client::{Client, Reply};
use crate::datasets::{self, BITMAP, HASH, LIST, MAP, SET, SKETCH, SORTED_SET, STREAM, STRINGS};
use crate::load::Load;
use crate::memory;
use crate::options::Options;
use crate::process::Server;
use crate::servers::{self, Kind};
use crate::targets::Targets;
use crate::template::{Draw, Scale, Template};

const OPERATIONS: &str = include_str!("sweep.txt");
const DATASETS: [&str; 11] = [
    STRINGS,
    HASH,
    LIST,
    SET,
    "SADD other-set [member:{random}]",
    SORTED_SET,
    "ZADD lex [0 member:{n}]",
    STREAM,
    BITMAP,
    SKETCH,
    MAP,
];
const PREPARATION: [&str; 3] = [
    "SET short abcdefgh",
    "XGROUP CREATE stream group 0",
    "XREADGROUP GROUP group reader STREAMS stream >",
];
const SLICE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(10);

struct Row {
    operation: &'static str,
    setting: String,
    /// Seconds for one operation.
    own: f64,
    redis: f64,
    kvrocks: Option<f64>,
}

pub fn run(options: &Options, targets: &mut Targets) {
    let lines = OPERATIONS.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let (ample, scarce) = (4 * options.ample_megabytes(), options.scarce_megabytes().0);
    let mut rows = Vec::new();
    for (keys, value_size) in [(16, 16), (options.keys, 16), (16, 4 << 10), (16, 1 << 20)] {
        let scale = Scale { keys, value_size };
        let operations: Vec<_> =
            lines.clone().filter(|it| value_size == 16 || has_value(it)).collect();
        let time_all = |server: &Server, cold: bool| {
            operations.iter().map(|it| time(server, it, scale, cold)).collect::<Vec<_>>()
        };
        let redis = time_all(&prepare(options, Kind::Redis, ample, scale), false);
        let mut server = (options.servers.contains(&Kind::Kvrocks))
            .then(|| prepare(options, Kind::Kvrocks, ample, scale));
        let on_kvrocks = |it: &&str| time_on_kvrocks(server.as_mut()?, it, scale);
        let kvrocks: Vec<_> = operations.iter().map(on_kvrocks).collect();
        drop(server);
        for cold in [false, true].into_iter().filter(|&cold| !cold || keys > 16) {
            let server = prepare(options, Kind::Cinnabar, if cold { scarce } else { ample }, scale);
            let setting = format!("{keys} x {value_size} B{}", if cold { ", cold" } else { "" });
            rows.extend(time_all(&server, cold).into_iter().enumerate().map(|(index, own)| Row {
                operation: operations[index],
                setting: setting.clone(),
                own,
                redis: redis[index],
                kvrocks: kvrocks[index].filter(|_| !cold),
            }));
            if cold {
                memory::judge("sweep memory", &server, scarce, targets);
            }
        }
    }
    rows.sort_by(|a, b| (a.redis / a.own).total_cmp(&(b.redis / b.own)));
    println!("\nsweep: the time of an operation, and Cinnabar's rate over Redis's and Kvrocks's");
    for Row { operation, setting, own, redis, kvrocks } in rows {
        let (time, ratio) = (Duration::from_secs_f64(own), kvrocks.map(|it| it / own));
        let shown = ratio.map_or_default(|ratio| format!("{ratio:.2}x"));
        println!("{time:>10.1?}{:>8.2}x{shown:>11}  {setting:<22}{operation}", redis / own);
        if let Some(ratio) = ratio.filter(|&ratio| ratio < 1.0) {
            targets.at_least(&format!("sweep {operation} on {setting} "), ratio, 1.0, "Kvrocks");
        }
    }
}

/// Gives no time if Kvrocks refuses the operation, or takes longer than [`PATIENCE`]. It has one
/// database, and answers `MOVE` and `SELECT` without doing anything.
fn time_on_kvrocks(server: &mut Server, operation: &str, scale: Scale) -> Option<f64> {
    let (mut client, mut request) = (Client::connect(server.port), Vec::new());
    client.socket().set_read_timeout(Some(PATIENCE)).expect("set a timeout");
    let commands = Template::new(operation, scale).write(Draw::numbered(1), &mut request);
    let start = Instant::now();
    client.socket().write_all(&request).expect("send");
    let Ok(replies) = (0..commands).map(|_| client.receive()).collect::<io::Result<Vec<_>>>()
    else {
        println!("sweep: Kvrocks gave no readable reply to {operation} within {PATIENCE:?}");
        server.crash_and_restart();
        return None;
    };
    let seconds = start.elapsed().as_secs_f64();
    (!operation.starts_with("MOVE") && !replies.iter().any(Reply::is_error))
        .then(|| if seconds > 1.0 { seconds } else { time(server, operation, scale, false) })
}

/// Whether the size of values matters to an operation. A stream would outgrow Redis's memory.
fn has_value(operation: &str) -> bool {
    let reads = ["GET ", "HGET ", "HGETALL ", "LINDEX ", "XRANGE "];
    (operation.contains("{value}") && !operation.starts_with("XADD"))
        || reads.iter().any(|name| operation.starts_with(name))
}

fn prepare(options: &Options, kind: Kind, megabytes: u64, scale: Scale) -> Server {
    let server = kind.start(options, megabytes);
    DATASETS.iter().for_each(|dataset| datasets::fill(server.port, dataset, scale));
    let mut client = Client::connect(server.port);
    PREPARATION.iter().for_each(|command| drop(client.run(command)));
    server
}

/// An operation that outlasts the slice is timed once. Others go on in pipelines.
fn time(server: &Server, operation: &str, scale: Scale, cold: bool) -> f64 {
    if cold {
        let mut client = Client::connect(server.port);
        ["DEBUG WRITEBACK", "DEBUG EVICT"].iter().for_each(|command| drop(client.run(command)));
        servers::drop_page_cache(&server.directory());
    }
    let (template, mut draws) = (Template::new(operation, scale), Draw::random(scale.keys, 1));
    let peak = servers::peak_megabytes(server);
    let mut seconds = 0.0;
    for (pipeline, most) in [(1, 1), (16, usize::MAX)] {
        let mut load = Load::connect(server.port, 1, pipeline);
        load.expect_nothing();
        let start = Instant::now();
        let count = load.send(&template, draws.by_ref().take(most), SLICE);
        seconds = start.elapsed().as_secs_f64() / count as f64;
        if seconds > SLICE.as_secs_f64() / 2.0 {
            break;
        }
    }
    if cold
        && let now = servers::peak_megabytes(server)
        && now > peak
    {
        println!("sweep: the peak RSS rose from {peak:.0} to {now:.0} MB in {operation}");
    }
    seconds
}
