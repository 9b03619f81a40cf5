//! Unions, intersections, differences and copies of ranges.
//!
//! A result is sorted on disk and built in one pass under a scratch key, so it may be larger than
//! memory. Floating-point sums depend on their order, so scores are aggregated in Redis's: from
//! the smallest input to the largest.

use std::ops::{ControlFlow, Range};

use super::{Builder, SortedSet};
use crate::encoding::header::{Kind, Shape};
use crate::encoding::keys::member_hash;
use crate::encoding::sorted_set::{self as layout, Members as PackedMembers};
use crate::error::{Error, Result};
use crate::keyspace::{Direction, Key, Sorter, Txn};
use crate::types::bulk::Scratch;
use crate::types::members::{Batches, Members};

/// The score that the members of a plain set count as having.
const SET_SCORE: f64 = 1.0;

/// How the scores that a member has in several inputs become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the inputs' weights.
    Count,
}

impl Aggregate {
    /// What `score` in `input` contributes. It is NaN for zero times infinity.
    fn weigh(self, input: &Input, score: f64) -> f64 {
        if self == Self::Count { input.weight } else { input.weight * score }
    }

    fn combine(self, total: f64, contribution: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(total + contribution),
            Self::Min if contribution < total => contribution,
            Self::Max if contribution > total => contribution,
            Self::Min | Self::Max => total,
        }
    }
}

fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// A sorted set, a set or an absent key.
#[derive(Clone, Copy)]
pub struct Input {
    key: Key,
    is_set: bool,
    length: u64,
    pub weight: f64,
}

impl Input {
    pub fn open(txn: &Txn, key: Key) -> Result<Self> {
        let (is_set, length) = match txn.header(key) {
            None => (false, 0),
            Some(header) if header.kind == Kind::SortedSet => (false, header.length),
            Some(header) if header.kind == Kind::Set => (true, header.length),
            Some(_) => return Err(Error::WRONG_TYPE),
        };
        Ok(Self { key, is_set, length, weight: 1.0 })
    }

    fn score(&self, txn: &mut Txn, member: &[u8]) -> Result<Option<f64>> {
        if self.is_set {
            return Ok(Members::open(txn, self.key, Kind::Set)?
                .contains(member)?
                .then_some(SET_SCORE));
        }
        SortedSet::open(txn, self.key)?.score(member)
    }

