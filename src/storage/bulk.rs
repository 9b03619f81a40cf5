//! Takes more records than memory holds into RocksDB, all or nothing.
//!
//! Threads take turns to draw a stretch of the sorted records, and each builds a table of its own
//! from that. The tables do not overlap, so one ingestion puts them all as low as they can go.

use std::path::{Path, PathBuf};
use std::{panic, thread};

use parking_lot::Mutex;
use rocksdb::{IngestExternalFileOptions, Options, SstFileWriter};

use super::Engine;
use super::sorter::{Sorted, Sorter, Stretch};
use crate::error::Result;
use crate::process;

const SMALLEST_TABLE: usize = 2 << 20;
const LARGEST_TABLE: usize = 64 << 20;

/// Looks at every record in order, and says how far the work has come.
pub trait Inspector: Send {
    fn inspect(&mut self, stretch: &Stretch) -> Result<()>;
    /// Whether a record is only for [`Self::inspect`], and not to be stored.
    fn is_note(key: &[u8]) -> bool;
}

pub struct Tables {
    paths: Vec<PathBuf>,
    _directory: tempfile::TempDir,
}

struct Work<I> {
    sorted: Sorted,
    inspector: I,
    tables: Vec<PathBuf>,
    has_failed: bool,
}

impl Engine {
    /// The stretches take about `memory` bytes.
    pub fn build<I: Inspector>(
        &self,
        records: Sorter,
        memory: usize,
        inspector: I,
    ) -> Result<Tables> {
        // One is usually waiting for its table to be synced.
        let threads = (process::cores() + 1).min(memory / SMALLEST_TABLE).clamp(1, 8);
        let size = memory.min(records.size() as usize / 8) / threads;
        let size = size.clamp(SMALLEST_TABLE, LARGEST_TABLE);
        // The directory goes whatever happens, with the tables that RocksDB has not taken.
        let directory = tempfile::tempdir_in(&self.staging)?;
        let sorted = records.finish()?;
        let work = Mutex::new(Work { sorted, inspector, tables: Vec::new(), has_failed: false });
        let build = || {
            let outcome = build_tables(&work, size, &self.building, directory.path());
            outcome.inspect_err(|_| work.lock().has_failed = true)
        };
        thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(build)).collect();
            let join = |it: thread::ScopedJoinHandle<_>| {
                it.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
            };
            let own = build();
            others.into_iter().map(join).fold(own, Result::and)
        })?;
        Ok(Tables { paths: work.into_inner().tables, _directory: directory })
    }

    /// The records are durable when this returns.
    pub fn ingest(&self, tables: Tables) -> Result<()> {
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        self.flush()?;
        self.change(|database| database.ingest_external_file_opts(&options, tables.paths))
    }
}

fn build_tables<I: Inspector>(
    work: &Mutex<Work<I>>,
    size: usize,
    options: &Options,
    directory: &Path,
) -> Result<()> {
    let mut stretch = Stretch::default();
    loop {
        let mut work = work.lock();
        work.sorted.read_stretch(&mut stretch, size)?;
        if work.has_failed || stretch.size() == 0 {
            return Ok(());
        }
        work.inspector.inspect(&stretch)?;
        let mut records = stretch.records().filter(|(key, _)| !I::is_note(key)).peekable();
        if records.peek().is_none() {
            continue;
        }
        let path = directory.join(format!("{}.sst", work.tables.len()));
        work.tables.push(path.clone());
        drop(work);
        let mut table = SstFileWriter::create(options);
        table.open(path)?;
        for (key, value) in records {
            match value {
                Some(value) => table.put(key, value)?,
                None => table.delete(key)?,
            }
        }
        table.finish()?;
    }
}
