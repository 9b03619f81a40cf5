//! `cinnabar export`: the contents of a data directory become an RDB file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::progress::{Progress, amount};
use super::{Request, Tool};
use crate::dispatch::{self, Contents, ExportTally as Tally};
use crate::error::Result;
use crate::keyspace::Keyspace;
use crate::server;

const NO_FILTERS: &str = "--without-bloom-filters";

pub const TOOL: Tool = Tool {
    name: "export",
    operands: &["FILE"],
    switches: &[(NO_FILTERS, "Leave out Bloom filters, which only Cinnabar can load")],
    summary: "Writes the data directory's keys and functions to an RDB file",
    details: "FILE may be - for standard output. No server may be using the directory. A file\n\
              that exists is replaced once the new one is complete.",
    run,
};

fn run(Request { operands, switches, settings, .. }: Request) -> Result<(), String> {
    let (path, directory, with_filters) = (&operands[0], settings.dir.clone(), switches.is_empty());
    if !Keyspace::exists(&directory) {
        return Err(format!("{} is not a data directory", directory.display()));
    }
    let (server, mut background) = server::open(settings)?;
    server::resume(&server, &mut background)?;
    let mut progress =
        Progress::start(&format!("exporting {} to {}", directory.display(), path.display()));
    let (tally, total) = (Tally::default(), server.keyspace.key_count());
    let outcome = write_whole(path, |sink| {
        let mut sink = Metered { sink, written: 0, total, tally: &tally, progress: &mut progress };
        let contents = if with_filters { Contents::All } else { Contents::WithoutFilters };
        dispatch::export(&server, &mut sink, contents, &tally)
    });
    let version =
        outcome.map_err(|cause| format!("cannot export to {}: {cause}", path.display()))?;
    match tally.filters.get() {
        0 => {}
        count if with_filters => progress.say(&format!(
            "warning: Redis will refuse this file for its {count} Bloom filters; see {NO_FILTERS}"
        )),
        count => progress.say(&format!("left out {count} Bloom filters")),
    }
    let libraries = server.scripts.libraries.read().iter().len();
    progress.finish(&format!(
        "exported {} keys and {libraries} function libraries, as RDB version {version},",
        tally.keys.get()
    ));
    background.stop().map_err(|error| error.to_string())
}

/// A regular file appears only when it is complete and on the disk.
fn write_whole<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    if path == "-" {
        let outcome = write(&mut io::stdout().lock())?;
        return Ok(io::stdout().flush().map(|()| outcome)?);
    } else if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return write(&mut File::options().write(true).open(path)?);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let directory = path.parent().unwrap_or(&path);
    let mut file = NamedTempFile::with_prefix_in("cinnabar-export-", directory)?;
    let outcome = write(&mut file)?;
    file.as_file().sync_all()?;
    file.persist(&path).map_err(io::Error::from)?;
    Ok(File::open(directory)?.sync_all().map(|()| outcome)?)
}

/// Shows progress as it is written to, and so also within one large value.
struct Metered<'a> {
    sink: &'a mut dyn Write,
    written: u64,
    total: u64,
    tally: &'a Tally,
    progress: &'a mut Progress,
}

impl Write for Metered<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (keys, total) = (self.tally.keys.get(), self.total);
        self.progress
            .update(|| format!("wrote {keys} of {total} keys, {}", amount(self.written, None)));
        self.sink.write(bytes).inspect(|&count| self.written += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
