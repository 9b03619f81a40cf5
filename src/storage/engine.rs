//! Reading and maintaining RocksDB. Write-back goes through a [`Sink`](super::Sink).

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RecursiveRwLock};
use rocksdb::{
    BottommostLevelCompaction, CompactOptions, DB, ErrorKind, Options, Range, ReadOptions,
    ReadTier, WriteBatch, properties,
};

use super::directory::Directory;
use super::mending::Unflushed;
use super::tuning::{self, Allowance, Fit};
use crate::encoding::keys::{join, prefix_end};
use crate::error::{Error, Obstacle, Result};

impl From<rocksdb::Error> for Error {
    fn from(error: rocksdb::Error) -> Self {
        match error.kind() {
            ErrorKind::Incomplete => Self::Retry(Obstacle::Slow),
            _ => Self::Storage(error.into_string().into()),
        }
    }
}

/// How far a read may go for its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Fail with [`Obstacle::Slow`] rather than read a file.
    Memory,
    Disk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Changes that reach the memtable together.
#[derive(Default)]
pub struct Batch(pub(super) WriteBatch);

impl Batch {
    /// Puts a record, or deletes it if there is no value.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        match value {
            Some(value) => self.0.put(key, value),
            None => self.0.delete(key),
        }
    }

    pub fn delete_prefix(&mut self, prefix: &[u8]) {
        self.0.delete_range(prefix, &prefix_end(prefix));
    }

    pub fn size(&self) -> usize {
        self.0.size_in_bytes()
    }
}

pub struct Engine {
    /// Locked for writing only by [`Self::mend`], and an error while that fails.
    pub(super) database: RecursiveRwLock<Result<DB>>,
    /// [`Self::mend`] is waiting for that lock.
    pub(super) reopening: AtomicBool,
    pub(super) unflushed: Mutex<Unflushed>,
    /// A write has failed, after which RocksDB may refuse every other.
    pub(super) broken: AtomicBool,
    /// What [`Self::fit`] last chose.
    pub(super) fit: Mutex<Fit>,
    pub(super) path: PathBuf,
    pub(super) options: Options,
    pub(super) building: Options,
    pub(super) staging: PathBuf,
    from_memory: ReadOptions,
    from_disk: ReadOptions,
    swept: Arc<AtomicU64>,
}

impl Engine {
    pub fn open(directory: &Directory, allowance: Allowance) -> Result<Self> {
        Self::new(directory, allowance, |options, path| DB::open(options, path))
    }

    /// Changes no file.
    pub fn open_for_reading(directory: &Directory, allowance: Allowance) -> Result<Self> {
        Self::new(directory, allowance, |options, path| {
            DB::open_for_read_only(options, path, false)
        })
    }

    fn new(
        directory: &Directory,
        allowance: Allowance,
        open: fn(&Options, &Path) -> Result<DB, rocksdb::Error>,
    ) -> Result<Self> {
        let swept = Arc::new(AtomicU64::new(0));
        let options = tuning::options(allowance, swept.clone())?;
        let mut from_memory = ReadOptions::default();
        from_memory.set_read_tier(ReadTier::BlockCache);
        Ok(Self {
            reopening: AtomicBool::new(false),
            database: RecursiveRwLock::new(Ok(open(&options, &directory.rocksdb())?)),
            unflushed: Mutex::new(Unflushed::new(allowance.memtable)),
            broken: AtomicBool::new(false),
            fit: Mutex::default(),
            path: directory.rocksdb(),
            building: tuning::for_building(&options)?,
            options,
            staging: directory.staging(),
            from_memory,
            from_disk: ReadOptions::default(),
            swept,
        })
    }

    pub fn get<T>(
        &self,
        key: &[u8],
        reach: Reach,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let options = match reach {
            Reach::Memory => &self.from_memory,
            Reach::Disk => &self.from_disk,
        };
        Ok(self.database(reach)?.get_pinned_opt(key, options)?.map(|value| read(&value)))
    }

    /// Visits the records under `prefix` whose suffixes lie in `start..end`, passing suffix and
    /// value.
    pub fn scan(
        &self,
        prefix: &[u8],
        (start, end): (&[u8], Option<&[u8]>),
        direction: Direction,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut options = ReadOptions::default();
        options.set_iterate_lower_bound(&*join(&[prefix, start]));
        options.set_iterate_upper_bound(
            &*end.map_or_else(|| prefix_end(prefix), |end| join(&[prefix, end])),
        );
        let database = self.database(Reach::Disk)?;
        let mut records = database.raw_iterator_opt(options);
        match direction {
            Direction::Forward => records.seek_to_first(),
            Direction::Backward => records.seek_to_last(),
        }
        while let Some((key, value)) = records.item() {
            if visit(&key[prefix.len()..], value)?.is_break() {
                break;
            }
            match direction {
                Direction::Forward => records.next(),
                Direction::Backward => records.prev(),
            }
        }
        Ok(records.status()?)
    }

