//! RocksDB's options, and the compaction filter that removes expired records.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rocksdb::compaction_filter::Decision;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, CompactionPri, DB, DBCompressionType, LogLevel, Options,
};

use crate::encoding::keys::swept_after;
use crate::error::Result;
use crate::process;

const MEBIBYTE: u64 = 1 << 20;

/// With this many files in level 0, RocksDB slows its own writes. Write-back yields well before.
const LEVEL_ZERO_LIMIT: u64 = 96;

/// How long a write-back waits first while level 0 has this many files.
pub(super) fn pause(files: u64) -> Duration {
    Duration::from_millis(match files {
        ..24 => 0,
        24..64 => 15 * (files - 24),
        64.. => 600 + 200 * (files - 64),
    })
}

/// The memory that RocksDB may use, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// Data blocks, filters and indexes.
    pub block_cache: usize,
    /// One of two memtables.
    pub memtable: usize,
}

/// `swept` must only ever hold a time up to which the sweeper's work is flushed.
pub(super) fn options(allowance: Allowance, swept: Arc<AtomicU64>) -> Result<Options> {
    let mut options = Options::default();
    options.set_block_based_table_factory(&table_options());
    // The hot tier holds the working set, so the cache is mostly for filters and indexes. Only a
    // string can say so. This comes first because the copy that it makes owns no callbacks.
    let cache = format!("capacity={};high_pri_pool_ratio=0.85", allowance.block_cache);
    let cache = format!("block_based_table_factory={{block_cache={{{cache}}}}}");
    // Only a checksum of the whole file lets a backup or a check verify every byte of a table.
    let checksums = "file_checksum_gen_factory=FileChecksumGenCrc32cFactory";
    let mut options = options.get_options_from_string(format!("{cache};{checksums}"))?;
    options.create_if_missing(true);
    options.set_compression_type(DBCompressionType::Lz4);

    options.set_write_buffer_size(allowance.memtable);
    options.set_max_write_buffer_number(2);
    options.set_memtable_prefix_bloom_ratio(0.05);
    options.set_memtable_whole_key_filtering(true);

    options.set_max_background_jobs((process::cores() / 2).clamp(2, 8) as i32);
    // A write-back adds several files to level 0, side by side rather than on top of each other.
    options.set_level_zero_file_num_compaction_trigger(8);
    // In level 0 the default order is that of keys, so under steady writes the files of the first
    // object would be compacted again and again while all others piled up.
    options.set_compaction_pri(CompactionPri::OldestSmallestSeqFirst);
    options.set_level_zero_slowdown_writes_trigger(LEVEL_ZERO_LIMIT as i32);
    options.set_level_zero_stop_writes_trigger(2 * LEVEL_ZERO_LIMIT as i32);
    options.set_compaction_readahead_size(128 << 10);
    options.set_bytes_per_sync(4 * MEBIBYTE);
    // Queues and trimmed streams leave long stretches of tombstones that scans would walk.
    options.add_compact_on_deletion_collector_factory(50_000, 45_000, 0.0);

    options.set_max_open_files(4096);
    options.set_max_manifest_file_size(4 * MEBIBYTE as usize);
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(MEBIBYTE as usize);
    options.set_keep_log_file_num(2);
    options.set_stats_dump_period_sec(0);

    // Compactions call this concurrently, so it changes nothing that it captures.
    options.set_compaction_filter("cinnabar.expiry", move |_level, key: &[u8], value: &[u8]| {
        match swept_after(key, value) {
            Some(deadline) if deadline < swept.load(Ordering::Acquire) => Decision::Remove,
            _ => Decision::Keep,
        }
    });
    Ok(options)
}

/// For the tables that we build. RocksDB sums each file as it takes it, so the builder need not.
pub(super) fn for_building(options: &Options) -> Result<Options> {
    Ok(options.clone().get_options_from_string("file_checksum_gen_factory=nullptr")?)
}

/// The options that change while RocksDB runs. It is opened with the default.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Fit {
    /// The size of the disk, or 0 for any.
    pub disk: u64,
    /// The last level is worth Zstandard. While it is the only one below level 0, every
    /// compaction rewrites it, and that would double their cost to save little.
    pub is_dense: bool,
}

impl Fit {
    /// A compaction needs room for a second copy of its tables, so on a small disk they are small.
    /// The largest sizes are RocksDB's defaults.
    fn table(self) -> u64 {
        let largest = 64 * MEBIBYTE;
        if self.disk == 0 { largest } else { (self.disk / 128).clamp(MEBIBYTE / 2, largest) }
    }

    /// The size at which the last level gets another above it.
    pub fn level(self) -> u64 {
        4 * self.table()
    }

    pub fn apply(self, database: &DB) -> Result<(), rocksdb::Error> {
        let [table, level, compaction] =
            [self.table(), self.level(), 25 * self.table()].map(|bytes| bytes.to_string());
        let mut options = vec![
            ("target_file_size_base", &*table),
            ("max_bytes_for_level_base", &level),
            ("max_compaction_bytes", &compaction),
        ];
        if self.is_dense {
            options.push(("bottommost_compression", "kZSTD"));
            options.push(("bottommost_compression_opts", "{level=1;enabled=true}"));
        }
        database.set_options(&options)
    }
}

/// Filters and indexes are partitioned and live in the block cache, so that their memory does
/// not grow with the number of keys.
fn table_options() -> BlockBasedOptions {
    let mut table = BlockBasedOptions::default();
    table.set_block_size(4096);
    table.set_bloom_filter(10.0, false);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_cache_index_and_filter_blocks(true);
    table.set_cache_index_and_filter_blocks_with_high_priority(true);
    table.set_pin_top_level_index_and_filter(true);
    table
}
