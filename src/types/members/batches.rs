//! Walks a dictionary's members a few at a time, leaving the transaction free in between.

use std::ops::ControlFlow;

use super::{Members, Step, spread};
use crate::encoding::items::{self, Items};
use crate::error::Result;

const BATCH_MEMBERS: usize = 128;
const BATCH_BYTES: usize = 256 << 10;

/// Members that were already given out may be removed during the walk.
pub struct Batches {
    /// The hash at which the next batch starts, if there is one.
    cursor: Option<u64>,
    batch: Vec<u8>,
    with_values: bool,
}

impl Default for Batches {
    fn default() -> Self {
        Self { cursor: Some(0), batch: Vec::new(), with_values: false }
    }
}

impl Batches {
    /// Each member is followed by its value.
    pub fn with_values() -> Self {
        Self { with_values: true, ..Self::default() }
    }

    /// The next members. A packed dictionary is one batch.
    pub fn next(&mut self, members: &mut Members) -> Result<Option<Items<'_>>> {
        let Some(cursor) = self.cursor.take() else { return Ok(None) };
        self.batch.clear();
        if members.is_spread() {
            self.fill(members, cursor)?;
        } else {
            members.packed()?.for_each(|entry| self.push(entry.member, entry.value));
        }
        Ok(Some(Items::new(&self.batch)))
    }

    fn push(&mut self, member: &[u8], value: &[u8]) {
        items::push(&mut self.batch, member);
        if self.with_values {
            items::push(&mut self.batch, value);
        }
    }

    fn fill(&mut self, members: &mut Members, cursor: u64) -> Result<()> {
        let (mut count, mut last) = (0, cursor);
        spread::scan(members.txn, members.key, Step::new(cursor, None), 0, |hash, member, value| {
            if hash != last && (count >= BATCH_MEMBERS || self.batch.len() >= BATCH_BYTES) {
                self.cursor = Some(hash);
                return Ok(ControlFlow::Break(()));
            }
            self.push(member, value);
            (count, last) = (count + 1, hash);
            Ok(ControlFlow::Continue(()))
        })
    }
}
