//! The part of one ordered map that is in memory: a cache and a write buffer in one.
//!
//! Runs divide the whole key range among them. A *complete* run holds every record that it
//! covers, so it answers scans and absent keys. An *incomplete* run holds only records that were
//! read or written singly, and RocksDB has the rest.
//!
//! ```text
//! fence  ""            "g"               "p"
//!        incomplete    complete          incomplete
//!        b=1  d=gone   g=2  k=7  m=3     x=9
//! ```
//!
//! Each record carries the epoch of its last change, and stays until that epoch is applied. A
//! delete in a complete run leaves nothing for scans to walk: it is noted in a list for the
//! next write-back, and pins the run.

mod departed;
mod eviction;
mod run;
mod runs;
mod scan;
#[cfg(test)]
mod tests;

use std::ops::Range;

use smallvec::SmallVec;

use super::Epoch;
use super::changes::Changes;
use crate::courtesy;
use crate::encoding::bytes::{lead, shared_length};
use crate::encoding::keys::{KeyBuffer, Space};
use departed::Departed;
pub(super) use departed::Filter;
use run::{Entry, FRESH, MOST_BYTES, MOST_RECORDS, REFERENCED, TOMBSTONE};
use runs::{Address, Runs};
pub(super) use scan::Progress;
pub use scan::Span;

/// What a changed record costs a write-back, beyond its bytes.
const RECORD_OVERHEAD: usize = 32;

/// Where a key is or would be, until the map next changes.
#[derive(Clone, Copy)]
pub(super) struct Place {
    run: Address,
    index: Result<usize, usize>,
}

/// The changes of one epoch.
#[derive(Default)]
pub(super) struct Capture {
    /// In order.
    pub puts: Changes,
    /// In no order, and overruled by `puts`.
    pub deletes: Changes,
    /// The bytes of the deleted records.
    pub dead: usize,
}

pub(super) struct Map {
    runs: Runs,
    deleted: Changes,
    dead: usize,
    /// Roughly the bytes that [`Self::capture`] would copy.
    dirty: usize,
    /// Eviction goes on from this key.
    hand: KeyBuffer,
    departed: Departed,
}

impl Map {
    pub fn new(space: Space, complete: bool) -> Self {
        // Only members' keys start with a hash, and only they are often looked for in vain.
        let is_filtered = complete && space == Space::Members;
        let departed = if is_filtered { Departed::Nothing } else { Departed::Unknown };
        let (runs, hand) = (Runs::new(complete), KeyBuffer::new());
        Self { runs, deleted: Changes::default(), dead: 0, dirty: 0, hand, departed }
    }