    /// In hash order, which all inputs share, so probes of the others move steadily through them.
    fn for_each(
        &self,
        txn: &mut Txn,
        mut visit: impl FnMut(&mut Txn, &[u8], f64) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let kind = if self.is_set { Kind::Set } else { Kind::SortedSet };
        let mut batches = Batches::with_values();
        while let Some(mut batch) = batches.next(&mut Members::open(txn, self.key, kind)?)? {
            while let Some((member, value)) = batch.next().zip(batch.next()) {
                if visit(txn, member, layout::decode_score(value).unwrap_or(SET_SCORE))?.is_break()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// What goes into a result: scores for members, and removals of members.
pub struct Draft {
    /// By hash, length, member and number, so that those of one member meet in their order.
    contributions: Sorter,
    count: u64,
    aggregate: Aggregate,
}

impl Draft {
    pub fn new(txn: &Txn) -> Self {
        Self { contributions: txn.sorter(), count: 0, aggregate: Aggregate::Sum }
    }

    pub fn union(txn: &mut Txn, inputs: &mut [Input], aggregate: Aggregate) -> Result<Self> {
        let mut draft = Self { aggregate, ..Self::new(txn) };
        inputs.sort_by_key(|input| input.length);
        for input in inputs {
            input.for_each(txn, |txn, member, score| {
                draft.insert(txn, member, zero_if_nan(aggregate.weigh(input, score)))
            })?;
        }
        Ok(draft)
    }

    pub fn intersection(txn: &mut Txn, inputs: &mut [Input], aggregate: Aggregate) -> Result<Self> {
        let mut draft = Self::new(txn);
        intersect(txn, inputs, aggregate, |txn, member, score| draft.insert(txn, member, score))?;
        Ok(draft)
    }

    /// The members of the first input that are in no other.
    pub fn difference(txn: &mut Txn, inputs: &mut [Input]) -> Result<Self> {
        let mut draft = Self::new(txn);
        let [first, others @ ..] = inputs else { return Ok(draft) };
        // Looking members up in an input costs the size of the first; walking it costs its own.
        others.sort_by_key(|input| input.length);
        let (walked, probed) =
            others.split_at(others.partition_point(|it| it.length < first.length / 8));
        first.for_each(txn, |txn, member, score| {
            for input in probed.iter().rev() {
                if input.score(txn, member)?.is_some() {
                    return Ok(ControlFlow::Continue(()));
                }
            }
            draft.insert(txn, member, score)
        })?;
        for input in walked {
            input.for_each(txn, |txn, member, _| draft.contribute(txn, member, None))?;
        }
        Ok(draft)
    }

    /// The members of `source` that have `ranks`.
    pub fn range(source: &mut SortedSet, ranks: Range<u64>) -> Result<Self> {
        let mut draft = Self::new(source.txn);
        source.for_each(ranks, |txn, member, score| draft.insert(txn, member, score))?;
        Ok(draft)
    }

    pub fn insert(&mut self, txn: &mut Txn, member: &[u8], score: f64) -> Result<ControlFlow<()>> {
        self.contribute(txn, member, Some(&layout::encode_score(score)))
    }

    fn contribute(
        &mut self,
        txn: &mut Txn,
        member: &[u8],
        score: Option<&[u8]>,
    ) -> Result<ControlFlow<()>> {
        txn.spend(2 + member.len() / 32)?;
        self.count += 1;
        let hash = member_hash(txn.seed(), member).to_be_bytes();
        let (length, number) = ((member.len() as u32).to_be_bytes(), self.count.to_be_bytes());
        self.contributions.push(&[&hash, &length, member, &number], score)?;
        // The builder has a sorter too.
        txn.borrow(2 * self.contributions.memory());
        Ok(ControlFlow::Continue(()))
    }

    /// Builds the result in a scratch key. Every other key must be locked by now.
    pub fn open(self, txn: &mut Txn) -> Result<SortedSet<'_>> {
        let mut contributions = self.contributions.finish()?;
        let mut scratch = Scratch::trusting(txn);
        // Redis builds a result as a skip list, which keeps the sign of a zero.
        let mut builder = Builder::with_shape(&mut scratch, Shape::General);
        let (mut member, mut total) = (Vec::new(), None);
        while let Some((key, score)) = contributions.read()? {
            let next = &key[size_of::<u64>() + size_of::<u32>()..key.len() - size_of::<u64>()];
            if next != member {
                total.take().map(|total| builder.add(&member, total)).transpose()?;
                next.clone_into(&mut member);
            }
            let score = score.and_then(layout::decode_score);
            total = score.map(|it| total.map_or(it, |total| self.aggregate.combine(total, it)));
        }
        total.map(|total| builder.add(&member, total)).transpose()?;
        let value = builder.finish()?;
        let key = scratch.finish(value);
        SortedSet::open(txn, key)
    }

    /// Replaces `destination` with the result, and returns its length.
    pub fn publish(self, txn: &mut Txn, destination: Key) -> Result<u64> {
        let mut set = self.open(txn)?;
        let (key, length) = (set.key, set.length);
        if length <= set.small_members() && length > 0 {
            compact(&mut set)?;
        }
        txn.rename(key, destination);
        Ok(length)
    }
}

/// Rebuilds a set of few members in the compact shape, unless one of them is too long for it.
fn compact(set: &mut SortedSet) -> Result<()> {
    /// Only raised thresholds let a result be so large and still compact.
    const MOST_BYTES: usize = 4 << 20;
    let (mut fits, mut all, longest) = (true, Vec::new(), set.small_member_bytes());
    set.scan(0..set.length, Direction::Forward, |member, score| {
        let end = all.len();
        fits = member.len() <= longest && end < MOST_BYTES;
        if !fits {
            return ControlFlow::Break(());
        }
        layout::insert(&mut all, end, member, score);
        ControlFlow::Continue(())
    })?;
    if fits {
        set.clear();
        PackedMembers::new(&all).try_for_each(|each| set.insert(each.member, each.score))?;
    }
    Ok(())
}

/// How many members are in all inputs, counting no further than `limit`.
pub fn intersection_size(txn: &mut Txn, inputs: &mut [Input], limit: u64) -> Result<u64> {
    let mut size = 0;
    intersect(txn, inputs, Aggregate::Count, |_, _, _| {
        size += 1;
        Ok(if size < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(size)
}

/// Visits the members that are in all inputs, with their aggregated scores.
fn intersect(
    txn: &mut Txn,
    inputs: &mut [Input],
    aggregate: Aggregate,
    mut visit: impl FnMut(&mut Txn, &[u8], f64) -> Result<ControlFlow<()>>,
) -> Result<()> {
    inputs.sort_by_key(|input| input.length);
    let [smallest, others @ ..] = &*inputs else { return Ok(()) };
    smallest.for_each(txn, |txn, member, score| {
        let mut total = zero_if_nan(aggregate.weigh(smallest, score));
        for input in others {
            let Some(score) = input.score(txn, member)? else {
                return Ok(ControlFlow::Continue(()));
            };
            total = aggregate.combine(total, aggregate.weigh(input, score));
        }
        visit(txn, member, total)
    })
}
