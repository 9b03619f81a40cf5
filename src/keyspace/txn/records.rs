//! Reading and changing the records of a spread key.

use std::ops::{ControlFlow, Range};

use super::errands::{Found, Read};
use super::{Key, Txn, Undo};
use crate::encoding::bytes::lead;
use crate::encoding::frame::{Edit, Effect};
use crate::encoding::keys::{KeyBuffer, Space};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::map::{Map, Place, Progress};
use crate::keyspace::{Direction, Reach, Span};

/// A scan's first read from RocksDB takes this many records beyond those that it skips. Later ones
/// take twice as many as the one before, so that a long scan pays for few seeks and a short one for
/// few records.
const FIRST_LOAD: usize = 112;
const LARGEST_LOAD: usize = 8 * FIRST_LOAD;

/// A command that has fetched this many members one by one is likely to want most of the rest, as
/// set algebra does. From then on each is read with its neighbours.
const LONE_FETCHES: usize = 1024;

/// The units of work that handling some bytes takes.
fn cost(bytes: usize) -> usize {
    1 + bytes / 256
}

impl Txn {
    #[inline]
    fn body_of(&self, key: Key) -> Result<usize> {
        self.held[key.0].body.ok_or_else(|| Error::damaged("header that names no object"))
    }

    #[inline]
    fn map(&mut self, body: usize, space: Space) -> &mut Map {
        self.bodies[body].body.map(space)
    }

    /// Finds a record, asking RocksDB if memory does not know.
    #[inline]
    fn resolve(&mut self, body: usize, space: Space, member: &[u8]) -> Result<Place> {
        self.spend(cost(member.len()))?;
        let map = self.map(body, space);
        let place = map.locate(member);
        if !map.knows(place, member) {
            return self.fetch(body, space, member);
        }
        map.touch(place);
        Ok(place)
    }

    fn fetch(&mut self, body: usize, space: Space, member: &[u8]) -> Result<Place> {
        self.spend(20)?;
        self.fetches += 1;
        if self.fetches > LONE_FETCHES && space == Space::Members {
            self.load_gap(body, space, Span::from(member), Direction::Forward, FIRST_LOAD)?;
            let map = self.map(body, space);
            let place = map.locate(member);
            if map.knows(place, member) {
                return Ok(place);
            }
        }
        self.make_known(body, space, member)?;
        Ok(self.map(body, space).locate(member))
    }

    /// Reads one record unless memory knows it. Nothing is evicted meanwhile.
    pub(super) fn make_known(&mut self, body: usize, space: Space, member: &[u8]) -> Result<()> {
        let map = self.map(body, space);
        let place = map.locate(member);
        if !map.knows(place, member) {
            let key = self.bodies[body].body.object.member(space as u8, member);
            let found = self.read(Read::Record(key))?;
            let value = found.records.iter().next().and_then(|(_, value)| value);
            self.map(body, space).cache(place, member, value);
        }
        Ok(())
    }

    /// Whether the records around `member` are in memory.
    pub fn is_loaded(&mut self, key: Key, space: Space, member: &[u8]) -> Result<bool> {
        let map = self.map(self.body_of(key)?, space);
        Ok(map.is_complete(map.locate(member)))
    }

    #[inline]
    pub fn get(&mut self, key: Key, space: Space, member: &[u8]) -> Result<Option<&[u8]>> {
        let body = self.body_of(key)?;
        let place = self.resolve(body, space, member)?;
        Ok(self.map(body, space).value(place))
    }

    /// Says that records are about to be used, so that their cache misses overlap.
    #[inline]
    pub fn warm<const N: usize>(&mut self, key: Key, space: Space, members: [&[u8]; N]) {
        if let Some(body) = self.held[key.0].body {
            self.map(body, space).warm(&members.map(lead));
        }
    }

    /// Returns true if the record is new. Putting the value that is there writes nothing.
    pub fn put(&mut self, key: Key, space: Space, member: &[u8], value: &[u8]) -> Result<bool> {
        self.spend(cost(value.len()))?;
        let body = self.body_of(key)?;
        let place = self.resolve(body, space, member)?;
        if self.map(body, space).value(place) == Some(value) {
            return Ok(false);
        }
        self.log_edit(key, body, space, member, Edit::Put(value));
        let map = self.bodies[body].body.map(space);
        let fresh = map.value(place).is_none();
        self.journal.push(member, map.value(place));
        map.put(place, member, value, fresh, self.epoch);
        Ok(fresh)
    }

    /// Puts a record that the caller knows to be absent, without asking RocksDB.
    pub fn insert(&mut self, key: Key, space: Space, member: &[u8], value: &[u8]) -> Result<()> {
        self.spend(cost(member.len() + value.len()))?;
        let body = self.body_of(key)?;
        self.log_edit(key, body, space, member, Edit::Put(value));
        self.journal.push(member, None);
        let map = self.bodies[body].body.map(space);
        let place = map.locate(member);
        debug_assert!(map.value(place).is_none());
        map.put(place, member, value, true, self.epoch);
        Ok(())
    }

    /// Returns true if the record existed.
    pub fn remove(&mut self, key: Key, space: Space, member: &[u8]) -> Result<bool> {
        let body = self.body_of(key)?;
        let place = self.resolve(body, space, member)?;
        let Some(value) = self.bodies[body].body.map(space).value(place) else { return Ok(false) };
        let size = value.len();
        self.journal.push(member, Some(value));
        self.log_edit(key, body, space, member, Edit::Delete);
        self.bodies[body].body.map(space).remove(place, member, size, self.epoch);
        Ok(true)
    }

