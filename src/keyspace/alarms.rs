//! The keys that expiry has to visit one by one, because the sweeper cannot deal with them.

use std::ops::ControlFlow;

use super::{Keyspace, Role};
use crate::encoding::keys::{self, Area, DatabaseId};
use crate::error::{Error, Result};
use crate::storage::Direction;

/// A key whose alarm has passed, or whose deadline was set behind the sweeper and has passed.
#[derive(Clone, Copy)]
pub struct Due<'a> {
    pub database: u8,
    pub name: &'a [u8],
    pub alarm: Option<u64>,
}

impl Keyspace {
    /// Visits the due keys, but for those whose alarms were before `from`. Returns the `from`
    /// for the next call.
    pub fn each_due(&self, from: u64, mut visit: impl FnMut(Due) -> Result<()>) -> Result<u64> {
        let ledger = self.ledger.lock();
        if ledger.role != Role::Primary {
            return Ok(0);
        }
        // No alarm is set behind the watermark, so RocksDB has all of them up to `swept`.
        let (databases, swept) = (ledger.metadata.databases, ledger.metadata.swept);
        drop(ledger);
        for (index, database) in (0..).zip(databases) {
            self.each_entry(database.id, Area::Alarms, [from, swept], |time, name| {
                visit(Due { database: index, name, alarm: Some(time) })
            })?;
            let until = if database.census.expiring > 0 { self.options.clock.now() } else { 0 };
            self.each_entry(database.id, Area::LateDeadlines, [0, until], |_, name| {
                visit(Due { database: index, name, alarm: None })
            })?;
        }
        // After a swap, a visit may have looked for its key under the wrong index.
        let is_as_before = self.ledger.lock().database_ids() == databases.map(|it| it.id);
        Ok(if is_as_before { swept } else { from })
    }

    fn each_entry(
        &self,
        database: DatabaseId,
        area: Area,
        times: [u64; 2],
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let [start, end] = times.map(u64::to_be_bytes);
        if start >= end {
            return Ok(());
        }
        let prefix = keys::area(database, area);
        self.engine.scan(&prefix, (&start, Some(&end)), Direction::Forward, |entry, _| {
            let (time, name) = keys::split_number(entry).ok_or_else(|| Error::damaged("index"))?;
            visit(time, name).map(ControlFlow::Continue)
        })
    }
}
