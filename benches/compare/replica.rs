//! The `replica` suite: a full sync, and then writes with the replica attached.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::client::{Client, Reply};
use crate::datasets;
use crate::load::{Latencies, Load};
use crate::options::{MEGABYTE, Options};
use crate::process::{Server, wait_for};
use crate::servers::{self, Kind};
use crate::targets::Targets;
use crate::template::{Draw, Template};

const DATASET: &str = "SET bulk:{shuffled} {value}";
const WRITES: [&str; 3] =
    ["SET key:{n} {value}", "HSET hash field:{n} {value}", "ZADD zset {random} member:{n}"];

pub fn run(options: &Options, targets: &mut Targets) {
    let data = options.data_megabytes.unwrap_or(2048);
    println!("\nreplica: a full sync of {data} MB, and writes with one replica");
    let kinds = options.kinds().filter(|&kind| kind != Kind::Redis);
    let outcomes: Vec<_> = kinds
        .map(|kind| (sync(options, kind, data), WRITES.map(|it| write(options, kind, it, targets))))
        .collect();
    if let [(own_sync, own_rates), (peer_sync, peer_rates)] = &outcomes[..] {
        targets.at_least("full sync", peer_sync.div_duration_f64(*own_sync), 1.0, "Kvrocks");
        for (write, (own, peer)) in WRITES.iter().zip(own_rates.iter().zip(peer_rates)) {
            targets.at_least(
                &format!("{} with a replica", name(write)),
                own / peer,
                2.0,
                "Kvrocks",
            );
        }
    }
}

fn name(write: &str) -> &str {
    write.split(' ').next().expect("a command")
}

/// Returns the replica once it shows a write that was made after it was told to follow.
fn attach(options: &Options, kind: Kind, primary: &Server) -> (Server, Duration) {
    let (replica, start) = (kind.start_for_replication(options), Instant::now());
    Client::connect(replica.port).run(&format!("SLAVEOF 127.0.0.1 {}", primary.port));
    lag(&mut Client::connect(primary.port), &mut Client::connect(replica.port));
    (replica, start.elapsed())
}

/// How long a write takes to show on the replica.
fn lag(primary: &mut Client, replica: &mut Client) -> Duration {
    let (count, start) = (primary.run("INCR probe").integer(), Instant::now());
    let expected = Reply::Bulk(count.to_string().into());
    wait_for("the replica", || (replica.call(&["GET", "probe"]) == expected).then_some(()));
    start.elapsed()
}

fn sync(options: &Options, kind: Kind, megabytes: u64) -> Duration {
    let primary = kind.start_for_replication(options);
    datasets::fill(primary.port, DATASET, datasets::scale_to(megabytes * MEGABYTE, DATASET, 4000));
    let disk = servers::settled_disk_use(&primary) / MEGABYTE;
    let (replica, took) = attach(options, kind, &primary);
    let memory = servers::peak_megabytes(&replica);
    println!(
        "{:<9}full sync of {disk} MB of files in {took:.2?}, with a peak RSS of {memory:.0} MB",
        kind.name()
    );
    took
}

/// Returns the rate, counting the time until the replica has the last write.
fn write(options: &Options, kind: Kind, command: &str, targets: &mut Targets) -> f64 {
    let primary = kind.start_for_replication(options);
    let (replica, _) = attach(options, kind, &primary);
    let [mut ahead, mut behind] = [primary.port, replica.port].map(Client::connect);
    let (duration, is_over) =
        (options.duration.unwrap_or(Duration::from_secs(20)), AtomicBool::new(false));
    let (mut load, mut lags) =
        (Load::connect(primary.port, options.clients, options.pipeline), Latencies::default());
    let (template, start) = (Template::new(command, options.scale()), Instant::now());
    let count = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                lags.record(lag(&mut ahead, &mut behind));
                thread::sleep(Duration::from_millis(100));
            }
        });
        let count = load.send(&template, Draw::random(options.keys, 1), duration);
        is_over.store(true, Relaxed);
        count
    });
    lags.record(lag(&mut ahead, &mut behind));
    let (rate, [median, most]) =
        (count as f64 / start.elapsed().as_secs_f64(), [50, 100].map(|it| lags.percentile(it)));
    println!(
        "{:<9}{:<5}{rate:>9.0} a second; lag: median {median:.1?}, most {most:.1?}",
        kind.name(),
        name(command)
    );
    if kind == Kind::Cinnabar {
        targets.within(&format!("{} lag", name(command)), most, Duration::from_secs(2));
    }
    rate
}