    /// Removes a record that the caller knows to have `value`, without asking RocksDB.
    pub fn remove_known(
        &mut self,
        key: Key,
        space: Space,
        member: &[u8],
        value: &[u8],
    ) -> Result<()> {
        self.spend(cost(member.len() + value.len()))?;
        let body = self.body_of(key)?;
        self.log_edit(key, body, space, member, Edit::Delete);
        self.journal.push(member, Some(value));
        let map = self.bodies[body].body.map(space);
        map.remove(map.locate(member), member, value.len(), self.epoch);
        Ok(())
    }

    /// Replaces `range` of the value of a record that exists. Only the change is logged.
    pub fn splice(
        &mut self,
        key: Key,
        space: Space,
        member: &[u8],
        range: Range<usize>,
        bytes: &[u8],
    ) -> Result<()> {
        self.spend(cost(bytes.len()))?;
        let body = self.body_of(key)?;
        let place = self.resolve(body, space, member)?;
        let old =
            self.bodies[body].body.map(space).value(place).and_then(|it| it.get(range.clone()));
        self.journal.push(member, Some(old.ok_or_else(|| Error::damaged("or missing record"))?));
        self.log_edit(key, body, space, member, Edit::patch(range.clone(), bytes));
        self.bodies[body].body.map(space).splice(place, range, bytes, self.epoch);
        Ok(())
    }

    /// Logs an edit that is about to be made, and notes how to undo it.
    #[inline]
    fn log_edit(&mut self, key: Key, body: usize, space: Space, member: &[u8], edit: Edit) {
        self.change(key);
        self.introduce(key);
        let loan = &mut self.bodies[body].body;
        loan.changed = Some(self.epoch);
        if self.subject.1 != loan.object.id {
            self.subject.1 = loan.object.id;
            Effect::Object(loan.object.id).encode(&mut self.frame);
        }
        Effect::Member { space: space as u8, member, edit }.encode(&mut self.frame);
        let range = match edit {
            Edit::Patch { offset, bytes, .. } => Some(offset..offset + bytes.len()),
            _ => None,
        };
        self.undo.push(Undo { body, space, range });
    }

    /// Visits the records in `span` after passing over `skip` of them.
    #[inline]
    pub fn scan(
        &mut self,
        key: Key,
        space: Space,
        span: Span,
        direction: Direction,
        mut skip: u64,
        visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.walk(key, space, span, direction, &mut skip, visit)
    }

    /// The number of records in `span`. It takes time in proportion to the runs that they fill.
    pub fn count(&mut self, key: Key, space: Space, span: Span) -> Result<u64> {
        let mut skip = u64::MAX;
        let visit = |_: &[u8], _: &[u8]| Ok(ControlFlow::Break(()));
        self.walk(key, space, span, Direction::Forward, &mut skip, visit)?;
        Ok(u64::MAX - skip)
    }

    #[inline]
    fn walk(
        &mut self,
        key: Key,
        space: Space,
        span: Span,
        direction: Direction,
        skip: &mut u64,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let body = self.body_of(key)?;
        let allowance = if self.reach == Reach::Memory { self.allowance } else { usize::MAX };
        let (mut resume, mut load): (Option<KeyBuffer>, _) = (None, FIRST_LOAD);
        loop {
            let mut spent = 1;
            let mut visit = |member: &[u8], value: &[u8]| {
                spent += cost(member.len() + value.len());
                if spent > allowance {
                    Err(Error::Retry(Obstacle::Slow))
                } else {
                    visit(member, value)
                }
            };
            let rest = match (&resume, direction) {
                (None, _) => span,
                (Some(start), Direction::Forward) => Span { start, ..span },
                (Some(end), Direction::Backward) => Span::between(span.start, end),
            };
            let progress = self.map(body, space).scan(rest, direction, skip, &mut visit)?;
            let Progress::Gap(gap) = progress else { return self.spend(spent) };
            let wanted = (*skip).saturating_add(load as u64).min(LARGEST_LOAD as u64);
            self.load_gap(body, space, gap.span(), direction, wanted as usize)?;
            load = LARGEST_LOAD.min(2 * load);
            resume = if direction == Direction::Forward { Some(gap.start) } else { gap.end };
        }
    }

    /// Loads up to `limit` records at the near end of a span, if it starts with a gap.
    fn load_gap(
        &mut self,
        body: usize,
        space: Space,
        gap: Span,
        direction: Direction,
        limit: usize,
    ) -> Result<()> {
        // Room is made first, so that what is loaded is still there when the scan goes on. If
        // that changes which run covers the gap, the scan finds the gap again.
        if self.reach == Reach::Disk {
            self.breathe();
        }
        let Some(gap) = self.map(body, space).gap_within(gap, direction) else {
            return Ok(());
        };
        let prefix = self.bodies[body].body.object.member(space as u8, b"");
        let (start, end, span) = (gap.start.clone(), gap.end.clone(), gap.span());
        let Found { records, cut } =
            self.read(Read::Span { prefix, start, end, direction, limit })?;
        let loaded = match direction {
            Direction::Forward => Span { end: cut.as_deref().or(span.end), ..span },
            Direction::Backward => Span { start: cut.as_deref().unwrap_or(span.start), ..span },
        };
        self.map(body, space).fill(loaded, &records);
        Ok(())
    }
}
