//! Takes one write-back's records, in key order, into RocksDB all or nothing.
//!
//! A large write-back is built into table files and ingested: that skips the memtable, holds no
//! second copy in memory, and is durable at once. A small one is a plain batch, because a file
//! costs several syncs and a share of a compaction.

use std::path::PathBuf;

use rocksdb::{IngestExternalFileOptions, SstFileWriter};

use super::engine::{Batch, Engine};
use crate::courtesy;
use crate::error::Result;

/// The size from which tables are cheaper than a batch.
const TABLE_THRESHOLD: usize = 1 << 20;

pub struct Sink<'a> {
    engine: &'a Engine,
    /// Roughly the bytes of the whole write-back.
    total: usize,
    batch: Batch,
    table: Option<SstFileWriter<'a>>,
    /// Roughly the bytes of the sections in `table`.
    table_size: usize,
    paths: Vec<PathBuf>,
}

impl<'a> Sink<'a> {
    pub fn new(engine: &'a Engine, total: usize) -> Self {
        Self {
            engine,
            total,
            batch: Batch::default(),
            table: None,
            table_size: 0,
            paths: Vec::new(),
        }
    }

    /// Announces about `size` bytes of neighbouring records. A large section gets a file of its
    /// own, so that compacting it does not drag in everything between it and the others.
    pub fn section(&mut self, size: usize) -> Result<()> {
        if size.max(self.table_size) > self.total / 4 {
            self.close_table()?;
        }
        self.table_size += size;
        Ok(())
    }

    /// Puts a record, or deletes it if there is no value. Keys must ascend.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        courtesy::step_over(key.len() + value.map_or(0, <[u8]>::len));
        if self.total < TABLE_THRESHOLD {
            self.batch.set(key, value);
            return Ok(());
        }
        let table = match &mut self.table {
            Some(table) => table,
            None => {
                let path = self.engine.staging.join(format!("{}.sst", self.paths.len()));
                // A leftover may be a second name for a table that RocksDB has taken.
                std::fs::remove_file(&path).ok();
                let table = SstFileWriter::create(&self.engine.building);
                self.paths.push(path.clone());
                table.open(path)?;
                self.table.insert(table)
            }
        };
        match value {
            Some(value) => table.put(key, value)?,
            None => table.delete(key)?,
        }
        Ok(())
    }

    fn close_table(&mut self) -> Result<()> {
        self.table_size = 0;
        Ok(self.table.take().map_or(Ok(()), |mut table| table.finish())?)
    }

    /// Makes the records visible, and says whether they and all before them are durable too.
    pub fn finish(mut self) -> Result<bool> {
        self.close_table()?;
        if self.paths.is_empty() {
            self.engine.write(std::mem::take(&mut self.batch))?;
            return Ok(false);
        }
        self.engine.flush()?;
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        self.engine.change(|it| it.ingest_external_file_opts(&options, self.paths.clone()))?;
        self.paths.clear();
        Ok(true)
    }
}

/// The tables of a write-back that failed must not keep a full disk full.
impl Drop for Sink<'_> {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| drop(std::fs::remove_file(path)));
    }
}
