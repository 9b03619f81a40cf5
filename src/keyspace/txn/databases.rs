//! Whole databases: counting, listing, flushing and swapping.

use std::ops::ControlFlow;

use super::commit::census;
use super::{Held, Txn};
use crate::courtesy;
use crate::encoding::frame::Effect;
use crate::encoding::header::Header;
use crate::encoding::keys::{self, Area, DatabaseId, EVERY_SLOT, Object, Slots};
use crate::encoding::metadata::{Census, DATABASES};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::Direction;
use crate::keyspace::record::Record;
use crate::keyspace::tier::{SHARDS, shard_of, start_of};

/// The most keys that one step of a listing holds in memory.
const LARGEST_STEP: usize = 4096;

impl Held {
    /// The key as the transaction sees it, without its payload.
    fn outline(&self) -> (u64, Record) {
        let mut bytes = self.record.name().to_vec();
        self.header.inspect(|header| header.encode(&mut bytes));
        (self.position, Record::new(self.database, self.record.name().len(), &bytes))
    }
}

/// Keys that RocksDB may not have yet.
struct Recent {
    records: Vec<(u64, Record)>,
    /// They are all such keys before this position.
    end: Option<u64>,
}

impl Txn {
    pub fn census(&self, database: u8) -> Census {
        let id = self.databases[usize::from(database)];
        let ledger = self.keyspace.ledger.lock();
        let (mut total, swept) = (ledger.census(id), ledger.metadata.swept);
        drop(ledger);
        for held in self.uncommitted(id) {
            let counted = held.committed.filter(|it| it.swept_after().is_none_or(|it| it >= swept));
            total.add(census(held.header), 1);
            total.add(census(counted), -1);
        }
        total
    }

    fn uncommitted(&self, database: DatabaseId) -> impl Iterator<Item = &Held> {
        self.held.iter().filter(move |it| it.changed && !it.scratch && it.database == database)
    }

