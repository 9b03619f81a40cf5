//! Reading a spread key's records from RocksDB, if possible while the key is not locked.
//!
//! Were the key held during each read, all its clients would share a disk queue of depth one. So a
//! command that has only just begun is undone, its read is made as an *errand*, and it runs again.
//!
//! What the errand brought is good until the next epoch is applied: every later change is still in
//! memory, and memory overrules what is read.

use std::ops::ControlFlow;

use super::Txn;
use crate::encoding::keys::{KeyBuffer, join};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::changes::Changes;
use crate::keyspace::{Direction, Epoch, Reach};
use crate::storage::Engine;

/// How often one command may start over for an errand. Its further reads hold the key.
const MOST_ERRANDS: u8 = 4;
/// A scan stops early if its records average more bytes than this.
const BYTES_PER_RECORD: usize = 256;

#[derive(PartialEq, Eq)]
pub(super) enum Read {
    Record(KeyBuffer),
    /// Up to `limit` records at the near end of a span.
    Span {
        prefix: KeyBuffer,
        start: KeyBuffer,
        end: Option<KeyBuffer>,
        direction: Direction,
        limit: usize,
    },
}

#[derive(Default)]
pub(super) struct Found {
    /// In ascending order. A lone record comes without its key.
    pub records: Changes,
    /// Where the span that was read ends, if that is short of its far end.
    pub cut: Option<KeyBuffer>,
}

impl Read {
    fn run(&self, engine: &Engine, reach: Reach) -> Result<Found> {
        let Found { mut records, mut cut } = Found::default();
        match *self {
            Self::Record(ref key) => {
                _ = engine.get(key, reach, |it| records.push(b"", Some(it)))?
            }
            Self::Span { .. } if reach == Reach::Memory => {
                return Err(Error::Retry(Obstacle::Slow));
            }
            Self::Span { ref prefix, ref start, ref end, direction, limit } => {
                let is_forward = direction == Direction::Forward;
                engine.scan(prefix, (start, end.as_deref()), direction, |member, value| {
                    records.push(member, Some(value));
                    if records.len() < limit && records.size() < limit * BYTES_PER_RECORD {
                        return Ok(ControlFlow::Continue(()));
                    }
                    // Going forward, the span ends just after the last key.
                    cut = Some(join(&[member, if is_forward { b"\0" } else { b"" }]));
                    Ok(ControlFlow::Break(()))
                })?;
                if !is_forward {
                    records.reverse();
                }
            }
        }
        Ok(Found { records, cut })
    }
}

/// Lasts through all the attempts at one command.
#[derive(Default)]
pub(super) struct Errands {
    wanted: Option<Read>,
    /// With the epoch that was applied before it began.
    done: Option<(Read, Epoch, Found)>,
    count: u8,
}

impl Txn {
    /// Fails with [`Obstacle::Slow`] if the read is left to [`Self::run_errand`].
    pub(super) fn read(&mut self, read: Read) -> Result<Found> {
        self.went_cold = true;
        let applied = self.keyspace.applied();
        let done = self.errands.as_mut().and_then(|it| it.done.take_if(|done| done.0 == read));
        if let Some((_, epoch, found)) = done
            && epoch == applied
        {
            return Ok(found);
        }
        let count = self.errands.as_ref().map_or(0, |errands| errands.count);
        let outcome = match self.reach {
            Reach::Memory => read.run(&self.keyspace.engine, Reach::Memory),
            Reach::Disk if self.may_start_over && count < MOST_ERRANDS => {
                Err(Error::Retry(Obstacle::Slow))
            }
            Reach::Disk => {
                self.ticket = None;
                read.run(&self.keyspace.engine, Reach::Disk)
            }
        };
        if let Err(Error::Retry(Obstacle::Slow)) = outcome {
            self.errands.get_or_insert_default().wanted = Some(read);
        }
        outcome
    }

    /// Whether the last command was undone for an errand that this pass can run.
    #[inline]
    pub fn has_errand(&self) -> bool {
        self.reach == Reach::Disk && self.errands.as_ref().is_some_and(|it| it.wanted.is_some())
    }

    /// No key may be held. If the read fails, the command meets the failure itself in the end.
    pub fn run_errand(&mut self) {
        let Some(errands) = &mut self.errands else { return };
        let Some(read) = errands.wanted.take() else { return };
        self.ticket = None;
        let applied = self.keyspace.applied();
        let found = read.run(&self.keyspace.engine, Reach::Disk);
        errands.done = found.ok().map(|found| (read, applied, found));
        errands.count = errands.count.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::header::Kind;
    use crate::encoding::keys::Space;
    use crate::keyspace::testing::Fixture;

    fn put(fixture: &Fixture, value: &[u8]) {
        fixture.run(|txn| {
            let key = txn.lock(b"hash")?;
            if txn.header(key).is_none() {
                txn.create(key, Kind::Hash);
                txn.spread(key);
            }
            txn.put(key, Space::Members, b"field", value)
        });
    }

    #[test]
    fn what_an_errand_brings_never_hides_a_later_write() {
        for (is_rewritten, is_evicted) in [(false, false), (true, false), (true, true)] {
            let fixture = Fixture::new();
            put(&fixture, b"old");
            fixture.chill();
            let mut reader = Txn::new(fixture.keyspace.clone());
            reader.runs_errands = true;
            reader.enter(Reach::Disk).unwrap();
            let get = |txn: &mut Txn| {
                let key = txn.lock(b"hash")?;
                Ok(txn.get(key, Space::Members, b"field")?.map(Vec::from))
            };
            assert_eq!(reader.run(0, get), Err(Error::Retry(Obstacle::Slow)));
            reader.run_errand();
            if is_rewritten {
                put(&fixture, b"new");
            }
            if is_evicted {
                fixture.chill();
                assert_eq!(reader.run(0, get), Err(Error::Retry(Obstacle::Slow)));
                reader.run_errand();
            }
            let expected = if is_rewritten { b"new" } else { b"old" };
            assert_eq!(reader.run(0, get), Ok(Some(expected.into())));
        }
    }
}
