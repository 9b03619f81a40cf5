//! The sweeper: it counts the keys whose deadlines an epoch's watermark has passed, and buries
//! their objects. It reads only the deadline index, and leaves headers and index entries to
//! the compaction filter.

use std::ops::{ControlFlow, Range};

use super::Keyspace;
use super::changes::Changes;
use super::ledger::Freeze;
use crate::courtesy;
use crate::encoding::header::Remains;
use crate::encoding::keys::{self, Area, DatabaseId, Object};
use crate::encoding::metadata::{Census, Metadata};
use crate::error::{Error, Result};
use crate::storage::Direction;

#[derive(Clone, Copy)]
struct Toll {
    database: DatabaseId,
    census: Census,
    bytes: u64,
}

/// What one sweep found.
#[derive(Default)]
pub(super) struct Sweep {
    until: u64,
    tolls: Vec<Toll>,
}

impl Sweep {
    pub fn keys(&self) -> u64 {
        self.tolls.iter().map(|toll| toll.census.keys as u64).sum()
    }

    pub fn settle(&self, metadata: &mut Metadata) {
        metadata.swept = metadata.swept.max(self.until);
        for toll in &self.tolls {
            if let Some(database) = metadata.database(toll.database) {
                database.census.add(toll.census, -1);
                database.dead_headers += toll.bytes;
            }
        }
    }
}

impl Keyspace {
    /// Sweeps the index as it was at the freeze, and adds the outcome to the frozen epoch.
    pub(super) fn sweep(&self, freeze: &mut Freeze) -> Result<Sweep> {
        let times = freeze.metadata.swept..freeze.until;
        let mut sweep = Sweep { until: times.end, tolls: Vec::new() };
        let mut graves = Changes::default();
        let databases = (0..).zip(&freeze.metadata.databases);
        for (index, database) in databases.filter(|(_, it)| it.census.expiring > 0) {
            let mut toll = Toll { database: database.id, census: Census::default(), bytes: 0 };
            self.each_deadline(database.id, times.clone(), &freeze.loose, |key, value| {
                courtesy::step();
                let remains = Remains::decode(value).ok_or_else(|| Error::damaged("deadline"))?;
                let name = key.get(keys::AREA_PREFIX + 8..).unwrap_or_default();
                self.expiry_listener.get().inspect(|listener| listener(index, name));
                toll.census.add(Census::of_expiring(remains.has_alarm), 1);
                toll.bytes += remains.size() + key.len() as u64;
                if let Some(id) = remains.object {
                    let object = Object { database: database.id, id };
                    graves.push(&object.listed(Area::Graveyard, freeze.epoch), Some(b""));
                }
                Ok(())
            })?;
            sweep.tolls.push(toll);
        }
        sweep.settle(&mut freeze.metadata);
        freeze.loose.extend(&graves);
        Ok(sweep)
    }

    /// Visits RocksDB's index entries for some times, with `loose` laid over them.
    fn each_deadline(
        &self,
        database: DatabaseId,
        times: Range<u64>,
        loose: &Changes,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let bound = |time| keys::numbered(database, Area::Deadlines, time, b"");
        let (start, end) = (bound(times.start), bound(times.end));
        let mut recent = loose.between(&start, &end).peekable();
        let mut visit_live =
            |(key, value): (&[u8], Option<&[u8]>)| value.map_or(Ok(()), |it| visit(key, it));
        self.engine.scan(b"", (&start, Some(&end)), Direction::Forward, |key, value| {
            let mut stored = Some(value);
            while let Some(change) = recent.next_if(|(recent, _)| *recent <= key) {
                stored = stored.filter(|_| change.0 != key);
                visit_live(change)?;
            }
            visit_live((key, stored)).map(ControlFlow::Continue)
        })?;
        recent.try_for_each(visit_live)
    }

    /// Whether RocksDB's indexes have a deadline or an alarm in `times`.
    pub(super) fn has_deadline_in(&self, times: Range<u64>) -> Result<bool> {
        let databases = self.ledger.lock().metadata.databases;
        let mut found = false;
        let (start, end) = (times.start.to_be_bytes(), times.end.to_be_bytes());
        for database in databases.iter().filter(|it| it.census.keys > 0 && !times.is_empty()) {
            for prefix in [Area::Deadlines, Area::Alarms].map(|it| keys::area(database.id, it)) {
                self.engine.scan(&prefix, (&start, Some(&end)), Direction::Forward, |_, _| {
                    found = true;
                    Ok(ControlFlow::Break(()))
                })?;
            }
        }
        Ok(found)
    }
}