    /// Visits `count` keys or more from position `cursor` on, if there are that many. Returns
    /// the next cursor, which is 0 at the end.
    pub fn scan_keys(
        &mut self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&[u8], Header),
    ) -> Result<u64> {
        self.scan_slots(&EVERY_SLOT, cursor, count, |name, header, _| visit(name, header))
    }

    /// The same within some slots, which must be in order, and with each key's payload. A key that
    /// the transaction has changed comes without that.
    pub fn scan_slots(
        &mut self,
        slots: &[Slots],
        mut cursor: u64,
        count: usize,
        mut visit: impl FnMut(&[u8], Header, &[u8]),
    ) -> Result<u64> {
        self.require_disk()?;
        let mut left = count.max(1);
        for range in slots {
            let until = keys::slot_start(range.end);
            cursor = keys::slot_start(range.start).map_or(cursor, |start| start.max(cursor));
            while until.is_none_or(|until| cursor < until) {
                if left == 0 {
                    return Ok(cursor);
                }
                let next =
                    self.list(cursor, until, left.min(LARGEST_STEP), |name, header, payload| {
                        left = left.saturating_sub(1);
                        visit(name, header, payload);
                    })?;
                self.breathe();
                let Some(next) = next else { return Ok(0) };
                cursor = next;
            }
        }
        Ok(0)
    }

    /// Visits up to about `count` keys before `until`, and returns the position of the next if there
    /// may be one.
    fn list(
        &self,
        cursor: u64,
        until: Option<u64>,
        count: usize,
        mut visit: impl FnMut(&[u8], Header, &[u8]),
    ) -> Result<Option<u64>> {
        let database = self.databases[usize::from(self.database)];
        // Memory comes first: a key that leaves it meanwhile has reached RocksDB by then.
        let Recent { mut records, end } = self.recent(database, cursor, until, count);
        let end = end.into_iter().chain(until).min();
        records.retain(|&(position, _)| end.is_none_or(|end| position < end));
        let in_step =
            |held: &&Held| held.position >= cursor && end.is_none_or(|it| held.position < it);
        // The sort is stable, so the transaction's own changes come first and are kept.
        records.splice(0..0, self.uncommitted(database).filter(in_step).map(Held::outline));
        records.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.name().cmp(b.1.name())));
        records.dedup_by(|a, b| a.0 == b.0 && a.1.name() == b.1.name());
        let (mut seen, mut previous, mut next) = (0, cursor, None);
        let mut offer = |position: u64, name: &[u8], value: &[u8]| {
            if value.is_empty() || next.is_some() {
                return Ok(next.is_none());
            }
            let (header, payload) =
                Header::decode(value).ok_or_else(|| Error::damaged("header"))?;
            if header.deadline.is_some_and(|deadline| self.has_passed(deadline))
                || self.has_no_field_left(&header, payload)
            {
                return Ok(true);
            }
            // Keys at one position go together, since a cursor cannot come between them.
            if seen >= count && position != previous {
                next = Some(position);
                return Ok(false);
            }
            (seen, previous) = (seen + 1, position);
            courtesy::step();
            visit(name, header, payload);
            Ok::<_, Error>(true)
        };
        let mut recent = records.iter().map(|(at, it)| (*at, it.name(), it.value())).peekable();
        let (start, stop) = (cursor.to_be_bytes(), end.map(u64::to_be_bytes));
        let (prefix, span) =
            (keys::area(database, Area::Headers), (&start[..], stop.as_ref().map(|it| &it[..])));
        self.keyspace.engine.scan(&prefix, span, Direction::Forward, |suffix, mut value| {
            let key = keys::split_number(suffix).ok_or_else(|| Error::damaged("key"))?;
            while let Some((position, name, newer)) = recent.next_if(|it| (it.0, it.1) <= key) {
                value = if (position, name) == key { b"" } else { value };
                offer(position, name, newer)?;
            }
            let go_on = offer(key.0, key.1, value)?;
            Ok(if go_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        recent.try_for_each(|(position, name, value)| offer(position, name, value).map(drop))?;
        Ok(next.or(end))
    }

    /// Looks through as many shards as are likely to hold `count` keys.
    fn recent(
        &self,
        database: DatabaseId,
        cursor: u64,
        until: Option<u64>,
        count: usize,
    ) -> Recent {
        let keys = self.keyspace.ledger.lock().census(database).keys.max(1) as usize;
        let first = shard_of(cursor);
        let last = until.map_or(SHARDS - 1, |until| shard_of(until - 1));
        let shards = first..1 + last.min(first + 2 * count * SHARDS / keys);
        let end = (shards.end < SHARDS).then(|| start_of(shards.end));
        let (mut records, mut positions) = (Vec::new(), Vec::new());
        // Some of the first positions may be repeats, or of other databases.
        let most = count + count / 4 + 8;
        for index in shards.filter(|&index| self.keyspace.tier.is_dirty(index)) {
            if records.len() >= most {
                return Recent { records, end: Some(start_of(index)) };
            }
            let shard = self.keyspace.tier.shard(index);
            shard.dirty.iter().for_each(|dirty| positions.extend_from_slice(dirty));
            positions.retain(|&position| position >= cursor);
            // With hash tags one shard may have them all, so only the first are sorted.
            let cut = (positions.len() > most)
                .then(|| *positions.select_nth_unstable(most).1)
                .filter(|&cut| cut > cursor);
            positions.retain(|&position| cut.is_none_or(|cut| position < cut));
            positions.sort_unstable();
            positions.dedup();
            for position in positions.drain(..) {
                // A slot that has never changed may be one that is still being loaded.
                let slots = shard
                    .at(position)
                    .filter(|it| it.epoch > 0 && it.record.database() == database);
                records.extend(slots.map(|slot| (position, slot.record.clone())));
            }
            if cut.is_some() {
                return Recent { records, end: cut };
            }
        }
        Recent { records, end }
    }

    /// Empties a database in constant time.
    pub fn flush_database(&mut self, database: u8) -> Result<()> {
        self.require_solitude()?;
        let (index, old) = (usize::from(database), self.databases[usize::from(database)]);
        let mut ledger = self.keyspace.ledger.lock();
        let is_empty = ledger.metadata.database(old).is_none_or(|it| it.census.keys == 0);
        if is_empty && !self.held.iter().any(|held| held.changed && held.database == old) {
            // Clients that cache are told of every flush.
            self.rearranged |= 1 << database;
            return Ok(());
        }
        let next = ledger.metadata.next_database;
        ledger.metadata.next_database += 1;
        drop(ledger);
        self.rearrange(1 << database, |ids| ids[index] = next);
        self.log_loose(&Object::whole(old).listed(Area::Graveyard, self.epoch), Some(b""));
        Ok(())
    }

    pub fn swap_databases(&mut self, a: u8, b: u8) -> Result<()> {
        self.require_solitude()?;
        if a != b {
            self.rearrange(1 << a | 1 << b, |ids| ids.swap(a.into(), b.into()));
        }
        Ok(())
    }

    /// Fails unless no other command is running anywhere.
    pub fn require_solitude(&self) -> Result<()> {
        if self.exclusive { Ok(()) } else { Err(Error::Retry(Obstacle::Shared)) }
    }

    fn rearrange(&mut self, indexes: u16, change: impl FnOnce(&mut [DatabaseId; DATABASES])) {
        self.prepare();
        self.arrangement.get_or_insert(self.databases);
        self.rearranged |= indexes;
        change(&mut self.databases);
        Effect::Databases(self.databases).encode(&mut self.frame);
    }
}
