//! A group's pending entries: delivered, and not yet acknowledged.
//!
//! Each is listed by id, by owner and by delivery time. Only `link` and `unlink` change those
//! lists, so they always agree with one another and with the counts.

use std::ops::RangeInclusive;

use super::cursor::Cursor;
use super::{Group, Id, Pending, Stream};
use crate::encoding::keys::{KeyBuffer, Space};
use crate::encoding::stream::{delivered_key, numbered};
use crate::error::{Error, Result};
use crate::keyspace::{Direction, Span};

/// The most removals between two searches for the start of the lists.
const MOST_SLACK: u64 = 4096;

/// Walks pending entries, through one of their three lists.
pub(super) enum Walk {
    Ids(Cursor<Pending>),
    Owner(Cursor<()>),
    Times(Cursor<Id>),
}

impl Walk {
    pub fn next(&mut self, group: &mut Group) -> Result<Option<(Id, Pending)>> {
        let id = match self {
            Self::Ids(cursor) => return cursor.next_id(group.stream),
            Self::Owner(cursor) => cursor.next_id(group.stream)?.map(|(id, ())| id),
            Self::Times(cursor) => cursor.next(group.stream)?.map(|(_, id)| id),
        };
        let Some(id) = id else { return Ok(None) };
        let pending =
            group.pending(id)?.ok_or_else(|| Error::damaged("list of pending entries"))?;
        Ok(Some((id, pending)))
    }

    pub fn between_batches(&self) -> bool {
        match self {
            Self::Ids(cursor) => cursor.between_batches(),
            Self::Owner(cursor) => cursor.between_batches(),
            Self::Times(cursor) => cursor.between_batches(),
        }
    }
}

impl Group<'_, '_> {
    pub fn pending(&mut self, id: Id) -> Result<Option<Pending>> {
        if self.record.pending == 0
            || !(self.record.least_id..=self.record.greatest_id).contains(&id)
        {
            return Ok(None);
        }
        self.stream.get(Space::Pending, &numbered(self.record.number, &id.key()))
    }

    /// Offers the pending entries of `owner`, or of everyone, to `visit` in order of id, until
    /// it has accepted `limit`. Returns how many it accepted.
    pub fn each_pending(
        &mut self,
        owner: Option<u64>,
        ids: RangeInclusive<Id>,
        limit: usize,
        mut visit: impl FnMut(&mut Self, Id, Pending) -> Result<bool>,
    ) -> Result<usize> {
        let (mut walk, mut accepted) = (self.walk(owner, ids), 0);
        while accepted < limit
            && let Some((id, pending)) = walk.next(self)?
        {
            accepted += usize::from(visit(self, id, pending)?);
        }
        Ok(accepted)
    }

    /// The least pending id, or the greatest.
    pub fn pending_edge(&mut self, direction: Direction) -> Result<Option<Id>> {
        if self.record.pending == 0 {
            return Ok(None);
        }
        let start = numbered(self.record.number, &self.record.least_id.key());
        let end = numbered(self.record.number + 1, b"");
        self.stream.edge(Space::Pending, Span::between(&start, &end), direction)
    }

    /// Returns how many of `ids` were pending.
    pub fn acknowledge(&mut self, ids: &[Id]) -> Result<usize> {
        let mut acknowledged = 0;
        for &id in ids {
            if let Some(pending) = self.pending(id)? {
                self.unlink(id, pending)?;
                acknowledged += 1;
            }
        }
        if acknowledged > 0 {
            self.save()?;
        }
        Ok(acknowledged)
    }

    /// Drops the pending entries of `owner`, or of everyone, in slices.
    pub(super) fn clear_pending(
        &mut self,
        owner: Option<u64>,
        checkpoint: impl Fn(&mut Stream) -> Result<()>,
    ) -> Result<()> {
        let mut walk = self.walk(owner, Id::ZERO..=Id::MAX);
        while let Some((id, pending)) = walk.next(self)? {
            self.unlink(id, pending)?;
            if walk.between_batches() {
                self.save()?;
                checkpoint(self.stream)?;
            }
        }
        self.save()
    }

