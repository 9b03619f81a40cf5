//! Taking a key into a transaction, and giving it back.

use super::{Held, Key, Loan, Payload, Standing, Txn};
use crate::encoding::header::Deadline;
use crate::encoding::keys::{self, Area, DatabaseId, Object};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::Reach;
use crate::keyspace::body::Body;
use crate::keyspace::record::Record;
use crate::keyspace::tier::{Shard, Slot, hash, shard_of};

/// How often a busy key is tried again before the command gives way. Most locks are held for
/// less time than it takes to park a task and wake it.
const SPINS: usize = 40;
/// An event thread leaves a capture larger than this to another thread.
const QUICK_CAPTURE: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Use,
    Replace,
    /// These two are for a primary's frames, for which nothing expires. The second reads nothing.
    Patch,
    Overwrite,
}

enum Seized {
    Already(Key),
    /// `known` is false if only RocksDB can say what the key holds.
    Now {
        known: bool,
        unapplied: bool,
    },
    Busy,
}

impl Held {
    pub(super) fn new(position: u64, database: DatabaseId, record: Record) -> Self {
        Self {
            position,
            database,
            record,
            committed: None,
            header: None,
            payload: Payload::Committed(0),
            committed_body: None,
            body: None,
            pending: None,
            touched: 0,
            touch: true,
            changed: false,
            replaced: false,
            lapsed: None,
            expired: false,
            lapse: None,
            existed: false,
            published: false,
            signalled: false,
            arrival: None,
            arrived: false,
            index: 0,
            scratch: false,
            has_slot: true,
            unread: false,
        }
    }
}

impl Loan {
    pub(super) fn new(body: Box<Body>, standing: Standing) -> Self {
        let (memory, dirty, was_changed) = (body.memory(), body.dirty(), body.changed.is_some());
        Self { body, standing, was_changed, memory, dirty }
    }

    /// The memory that the body has gained since this was last asked.
    pub(super) fn growth(&mut self) -> isize {
        let before = std::mem::replace(&mut self.memory, self.body.memory());
        self.memory as isize - before as isize
    }
}

impl Txn {
    /// Locks a key of the selected database.
    #[inline]
    pub fn lock(&mut self, name: &[u8]) -> Result<Key> {
        self.lock_in(self.database, name)
    }

    /// A key's cluster slot, for a command that is about to lock it. `name` must outlast the command.
    #[inline]
    pub fn slot_of(&mut self, name: &[u8]) -> u16 {
        let known = self.expected.filter(|expected| expected.is(name));
        let placed = self.expected.insert(known.unwrap_or_else(|| self.keyspace.place(name)));
        (placed.position >> keys::HASH_BITS) as u16
    }

    /// Locking a key twice gives the same handle. An expired key is absent.
    pub fn lock_in(&mut self, database: u8, name: &[u8]) -> Result<Key> {
        self.lock_for(Purpose::Use, database, name)
    }

    /// Like [`Self::lock`], but a string may come without its bytes. Unless the command is undone,
    /// it must replace or delete the value before anything else looks at it.
    #[inline]
    pub fn lock_to_replace(&mut self, name: &[u8]) -> Result<Key> {
        self.lock_for(Purpose::Replace, self.database, name)
    }

    fn lock_for(&mut self, purpose: Purpose, database: u8, name: &[u8]) -> Result<Key> {
        let key = self.acquire(purpose, self.databases[usize::from(database)], name)?;
        self.held[key.0].index = database;
        self.lookups[usize::from(self.header(key).is_some())] += 1;
        Ok(key)
    }

    /// Locks one of the server's own keys, which are in no database and which clients never see.
    pub fn lock_system(&mut self, name: &[u8]) -> Result<Key> {
        self.acquire(Purpose::Use, keys::SYSTEM, name)
    }

