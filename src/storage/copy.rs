//! RocksDB's files as a whole: a checkpoint of them, and taking another server's instead.

use std::path::Path;
use std::sync::atomic::Ordering;

use rocksdb::DB;
use rocksdb::checkpoint::Checkpoint;

use super::engine::{Engine, Reach};
use crate::error::{Error, Result};

impl Engine {
    /// Makes a folder of hard links to the tables as they are now.
    pub fn checkpoint(&self, path: &Path) -> Result<()> {
        Ok(Checkpoint::new(&*self.database(Reach::Disk)?)?.create_checkpoint(path)?)
    }

    /// Opens a checkpoint, and changes nothing in it.
    pub(super) fn open_checkpoint(&self, path: &Path) -> Result<DB> {
        let mut options = self.options.clone();
        options.set_max_open_files(32);
        Ok(DB::open_for_read_only(&options, path, false)?)
    }

    /// Reads one record of a checkpoint.
    pub fn peek(&self, path: &Path, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.open_checkpoint(path)?.get(key)?)
    }

    /// Closes RocksDB, lets `swap` change its files, and opens it again.
    pub fn exchange(&self, swap: impl FnOnce() -> std::io::Result<()>) -> Result<()> {
        self.stop();
        self.reopening.store(true, Ordering::Relaxed);
        let mut database = self.database.write();
        self.reopening.store(false, Ordering::Relaxed);
        *database = Err(Error::Storage("the data is being replaced".into()));
        swap()?;
        self.unflushed.lock().clear();
        *database = Ok(DB::open(&self.options, &self.path)?);
        *self.fit.lock() = Default::default();
        Ok(())
    }
}
