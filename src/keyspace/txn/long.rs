//! Commands whose work is larger than memory.
//!
//! They commit in slices. A result is built under a scratch key, which no one else can see, and
//! published by a rename. A change in place logs the command that would finish it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Held, Key, Loan, RecordCursor, Txn};
use crate::encoding::keys::{self, Area, DatabaseId, SYSTEM};
use crate::encoding::metadata::{self, Intent};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::changes::Changes;
use crate::keyspace::eviction::Quota;
use crate::keyspace::record::Record;
use crate::keyspace::tier::hash;
use crate::keyspace::{Pressure, Reach, Sorter};
use crate::process;

/// The bytes of changes that make a slice.
pub(super) const SLICE: usize = 256 << 10;
/// How many keys a transaction holds before it lets go of those that it only glances at.
const MOST_HELD: usize = 4096;
/// How long a glance waits for a busy key, in milliseconds, before the command starts over.
const PATIENCE: usize = 100;

impl Txn {
    /// A nameless, absent key. It vanishes with the command unless it is renamed.
    pub fn scratch(&mut self) -> Key {
        self.scratch_in(self.databases[usize::from(self.database)])
    }

    fn scratch_in(&mut self, database: DatabaseId) -> Key {
        let number = self.keyspace.next_object.fetch_add(1, Ordering::Relaxed);
        let record = Record::absent(SYSTEM, &number.to_be_bytes());
        let held = Held::new(hash(number), database, record);
        self.held.push(Held { scratch: true, has_slot: false, ..held });
        Key(self.held.len() - 1)
    }

    /// For more records than memory holds. It writes files only once it has half a megabyte.
    pub fn sorter(&self) -> Sorter {
        let memory = (self.keyspace.budget.limit() / 8).clamp(1 << 20, 32 << 20);
        // A command must leave a core to the other clients, and the write-back takes one too.
        Sorter::new(self.keyspace.staging(), memory, process::cores() > 3)
    }

    /// Has the hot tier make room for this many bytes until the command ends.
    #[inline]
    pub fn borrow(&mut self, bytes: usize) {
        self.growth += bytes.saturating_sub(self.borrowed) as isize;
        self.borrowed = self.borrowed.max(bytes);
    }

    /// Call often while waiting for something else, so that a write-back need not wait too.
    pub fn idle(&mut self) {
        self.breathe();
    }

    /// Commits what has piled up, if that is much. Only scratch keys may have changed.
    #[inline]
    pub fn checkpoint(&mut self) -> Result<()> {
        if !self.has_slice() {
            return Ok(());
        }
        // An earlier part of an atomic command may have changed real keys.
        self.holds_back =
            self.holds_back || ((self.atomic || self.is_read_only()) && self.has_real_changes());
        if self.holds_back { Ok(()) } else { self.commit_slice() }
    }

    /// Reads one of any number of keys. The first [`MOST_HELD`] stay locked. Unless the command
    /// is atomic, later ones are locked only for `read`, so that memory is bounded. Only scratch
    /// keys may have changed.
    pub fn glance<T>(
        &mut self,
        name: &[u8],
        read: impl FnOnce(&mut Self, Key) -> Result<T>,
    ) -> Result<T> {
        let (next_key, next_body) = (Key(self.held.len()), self.bodies.len());
        if self.held.len() < MOST_HELD || self.atomic {
            let key = self.lock(name)?;
            return read(self, key);
        }
        let key = self.lock_patiently(name)?;
        let found = read(self, key)?;
        // Locking deletes a key that has expired.
        if self.held[key.0].changed && self.is_read_only() {
            return Ok(found);
        } else if self.held[key.0].changed {
            self.commit_slice()?;
        }
        self.release_from(next_key, next_body);
        Ok(found)
    }