    #[inline]
    pub(super) fn acquire(
        &mut self,
        purpose: Purpose,
        database: DatabaseId,
        name: &[u8],
    ) -> Result<Key> {
        self.spend(2 + name.len() / 256)?;
        let expected = self.expected.filter(|expected| expected.is(name));
        let position = expected.unwrap_or_else(|| self.keyspace.place(name)).position;
        let key = Key(self.held.len());
        let mut spins = 0..SPINS;
        let (known, unapplied) = loop {
            match self.seize(purpose, position, database, name) {
                Seized::Already(key) => return Ok(key),
                Seized::Now { known, unapplied } => break (known, unapplied),
                Seized::Busy if spins.next().is_some() => {
                    (0..8).for_each(|_| std::hint::spin_loop())
                }
                Seized::Busy => return Err(Error::Retry(Obstacle::Locked(position))),
            }
        };
        if !known {
            (self.went_cold, self.ticket) = (true, None);
            self.load(key)?;
            if purpose == Purpose::Replace && self.reach == Reach::Disk {
                let old = &self.held[key.0].record;
                self.keyspace.note_cold_overwrite(shard_of(position), old, self.seconds())?;
            }
        }
        if self.degraded && unapplied {
            return Err(self.keyspace.durability.refusal());
        }
        // The slot may be from a newer epoch than the transaction, or need capturing for an older.
        if self.epoch != self.keyspace.epoch() {
            if self.reach == Reach::Memory {
                return Err(Error::Retry(Obstacle::Stale));
            }
            self.catch_up();
        }
        if self.held[key.0].pending.is_some_and(|epoch| epoch < self.epoch) {
            if self.held[key.0].body.is_some_and(|it| self.bodies[it].dirty > QUICK_CAPTURE) {
                self.require_disk()?;
            }
            self.capture(key);
        }
        self.open(key, matches!(purpose, Purpose::Use | Purpose::Replace))?;
        Ok(key)
    }

    #[inline]
    fn seize(
        &mut self,
        purpose: Purpose,
        position: u64,
        database: DatabaseId,
        name: &[u8],
    ) -> Seized {
        let holder = self.held.len() as u32;
        let mut shard = self.keyspace.tier.shard_at(position);
        let is_it = |slot: &Slot| slot.position == position && slot.record.is(database, name);
        if !self.priority
            && shard.reserved.contains(&position)
            && !shard.at(position).any(|slot| is_it(slot) && slot.locked)
        {
            return Seized::Busy;
        }
        let Some(slot) = shard.slots.find_mut(hash(position), is_it) else {
            let is_listed = shard.roster.withdraw(database, position, name);
            let may_exist = shard.evicted.may_hold(database, position);
            let unread = match purpose {
                Purpose::Replace if is_listed => {
                    shard.roster.count_hit();
                    true
                }
                Purpose::Overwrite => may_exist,
                _ => false,
            };
            let record = if unread { Record::empty_string } else { Record::absent }(database, name);
            let touched = self.seconds();
            let slot =
                Slot { locked: true, holder, ..Slot::new(position, record.clone(), touched) };
            self.growth += (shard.insert(slot) + record.memory()) as isize;
            self.held.push(Held { touched, unread, ..Held::new(position, database, record) });
            return Seized::Now { known: unread || !may_exist, unapplied: false };
        };
        if slot.locked {
            let mine = self.held.get(slot.holder as usize).filter(|held| held.position == position);
            let mine = mine.is_some_and(|held| held.record.is_same_key(&slot.record));
            return if mine { Seized::Already(Key(slot.holder as usize)) } else { Seized::Busy };
        }
        (slot.locked, slot.referenced, slot.holder) = (true, true, holder);
        let body = slot.body.take().map(|body| {
            self.bodies.push(Loan::new(body, Standing::Published));
            self.bodies.len() - 1
        });
        self.held.push(Held {
            committed_body: body,
            body,
            pending: slot.pending.then_some(slot.epoch),
            touched: slot.touched,
            ..Held::new(position, database, slot.record.clone())
        });
        Seized::Now { known: true, unapplied: slot.epoch > self.keyspace.applied() }
    }

    /// Reads the header of the key just seized from RocksDB.
    fn load(&mut self, key: Key) -> Result<()> {
        let Held { position, database, ref mut record, .. } = self.held[key.0];
        let stored = keys::numbered(database, Area::Headers, position, record.name());
        let found = self.keyspace.engine.get(&stored, self.reach, |value| {
            Record::new(database, record.name().len(), &[record.name(), value].concat())
        });
        match found {
            Ok(None) => {}
            Ok(Some(loaded)) => {
                self.growth += loaded.memory() as isize - record.memory() as isize;
                self.keyspace.tier.shard_at(position).held(position, record).record =
                    loaded.clone();
                *record = loaded;
            }
            Err(error) => {
                // The slot must not stay to say that the key is absent.
                let mut shard = self.keyspace.tier.shard_at(position);
                self.growth -= discard(&mut shard, position, record);
                drop(shard);
                self.held.pop();
                return Err(error);
            }
        }
        self.spend(20)
    }

