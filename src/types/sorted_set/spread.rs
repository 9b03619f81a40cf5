//! A sorted set spread over records.
//!
//! Each member has a record in [`Space::Members`], which holds its score, and one in
//! [`Space::Scores`], whose key is its place in the order. A counted tree divides the second
//! space into leaves, none of them empty, so a rank is a descent and a short count.
//!
//! The payload holds the set's extremes: the starts of its lowest and highest keys. Every scan
//! stays between them, so a queue never walks over the tombstones behind its head, and a scan
//! from either end needs no descent.

use std::ops::ControlFlow;

use super::{Visitor, damaged};
use crate::encoding::bytes::{lead, shared_length};
use crate::encoding::keys::{KeyBuffer, Space, hashed_member, prefix_end};
use crate::encoding::score;
use crate::encoding::sorted_set::{self as layout, Members, abridge, decode_score, encode_score};
use crate::error::Result;
use crate::keyspace::{Direction, Key, Span, Txn};
use crate::types::tree::{Entry, Leaf, Tree};

/// A leaf with more members is split when it grows. Unit tests need deep trees from few members.
pub const LEAF_MEMBERS: u64 = if cfg!(test) { 8 } else { 128 };
/// The same for a leaf that would have to be read from RocksDB to find its middle.
pub const COLD_LEAF_MEMBERS: u64 = 8 * LEAF_MEMBERS;

pub struct Spread<'a> {
    pub txn: &'a mut Txn,
    pub key: Key,
}

/// Reading.
impl Spread<'_> {
    pub fn tree(&self) -> Tree {
        Tree::of(self.key)
    }

    pub fn score(&mut self, member: &[u8]) -> Result<Option<f64>> {
        let hashed = hashed_member(self.txn.seed(), member);
        let value = self.txn.get(self.key, Space::Members, &hashed)?;
        value.map(|value| decode_score(value).ok_or_else(damaged)).transpose()
    }

    pub fn rank(&mut self, member: &[u8]) -> Result<Option<(u64, f64)>> {
        let Some(score) = self.score(member)? else { return Ok(None) };
        Ok(Some((self.count_below(&score::key(score, member))?, score)))
    }

    /// How many members sort before the key `place`.
    pub fn count_below(&mut self, place: &[u8]) -> Result<u64> {
        let (start, end) = self.bounds()?;
        if *place <= *start {
            return Ok(0);
        }
        let leaf = self.tree().by_key(self.txn, place)?;
        if *place >= *end {
            return Ok(leaf.before + leaf.count);
        }
        // A cold leaf is read as far as it is counted, so the count starts at the nearer end.
        let span = leaf.span();
        let (start, end) = (span.start.max(&start), span.end.map_or(&*end, |it| it.min(&end)));
        let shared = shared_length(start, end);
        let [low, at, high] = [start, place, end].map(|key| lead(key.get(shared..).unwrap_or(b"")));
        let mut count = |from, to| self.txn.count(self.key, Space::Scores, Span::between(from, to));
        if at <= low.midpoint(high) {
            return Ok(leaf.before + count(start, place)?);
        }
        Ok(leaf.before + leaf.count.checked_sub(count(place, end)?).ok_or_else(damaged)?)
    }

    /// Visits members from the one at `rank`, which has `skip` others before it in `direction`.
    pub fn scan_from(
        &mut self,
        rank: u64,
        skip: u64,
        direction: Direction,
        visit: impl Visitor,
    ) -> Result<()> {
        if skip < LEAF_MEMBERS {
            return self.scan(Span::ALL, direction, skip, visit);
        }
        let leaf = self.tree().by_rank(self.txn, rank)?;
        let (span, within) = (leaf.span(), rank - leaf.before);
        let (span, skip) = match direction {
            Direction::Forward => (Span { end: None, ..span }, within),
            Direction::Backward => (Span { start: b"", ..span }, leaf.count - 1 - within),
        };
        self.scan(span, direction, skip, visit)
    }

    /// Visits the members whose keys are in `span`, after the first `skip`.
    pub fn scan(
        &mut self,
        span: Span,
        direction: Direction,
        skip: u64,
        mut visit: impl Visitor,
    ) -> Result<()> {
        let (start, end) = self.bounds()?;
        let (start, end) = (span.start.max(&start), span.end.map_or(&*end, |it| it.min(&end)));
        if start >= end {
            return Ok(());
        }
        let span = Span::between(start, end);
        self.txn.scan(self.key, Space::Scores, span, direction, skip, |place, sign| {
            let (member, score) = score::decode(place, sign).ok_or_else(damaged)?;
            Ok(visit(member, score))
        })
    }

    /// The score of all members, if they have the same one.
    pub fn common_score(&self) -> Result<Option<f64>> {
        let [lowest, highest] = self.extremes()?.map(|place| score::decode(place, b""));
        Ok(lowest.zip(highest).and_then(|((_, low), (_, high))| (low == high).then_some(low)))
    }

    fn extremes(&self) -> Result<[&[u8]; 2]> {
        layout::extremes(self.txn.payload(self.key)).ok_or_else(damaged)
    }

    /// The start and end of a span that holds every member.
    fn bounds(&self) -> Result<(KeyBuffer, KeyBuffer)> {
        let [lowest, highest] = self.extremes()?;
        Ok((lowest.into(), prefix_end(highest)))
    }
}

