//! What `redis-cli --rdb` gets: the data at one moment, read from a checkpoint that is opened as a
//! small server of its own.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use super::feed::Outlet;
use crate::commands::acl_catalog;
use crate::dispatch::{self, Contents, ExportTally};
use crate::error::{Error, Result};
use crate::keyspace::Keyspace;
use crate::settings::Settings;
use crate::state::Server;
use crate::state::acl::Acl;

/// Its caches take under half of this, which the main hot tier gives up as the process grows.
const MOST_MEMORY: usize = 56 << 20;

impl Write for &Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes.into()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn send(server: &Server, outlet: &Outlet, only_functions: bool) -> Result<()> {
    let (checkpoint, _) = server.keyspace.checkpoint()?;
    let maxmemory = server.settings.maxmemory.min(MOST_MEMORY);
    let settings = Settings::for_copy(checkpoint.directory(), maxmemory);
    let acl = Acl::new(&settings, acl_catalog()).map_err(Error::reply)?;
    let (keyspace, mut background) = Keyspace::open(&settings.dir, settings.keyspace_options())?;
    let copy = Arc::new(Server::new(settings, keyspace, acl));
    background.start()?;
    dispatch::finish_intents(&copy)?;
    dispatch::load_libraries(&copy)?;

    let mark: String = std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect();
    let (mut sink, tally) = (BufWriter::with_capacity(256 << 10, outlet), ExportTally::default());
    write!(sink, "$EOF:{mark}\r\n")?;
    let contents = if only_functions { Contents::OnlyFunctions } else { Contents::All };
    dispatch::export(&copy, &mut sink, contents, &tally)?;
    sink.write_all(mark.as_bytes())?;
    if let count @ 1.. = tally.filters.get() {
        tracing::warn!("the snapshot has {count} Bloom filters, which only Cinnabar can load");
    }
    Ok(sink.flush()?)
}
