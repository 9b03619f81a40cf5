//! The `cold` and `giant` suites: Cinnabar and Kvrocks with ten times as much data as memory, while
//! their files are kept out of the page cache. It lies in many small keys, or in two large ones.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::load::Load;
use crate::options::{MEGABYTE, Options};
use crate::process::Server;
use crate::servers::{self, Kind};
use crate::targets::Targets;
use crate::template::{Draw, Scale, Template};
use crate::{chart, datasets, memory};

const STRINGS: &str = "SET key:{n} {text}";
const HASHES: &str = "HSET user:{n} f0 {text} f1 {text} f2 {text} f3 {text} f4 {text} \
                      f5 {text} f6 {text} f7 {text} f8 {text} f9 {text}";

/// What to do with each of the two parts of the data.
type Action = [&'static str; 2];

const READ: Action = ["GET key:{n}", "HGETALL user:{n}"];
const UPDATE: Action = [STRINGS, "HSET user:{n} f3 {text}"];
const MODIFY: Action =
    ["GET key:{n} ; SET key:{n} {text}", "HGETALL user:{n} ; HSET user:{n} f3 {text}"];
const OVERWRITE: Action = [STRINGS, HASHES];
/// Kvrocks reads nothing for these, and Cinnabar has to know what they replace.
const SET_ONLY: Action = [STRINGS, STRINGS];
const MISS: Action = ["GET no-key:{n}", "HGETALL no-user:{n}"];

const GIANT_READ: Action = ["HGET hash field:{n}", "LINDEX list {n}"];
const GIANT_UPDATE: Action = ["HSET hash field:{n} {text}", "LSET list {n} {text}"];

struct Shape {
    name: &'static str,
    /// The datasets with the sizes of their values. Each has half of the bytes.
    parts: [(&'static str, usize); 2],
    read: Action,
    mixes: &'static [Mix],
    /// The targets of loading and of disk use, as multiples of Kvrocks's.
    least_load: f64,
    most_disk: f64,
}

const COLD: Shape = Shape {
    name: "cold",
    parts: [(STRINGS, 400), (HASHES, 100)],
    read: READ,
    mixes: &MIXES,
    least_load: 2.0,
    most_disk: 0.8,
};

const GIANT: Shape = Shape {
    name: "giant",
    parts: [(GIANT_UPDATE[0], 700), ("RPUSH list {text}", 250)],
    read: GIANT_READ,
    mixes: &[
        Mix { name: "zipf", skewed: true, action: (100, GIANT_READ), least: 1.0 },
        Mix { name: "uniform", skewed: false, action: (100, GIANT_READ), least: 1.0 },
        Mix { name: "ycsb-a", skewed: true, action: (50, GIANT_UPDATE), least: 1.0 },
    ],
    least_load: 1.0,
    most_disk: 1.0,
};

struct Mix {
    name: &'static str,
    skewed: bool,
    /// This percentage of operations takes the action. The rest are reads.
    action: (u8, Action),
    /// The target, as a multiple of Kvrocks's rate.
    least: f64,
}

const MIXES: [Mix; 8] = [
    Mix { name: "zipf", skewed: true, action: (100, READ), least: 2.0 },
    Mix { name: "uniform", skewed: false, action: (100, READ), least: 1.5 },
    Mix { name: "absent", skewed: false, action: (100, MISS), least: 1.0 },
    Mix { name: "ycsb-b", skewed: true, action: (5, UPDATE), least: 2.0 },
    Mix { name: "ycsb-a", skewed: true, action: (50, UPDATE), least: 2.0 },
    Mix { name: "ycsb-f", skewed: true, action: (50, MODIFY), least: 2.0 },
    Mix { name: "overwrite", skewed: false, action: (100, OVERWRITE), least: 1.0 },
    Mix { name: "set-only", skewed: false, action: (100, SET_ONLY), least: 1.0 },
];

const DROP_INTERVAL: Duration = Duration::from_millis(100);

pub fn names() -> Vec<&'static str> {
    MIXES.iter().map(|mix| mix.name).collect()
}

pub fn giant_names() -> Vec<&'static str> {
    GIANT.mixes.iter().map(|mix| mix.name).collect()
}

/// One server's figures.
struct Outcome {
    /// With each rate, its name and target.
    rates: Vec<(&'static str, f64, f64)>,
    disk: u64,
}

pub fn small_keys(options: &Options, targets: &mut Targets) {
    run(&COLD, options, targets);
}

pub fn giant_keys(options: &Options, targets: &mut Targets) {
    run(&GIANT, options, targets);
}

fn run(shape: &Shape, options: &Options, targets: &mut Targets) {
    let (suite, (budget, data)) = (shape.name, options.scarce_megabytes());
    let title = format!("{suite}: {budget} MB for {data} MB of values, with no page cache");
    println!("\n{title}");
    println!("{:<22}{:>13}{:>13}{:>13}", "", "operations/s", "server µs", "bytes read");
    let mut outcomes = Vec::new();
    for kind in options.kinds().filter(|&kind| kind != Kind::Redis) {
        let server = kind.start(options, budget);
        outcomes.push(thread::scope(|scope| {
            let ((_running, finished), directory) = (mpsc::channel(), server.directory());
            scope.spawn(move || keep_uncached(&directory, &finished));
            measure(shape, options, kind, &server)
        }));
        println!("{}'s peak RSS: {:.1} MB", kind.name(), servers::peak_megabytes(&server));
        if kind == Kind::Cinnabar {
            memory::judge(&format!("{suite} memory"), &server, budget, targets);
        }
    }
    if let [own, peer] = &outcomes[..] {
        let mut bars = Vec::new();
        for (&(name, least, rate), &(.., peer)) in own.rates.iter().zip(&peer.rates) {
            bars.push((name, Kind::Kvrocks, rate / peer));
            targets.at_least(&format!("{suite} {name}"), rate / peer, least, "Kvrocks");
        }
        chart::draw(options.charts.as_deref(), suite, &title, &bars);
        let disk = own.disk as f64 / peer.disk as f64;
        targets.at_most(&format!("{suite} disk"), disk, shape.most_disk, "Kvrocks");
    }
}

fn keep_uncached(directory: &Path, finished: &Receiver<()>) {
    while finished.recv_timeout(DROP_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        servers::drop_page_cache(directory);
    }
}

fn measure(shape: &Shape, options: &Options, kind: Kind, server: &Server) -> Outcome {
    let bytes = options.scarce_megabytes().1 * MEGABYTE / 2;
    let scales = shape.parts.map(|(dataset, size)| datasets::scale_to(bytes, dataset, size));
    let duration = options.duration.unwrap_or(Duration::from_secs(16));
    let connect = || Load::connect(server.port, options.clients, options.pipeline);

    let loading = time("load", kind, server, || fill(shape, connect(), scales));
    let mut rates = vec![("load", shape.least_load, loading)];
    let disk = servers::settled_disk_use(server);
    println!("{}'s disk use: {} MB", kind.name(), disk / MEGABYTE);
    for (seed, mix) in (0..).zip(shape.mixes).filter(|(_, mix)| options.wants(mix.name)) {
        let (mut load, mut next) = (connect(), operations(shape, mix, scales, seed));
        if mix.action.1 == MISS {
            load.expect_nothing();
        }
        load.run(duration / 4, &mut next);
        let rate = time(mix.name, kind, server, || load.run(duration, &mut next));
        rates.push((mix.name, mix.least, rate));
    }
    Outcome { rates, disk }
}

/// Prints and returns the rate of the operations that `work` counts.
fn time(name: &str, kind: Kind, server: &Server, work: impl FnOnce() -> u64) -> f64 {
    let costs = || (servers::processor_time(server.pid()), servers::bytes_read(server));
    let (before, start) = (costs(), Instant::now());
    let count = work() as f64;
    let (after, rate) = (costs(), count / start.elapsed().as_secs_f64());
    let processor = (after.0 - before.0).as_secs_f64() * 1e6 / count;
    let read = (after.1 - before.1) as f64 / count;
    println!("{name:<13}{:<9}{rate:>13.0}{processor:>13.2}{read:>13.0}", kind.name());
    rate
}

/// Writes the two parts in step, each in a scattered order.
fn fill(shape: &Shape, mut load: Load, scales: [Scale; 2]) -> u64 {
    let scattered = |part: usize| shape.parts[part].0.replace("{n}", "{shuffled}");
    let templates = [0, 1].map(|part| Template::new(&scattered(part), scales[part]));
    let mut done = [0, 0];
    load.run(Duration::MAX, |output| {
        let part = usize::from(done[0] * scales[1].keys > done[1] * scales[0].keys);
        let mut numbers = done[part]..scales[part].keys;
        let commands = templates[part].write_next(&mut numbers, output);
        done[part] = numbers.start;
        commands
    })
}

fn operations(
    shape: &Shape,
    mix: &Mix,
    scales: [Scale; 2],
    seed: u64,
) -> impl FnMut(&mut Vec<u8>) -> usize {
    let (percent, action) = mix.action;
    let templates =
        [shape.read, action].map(|it| [0, 1].map(|part| Template::new(it[part], scales[part])));
    let mut draws = scales.map(|Scale { keys, .. }| -> Box<dyn Iterator<Item = Draw>> {
        match mix.skewed {
            true => Box::new(Draw::skewed(keys, seed ^ keys)),
            false => Box::new(Draw::random(keys, seed ^ keys)),
        }
    });
    let parts = if action == SET_ONLY { 1 } else { 2 };
    let mut random = fastrand::Rng::with_seed(seed);
    move |output| {
        let (acts, part) = (random.u8(..100) < percent, random.usize(..parts));
        templates[usize::from(acts)][part].write(draws[part].next().expect("no end"), output)
    }
}
