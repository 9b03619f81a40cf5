//! What the test programs share. Each of them uses only a part of it.
#![allow(dead_code)]

pub mod certificates;
pub mod client;
pub mod cluster;
pub mod normalize;
pub mod notation;
pub mod process;
pub mod relay;
pub mod transcript;

use std::env;
use std::str::FromStr;

use process::Server;

/// The program under test: this build, unless `CINNABAR_BIN` names another.
pub fn program() -> String {
    variable("CINNABAR_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_cinnabar").into())
}

/// A Cinnabar that is not running yet, with `DEBUG` enabled. Options are separated by spaces.
pub fn stopped_cinnabar(options: &str) -> Server {
    let options = format!("--enable-debug-command yes {options}");
    Server::new(program(), &options.split_whitespace().collect::<Vec<_>>())
}

pub fn cinnabar(options: &str) -> Server {
    let mut server = stopped_cinnabar(options);
    server.start();
    server
}

/// An environment variable, which must parse if it is set.
pub fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok()?;
    let value = text.parse();
    Some(value.unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}

/// The seed of every random choice in the tests: `SEED`, or 1.
pub fn seed() -> u64 {
    variable("SEED").unwrap_or(1)
}