/// Changing. The caller keeps the header's length, and never removes the last member.
impl Spread<'_> {
    /// Spreads a packed set, and adds `member` to it.
    pub fn create(&mut self, member: &[u8], score: f64) -> Result<()> {
        let packed = self.txn.payload(self.key).to_vec();
        Tree::create(self.txn, self.key)?;
        let place = score::key(score, member);
        layout::set_extremes(self.txn.payload_mut(self.key), [&place, &place]);
        self.insert(member, score)?;
        Members::new(&packed).try_for_each(|each| self.insert(each.member, each.score))
    }

    pub fn insert(&mut self, member: &[u8], score: f64) -> Result<()> {
        let hashed = hashed_member(self.txn.seed(), member);
        self.txn.insert(self.key, Space::Members, &hashed, &encode_score(score))?;
        let place = score::key(score, member);
        self.occupy(&place, score)?;
        let mut leaf = self.tree().by_key(self.txn, &place)?;
        self.tree().add(self.txn, &mut leaf, 1)?;
        if self.is_overfull(&leaf, &place)? { self.split(leaf, &place) } else { Ok(()) }
    }

    pub fn rescore(&mut self, member: &[u8], old: f64, new: f64) -> Result<()> {
        let hashed = hashed_member(self.txn.seed(), member);
        let (from, to) = (score::key(old, member), score::key(new, member));
        self.txn.warm(self.key, Space::Scores, [&from, &to]);
        self.txn.put(self.key, Space::Members, &hashed, &encode_score(new))?;
        self.txn.remove_known(self.key, Space::Scores, &from, score::sign(old))?;
        self.occupy(&to, new)?;

        let tree = self.tree();
        let mut source = tree.by_key(self.txn, &from)?;
        self.narrow_extremes(&source, &from, &from)?;
        if source.covers(&to) {
            return Ok(());
        }
        let mut target = tree.by_key(self.txn, &to)?;
        tree.transfer(self.txn, &mut source, &mut target)?;
        if self.is_overfull(&target, &to)? {
            self.split(target, &to)?;
        }
        if source.count == 0 {
            let source = tree.by_key(self.txn, &from)?;
            tree.remove(self.txn, source)?;
        }
        Ok(())
    }

    pub fn remove(&mut self, member: &[u8], score: f64) -> Result<()> {
        let place = self.remove_records(member, score)?;
        let leaf = self.tree().by_key(self.txn, &place)?;
        self.narrow_extremes(&leaf, &place, &place)?;
        self.discount(leaf, 1)
    }

    /// Removes a packed batch of neighbours from `leaf`, and tells how many they were.
    pub fn remove_batch(&mut self, leaf: Leaf, batch: &[u8]) -> Result<u64> {
        let mut members = Members::new(batch);
        let first = members.next().ok_or_else(damaged)?;
        let first = self.remove_records(first.member, first.score)?;
        let (mut last, mut count) = (None, 1);
        for each in members {
            last = Some(self.remove_records(each.member, each.score)?);
            count += 1;
        }
        self.narrow_extremes(&leaf, &first, last.as_ref().unwrap_or(&first))?;
        self.discount(leaf, count)?;
        Ok(count)
    }

    /// Removes both records of a member, and returns the key that it had in the order.
    fn remove_records(&mut self, member: &[u8], score: f64) -> Result<KeyBuffer> {
        let hashed = hashed_member(self.txn.seed(), member);
        self.txn.remove_known(self.key, Space::Members, &hashed, &encode_score(score))?;
        let place = score::key(score, member);
        self.txn.remove_known(self.key, Space::Scores, &place, score::sign(score))?;
        Ok(place)
    }

    fn discount(&mut self, mut leaf: Leaf, count: u64) -> Result<()> {
        if count == leaf.count {
            return self.tree().remove(self.txn, leaf);
        }
        self.tree().add(self.txn, &mut leaf, -count.cast_signed())
    }

    /// Adds a record to the order, and widens the extremes to take it in.
    fn occupy(&mut self, place: &[u8], score: f64) -> Result<()> {
        self.txn.insert(self.key, Space::Scores, place, score::sign(score))?;
        let ([lowest, highest], place) = (self.extremes()?, abridge(place));
        if place < lowest {
            self.set_extreme(Direction::Forward, place)
        } else if place > highest {
            self.set_extreme(Direction::Backward, place)
        } else {
            Ok(())
        }
    }

    /// Finds the extremes again if the keys from `first` to `last`, just removed from `leaf`,
    /// included one.
    fn narrow_extremes(&mut self, leaf: &Leaf, first: &[u8], last: &[u8]) -> Result<()> {
        if leaf.is_first() && abridge(first) == self.extremes()?[0] {
            self.find_extreme(Direction::Forward)?;
        }
        if leaf.is_last() && abridge(last) == self.extremes()?[1] {
            self.find_extreme(Direction::Backward)?;
        }
        Ok(())
    }

    fn find_extreme(&mut self, direction: Direction) -> Result<()> {
        let mut place = None;
        self.scan(Span::ALL, direction, 0, |member, score| {
            place = Some(score::key(score, abridge(member)));
            ControlFlow::Break(())
        })?;
        self.set_extreme(direction, &place.ok_or_else(damaged)?)
    }

    /// Sets the extreme at which a scan in `direction` starts.
    fn set_extreme(&mut self, direction: Direction, place: &[u8]) -> Result<()> {
        let [lowest, highest] = self.extremes()?.map(KeyBuffer::from);
        let extremes = match direction {
            Direction::Forward => [place, &highest],
            Direction::Backward => [&lowest, place],
        };
        layout::set_extremes(self.txn.payload_mut(self.key), extremes);
        Ok(())
    }

    #[inline]
    fn is_overfull(&mut self, leaf: &Leaf, newest: &[u8]) -> Result<bool> {
        Ok(leaf.count > COLD_LEAF_MEMBERS
            || (leaf.count > LEAF_MEMBERS
                && self.txn.is_loaded(self.key, Space::Scores, newest)?))
    }

    /// Splits a leaf that `newest` has overfilled. A new lowest or highest member gets a leaf to
    /// itself, so that members added in order leave full leaves behind.
    fn split(&mut self, leaf: Leaf, newest: &[u8]) -> Result<()> {
        let [lowest, highest] = self.extremes()?.map(|extreme| extreme == abridge(newest));
        let kept = match (lowest && leaf.is_first(), highest && leaf.is_last()) {
            (true, false) => 1,
            (false, true) => leaf.count - 1,
            _ => leaf.count / 2,
        };
        let mut pair = Vec::with_capacity(2);
        self.scan(leaf.span(), Direction::Forward, kept - 1, |member, score| {
            pair.push(score::key(score, member));
            if pair.len() < 2 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let [below, above] = &pair[..] else { return Err(damaged()) };
        let halves = [
            Entry { count: kept, ..leaf.entry() },
            Entry { count: leaf.count - kept, child: 0, fence: fence_between(below, above) },
        ];
        self.tree().replace(self.txn, leaf.clone(), &halves)
    }
}

/// The shortest start of `above` that sorts after `below`.
pub fn fence_between<'a>(below: &[u8], above: &'a [u8]) -> &'a [u8] {
    &above[..=shared_length(below, above)]
}
