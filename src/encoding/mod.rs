//! Every byte of the disk format. `docs/format.md` describes the same layouts in tables.
//!
//! Tags are explicit numbers that never change meaning. Integers inside RocksDB keys are
//! big-endian, so that bytes sort as numbers do; everywhere else they are little-endian.

pub mod block;
pub mod bloom;
pub mod bytes;
pub mod chunk;
pub mod fields;
pub mod frame;
pub mod geohash;
pub mod header;
pub mod history;
pub mod hyperloglog;
pub mod items;
pub mod keys;
pub mod list;
pub mod metadata;
pub mod node;
pub mod rdb;
pub mod score;
pub mod sorted_set;
pub mod stream;
pub mod weight;

/// Raised whenever an older release could misread what this one writes.
pub const FORMAT_VERSION: u32 = 1;
