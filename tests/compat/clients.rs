//! Real libraries do real work: each program in `tests/clients` runs against a fresh Cinnabar.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use crate::support::cinnabar;
use crate::support::process::{Server, free_port, wait_for};

const RUST_TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/clients");

/// A program that does not outlive its test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs a program with the server's port as its last argument. It must succeed.
fn run(command: &mut Command) {
    run_with("", command);
}

fn run_with(options: &str, command: &mut Command) {
    run_against(&cinnabar(options), command);
}

pub fn run_against(server: &Server, command: &mut Command) {
    let path = server.scratch().join("client");
    let log = File::create(&path).unwrap();
    command.arg(server.port.to_string()).stdin(Stdio::null());
    let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
    let mut child =
        Running(child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")));
    let status = wait_for("the program to end", || child.0.try_wait().unwrap());
    assert!(status.success(), "{command:?}: {status}\n{}", fs::read_to_string(path).unwrap());
}

fn python(name: &str) {
    run(Command::new("python").arg(format!("tests/clients/python/test_{name}.py")));
}

fn node(name: &str) {
    run(Command::new("node").arg(format!("tests/clients/node/{name}.js")));
}

#[test]
fn redis_py() {
    python("redis_py");
}

#[test]
fn celery() {
    python("celery");
}

#[test]
fn rq() {
    python("rq");
}

#[test]
fn django_redis() {
    python("django_redis");
}

#[test]
fn lock() {
    python("lock");
}

#[test]
fn node_redis() {
    node("node-redis");
}

#[test]
fn ioredis() {
    node("ioredis");
}

#[test]
fn bullmq() {
    node("bullmq");
}

#[test]
fn socket_io() {
    node("socket-io");
}

#[test]
fn rate_limiter() {
    node("rate-limiter");
}

#[test]
fn status_page() {
    let options = format!("--metrics-port {}", free_port());
    run_with(&options, Command::new("node").arg("tests/clients/node/status-page.js"));
}

#[test]
fn sidekiq() {
    run(Command::new("ruby").arg("tests/clients/ruby/sidekiq_test.rb"));
}

#[test]
fn redis_rs() {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--locked", "--examples", "--target-dir", RUST_TARGET]);
    let output = build.current_dir("tests/clients/rust").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    run(&mut Command::new(format!("{RUST_TARGET}/debug/examples/redis_rs")));
}
