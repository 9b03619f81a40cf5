//! The `neighbour` suite: how long a `GET` takes while another client runs long commands.

use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::client::Client;
use crate::datasets::{self, SORTED_SET, STRINGS};
use crate::load::{Latencies, Load};
use crate::options::Options;
use crate::process::wait_for;
use crate::servers::Kind;
use crate::targets::Targets;
use crate::template::{Draw, Template};

const LONG_COMMANDS: [&str; 2] = ["ZUNIONSTORE union 2 zset other", "KEYS *"];
/// `GET`s are due this often. A late one counts from when it was due, so that a stall counts once
/// for each that it held up.
const INTERVAL: Duration = Duration::from_millis(1);

pub fn run(options: &Options, targets: &mut Targets) {
    let (scale, duration) = (options.scale(), options.duration.unwrap_or(Duration::from_secs(8)));
    println!("\nneighbour: the p99 of GET beside a long command on {} keys or members", scale.keys);
    for kind in options.kinds() {
        let server = kind.start(options, options.ample_megabytes());
        for dataset in [STRINGS, SORTED_SET, "ZADD other [{random} member:{n}]"] {
            datasets::fill(server.port, dataset, scale);
        }
        for command in LONG_COMMANDS {
            let (mut load, long) =
                (Load::connect(server.port, 1, 1), Template::new(command, scale));
            let p99 = thread::scope(|scope| {
                scope.spawn(|| load.send(&long, Draw::random(1, 1), duration));
                probe(server.port, options, duration)
            });
            let (name, took) = (kind.name(), load.latencies.percentile(50));
            println!("{command:<32}{name:<9}{p99:>10.2?}  the command takes {took:.2?}");
            if kind == Kind::Cinnabar {
                let subject =
                    format!("GET beside {}", command.split(' ').next().unwrap_or(command));
                targets.within(&subject, p99, Duration::from_millis(5));
            }
        }
        if kind == Kind::Cinnabar {
            beside_expiry(server.port, options, targets);
        }
    }
}

/// As many keys as the probe reads are given one deadline.
fn beside_expiry(port: u16, options: &Options, targets: &mut Targets) {
    let mut client = Client::connect(port);
    let before = client.run("DBSIZE").integer();
    let deadline =
        SystemTime::now() + Duration::from_micros(10 * options.keys) + Duration::from_secs(1);
    let time = deadline.duration_since(UNIX_EPOCH).expect("a time after 1970").as_millis();
    datasets::fill(port, &format!("SET doomed:{{n}} {{value}} PXAT {time}"), options.scale());
    thread::sleep(deadline.duration_since(SystemTime::now()).expect("a load within the deadline"));
    let (p99, took) = thread::scope(|scope| {
        let counted = scope.spawn(|| {
            wait_for("the keys to expire", || {
                (client.run("DBSIZE").integer() == before).then_some(())
            });
            deadline.elapsed().expect("a clock that goes forward")
        });
        (probe(port, options, Duration::from_secs(2)), counted.join().expect("a count"))
    });
    let subject = "as many keys expiring at once";
    println!(
        "{subject:<32}{:<9}{p99:>10.2?}  DBSIZE falls after {took:.2?}",
        Kind::Cinnabar.name()
    );
    targets.within("GET beside expiry", p99, Duration::from_millis(5));
}

fn probe(port: u16, options: &Options, duration: Duration) -> Duration {
    let (mut load, get) =
        (Load::connect(port, 1, 1), Template::new("GET key:{n}", options.scale()));
    let (start, mut waits) = (Instant::now(), Latencies::default());
    let times = (0..).map(|step| INTERVAL * step).take_while(|&due| due < duration);
    for (due, draw) in times.zip(Draw::random(options.keys, 2)) {
        thread::sleep(due.saturating_sub(start.elapsed()));
        load.send(&get, [draw].into_iter(), Duration::MAX);
        waits.record(start.elapsed() - due);
    }
    waits.percentile(99)
}
