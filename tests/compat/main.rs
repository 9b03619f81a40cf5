//! Checks against real Redis, whose programs must be on `PATH`. `make compat` runs them.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod clients;
mod cluster;
mod command_table;
mod configuration;
mod conversations;
mod differential;
mod exchange;
mod replication;
mod tools;
mod transcripts;

use support::process::Server;

const REDIS: &str = "redis-server";

/// A running Redis. Options are separated by spaces.
fn redis(options: &str) -> Server {
    let fixed = ["--bind", "127.0.0.1", "--save", ""].into_iter();
    Server::started(REDIS, &fixed.chain(options.split_whitespace()).collect::<Vec<_>>())
}
