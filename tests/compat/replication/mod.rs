//! Replication with Redis's programs: moving in, moving out, and Sentinel.

mod migration;
mod sentinel;
