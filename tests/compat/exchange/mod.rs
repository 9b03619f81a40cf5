//! Data in and out: `DUMP`, `RESTORE`, `MIGRATE`, `cinnabar import` and `cinnabar export`.

pub mod dataset;
mod files;
mod migrate;
mod payloads;

use std::process::Command;

use crate::redis;
use crate::support::client::Client;
use crate::support::process::Server;
use crate::support::program;
use dataset::Era;
pub use files::{LOCAL, loaded, relative};

/// So small a budget has every sort spill, and every large value leave memory as it is built.
const SCARCE: &str = "--maxmemory 2mb";

/// Has `cinnabar check` look at the counts and indexes of a stopped server.
#[track_caller]
pub fn assert_sound(server: &Server) {
    let mut check = Command::new(program());
    let output = check.args(["check", "--dir"]).arg(server.directory()).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

/// A Redis with the dataset, in the encodings that it gives values when it loads them.
fn filled_redis(options: &str) -> Server {
    let server = redis(&format!("--enable-debug-command yes {options}"));
    dataset::fill(server.port, Era::Redis8);
    Client::connect(server.port).run("DEBUG RELOAD");
    server
}
