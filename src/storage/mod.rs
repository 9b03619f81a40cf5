//! The data directory: our own log, and RocksDB. Nothing else imports `rocksdb`.
//!
//! RocksDB runs without its WAL. It holds an exact prefix of the log, and the log holds
//! everything that RocksDB has not flushed.

mod backlog;
mod backup;
mod bulk;
mod checksums;
mod copy;
mod directory;
mod engine;
mod figures;
mod log;
mod mending;
mod replay;
mod sink;
mod sorter;
mod tuning;

pub use backlog::Cursor;
pub use backup::{Backup, Backups};
pub use bulk::{Inspector, Tables};
pub use directory::Directory;
pub use engine::{Batch, Direction, Engine, Reach};
pub use figures::{Figures, Level};
pub use log::{Log, Unwritten};
pub use replay::{Replay, replay};
pub use sink::Sink;
pub use sorter::{Sorter, Stretch};
pub use tuning::Allowance;
