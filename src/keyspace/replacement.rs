//! Giving a copy of all the data away, and taking new data in the place of all of it.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use tempfile::TempDir;

use super::evicted::Evicted;
use super::tier::SHARDS;
use super::write_back::WriteBack;
use super::{Keyspace, Reach, Role, Txn};
use crate::encoding::history::random_id;
use crate::encoding::keys::{self, Area, SYSTEM};
use crate::encoding::metadata::{self, Metadata};
use crate::error::{Error, Result};
use crate::panics;
use crate::storage::{Batch, Directory, Engine, Tables, Unwritten};

/// A data directory in the staging folder, which is deleted when this is dropped.
pub struct Checkpoint(TempDir);

impl Checkpoint {
    pub fn directory(&self) -> &Path {
        self.0.path()
    }

    /// The folder of RocksDB's files.
    pub fn files(&self) -> PathBuf {
        Directory::rocksdb_in(self.0.path())
    }
}

pub enum Replacement {
    /// What a [`Loader`](super::Loader) built on top of the frame with this number.
    Tables(Tables, u64),
    /// Another server's files, which must be synced.
    Files(Checkpoint),
}

impl Keyspace {
    /// Returns a checkpoint of all that is committed, and a frame that it has.
    pub fn checkpoint(&self) -> Result<(Checkpoint, u64)> {
        let mut ledger = self.ledger.lock();
        if ledger.role != Role::Replica {
            ledger.open_term();
        }
        drop(ledger);
        // RocksDB only ever holds a prefix of the log, so any checkpoint is one moment in history.
        let (sequence, checkpoint) = (self.settle()?, self.empty_checkpoint()?);
        self.engine.checkpoint(&checkpoint.files())?;
        Ok((checkpoint, sequence))
    }

    /// One that has no folder of files yet.
    pub fn empty_checkpoint(&self) -> Result<Checkpoint> {
        Ok(Checkpoint(tempfile::tempdir_in(self.staging())?))
    }

    /// One that has no keys, and hashes with this seed.
    pub fn blank(&self, seed: u64) -> Result<Checkpoint> {
        let (checkpoint, mut metadata) = (self.empty_checkpoint()?, Metadata::new(seed));
        // Memory vouches only for databases that it has never known.
        let first = self.ledger.lock().metadata.next_database;
        metadata.arrange(std::array::from_fn(|index| first + index as u32));
        let directory = Directory::open(checkpoint.directory())?;
        let (engine, mut batch) =
            (Engine::open(&directory, self.budget.allowance())?, Batch::default());
        batch.set(&keys::area(SYSTEM, Area::Metadata), Some(&metadata::encode(&metadata)));
        engine.write(batch)?;
        engine.flush().map(|()| checkpoint)
    }

    pub(super) fn stored_metadata(&self) -> Result<Metadata> {
        let stored =
            self.engine.get(&keys::area(SYSTEM, Area::Metadata), Reach::Disk, metadata::decode)?;
        stored.flatten().ok_or_else(|| Error::damaged("metadata"))
    }

    /// Returns what can be deleted at leisure.
    fn replace(&self, replacement: Replacement) -> Result<Option<Checkpoint>> {
        let _reaping = self.reaping.lock();
        let mut write_back = self.write_back.lock();
        let last = self.settle_with(&mut write_back)?;
        // The new data's sweep may be behind the old's.
        self.engine.release_expired(0);
        let mut leftovers = None;
        match replacement {
            Replacement::Tables(tables, sequence) if sequence == last => {
                self.engine.ingest(tables)?
            }
            Replacement::Tables(..) => return Err(Error::abort("ERR the data changed meanwhile")),
            Replacement::Files(checkpoint) => {
                let stored =
                    self.engine.peek(&checkpoint.files(), &keys::area(SYSTEM, Area::Metadata))?;
                let decoded = stored.and_then(|it| metadata::decode::<Metadata>(&it));
                decoded.ok_or_else(|| Error::damaged("metadata"))?;
                self.directory.accept(&checkpoint.files())?;
                vitally(|| self.engine.exchange(|| self.directory.install(&checkpoint.files())));
                leftovers = Some(checkpoint);
            }
        }
        vitally(|| self.start_over(&mut write_back));
        Ok(leftovers)
    }

    /// Forgets all that memory and the log have of the old data.
    fn start_over(&self, write_back: &mut WriteBack) -> Result<()> {
        let (metadata, lineage) = (self.stored_metadata()?, Self::stored_lineage(&self.engine)?);
        super::recovery::bury_local(&self.engine)?;
        self.log.start_over(metadata.seed, metadata.sequence, || {
            self.ledger.lock().unwritten = Unwritten::after(metadata.sequence);
        })?;
        self.durability.announce_sync(metadata.sequence);
        self.engine.release_expired(metadata.swept);
        *write_back = WriteBack::new(&metadata);
        self.seed.store(metadata.seed, Ordering::Relaxed);
        self.next_object.store(metadata.next_object, Ordering::Relaxed);
        self.graves_from.store(0, Ordering::Release);

        let mut ledger = self.ledger.lock();
        // The janitor may yet drop the slots of an old database that a new one shares its id with.
        let empty_from = metadata.empty_from().max(ledger.metadata.next_database);
        (ledger.visible, ledger.lineage, ledger.metadata) = (metadata.sequence, lineage, metadata);
        ledger.next_term = Some(random_id());
        drop(ledger);
        self.drop_databases(false, |_| true);
        for index in 0..SHARDS {
            let mut shard = self.tier.shard(index);
            shard.evicted = Evicted::new(empty_from, self.budget.filter() / SHARDS);
            self.budget.resize_roster(std::mem::take(&mut shard.roster).memory(), 0);
        }
        Ok(())
    }
}

/// For steps after which memory and the disk would disagree. The next start finishes them.
fn vitally(step: impl FnOnce() -> Result<()>) {
    panics::vital(|| step().unwrap_or_else(|error| panic!("cannot replace the data: {error}")));
}

impl Txn {
    /// Replaces all the data, whole or not at all. The transaction must hold no key, and its pass
    /// must end next. Returns the old files, which are deleted when that is dropped.
    pub fn replace_data(&mut self, replacement: Replacement) -> Result<Option<Checkpoint>> {
        self.require_solitude()?;
        self.keyspace().replace(replacement)
    }
}
