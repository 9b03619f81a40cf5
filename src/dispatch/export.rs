//! Writing all the data as an RDB snapshot. Nothing else may be using the keyspace.

use std::cell::Cell;
use std::io::Write;
use std::thread;
use std::time::Duration;

use crate::encoding::header::{Header, Kind};
use crate::encoding::keys::quoted;
use crate::encoding::rdb::{BASIC_VERSION, LIBRARY_VERSION, Output, Tag};
use crate::error::{Error, Result};
use crate::keyspace::{Key, Reach, Txn};
use crate::state::Server;
use crate::types::{expiry, rdb};

/// How many names are listed at once.
const STEP: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    All,
    /// Only Cinnabar can load its Bloom filters.
    WithoutFilters,
    OnlyFunctions,
}

/// Can be read while the export runs.
#[derive(Default)]
pub struct ExportTally {
    pub keys: Cell<u64>,
    pub filters: Cell<u64>,
}

/// Returns its version: the oldest that holds the data, so that the most servers load it.
pub fn export(
    server: &Server,
    sink: &mut dyn Write,
    contents: Contents,
    tally: &ExportTally,
) -> Result<u16> {
    let (txn, libraries) =
        (&mut Txn::new(server.keyspace.clone()), server.scripts.libraries.read());
    let mut version = if libraries.iter().len() > 0 { LIBRARY_VERSION } else { BASIC_VERSION };
    let occupied = (0..)
        .zip(server.keyspace.census())
        .filter(|(_, it)| it.keys > 0 && contents != Contents::OnlyFunctions);
    for (database, _) in occupied.clone() {
        let may_be_newer = |header: Header| header.kind == Kind::Stream || header.alarm.is_some();
        each_key(txn, database, may_be_newer, |_, _, tag| {
            version = version.max(tag.version());
            Ok(())
        })?;
    }
    let mut output = Output::new(sink);
    output.start_snapshot(version);
    libraries.iter().for_each(|library| output.library(&library.code));
    for (database, census) in occupied {
        output.start_database(database, census.keys as u64, census.expiring as u64);
        let is_wanted = |header: Header| {
            tally.filters.update(|count| count + u64::from(header.kind == Kind::Bloom));
            contents == Contents::All || header.kind != Kind::Bloom
        };
        each_key(txn, database, is_wanted, |txn, key, tag| {
            tally.keys.update(|count| count + 1);
            output.start_key(txn.name(key), tag, expiry::get(txn, key));
            rdb::save(txn, key, tag, &mut output)
        })?;
    }
    output.end_snapshot().map(|_| version)
}

fn each_key(
    txn: &mut Txn,
    database: u8,
    is_wanted: impl Fn(Header) -> bool,
    mut visit: impl FnMut(&mut Txn, Key, Tag) -> Result<()>,
) -> Result<()> {
    let mut cursor = 0;
    loop {
        let mut names = Vec::new();
        txn.enter(Reach::Disk).ok_or_else(|| Error::reply("the keyspace is busy"))?;
        cursor = txn.run(database, |txn| {
            txn.scan_keys(cursor, STEP, |name, header| {
                names.extend(is_wanted(header).then(|| name.to_vec()));
            })
        })?;
        for name in names {
            with_key(txn, database, &name, &mut visit)
                .map_err(|error| Error::reply(format!("at the key {}: {error}", quoted(&name))))?;
        }
        txn.leave();
        if cursor == 0 {
            return Ok(());
        }
    }
}

fn with_key(
    txn: &mut Txn,
    database: u8,
    name: &[u8],
    mut visit: impl FnMut(&mut Txn, Key, Tag) -> Result<()>,
) -> Result<()> {
    loop {
        let mut was_locked = false;
        let outcome = txn.run(database, |txn| {
            let key = txn.lock(name)?;
            was_locked = true;
            rdb::tag(txn, key)?.map_or(Ok(()), |tag| visit(txn, key, tag))
        });
        match outcome {
            // The write-back may have the key for a moment.
            Err(Error::Retry(_)) if !was_locked => thread::sleep(Duration::from_millis(1)),
            outcome => return outcome,
        }
    }
}
