//! Finding the places in an area, in bounded memory.
//!
//! The best results so far wait in a heap. If they outgrow [`HEAP_BYTES`], the search starts over:
//! unsorted results are then streamed, and sorted ones pass through a scratch sorted set. Places
//! at one distance keep the order in which they were found.

use std::collections::BinaryHeap;
use std::ops::ControlFlow::{self, Break, Continue};

use smallvec::SmallVec;

use super::{Area, Point};
use crate::encoding::bytes::Reader;
use crate::encoding::score;
use crate::error::{Error, Result};
use crate::keyspace::Direction::Forward;
use crate::keyspace::{Key, Txn};
use crate::types::sorted_set::{Draft, Selection, SortedSet};

const HEAP_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    AsFound,
    Nearest,
    Farthest,
}

pub struct Search {
    pub area: Area,
    pub order: Order,
    /// The most results. It is at least 1.
    pub count: u64,
    /// Stop looking once `count` places are found, though better ones may follow.
    pub takes_any: bool,
}

#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub member: &'a [u8],
    pub score: f64,
    /// In metres.
    pub distance: f64,
}

/// A result in the heap. The first two fields decide its place.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kept {
    priority: u64,
    number: u64,
    score_bits: u64,
    distance_bits: u64,
    member: SmallVec<u8, 24>,
}

impl Kept {
    fn size(&self) -> usize {
        size_of::<Self>() + self.member.len()
    }
}

impl Search {
    /// Visits the results in order. `visit` may fill scratch keys.
    pub fn run(
        &self,
        txn: &mut Txn,
        key: Key,
        mut visit: impl FnMut(&mut Txn, Found) -> Result<()>,
    ) -> Result<()> {
        match self.gather(&mut SortedSet::open(txn, key)?)? {
            Some(results) => results.iter().try_for_each(|kept| {
                let [score, distance] = [kept.score_bits, kept.distance_bits].map(f64::from_bits);
                visit(txn, Found { member: &kept.member, score, distance })
            }),
            None if self.order == Order::AsFound => self.stream(txn, key, visit),
            None => self.sort_on_disk(txn, key, visit),
        }
    }

    /// Replaces `destination` with the results, scored by `score`, and returns their number.
    pub fn store(
        &self,
        txn: &mut Txn,
        key: Key,
        destination: Key,
        score: impl Fn(Found) -> f64,
    ) -> Result<u64> {
        let mut draft = Draft::new(txn);
        self.run(txn, key, |txn, found| draft.insert(txn, found.member, score(found)).map(drop))?;
        draft.publish(txn, destination)
    }

    /// The results, unless they are too large for memory.
    fn gather(&self, set: &mut SortedSet) -> Result<Option<Vec<Kept>>> {
        let (mut heap, mut bytes, mut number) = (BinaryHeap::<Kept>::new(), 0, 0);
        for (min, max) in self.area.cover() {
            set.scan_scores(min, max, Forward, |member, score| {
                let Some(found) = self.test(member, score) else { return Continue(()) };
                number += 1;
                let priority = score::ordered(self.priority(found));
                if heap.len() as u64 == self.count {
                    let Some(worst) = heap.peek().filter(|worst| priority < worst.priority) else {
                        return self.progress(number);
                    };
                    bytes -= worst.size();
                    heap.pop();
                }
                bytes += size_of::<Kept>() + member.len();
                if bytes > HEAP_BYTES {
                    return Break(());
                }
                let [score_bits, distance_bits] = [score, found.distance].map(f64::to_bits);
                let member = member.into();
                heap.push(Kept { priority, number, score_bits, distance_bits, member });
                self.progress(number)
            })?;
            if bytes > HEAP_BYTES {
                return Ok(None);
            }
            if self.progress(number).is_break() {
                break;
            }
        }
        Ok(Some(heap.into_sorted_vec()))
    }

    /// Visits places as they are found.
    fn stream(
        &self,
        txn: &mut Txn,
        key: Key,
        mut visit: impl FnMut(&mut Txn, Found) -> Result<()>,
    ) -> Result<()> {
        let (mut set, mut number) = (SortedSet::open(txn, key)?, 0);
        for (min, max) in self.area.cover() {
            let ranks = set.ranks(Selection::Scores(min, max), Forward)?;
            set.for_each(ranks, |txn, member, score| {
                if let Some(found) = self.test(member, score) {
                    number += 1;
                    visit(txn, found)?;
                }
                Ok(self.progress(number))
            })?;
            if self.progress(number).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Each scratch member is a result's number, score and name, and is scored by its priority.
    fn sort_on_disk(
        &self,
        txn: &mut Txn,
        key: Key,
        mut visit: impl FnMut(&mut Txn, Found) -> Result<()>,
    ) -> Result<()> {
        let (mut sorted, mut number) = (Draft::new(txn), 0u64);
        self.stream(txn, key, |txn, found| {
            number += 1;
            let entry = [&number.to_be_bytes(), &found.score.to_le_bytes(), found.member].concat();
            sorted.insert(txn, &entry, self.priority(found)).map(drop)
        })?;
        sorted.open(txn)?.for_each(0..number.min(self.count), |txn, entry, priority| {
            let mut reader = Reader(entry);
            let bits = reader.u64().and_then(|_number| reader.u64());
            let score = f64::from_bits(bits.ok_or_else(|| Error::damaged("search result"))?);
            visit(txn, Found { member: reader.0, score, distance: priority.abs() }).map(Continue)
        })
    }

    fn test<'a>(&self, member: &'a [u8], score: f64) -> Option<Found<'a>> {
        let distance = self.area.distance_within(Point::from_score(score))?;
        Some(Found { member, score, distance })
    }

    /// Lower comes first.
    fn priority(&self, found: Found) -> f64 {
        match self.order {
            Order::AsFound => 0.0,
            Order::Nearest => found.distance,
            Order::Farthest => -found.distance,
        }
    }

    /// Whether to look further, once `number` places are found.
    fn progress(&self, number: u64) -> ControlFlow<()> {
        let is_enough = number >= self.count && (self.takes_any || self.order == Order::AsFound);
        if is_enough { Break(()) } else { Continue(()) }
    }
}
