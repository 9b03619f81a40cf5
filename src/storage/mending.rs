//! Going on after a write to RocksDB has failed.
//!
//! After most I/O errors RocksDB refuses writes until it is opened again. That loses its
//! memtable, which has no WAL, so a copy of what was written since the last flush is kept.

use std::io::Write;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::{MappedRecursiveRwLockReadGuard, RecursiveRwLockReadGuard};
use rocksdb::{DB, WriteBatch};

use super::engine::{Batch, Engine, Reach};
use crate::error::{Error, Obstacle, Result};

/// How long reopening waits for running reads.
const PATIENCE: Duration = Duration::from_millis(500);
/// What the disk must take before reopening is tried.
const PROBE_BYTES: usize = 1 << 20;
/// A serialized batch starts with a sequence number (u64) and its count of changes (u32).
const BATCH_HEAD: usize = 12;

/// The batches since the last flush, as one. They must go back together, because RocksDB may
/// have flushed some by itself and must never hold an earlier one on top of a later.
pub(super) struct Unflushed {
    changes: Vec<u8>,
    count: u32,
    capacity: usize,
}

impl Unflushed {
    pub fn new(capacity: usize) -> Self {
        Self { changes: Vec::new(), count: 0, capacity }
    }

    pub fn is_full(&self) -> bool {
        self.changes.len() > self.capacity / 2
    }

    pub fn add(&mut self, Batch(batch): &Batch) {
        self.changes.extend_from_slice(&batch.data()[BATCH_HEAD..]);
        self.count += batch.len() as u32;
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.capacity);
    }

    fn batch(&self) -> WriteBatch {
        WriteBatch::from_data(&[&[0; 8][..], &self.count.to_le_bytes(), &self.changes].concat())
    }
}

impl Engine {
    #[inline]
    pub(super) fn database(&self, reach: Reach) -> Result<MappedRecursiveRwLockReadGuard<'_, DB>> {
        let guard = if reach == Reach::Memory {
            self.database.try_read().ok_or(Error::Retry(Obstacle::Slow))?
        } else {
            // The lock favours readers, since scans nest. So they leave it a gap.
            if self.reopening.load(Ordering::Relaxed) {
                std::thread::sleep(PATIENCE / 10);
            }
            self.database.read()
        };
        guard.as_ref().map_err(Error::clone)?;
        Ok(RecursiveRwLockReadGuard::map(guard, |it| {
            it.as_ref().expect("it was just seen to be open")
        }))
    }

    /// Every write goes through here, so that its failure is noted.
    pub(super) fn change(
        &self,
        change: impl FnOnce(&DB) -> Result<(), rocksdb::Error>,
    ) -> Result<()> {
        change(&*self.database(Reach::Disk)?).map_err(|error| {
            self.broken.store(true, Ordering::Release);
            Error::Storage(error.into_string().into())
        })
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Acquire)
    }

    /// Opens RocksDB again if a write has failed. Not for a thread that is within a scan.
    pub fn mend(&self) -> Result<()> {
        if !self.is_broken() {
            return Ok(());
        }
        // Opening writes too, and a broken database that answers reads is better than none.
        let mut probe = tempfile::tempfile_in(&self.staging)?;
        probe.write_all(&vec![0xa5; PROBE_BYTES])?;
        probe.sync_data()?;
        drop(probe);

        let busy =
            || Error::Storage("RocksDB must be reopened, but a long read is using it".into());
        self.reopening.store(true, Ordering::Relaxed);
        let database = self.database.try_write_for(PATIENCE);
        self.reopening.store(false, Ordering::Relaxed);
        let mut database = database.ok_or_else(busy)?;
        // The old one must be closed first.
        *database = Err(busy());
        *database = DB::open(&self.options, &self.path)
            .and_then(|opened| {
                opened.write_without_wal(self.unflushed.lock().batch()).map(|()| opened)
            })
            .map_err(|error| Error::Storage(format!("cannot reopen RocksDB: {error}").into()));
        database.as_ref().map_err(Error::clone)?;
        *self.fit.lock() = Default::default();
        self.broken.store(false, Ordering::Release);
        tracing::info!("reopened RocksDB after a failed write");
        Ok(())
    }
}
