//! The `cluster` suite: what cluster mode costs a node, and how fast slots move.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::client::Client;
use crate::cluster::{Cluster, finished};
use crate::datasets;
use crate::load::Load;
use crate::options::Options;
use crate::process::{Server, free_port, wait_for};
use crate::servers::{Kind, processor_time};
use crate::targets::Targets;
use crate::template::{Draw, Template};

const COMMANDS: [&str; 2] = ["GET key:{n}", "SET key:{n} {value}"];
/// The two servers take turns, so that the machine's changes of pace fall on both.
const TURNS: u32 = 301;
const NODES: usize = 10;
const IDLE: Duration = Duration::from_secs(10);
/// Cinnabar moves the upper half of the slots and Redis the lower, so each has a sorted set.
const DATA: [&str; 3] =
    ["SET key:{n} {value}", "ZADD a [{shuffled} member:{n}]", "ZADD b [{shuffled} member:{n}]"];

pub fn run(options: &Options, targets: &mut Targets) {
    println!(
        "\ncluster: a node that has every slot beside a lone server, and moving half the slots"
    );
    cost(options, targets);
    upkeep(options);
    let own = move_own(options);
    if options.servers.contains(&Kind::Redis) {
        targets.at_least("moving slots", move_redis(options).div_duration_f64(own), 1.0, "Redis");
    }
}

fn founded(options: &Options) -> Cluster {
    let mut cluster =
        Cluster::new(&options.cinnabar, &Kind::Cinnabar.settings(options.ample_megabytes(), false));
    cluster.add(1);
    cluster.admin("create");
    cluster
}

fn cost(options: &Options, targets: &mut Targets) {
    let (alone, cluster) =
        (Kind::Cinnabar.start(options, options.ample_megabytes()), founded(options));
    let ports = [alone.port, cluster.nodes[0].port];
    ports.iter().for_each(|&port| datasets::fill(port, DATA[0], options.scale()));
    let turn = options.duration.unwrap_or(Duration::from_secs(9)) / TURNS;
    for command in COMMANDS {
        let mut loads = ports.map(|port| Load::connect(port, options.clients, options.pipeline));
        let template = Template::new(command, options.scale());
        let mut ratios = Vec::from_iter((0..TURNS).map(|seed| {
            let mut rates = [0.0; 2];
            for index in [seed as usize % 2, 1 - seed as usize % 2] {
                let (start, draws) = (Instant::now(), Draw::random(options.keys, seed.into()));
                rates[index] = loads[index].send(&template, draws, turn) as f64
                    / start.elapsed().as_secs_f64();
            }
            rates[1] / rates[0]
        }));
        ratios.sort_by(f64::total_cmp);
        let name = format!("{} on a node", &command[..3]);
        targets.at_least(&name, ratios[ratios.len() / 2], 0.95, "a lone server");
    }
}

/// The costs from which `docs/cluster.md` works out those of a large cluster.
fn upkeep(options: &Options) {
    let mut cluster = Cluster::new(&options.cinnabar, "--maxmemory 64mb");
    cluster.add(NODES);
    cluster.admin("create --replicas 1");
    let (node, size) = (
        &cluster.nodes[0],
        cluster.etcd.control("get /cinnabar/cluster/map --print-value-only").len(),
    );
    let times = || [cluster.etcd.pid(), node.pid()].map(processor_time);
    let before = times();
    thread::sleep(IDLE);
    let [etcd, own] = [0, 1].map(|it| 100.0 * (times()[it] - before[it]).div_duration_f64(IDLE));
    println!(
        "{NODES} idle nodes: a map of {size} bytes; etcd takes {etcd:.1}% of a core, and a node {own:.1}%"
    );

    let (mut load, before) =
        (Load::connect(node.port, 1, options.pipeline), processor_time(node.pid()));
    let count = load.send(
        &Template::new("PUBLISH news {value}", options.scale()),
        Draw::random(1, 1),
        IDLE / 4,
    );
    let each = (processor_time(node.pid()) - before).div_f64(count as f64);
    println!("a PUBLISH takes {each:.1?} of its node's processor time");
}

fn fill(options: &Options, port: u16) {
    DATA.iter().for_each(|dataset| datasets::fill(port, dataset, options.scale()));
}

fn report(kind: Kind, target: &Server, took: Duration) -> Duration {
    let mut client = Client::connect(target.port);
    let keys = client.run("DBSIZE").integer();
    println!("{:<9}moves 8192 slots with {keys} keys in {took:.2?}", kind.name());
    took
}

fn move_own(options: &Options) -> Duration {
    let mut cluster = founded(options);
    fill(options, cluster.nodes[0].port);
    cluster.add(1);
    let start = Instant::now();
    cluster.admin("rebalance");
    let took = report(Kind::Cinnabar, &cluster.nodes[1], start.elapsed());
    let log = cluster.nodes[0].output();
    let pauses = log
        .lines()
        .filter_map(|line| humantime::parse_duration(line.split_once("a pause of ")?.1).ok());
    println!("its longest pause is {:?}", pauses.max().expect("a pause"));
    took
}

fn move_redis(options: &Options) -> Duration {
    let settings = Kind::Redis.settings(options.ample_megabytes(), false);
    let buses = [free_port(), free_port()];
    let nodes = buses.map(|bus| {
        Kind::Redis
            .start_with(options, &format!("{settings} --cluster-enabled yes --cluster-port {bus}"))
    });
    let mut clients = nodes.each_ref().map(|node| Client::connect(node.port));
    clients[0].run("CLUSTER ADDSLOTSRANGE 0 16383");
    clients[0].run(&format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[1].port, buses[1]));
    let [from, to] = clients.each_mut().map(|client| {
        wait_for("Redis's cluster", || {
            client.run("CLUSTER INFO").text().contains("state:ok").then_some(())
        });
        client.run("CLUSTER MYID").text()
    });
    fill(options, nodes[0].port);
    let line = format!(
        "--cluster reshard 127.0.0.1:{} --cluster-from {from} --cluster-to {to} --cluster-slots 8192 --cluster-yes",
        nodes[0].port
    );
    let start = Instant::now();
    finished(Command::new("redis-cli").args(line.split(' '))).expect("reshard");
    report(Kind::Redis, &nodes[1], start.elapsed())
}
