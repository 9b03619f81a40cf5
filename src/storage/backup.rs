//! A directory of backups, which RocksDB's backup engine keeps.
//!
//! Backups share the tables that they have in common, so each copies only the new ones. One
//! exists once its description has been synced, which comes last.

use std::fs::{self, File};
use std::path::Path;

use rocksdb::Env;
use rocksdb::backup::{BackupEngine, BackupEngineOptions, RestoreOptions};

use super::directory::{Directory, check_format, stamp_format, sync_directory, try_lock};
use super::engine::Engine;
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct Backup {
    pub number: u32,
    /// Seconds of Unix time.
    pub time: i64,
    /// The bytes that restoring it takes.
    pub size: u64,
}

/// This process alone uses the directory for as long as the value lives.
pub struct Backups {
    engine: BackupEngine,
    _lock: File,
}

impl Backups {
    /// Creates the directory if need be.
    pub fn create(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        stamp_format(path)?;
        Self::start(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        check_format(path)?;
        // The backup engine would make its folders in any directory that it is shown.
        if !path.join("meta").is_dir() {
            return Err(std::io::Error::other("it is not a directory of backups").into());
        }
        Self::start(path)
    }

    fn start(path: &Path) -> Result<Self> {
        let lock = File::open(path)?;
        try_lock(&lock, "a backup or a restore is using it")?;
        let engine = BackupEngine::open(&BackupEngineOptions::new(path)?, &Env::new()?)?;
        Ok(Self { engine, _lock: lock })
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<Backup> {
        let all = self.engine.get_backup_info().into_iter();
        all.map(|it| Backup { number: it.backup_id, time: it.timestamp, size: it.size }).collect()
    }

    /// Adds what `source` has flushed, and then deletes all but the newest `kept` backups.
    pub fn add(&mut self, source: &Engine, kept: usize) -> Result<()> {
        // The copying takes long, so it reads hard links and leaves the live database free.
        let scratch = tempfile::tempdir_in(&source.staging)?;
        let path = scratch.path().join("checkpoint");
        source.checkpoint(&path)?;
        self.engine.create_new_backup(&source.open_checkpoint(&path)?)?;
        Ok(self.engine.purge_old_backups(kept)?)
    }

    /// Fills a new data directory, all or nothing. Each file is compared with its checksum.
    pub fn restore(&mut self, number: u32, target: &Directory) -> Result<()> {
        let path = target.staging().join("restored");
        self.engine.verify_backup(number)?;
        self.engine.restore_from_backup(&path, &path, &RestoreOptions::default(), number)?;
        for entry in fs::read_dir(&path)? {
            File::open(entry?.path())?.sync_all()?;
        }
        sync_directory(&path)?;
        // This fails unless the target's folder is empty.
        fs::rename(&path, target.rocksdb())?;
        Ok(sync_directory(&target.rocksdb().join(".."))?)
    }
}
