//! Cinnabar: a Redis-compatible server whose data lives on disk.
//!
//! `docs/architecture.md` explains the layers. Imports go down only.

pub mod check;
pub mod clock;
pub mod cluster;
pub mod commands;
pub mod courtesy;
pub mod dispatch;
pub mod encoding;
pub mod error;
pub mod keyspace;
pub mod logging;
pub mod number;
pub mod panics;
pub mod pattern;
pub mod process;
pub mod replication;
pub mod resp;
pub mod scripting;
pub mod server;
pub mod settings;
pub mod state;
pub mod storage;
pub mod tools;
pub mod types;
