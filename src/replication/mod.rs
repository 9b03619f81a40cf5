//! Other servers: feeding replicas, and following a primary.
//!
//! Between Cinnabars the log itself is sent. A replica has the same frames under the same numbers,
//! so its place in history is one number in one term, and it can feed others or be promoted as it
//! is. A replica whose place is not in its primary's history takes a copy of RocksDB's files first.
//!
//! ```text
//! primary                                            replica
//! log -> feed (thread) -> connection  ~~~ wire ~~~>  link (thread) -> hot tier and log
//!                                     <~~ ACK ~~~~
//! ```
//!
//! A Redis is followed through the same link, but sends a snapshot and commands.

mod feed;
mod files;
mod frames;
mod link;
mod message;
mod redis;
mod snapshot;
mod steward;
mod wire;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

pub use feed::Feed;
pub use frames::new_frames;
pub use steward::{Steward, wind_down};
pub use wire::{Socket, Tls, dial, read_line, secure};

use crate::scripting::STACK_BYTES;
use crate::state::Server;

/// No one joins the thread, since it may be waiting for the network. It ends by itself once it is
/// no longer wanted.
pub fn detach(server: &Server, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let token = server.replication.threads.clone();
    let run = move || {
        work();
        drop(token);
    };
    thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(run).map(drop)
}

/// Gives the detached threads a moment to let go of RocksDB, before the process ends.
pub fn await_threads(server: &Server) {
    let started = Instant::now();
    while Arc::strong_count(&server.replication.threads) > 1 && started.elapsed().as_secs() < 2 {
        thread::sleep(Duration::from_millis(2));
    }
}
