//! `cinnabar import`: an RDB file becomes the contents of a data directory.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::progress::{Progress, amount};
use super::{Request, Tool};
use crate::dispatch::{Import, ImportTally};
use crate::encoding::rdb::Snapshot;
use crate::error::{Error, Result};
use crate::keyspace::Txn;
use crate::server;
use crate::settings::Settings;
use crate::state::Server;
use crate::storage::Directory;

const REPLACE: &str = "--replace";
const READ_BYTES: usize = 256 << 10;

pub const TOOL: Tool = Tool {
    name: "import",
    operands: &["FILE"],
    switches: &[(REPLACE, "Discard the keys and functions that the directory has")],
    summary: "Loads an RDB file from Redis or Valkey into the data directory",
    details: "FILE may be - for standard input. No server may be using the directory. It gets\n\
              all of the file or, after an error or a crash, none of it.",
    run,
};

fn run(Request { operands, switches, settings, .. }: Request) -> Result<(), String> {
    let (path, directory) = (&operands[0], settings.dir.clone());
    let (source, size) =
        open(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let line = format!("importing {} into {}", path.display(), directory.display());
    let tally = Tally { progress: Progress::start(&line).into(), counts: ImportTally::default() };
    let metered = Metered { source, read: 0, size, tally: &tally };
    let outcome = import(
        &mut BufReader::with_capacity(READ_BYTES, metered),
        settings,
        !switches.is_empty(),
        &tally,
    );
    let libraries =
        outcome.map_err(|cause| format!("cannot import {}: {cause}", path.display()))?;
    let Tally { progress, counts: ImportTally { keys, expired } } = tally;
    progress.into_inner().finish(&format!(
        "imported {} keys and {libraries} function libraries, without {} expired or empty keys,",
        keys.get(),
        expired.get()
    ));
    Ok(())
}

fn open(path: &Path) -> io::Result<(Box<dyn Read>, Option<u64>)> {
    if path == "-" {
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(path)?;
    let size = Some(file.metadata()?.len()).filter(|&size| size > 0);
    Ok((Box::new(file), size))
}

struct Tally {
    progress: RefCell<Progress>,
    counts: ImportTally,
}

/// Shows progress as it is read, and so also within one large value.
struct Metered<'t> {
    source: Box<dyn Read>,
    read: u64,
    size: Option<u64>,
    tally: &'t Tally,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let share = self.size.map(|size| self.read as f64 / size as f64);
        let line =
            || format!("read {} keys, {}", self.tally.counts.keys.get(), amount(self.read, share));
        self.tally.progress.borrow_mut().update(line);
        self.source.read(buffer).inspect(|&count| self.read += count as u64)
    }
}

/// Takes away what opening a missing or empty directory made, unless it is told to keep it.
struct Vacancy {
    directory: Option<PathBuf>,
    was_missing: bool,
}

impl Drop for Vacancy {
    fn drop(&mut self) {
        let Some(directory) = &self.directory else { return };
        // What stays by an error is a data directory without data.
        Directory::erase(directory).ok();
        if self.was_missing {
            fs::remove_dir(directory).ok();
        }
    }
}

/// Returns the number of libraries.
fn import(
    source: &mut dyn BufRead,
    settings: Settings,
    replace: bool,
    tally: &Tally,
) -> Result<usize, String> {
    let directory = settings.dir.clone();
    let was_missing = !directory.exists();
    let is_vacant =
        was_missing || fs::read_dir(&directory).is_ok_and(|mut all| all.next().is_none());
    // Declared first, so that it acts once RocksDB is closed.
    let mut vacancy = Vacancy { directory: None, was_missing };
    let (server, _background) = server::open(settings)?;
    // Not even the watermark may move.
    server.keyspace.step_down();
    let import = Import::new(&server, None, &tally.counts).map_err(|error| error.to_string())?;
    let has_data = import.finds_data().map_err(|error| error.to_string())?;
    vacancy.directory = (is_vacant && !has_data).then(|| directory.clone());
    if has_data && !replace {
        return Err(format!("{} has data already; {REPLACE} discards that", directory.display()));
    }
    let libraries = replace_data(&server, import, source, &tally.progress)
        .map_err(|cause| format!("{cause}; nothing was imported"))?;
    vacancy.directory = None;
    Ok(libraries)
}

fn replace_data(
    server: &Server,
    mut import: Import,
    source: &mut dyn BufRead,
    progress: &RefCell<Progress>,
) -> Result<usize> {
    let mut snapshot = Snapshot::new(source);
    import.read(&mut snapshot)?;
    if snapshot.input.is_at_end() != Ok(true) {
        let offset = snapshot.input.offset();
        return Err(Error::reply(format!(
            "at offset {offset}: more follows the snapshot, as in an append-only file"
        )));
    }
    let (progress, libraries) = (&mut *progress.borrow_mut(), import.libraries.iter().len());
    for name in &import.modules {
        progress.say(&format!("leaving out what the module {name} keeps outside of keys"));
    }
    let report = |share| progress.update(|| format!("stored {:.0}%", 100.0 * share));
    let replacement = import.into_loader()?.finish(report)?;
    let mut txn = Txn::new(server.keyspace.clone());
    txn.enter_alone();
    txn.replace_data(replacement).map(|_| libraries)
}
