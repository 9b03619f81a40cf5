//! Sorting the elements of a list, set or sorted set, in bounded memory.
//!
//! Each element from the [`source`] gets a [`Weight`], its own or one found through a
//! [`Pattern`]. The [`sorter`] orders them, and the part that is wanted is given out.

mod pattern;
mod sorter;
mod source;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use pattern::Pattern;
use sorter::Sorter;
use source::Source;

use crate::encoding::weight::Weight;
use crate::error::{Error, Result};
use crate::keyspace::{Key, Txn};
use crate::number::{parse_double, parse_double_lax, until_zero};
use crate::types::list::{End, List};

const NOT_A_NUMBER: Error = Error::fixed("ERR One or more scores can't be converted into double");

/// Is given elements, and may use the transaction.
trait Visit: FnMut(&mut Txn, &[u8]) -> Result<()> {}
impl<F: FnMut(&mut Txn, &[u8]) -> Result<()>> Visit for F {}

#[derive(Clone)]
pub struct Sort<'a> {
    /// Where weights come from. `None` keeps the collection's own order.
    pub by: Option<Pattern<'a>>,
    /// Whether weights are compared as text, not as numbers.
    pub alphabetic: bool,
    pub descending: bool,
    /// The places in the sorted order that are wanted, as far as they exist.
    pub window: Range<u64>,
    /// What to give out for each element. If empty, the element itself.
    pub get: Vec<Pattern<'a>>,
}

impl Default for Sort<'_> {
    fn default() -> Self {
        let by = Some(Pattern::Element);
        Self { by, alphabetic: false, descending: false, window: 0..u64::MAX, get: Vec::new() }
    }
}

/// How much of a text is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Collation {
    Bytes,
    /// As Redis's `strcoll` does in the C locale.
    UpToZero,
}

impl Sort<'_> {
    /// Gives out the result. A pattern that finds nothing gives `None`.
    pub fn for_each(
        &self,
        txn: &mut Txn,
        key: Key,
        mut emit: impl FnMut(Option<&[u8]>),
    ) -> Result<()> {
        let source = Source::open(txn, key)?;
        self.run(txn, &source, Collation::UpToZero, |_, value| {
            emit(value);
            Ok(())
        })
    }

    /// Replaces `destination` with a list of the result, and returns its length.
    pub fn store(mut self, txn: &mut Txn, key: Key, destination: Key) -> Result<u64> {
        let source = Source::open(txn, key)?;
        if self.by.is_none() && !source.is_ordered() {
            // What is stored must not depend on the order of hashes.
            (self.by, self.alphabetic) = (Some(Pattern::Element), true);
        }
        let result = txn.scratch();
        self.run(txn, &source, Collation::Bytes, |txn, value| {
            List::open(txn, result)?.push(End::Right, [value.unwrap_or_default()])?;
            txn.checkpoint()
        })?;
        txn.rename(result, destination);
        Ok(List::open(txn, destination)?.len())
    }

    fn run(
        &self,
        txn: &mut Txn,
        source: &Source,
        collation: Collation,
        mut emit: impl FnMut(&mut Txn, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let patterns = if self.get.is_empty() { &[Pattern::Element] } else { &self.get[..] };
        let output = |txn: &mut Txn, element: &[u8]| {
            patterns.iter().try_for_each(|pattern| {
                let value = pattern.find(txn, element)?;
                emit(txn, value.as_deref())
            })
        };
        let window = self.window.start..self.window.end.min(source.length);
        let Some(by) = self.by else {
            return source.for_each(txn, window, self.descending, output);
        };
        let (mut sorter, mut place) = (Sorter::new(window), 0);
        source.for_each(txn, 0..source.length, false, |txn, element| {
            let found = by.find(txn, element)?;
            let weight = self.weigh(txn, element, found.as_deref(), collation)?;
            place += 1;
            sorter.add(txn, weight.key(self.descending, place), element)
        })?;
        sorter.finish(txn, output)
    }

    fn weigh<'w>(
        &self,
        txn: &Txn,
        element: &'w [u8],
        found: Option<&'w [u8]>,
        collation: Collation,
    ) -> Result<Weight<'w>> {
        if !self.alphabetic {
            // Redis 6 takes spellings that later releases refuse, and has taken this one.
            let parse = if txn.is_migration { parse_double_lax } else { parse_double };
            let number = found.map_or(Some(0.0), parse).ok_or(NOT_A_NUMBER)?;
            return Ok(Weight::Number(number, element));
        }
        let Some(text) = found else { return Ok(Weight::Absent) };
        Ok(Weight::Text(if collation == Collation::UpToZero { until_zero(text) } else { text }))
    }
}
