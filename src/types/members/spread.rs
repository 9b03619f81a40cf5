//! A dictionary as records of [`Space::Members`], each keyed by its member's hash and then the
//! member. Nothing here touches the header.
//!
//! The hash is seeded and uniform, which stands in for an index: a `SCAN` cursor is a hash, and
//! a random slice of the hashes holds a predictable number of members.

use std::ops::ControlFlow;

use super::Visit;
use crate::encoding::keys::{Space, hashed_member, split_number};
use crate::error::{Error, Result};
use crate::keyspace::{Direction, Key, Span, Txn};

/// A slice is expected to hold at most this many members.
const SLICE_MEMBERS: u64 = 32;
/// Fewer than one slice in 20,000 holds more members than this.
const SLICE_PLACES: u64 = 56;
/// After this many rounds of as many draws as there are slices, the members must be missing.
const MOST_ROUNDS: u64 = 4096;

pub fn get<'t>(txn: &'t mut Txn, key: Key, member: &[u8]) -> Result<Option<&'t [u8]>> {
    txn.get(key, Space::Members, &hashed_member(txn.seed(), member))
}

/// Returns whether `member` is new.
pub fn put(txn: &mut Txn, key: Key, member: &[u8], value: &[u8]) -> Result<bool> {
    txn.put(key, Space::Members, &hashed_member(txn.seed(), member), value)
}

/// Adds a member that is known to be absent.
pub fn insert(txn: &mut Txn, key: Key, member: &[u8], value: &[u8]) -> Result<()> {
    txn.insert(key, Space::Members, &hashed_member(txn.seed(), member), value)
}

/// Returns whether `member` was there.
pub fn remove(txn: &mut Txn, key: Key, member: &[u8]) -> Result<bool> {
    txn.remove(key, Space::Members, &hashed_member(txn.seed(), member))
}

/// Removes a member that is known to have `value`.
pub fn remove_known(txn: &mut Txn, key: Key, member: &[u8], value: &[u8]) -> Result<()> {
    txn.remove_known(key, Space::Members, &hashed_member(txn.seed(), member), value)
}

/// A range of hashes, so never only some of the members that share one.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    start: [u8; 8],
    end: Option<[u8; 8]>,
}

impl Step {
    pub(super) const ALL: Self = Self::new(0, None);

    pub(super) const fn new(start: u64, end: Option<u64>) -> Self {
        let end = if let Some(end) = end { Some(end.to_be_bytes()) } else { None };
        Self { start: start.to_be_bytes(), end }
    }

    /// Where the following step starts, or 0 if this is the last.
    pub fn next_cursor(self) -> u64 {
        self.end.map_or(0, u64::from_be_bytes)
    }

    pub(super) fn span(&self) -> Span<'_> {
        Span { start: &self.start, end: self.end.as_ref().map(|end| &end[..]) }
    }
}

/// The step from `cursor` that covers `count` members, and any that share the last one's hash.
pub(super) fn step(txn: &mut Txn, key: Key, cursor: u64, count: usize) -> Result<Step> {
    let (mut last, mut end) = (None, None);
    scan(txn, key, Step::new(cursor, None), count.saturating_sub(1) as u64, |hash, _, _| {
        end = (*last.get_or_insert(hash) != hash).then_some(hash);
        Ok(end.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(())))
    })?;
    Ok(Step::new(cursor, end))
}

pub(super) fn for_each_in(
    txn: &mut Txn,
    key: Key,
    step: Step,
    mut visit: impl Visit,
) -> Result<()> {
    scan(txn, key, step, 0, |_, member, value| visit(member, value))
}

/// Visits one of the `length` members at random.
///
/// Every slice is given the same number of places, and a draw of an empty place is repeated, so
/// a member with few neighbours is no likelier than one with many.
pub(super) fn pick<T>(
    txn: &mut Txn,
    key: Key,
    length: u64,
    mut visit: impl FnMut(&[u8], &[u8]) -> T,
) -> Result<T> {
    let (step, index) = draw(txn, key, length)?;
    let mut picked = None;
    scan(txn, key, step, index, |_, member, value| {
        picked = Some(visit(member, value));
        Ok(ControlFlow::Break(()))
    })?;
    picked.ok_or_else(|| Error::damaged("count of members"))
}

/// A slice, and the index of a member within it.
fn draw(txn: &mut Txn, key: Key, length: u64) -> Result<(Step, u64)> {
    if length <= SLICE_PLACES {
        return Ok((Step::ALL, txn.dice.u64(..length.max(1))));
    }
    let slices = length.div_ceil(SLICE_MEMBERS);
    let width = u64::MAX / slices;
    for _ in 0..slices.saturating_mul(MOST_ROUNDS) {
        let slice = txn.dice.u64(..slices);
        let step = Step::new(slice * width, (slice + 1 < slices).then(|| (slice + 1) * width));
        let count = txn.count(key, Space::Members, step.span())?;
        // Slices can be crowded: removing what `SSCAN` returns leaves only the high hashes.
        let index = txn.dice.u64(..count.max(SLICE_PLACES));
        if index < count {
            return Ok((step, index));
        }
    }
    Err(Error::damaged("count of members"))
}

/// Visits hashes, members and values.
pub(super) fn scan(
    txn: &mut Txn,
    key: Key,
    step: Step,
    skip: u64,
    mut visit: impl FnMut(u64, &[u8], &[u8]) -> Result<ControlFlow<()>>,
) -> Result<()> {
    txn.scan(key, Space::Members, step.span(), Direction::Forward, skip, |record, value| {
        let (hash, member) = split_number(record).ok_or_else(|| Error::damaged("member"))?;
        visit(hash, member, value)
    })
}