    /// Visits every record under `prefix` from the suffix `start` on.
    pub fn each(
        &self,
        prefix: &[u8],
        start: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.scan(prefix, (start, None), Direction::Forward, |suffix, value| {
            visit(suffix, value).map(ControlFlow::Continue)
        })
    }

    /// The batch is durable only after the next [`Self::flush`].
    pub fn write(&self, batch: Batch) -> Result<()> {
        if self.unflushed.lock().is_full() {
            self.flush()?;
        }
        self.change(|database| {
            let mut unflushed = self.unflushed.lock();
            unflushed.add(&batch);
            database.write_without_wal(batch.0)
        })
    }

    pub fn flush(&self) -> Result<()> {
        self.change(|database| {
            let mut unflushed = self.unflushed.lock();
            database.flush().map(|()| unflushed.clear())
        })
    }

    /// Lets compactions drop whatever expired before `time`. The sweep must be flushed.
    pub fn release_expired(&self, time: u64) {
        self.swept.store(time, Ordering::Release);
    }

    /// Rewrites the tables that hold keys in `start..end`, down to the last level.
    pub fn compact(&self, start: &[u8], end: &[u8]) -> Result<()> {
        let tables = || Ok::<_, Error>(self.database(Reach::Disk)?.live_files()?);
        let old: HashSet<_> = tables()?.into_iter().map(|table| table.name).collect();
        self.compact_once(start, end)?;
        // RocksDB spares the tables that it has just written, and stops early if a step has no others.
        for table in tables()?.iter().filter(|table| old.contains(&table.name)) {
            let (first, last) = (table.start_key.as_deref(), table.end_key.as_deref());
            let (first, last) =
                (first.map_or(start, |it| it.max(start)), last.map_or(end, |it| it.min(end)));
            if first <= last && first < end {
                self.compact_once(first, last)?;
            }
        }
        Ok(())
    }

    fn compact_once(&self, start: &[u8], end: &[u8]) -> Result<()> {
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        // The binding drops the outcome, but RocksDB counts the failures.
        let failures = self.property(properties::BACKGROUND_ERRORS);
        self.database(Reach::Disk)?.compact_range_opt(Some(start), Some(end), &options);
        if self.property(properties::BACKGROUND_ERRORS) == failures {
            return Ok(());
        }
        self.broken.store(true, Ordering::Release);
        Err(Error::Storage("a compaction failed; the file rocksdb/LOG says why".into()))
    }

    /// Suits tables and compactions to the data, and to a disk of `limit` bytes unless that is 0.
    pub fn fit(&self, limit: u64) -> Result<()> {
        let old = *self.fit.lock();
        let mut new = Fit { disk: limit, ..old };
        new.is_dense = old.is_dense || self.disk() > new.level();
        if new != old {
            self.change(|database| new.apply(database).map(|()| *self.fit.lock() = new))?;
        }
        Ok(())
    }

    /// Roughly the bytes that tables spend on keys under `prefix`.
    pub fn size_of(&self, prefix: &[u8]) -> u64 {
        let Ok(database) = self.database(Reach::Disk) else { return 0 };
        database.get_approximate_sizes(&[Range::new(prefix, &prefix_end(prefix))]).iter().sum()
    }

    /// How long to hold back a large write, so that compaction keeps up.
    pub fn pause(&self) -> Duration {
        tuning::pause(self.property(&properties::num_files_at_level(0)))
    }

    pub fn disk(&self) -> u64 {
        self.property(properties::TOTAL_SST_FILES_SIZE)
    }

    pub(super) fn property(&self, name: &properties::PropName) -> u64 {
        let database = self.database(Reach::Memory).ok();
        database.and_then(|it| it.property_int_value(name).ok()?).unwrap_or(0)
    }

    /// Abandons running compactions. Nothing may be written afterwards.
    pub fn stop(&self) {
        if let Ok(database) = self.database(Reach::Disk) {
            database.cancel_all_background_work(true);
        }
    }
}