    pub(super) fn walk(&self, owner: Option<u64>, ids: RangeInclusive<Id>) -> Walk {
        let first = self.record.least_id.max(*ids.start());
        let last = if self.record.pending == 0 { Id::ZERO } else { *ids.end() };
        match owner {
            Some(owner) => Walk::Owner(Cursor::between(Space::Owned, owner, first, last)),
            None => Walk::Ids(Cursor::between(Space::Pending, self.record.number, first, last)),
        }
    }

    /// The released entries, or the owned ones, that were delivered by `time`, idlest first.
    /// Those that are linked later than this call, at that time or after it, are left out.
    pub(super) fn walk_by_time(&self, owned: bool, time: u64) -> Walk {
        let record = &self.record;
        let (count, least_time) = match owned {
            true => (record.pending - record.released, record.least_time),
            false => (record.released, 0),
        };
        let start = delivered_key(record.number, owned, least_time, 0);
        let end = delivered_key(record.number, owned, time, record.next_order);
        let end = if count == 0 { start.clone() } else { end };
        Walk::Times(Cursor::new(Space::Delivered, start, Some(end)))
    }

    /// Makes `id` pending as `new` says, in place of `old`. Its `order` is chosen here.
    pub(super) fn link(&mut self, id: Id, old: Option<Pending>, new: Pending) -> Result<()> {
        let keeps_owner = old.is_some_and(|old| old.owner == new.owner);
        if let Some(old) = old {
            self.remove_time(id, old)?;
            if !keeps_owner {
                self.disown(id, old)?;
            }
        }
        let record = &mut self.record;
        let pending = Pending { order: record.next_order, ..new };
        if record.pending == 0 {
            (record.least_id, record.least_time, record.slack) = (id, u64::MAX, 0);
        }
        record.least_id = record.least_id.min(id);
        record.greatest_id = record.greatest_id.max(id);
        record.next_order += 1;
        record.pending += 1;
        if pending.owner.is_some() {
            record.least_time = record.least_time.min(pending.time);
        }
        match pending.owner {
            _ if keeps_owner => {}
            Some(owner) => {
                self.changes.entry(owner).or_default().pending += 1;
                self.stream.insert(Space::Owned, &numbered(owner, &id.key()), ())?;
            }
            None => record.released += 1,
        }
        self.stream.insert(Space::Delivered, &self.time_key(pending), id)?;
        let key = numbered(self.record.number, &id.key());
        match old {
            Some(_) => self.stream.put(Space::Pending, &key, pending),
            None => self.stream.insert(Space::Pending, &key, pending),
        }
    }

    pub(super) fn unlink(&mut self, id: Id, pending: Pending) -> Result<()> {
        self.remove_time(id, pending)?;
        self.disown(id, pending)?;
        self.stream.remove_known(Space::Pending, &numbered(self.record.number, &id.key()), pending)
    }

    fn remove_time(&mut self, id: Id, pending: Pending) -> Result<()> {
        self.record.pending -= 1;
        self.record.slack += 1;
        self.stream.remove_known(Space::Delivered, &self.time_key(pending), id)
    }

    fn disown(&mut self, id: Id, pending: Pending) -> Result<()> {
        let Some(owner) = pending.owner else {
            self.record.released -= 1;
            return Ok(());
        };
        self.changes.entry(owner).or_default().pending -= 1;
        self.stream.remove_known(Space::Owned, &numbered(owner, &id.key()), ())
    }

    /// Now and then, moves the start of the lists past the entries that have left them.
    pub(super) fn tighten_bounds(&mut self) -> Result<()> {
        if self.record.slack < MOST_SLACK {
            return Ok(());
        }
        self.record.least_id = self.pending_edge(Direction::Forward)?.unwrap_or(Id::MAX);
        let idlest = self.walk_by_time(true, u64::MAX).next(self)?;
        self.record.least_time = idlest.map_or(u64::MAX, |(_, pending)| pending.time);
        self.record.slack = 0;
        Ok(())
    }

    fn time_key(&self, pending: Pending) -> KeyBuffer {
        delivered_key(self.record.number, pending.owner.is_some(), pending.time, pending.order)
    }
}
