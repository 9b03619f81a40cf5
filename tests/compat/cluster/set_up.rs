//! Reaching etcd, and what `cinnabar cluster` and a node refuse.

use std::fs;
use std::process::Command;

use super::created;
use crate::support::certificates::Authority;
use crate::support::client::{Client, words};
use crate::support::cluster::{Cluster, Etcd, Router, finished};
use crate::support::process::{free_port, wait_for};
use crate::support::{cinnabar, program, stopped_cinnabar};

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let text = finished(command).unwrap_err();
    assert!(text.contains(cause), "{text}");
}

#[test]
fn etcd_may_want_certificates_and_a_password_and_so_may_nodes() {
    let (authority, folder) = (Authority::new(), tempfile::tempdir().unwrap());
    let (certificate, key) = authority.issue_unnamed("127.0.0.1");
    let [ca, certificate, key] =
        [("ca", authority.0.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())].map(
            |(name, text)| {
                fs::write(folder.path().join(name), text).unwrap();
                folder.path().join(name).display().to_string()
            },
        );
    let etcd = Etcd::started(&format!(
        "--cert-file {certificate} --key-file {key} --trusted-ca-file {ca} --client-cert-auth"
    ));
    for line in ["user add root:secret", "user grant-role root root", "auth enable"] {
        etcd.control(&format!("--cacert {ca} --cert {certificate} --key {key} {line}"));
    }
    // The first endpoint is dead.
    let urls = format!("https://127.0.0.1:{},{}", free_port(), etcd.url);
    let access = format!(
        "--etcd {urls} --etcd-ca-cert-file {ca} --etcd-cert-file {certificate} --etcd-key-file {key} --etcd-user root --etcd-password"
    );
    let admin = |line: &str| {
        let mut command = Command::new(program());
        command.arg("cluster").args(line.split(' '));
        command
    };
    assert_refused(&mut admin(&format!("status {access} wrong")), "invalid user ID or password");
    assert_refused(&mut admin(&format!("status --etcd {urls}")), "needs cluster-etcd-ca-cert-file");
    assert_refused(
        &mut admin(&format!("status --etcd {urls} --etcd-ca-cert-file {ca}")),
        "no answer from etcd",
    );

    let nodes = [0; 2].map(|_| {
        let own = format!("--tls-port {} --tls-replication yes --tls-cert-file {certificate} --tls-key-file {key} --tls-ca-cert-file {ca}", free_port());
        cinnabar(&format!("{} secret {own} --masteruser peer --masterauth word --user peer on >word +@all ~* &*", access.replace("--etcd", "--cluster-etcd")))
    });
    let status = || finished(&mut admin(&format!("status {access} secret"))).unwrap();
    wait_for("the nodes to register", || (status().matches("spare").count() == 2).then_some(()));
    finished(&mut admin(&format!("create {access} secret"))).unwrap();
    let mut router = Router::new(nodes[0].port);
    ["SET a 1", "SET b 2"].iter().for_each(|line| drop(router.run(line)));
    finished(&mut admin(&format!("remove 127.0.0.1:{} {access} secret", nodes[1].port))).unwrap();
    assert_eq!(Client::connect(nodes[0].port).run("DBSIZE").integer(), 2);
}

#[test]
fn data_is_never_overwritten_to_make_a_cluster() {
    let mut cluster = Cluster::new(program(), "");
    assert_refused(&mut cluster.command("create"), "0 nodes have registered");
    assert_refused(&mut cluster.command("rebalance"), "no cluster yet");
    assert_refused(&mut cluster.command("create --replicas many"), "--replicas needs a number");
    for script in ["SET a 1", "SET b 2", "SELECT 1;SET c 3"] {
        let mut node = cinnabar("");
        Client::connect(node.port).pipeline(script.split(';').map(words));
        node.terminate();
        node.arguments.extend(["--cluster-etcd".into(), (&cluster.etcd.url).into()]);
        cluster.adopt(node);
        if cluster.nodes.len() == 2 {
            assert_refused(&mut cluster.command("create"), "only one node may have data");
        }
    }
    assert_refused(&mut cluster.command("create"), "only database 0");
    assert_eq!(
        Client::connect(cluster.nodes[0].port).call(&["GET", "a"]).text(),
        "CLUSTERDOWN Hash slot not served"
    );
    cluster.nodes.truncate(1);
    wait_for("two leases to lapse", || finished(&mut cluster.command("create")).ok());
    assert_eq!(cluster.router().run("GET a").text(), "1");
    assert_refused(
        &mut cluster.command(&format!("remove 127.0.0.1:{}", cluster.nodes[0].port)),
        "last primary",
    );
    assert_refused(&mut cluster.command("remove nobody"), "no node 'nobody'");
}

#[test]
fn a_node_does_not_go_by_a_map_from_before_its_own() {
    let mut cluster = created(1, "");
    let map =
        |cluster: &Cluster| cluster.etcd.control("get /cinnabar/cluster/map --print-value-only");
    cluster.add(1);
    cluster.admin("rebalance");
    let old = map(&cluster);
    cluster.remove(1);
    let (new, mut client) = (map(&cluster), Client::connect(cluster.nodes[0].port));
    client.run("SET a 1");

    cluster.etcd.control(&format!("put /cinnabar/cluster/map {old}"));
    wait_for("a complaint", || {
        cluster.admin("status").contains("etcd has lost version").then_some(())
    });
    assert!(client.call(&["GET", "a"]).text().starts_with("CLUSTERDOWN"));
    cluster.etcd.control(&format!("put /cinnabar/cluster/map {new}"));
    wait_for("the key", || (client.call(&["GET", "a"]).text() == "1").then_some(()));
}

#[test]
fn settings_that_cannot_work_stop_the_start() {
    for (options, cause) in [
        ("--cluster-enabled yes", "needs cluster-etcd"),
        ("--cluster-etcd http://127.0.0.1:1 --replicaof 127.0.0.1 1", "replicaof cannot be used"),
        ("--cluster-etcd http://127.0.0.1:1 --bind 0.0.0.0", "cluster-announce-ip must"),
    ] {
        let text = stopped_cinnabar(options).try_start().unwrap_err();
        assert!(text.contains(cause), "{text}");
    }
}