    /// This includes room for the copy that [`Self::capture`] will make.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + 96 + self.runs.memory() + self.deleted.size() / 2 + self.dirty
    }

    pub fn dirty(&self) -> usize {
        self.dirty
    }

    #[inline]
    pub fn locate(&self, key: &[u8]) -> Place {
        let run = self.runs.locate(key);
        Place { run, index: self.runs.get(run).find(key) }
    }

    /// Brings the records whose keys have these leads into the processor's cache.
    #[inline]
    pub fn warm(&self, leads: &[u64]) {
        let mut runs = SmallVec::<_, 32>::new();
        for &lead in leads {
            runs.push(self.runs.near(lead));
            self.departed.prefetch(lead);
        }
        runs.iter().for_each(|run| run.prefetch_slots());
        runs.iter().zip(leads).for_each(|(run, &lead)| run.prefetch_entry(lead));
    }

    /// Whether memory alone says if the key exists.
    #[inline]
    pub fn knows(&self, place: Place, key: &[u8]) -> bool {
        place.index.is_ok()
            || self.runs.get(place.run).complete
            || !self.departed.may_hold(lead(key))
    }

    #[inline]
    pub fn value(&self, place: Place) -> Option<&[u8]> {
        self.runs.get(place.run).entry(place.index.ok()?).live()
    }

    /// Whether the key's neighbours are in memory.
    pub fn is_complete(&self, place: Place) -> bool {
        self.runs.get(place.run).complete
    }

    /// Notes a use, for eviction's sake.
    #[inline]
    pub fn touch(&mut self, place: Place) {
        let run = self.runs.mark(place.run);
        match place.index {
            Ok(index) => *run.flags_mut(index) |= REFERENCED,
            Err(_) => run.referenced = true,
        }
    }

    /// Keeps what RocksDB said of a key that the map did not know.
    pub fn cache(&mut self, place: Place, key: &[u8], value: Option<&[u8]>) {
        if let Err(index) = place.index {
            self.insert(place.run, index, Entry::loaded(key, value));
        }
    }

    /// `fresh` says that the key was absent.
    pub fn put(&mut self, place: Place, key: &[u8], value: &[u8], fresh: bool, epoch: Epoch) {
        let flags = if fresh { FRESH } else { 0 };
        match place.index {
            Ok(index) => {
                let length = self.runs.get(place.run).entry(index).value.len();
                self.splice(place, 0..length, value, epoch);
                if !fresh {
                    return;
                }
                // The splice may have split the run.
                let Place { run, index } = self.locate(key);
                *self.runs.mark(run).flags_mut(index.unwrap_or_default()) = flags;
            }
            Err(index) => {
                self.dirty += key.len() + value.len() + RECORD_OVERHEAD;
                self.insert(place.run, index, Entry { key, value, flags, epoch });
            }
        }
    }

    /// Replaces `range` of the value at `place`, which must hold an entry.
    pub fn splice(&mut self, place: Place, range: Range<usize>, bytes: &[u8], epoch: Epoch) {
        let index = place.index.expect("only a record in memory is spliced");
        let growth = bytes.len().saturating_sub(range.len());
        self.dirty += growth;
        self.runs.edit(place.run, |run| {
            let entry = run.entry(index);
            let mut flags = entry.flags & !TOMBSTONE;
            if entry.epoch != epoch {
                self.dirty += entry.key.len() + entry.value.len() + RECORD_OVERHEAD;
                flags &= !FRESH;
            }
            *run.flags_mut(index) = flags;
            run.splice(index, range, bytes, epoch);
        });
        if growth > 0 {
            self.split(place.run, index);
        }
    }

    /// Deletes a key that exists, and whose value has `size` bytes.
    pub fn remove(&mut self, place: Place, key: &[u8], size: usize, epoch: Epoch) {
        let run = self.runs.get(place.run);
        let (complete, entry) = (run.complete, place.index.ok().map(|index| run.entry(index)));
        let fresh = entry.is_some_and(|entry| entry.epoch == epoch && entry.flags & FRESH != 0);
        if fresh {
            self.dirty = self.dirty.saturating_sub(key.len() + size + RECORD_OVERHEAD);
        } else {
            self.deleted.push(key, None);
            self.dead += key.len() + size;
            self.dirty += key.len() + RECORD_OVERHEAD;
        }
        self.runs.edit(place.run, |run| {
            if let Ok(index) = place.index {
                run.remove(index);
            }
            if !fresh {
                run.pinned = run.pinned.max(epoch);
            }
        });
        if complete {
            self.merge(place.run);
        } else {
            self.dirty += if fresh { key.len() + RECORD_OVERHEAD } else { 0 };
            let (Ok(index) | Err(index)) = place.index;
            self.insert(place.run, index, Entry { key, value: b"", flags: TOMBSTONE, epoch });
        }
    }

    fn insert(&mut self, at: Address, index: usize, entry: Entry) {
        self.runs.edit(at, |run| run.insert(index, entry));
        self.split(at, index);
    }

    /// Splits a run that grew too large at entry `grown`. Growth at either end leaves the
    /// rest of the run full, since more is likely to come at that end.
    #[inline]
    fn split(&mut self, mut at: Address, grown: usize) {
        while self.runs.get(at).is_overfull() {
            let upper = self.runs.edit(at, |run| {
                let at_end = grown == 0 || grown + 1 >= run.len();
                let index = if at_end { grown.clamp(1, run.len() - 1) } else { run.len() / 2 };
                let (below, above) = (run.entry(index - 1).key, run.entry(index).key);
                let fence = KeyBuffer::from(&above[..=shared_length(below, above)]);
                run.split_off(index, &fence)
            });
            let go_up = upper.is_overfull();
            let upper = self.runs.insert_after(at, upper);
            at = if go_up { upper } else { self.runs.previous(upper).unwrap_or_default() };
        }
    }

    /// Joins a run that has shrunk with a neighbour of its kind. Returns the address of the
    /// run that then covers its keys.
    fn merge(&mut self, at: Address) -> Address {
        if self.runs.get(at).len() > MOST_RECORDS / 4 {
            return at;
        }
        let pairs = [self.runs.previous(at).zip(Some(at)), Some(at).zip(self.runs.next(at))];
        for (lower, upper) in pairs.into_iter().flatten() {
            let (a, b) = (self.runs.get(lower), self.runs.get(upper));
            let fits =
                a.len() + b.len() <= MOST_RECORDS * 3 / 4 && a.bytes() + b.bytes() <= MOST_BYTES;
            if a.complete == b.complete && (fits || a.len() == 0 || b.len() == 0) {
                let upper = self.runs.remove(upper);
                self.runs.edit(lower, |run| run.absorb(upper));
                return lower;
            }
        }
        at
    }

    /// Copies out what changed in `epoch`, which must be the only epoch not yet captured.
    pub fn capture(&mut self, epoch: Epoch) -> Capture {
        // Growing by steps would leave as much again with the allocator.
        let mut puts = Changes::with_capacity(self.dirty.saturating_sub(self.deleted.size()));
        for run in self.runs.iter().filter(|run| run.changed >= epoch) {
            courtesy::steps(run.len());
            run.prefetch_changes(epoch);
            for entry in run.changed_in(epoch).filter(|entry| entry.live().is_some()) {
                puts.push(entry.key, Some(entry.value));
            }
        }
        Capture { puts, ..self.forget_changes() }
    }

    /// Starts the account of changes afresh, and returns the deletes that were in it.
    pub fn forget_changes(&mut self) -> Capture {
        self.dirty = 0;
        let (deletes, dead) = (std::mem::take(&mut self.deleted), std::mem::take(&mut self.dead));
        Capture { deletes, dead, ..Capture::default() }
    }
}