    /// Decodes a locked key, and deletes what has expired of it.
    #[inline]
    fn open(&mut self, key: Key, expires: bool) -> Result<()> {
        let held = &mut self.held[key.0];
        if held.record.is_absent() {
            return Ok(());
        }
        let (header, payload) = held.record.decode().ok_or_else(|| Error::damaged("header"))?;
        held.payload = Payload::Committed(held.record.value().len() - payload.len());
        (held.committed, held.header) = (Some(header), Some(header));
        if let Some(id) = header.object.filter(|_| held.body.is_none()) {
            let body = Body::new(Object { database: held.database, id }, 0);
            self.growth += body.memory() as isize;
            (held.committed_body, held.body) = (Some(self.bodies.len()), Some(self.bodies.len()));
            self.bodies.push(Loan::new(body, Standing::Published));
        }
        if expires && header.deadline.is_some_and(|deadline| self.has_passed(deadline)) {
            self.expire(key);
        } else {
            self.held[key.0].existed = true;
            if expires && header.alarm.is_some() {
                return self.expire_fields(key, header);
            }
        }
        Ok(())
    }

    pub(super) fn has_passed(&self, deadline: Deadline) -> bool {
        deadline.time < self.horizon() || (!deadline.late && deadline.time < self.watermark)
    }

    #[cold]
    pub(super) fn expire(&mut self, key: Key) {
        if self.degraded || self.is_read_only() {
            self.held[key.0].header = None;
        } else {
            self.held[key.0].expired = self.delete(key);
        }
    }

    /// Hands the write-back a key's changes from a frozen epoch, if it has any.
    pub(super) fn capture(&mut self, key: Key) {
        let held = &mut self.held[key.0];
        if held.pending.take_if(|epoch| *epoch < self.epoch).is_none() {
            return;
        }
        let sections = held.committed_body.map_or_default(|index| {
            let loan = &mut self.bodies[index];
            self.growth += loan.growth();
            let sections = self.keyspace.capture_body(&mut loan.body);
            (loan.memory, loan.dirty, loan.was_changed) = (loan.body.memory(), 0, false);
            sections
        });
        let mut shard = self.keyspace.tier.shard_at(held.position);
        let header = shard.held(held.position, &held.record).capture();
        shard.frozen.headers.push(header);
        shard.frozen.sections.extend(sections);
    }

    /// The time of the pass in seconds, which is precise enough for idle times.
    pub(super) fn seconds(&self) -> u32 {
        (self.pass.unwrap_or(0) / 1000) as u32
    }

    /// Unlocks every key. Nothing may be uncommitted.
    #[inline]
    pub fn release(&mut self) {
        self.growth -= std::mem::take(&mut self.borrowed) as isize;
        self.release_from(Key(0), 0);
    }

    /// Unlocks the keys from `first` on, which own the bodies from `first_body` on.
    #[inline]
    pub(super) fn release_from(&mut self, first: Key, first_body: usize) {
        let (keyspace, seconds) = (&*self.keyspace, self.seconds());
        self.growth += self.bodies[first_body..].iter_mut().map(Loan::growth).sum::<isize>();
        let mut bodies = smallvec::SmallVec::<_, 2>::new();
        if self.bodies.len() > first_body {
            self.bodies.drain(first_body..).for_each(|loan| bodies.push(Some(loan.body)));
        }
        for held in self.held.drain(first.0..) {
            if let Payload::Edited(buffer) = held.payload {
                super::keys::recycle(&mut self.spare, buffer);
            }
            if !held.has_slot {
                continue;
            }
            let mut shard = keyspace.tier.shard_at(held.position);
            let known_absent =
                held.record.is_absent() && !shard.evicted.may_hold(held.database, held.position);
            let slot = shard.held(held.position, &held.record);
            let is_stand_in = held.unread && !held.published;
            if held.scratch || is_stand_in || (known_absent && slot.epoch <= keyspace.applied()) {
                self.growth -= discard(&mut shard, held.position, &held.record);
                continue;
            }
            slot.body = held.committed_body.and_then(|index| bodies[index - first_body].take());
            slot.touched = if held.touch { seconds } else { held.touched };
            slot.locked = false;
            shard.wake(held.position);
        }
        for body in bodies.into_iter().flatten() {
            self.growth -= body.memory() as isize;
            keyspace.dispose(body);
        }
    }
}

/// Removes a slot that is locked, and returns the memory that this frees.
fn discard(shard: &mut Shard, position: u64, record: &Record) -> isize {
    shard.remove(position, |slot| slot.record.is_same_key(record));
    shard.wake(position);
    record.memory() as isize
}
