//! Redis's own tools and real libraries, against three primaries with a replica each.

use std::process::Command;

use super::created;
use crate::clients::run_against;
use crate::support::cluster::finished;

#[test]
fn tools_and_libraries_work() {
    let cluster = created(6, "--replicas 1");
    let (node, port) = (&cluster.nodes[0], cluster.nodes[0].port);
    let run = |line: String| {
        let mut words = line.split(' ');
        finished(Command::new(words.next().unwrap()).args(words)).unwrap()
    };
    for key in ["a", "b", "c"] {
        assert_eq!(run(format!("redis-cli -c -p {port} SET {key} 1")).trim(), "OK");
        assert_eq!(run(format!("redis-cli -c -p {port} INCR {key}")).trim(), "2");
    }
    let report = run(format!("redis-cli --cluster check 127.0.0.1:{port}"));
    for finding in ["3 keys in 3 masters", "All nodes agree", "All 16384 slots covered"] {
        assert!(report.contains(finding) && !report.contains("WARNING"), "{report}");
    }
    let report = run(format!("redis-benchmark --cluster -p {port} -n 1000 -r 1000 -q"));
    assert!(report.contains("Cluster has 3 master nodes") && report.contains("MSET"), "{report}");
    assert!(!report.to_lowercase().contains("error"), "{report}");

    run_against(node, Command::new("python").arg("tests/clients/python/test_cluster.py"));
    run_against(node, Command::new("node").arg("tests/clients/node/cluster.js"));
    run_against(node, Command::new("node").arg("tests/clients/node/bullmq.js").env("CLUSTER", "1"));
}