    /// For a command that has come too far to start over lightly. The wait is bounded, so it
    /// cannot deadlock.
    fn lock_patiently(&mut self, name: &[u8]) -> Result<Key> {
        self.require_disk()?;
        for _ in 0..PATIENCE {
            match self.lock(name) {
                Err(Error::Retry(Obstacle::Locked(_))) => self.breathe(),
                outcome => return outcome,
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.lock(name)
    }

    /// Like [`Self::checkpoint`], for a change in place that is sound however much of it a crash leaves.
    pub fn checkpoint_in_place(&mut self) -> Result<()> {
        if self.has_slice() && !self.atomic { self.commit_slice() } else { Ok(()) }
    }

    /// The same for a change in place that must be finished.
    /// `rest` gives a command that would do what remains.
    pub fn checkpoint_with(&mut self, rest: impl FnOnce() -> Vec<Vec<u8>>) -> Result<()> {
        if !self.has_slice() || self.atomic {
            return Ok(());
        }
        self.require_disk()?;
        self.prepare();
        let fresh = || self.keyspace.next_object.fetch_add(1, Ordering::Relaxed);
        let number = self.intent.unwrap_or_else(fresh);
        let key = keys::numbered(SYSTEM, Area::Intents, number, b"");
        if self.intent.replace(number).is_some() {
            self.log_loose(&key, None);
        }
        let intent = Intent { database: self.database, command: rest() };
        self.log_loose(&key, Some(&metadata::encode(&intent)));
        self.commit_slice()
    }

    /// Does work that takes long and touches no key outside the pass, which would hold up expiry
    /// and the commands that run alone. The command must hold no key.
    pub fn aside<T>(&mut self, work: impl FnOnce() -> T) -> Result<T> {
        if self.atomic {
            return Err(Error::fixed("ERR this command cannot run in a transaction or a script"));
        }
        self.require_disk()?;
        let degraded = self.degraded;
        self.leave();
        let outcome = work();
        while self.enter(Reach::Disk).is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        // The replies from before must still wait for the log.
        self.degraded &= degraded;
        Ok(outcome)
    }

    /// Says that the running command finishes an intent that recovery found.
    pub fn resume(&mut self, intent: u64) {
        self.intent = Some(intent);
    }

    #[inline]
    fn has_slice(&self) -> bool {
        self.pending_bytes() >= SLICE
    }

    #[inline]
    pub(super) fn pending_bytes(&self) -> usize {
        self.frame.len() + self.journal.size()
    }

    fn commit_slice(&mut self) -> Result<()> {
        self.require_disk()?;
        self.commit_changes(false)?;
        self.keyspace.write_log()?;
        loop {
            self.breathe();
            let pressure = self.keyspace.ledger.lock().pressure_on_writers(&self.keyspace.budget);
            if pressure >= Pressure::Due {
                self.keyspace.write_back_wanted.raise();
            }
            if pressure >= Pressure::High {
                std::thread::sleep(Duration::from_millis(2));
            }
            if pressure < Pressure::Full {
                return Ok(());
            }
        }
    }

    /// What a long command owes the rest of the server now and then: the write-back's share of
    /// its keys, and room in memory for what it has loaded.
    pub(super) fn breathe(&mut self) {
        self.give_way();
        self.catch_up();
        let (keyspace, budget) = (&*self.keyspace, &self.keyspace.budget);
        let mut growth = std::mem::take(&mut self.growth);
        growth += self.bodies.iter_mut().map(Loan::growth).sum::<isize>();
        let excess = budget.excess_with(growth);
        // A command that holds much of memory makes room at its own expense, and before it reports
        // its growth. A long one keeps some spare, so that no other thread sees a need to evict.
        let spare = if self.is_long { (budget.limit() / 32) as isize } else { 0 };
        for loan in self.bodies.iter_mut().filter(|loan| loan.memory > budget.limit() / 16) {
            if let wanted @ 1.. = budget.excess_with(growth + spare) {
                loan.body.evict(keyspace.applied(), &mut Quota::new(wanted), budget);
                growth += loan.growth();
            }
        }
        budget.charge(growth);
        if budget.excess() > excess / 2 {
            keyspace.make_room();
        }
    }

    /// Copies a value and its deadline, of any size, to a key in any database.
    pub fn copy(&mut self, from: Key, to: Key) -> Result<()> {
        let copy = self.scratch_in(self.held[to.0].database);
        if let Some(header) = self.header(from) {
            let payload = self.payload(from).to_vec();
            self.create(copy, header.kind);
            *self.header_mut(copy) = header;
            *self.payload_mut(copy) = payload;
            if header.object.is_some() {
                self.spread(copy);
                self.copy_records(from, copy)?;
            }
        }
        self.rename(copy, to);
        Ok(())
    }

    fn copy_records(&mut self, from: Key, to: Key) -> Result<()> {
        let mut cursor = Some(RecordCursor::default());
        while let Some(start) = cursor {
            let (mut spaces, mut batch) = (Vec::new(), Changes::default());
            cursor = self.read_records(from, start, SLICE / 4, |space, member, value| {
                spaces.push(space);
                batch.push(member, Some(value));
            })?;
            for (space, (member, value)) in spaces.into_iter().zip(batch.iter()) {
                self.insert(to, space, member, value.unwrap_or_default())?;
            }
            self.checkpoint()?;
        }
        Ok(())
    }
}
