//! Ending a transaction. All that follows from a changed header is worked out here, by
//! comparing it with the committed one: the log's edit, key counts, the deadline index and graves.

use smallvec::SmallVec;

use super::{Held, Key, Payload, Standing, Txn};
use crate::encoding::frame::{Edit, Effect};
use crate::encoding::header::{Deadline, Header, Remains};
use crate::encoding::history::bookmark_key;
use crate::encoding::keys::{self, Area, SYSTEM};
use crate::encoding::metadata::Census;
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::Pressure;
use crate::keyspace::ledger::Ledger;
use crate::keyspace::record::Record;
use crate::keyspace::tier::{Slot, Tier};

/// A value up to this long is logged whole, which spares recovery a read.
const WHOLE_VALUE: usize = 32;

pub fn census(header: Option<Header>) -> Census {
    let expiring = header.is_some_and(|header| header.deadline.is_some());
    let alarmed = header.is_some_and(|header| header.alarm.is_some());
    Census { keys: header.is_some().into(), expiring: expiring.into(), alarmed: alarmed.into() }
}

/// A key's entry in the deadline index.
fn indexed(header: Option<Header>, record: &Record) -> Option<(Deadline, Remains)> {
    let header = header?;
    Some((header.deadline?, Remains::new(record.memory(), &header)))
}

/// A changed key, ready to be published.
pub(super) struct Update {
    pub key: Key,
    pub record: Record,
    pub census: Census,
}

impl Txn {
    /// If the commit is refused, the command is undone.
    #[inline]
    pub(super) fn commit(&mut self) -> Result<()> {
        if !self.changed && !self.has_loose_ends() {
            return Ok(());
        }
        if !self.has_news() || (self.is_read_only() && self.has_real_changes()) {
            self.abort();
            return Ok(());
        }
        self.commit_changes(true).inspect_err(|_| self.abort())
    }

    /// False if only temporaries changed, and the log has never heard of them.
    fn has_news(&self) -> bool {
        self.has_real_changes() || self.loose.len() > 0 || self.has_loose_ends()
    }

    pub fn has_real_changes(&self) -> bool {
        self.held.iter().any(|held| held.changed && !held.scratch) || self.arrangement.is_some()
    }

    fn has_loose_ends(&self) -> bool {
        self.intent.is_some() || self.bodies.iter().any(|it| it.standing == Standing::Unpublished)
    }

    /// Undoes all since the last commit.
    pub(super) fn abort(&mut self) {
        self.bookmark.clear();
        if self.changed {
            self.roll_back();
        }
        // Checkpoints leave records in the log that only a commit can clear. Failing that,
        // recovery does.
        if self.has_loose_ends() && self.commit_changes(true).is_err() {
            self.roll_back();
        }
        self.intent = None;
        if self.pinned {
            Self::unpin(&mut self.pinned, &mut self.keyspace.ledger.lock(), &self.keyspace);
        }
    }

    fn roll_back(&mut self) {
        self.unwind(|_, _| ());
        for held in &mut self.held {
            (held.header, held.body, held.changed) = (None, held.committed_body, false);
        }
        for loan in self.bodies.iter_mut().filter(|loan| loan.standing == Standing::New) {
            loan.standing = Standing::Dead;
        }
        self.databases = self.arrangement.take().unwrap_or(self.databases);
        self.start_frame();
    }

    #[inline]
    pub(super) fn start_frame(&mut self) {
        (self.changed, self.subject) = (false, (None, 0));
        self.frame.clear();
        self.undo.clear();
        self.journal.clear();
        self.loose.clear();
    }

    /// Logs and publishes all changes. `last` is false at a checkpoint.
    pub(super) fn commit_changes(&mut self, last: bool) -> Result<()> {
        self.prepare();
        let visible = last || self.has_real_changes();
        let mut updates = SmallVec::<Update, 2>::new();
        for index in 0..self.held.len() {
            if self.held[index].changed && !(last && self.held[index].scratch) {
                updates.push(self.log_key(Key(index)));
            }
        }
        let standings = self.log_objects(last);
        if let Some(number) = self.intent.filter(|_| last) {
            self.log_loose(&keys::numbered(SYSTEM, Area::Intents, number, b""), None);
        }
        if visible && !self.bookmark.is_empty() {
            let bookmark = std::mem::take(&mut self.bookmark);
            self.log_loose(&bookmark_key(), Some(&bookmark));
        }
        self.publish(&mut updates, |ledger, txn| {
            let keyspace = &*txn.keyspace;
            if ledger.epoch != txn.epoch {
                return Err(Error::Retry(Obstacle::Stale));
            } else if txn.degraded {
                return Err(keyspace.durability.refusal());
            } else if let Some(error) = &ledger.stall
                && ledger.pressure(&keyspace.budget) == Pressure::Full
                // An intent that outlived its command would be run over later writes at the next start.
                && !(last && txn.intent.is_some())
            {
                return Err(Error::abort(format!("MISCONF Errors writing to the disk: {error}")));
            }
            if txn.is_read_only() {
                ledger.logged += txn.frame.len();
            } else if !txn.frame.is_empty() {
                ledger.append(&txn.frame);
                ledger.commits += u64::from(last);
            }
            if visible {
                ledger.visible = ledger.unwritten.last;
            }
            Ok(())
        })?;

        for (loan, standing) in self.bodies.iter_mut().zip(standings) {
            (loan.standing, loan.dirty) = (standing, loan.body.dirty());
            loan.was_changed = loan.body.changed.is_some();
        }
        self.intent = self.intent.filter(|_| !last);
        self.start_frame();
        Ok(())
    }

    /// Makes the changes the committed state, if `log` takes them.
    #[inline]
    pub(super) fn publish(
        &mut self,
        updates: &mut [Update],
        log: impl FnOnce(&mut Ledger, &Self) -> Result<()>,
    ) -> Result<()> {
        let mut dirty = self.loose.size() as isize;
        for loan in &mut self.bodies {
            // Members are copied for the write-back, and two epochs share the room for one copy.
            dirty += (loan.body.dirty() as isize - loan.dirty as isize) * 3 / 2;
        }
        let keyspace = &*self.keyspace;
        let mut ledger = keyspace.ledger.lock();
        log(&mut ledger, self)?;
        ledger.loose.extend(&self.loose);
        if self.arrangement.take().is_some() {
            ledger.metadata.arrange(self.databases);
        }
        // Under the lock, so that a freeze finds every key of its epoch in the dirty lists.
        for update in updates {
            self.growth +=
                publish(&mut self.held[update.key.0], update, &keyspace.tier, &mut ledger);
        }
        ledger.dirty = ledger.dirty.saturating_add_signed(dirty);
        Self::unpin(&mut self.pinned, &mut ledger, keyspace);
        Ok(())
    }

    /// Makes `key` the subject of the effects that follow.
    #[inline]
    pub(super) fn introduce(&mut self, key: Key) {
        if self.subject.0 != Some(key) {
            self.subject.0 = Some(key);
            let Held { database, ref record, .. } = self.held[key.0];
            Effect::Key { database, name: record.name() }.encode(&mut self.frame);
        }
    }

    /// Puts a record that must be absent, or deletes one.
    pub(super) fn log_loose(&mut self, key: &[u8], value: Option<&[u8]>) {
        Effect::Record { key, edit: value.map_or(Edit::Delete, Edit::Put) }.encode(&mut self.frame);
        self.loose.push(key, value);
    }

    #[inline]
    fn log_key(&mut self, key: Key) -> Update {
        let held = &mut self.held[key.0];
        if held.scratch {
            return Update { key, record: held.record.clone(), census: Census::default() };
        }
        // A key that expired behind the watermark is the sweeper's to count, bury and report.
        held.lapsed =
            held.committed.and_then(|it| it.swept_after()).filter(|&it| it < self.watermark);
        if held.lapsed.is_some() {
            (held.committed, held.expired) = (None, false);
            if let Some(body) = held.committed_body {
                self.bodies[body].standing = Standing::Dead;
            }
        }
        let old_alarm = held.committed.and_then(|header| header.alarm);
        if let Some(Header { deadline, alarm, .. }) = &mut held.header {
            *deadline = deadline.map(|it| Deadline { late: it.time < self.watermark, ..it });
            if *alarm != old_alarm {
                *alarm = alarm.map(|time| time.max(self.watermark));
            }
        }
        let old_object = held.committed.and_then(|it| it.object).filter(|_| !held.replaced);
        let taken = held.header.and_then(|it| it.object).filter(|&id| Some(id) != old_object);
        self.introduce(key);
        if let Some(id) = taken {
            self.subject.1 = id;
            Effect::Object(id).encode(&mut self.frame);
        }
        let record = self.log_header(key);
        let held = &self.held[key.0];
        let mut change = census(held.header);
        change.add(census(held.committed), -1);
        if change != Census::default() {
            Effect::Census(change).encode(&mut self.frame);
        }
        let (old, new) = (indexed(held.committed, &held.record), indexed(held.header, &record));
        let (database, alarm) = (held.database, held.header.and_then(|header| header.alarm));
        if old_alarm != alarm {
            let entry = |time| keys::numbered(database, Area::Alarms, time, record.name());
            old_alarm.inspect(|&time| self.log_loose(&entry(time), None));
            alarm.inspect(|&time| self.log_loose(&entry(time), Some(b"")));
        }
        if old != new {
            let entry = |Deadline { time, late }| {
                let area = if late { Area::LateDeadlines } else { Area::Deadlines };
                keys::numbered(database, area, time, record.name())
            };
            old.inspect(|&(deadline, _)| self.log_loose(&entry(deadline), None));
            new.inspect(|&(deadline, it)| self.log_loose(&entry(deadline), Some(&it.encode())));
        }
        Update { key, record, census: change }
    }

    /// Logs how a key's header record changed, and returns the new one.
    #[inline]
    fn log_header(&mut self, key: Key) -> Record {
        let held = &self.held[key.0];
        let name = held.record.name();
        let Some(header) = held.header else {
            Effect::Header(Edit::Delete).encode(&mut self.frame);
            return Record::absent(held.database, name);
        };
        if held.committed == held.header && matches!(held.payload, Payload::Committed(_)) {
            return held.record.clone();
        }
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.extend_from_slice(name);
        header.encode(&mut bytes);
        let head = bytes.len() - name.len();
        bytes.extend_from_slice(held.payload());
        let record = Record::new(held.database, name.len(), &bytes);
        super::keys::recycle(&mut self.spare, bytes);

        let (old, new) = (held.record.value(), record.value());
        let patchable = held.committed.is_some() && !held.replaced && new.len() > WHOLE_VALUE;
        let Some((_, old_payload)) = patchable.then(|| held.record.decode()).flatten() else {
            Effect::Header(Edit::Put(new)).encode(&mut self.frame);
            return record;
        };
        let old_head = old.len() - old_payload.len();
        let payload = Edit::between(old_head, old_payload, &new[head..]);
        for edit in payload.into_iter().chain(Edit::between(0, &old[..old_head], &new[..head])) {
            Effect::Header(edit).encode(&mut self.frame);
        }
        record
    }

    /// Buries the objects that no key names, and lists those that only scratch keys do.
    fn log_objects(&mut self, last: bool) -> SmallVec<Standing, 4> {
        let mut standings: SmallVec<_, 4> = self.bodies.iter().map(|_| Standing::Dead).collect();
        for held in self.held.iter().filter(|held| !(last && held.scratch)) {
            if let Some(body) = held.body.filter(|&it| self.bodies[it].standing != Standing::Dead) {
                standings[body] =
                    if held.scratch { Standing::Unpublished } else { Standing::Published };
            }
        }
        for (index, &new) in standings.iter().enumerate() {
            let (old, body) = (self.bodies[index].standing, &self.bodies[index].body);
            let (object, born) = (body.object, body.born);
            if old == new {
                continue;
            } else if old == Standing::Unpublished || new == Standing::Unpublished {
                let value = (new == Standing::Unpublished).then_some(&b""[..]);
                self.log_loose(&object.listed(Area::Unpublished, 0), value);
            }
            if new == Standing::Dead {
                let grave = object.listed(Area::Graveyard, self.epoch);
                Effect::Record { key: &grave, edit: Edit::Put(b"") }.encode(&mut self.frame);
                // An object that lived within one epoch reaches RocksDB only through recovery.
                if born != self.epoch {
                    self.loose.push(&grave, Some(b""));
                }
            }
        }
        standings
    }
}

/// Makes a key's new state the committed one, and returns the memory that this takes. The old
/// record is left in `update`, to be freed outside the locks.
#[inline]
fn publish(held: &mut Held, update: &mut Update, tier: &Tier, ledger: &mut Ledger) -> isize {
    let mut growth = update.record.memory() as isize - held.record.memory() as isize;
    let mut shard = tier.shard_at(held.position);
    if !std::mem::replace(&mut held.has_slot, true) {
        let slot = Slot { locked: true, ..Slot::new(held.position, held.record.clone(), 0) };
        growth += (shard.insert(slot) + held.record.memory()) as isize;
    }
    let slot = shard.held(held.position, &held.record);
    slot.record = update.record.clone();
    if slot.pending {
        ledger.dirty = ledger.dirty.saturating_add_signed(growth);
    } else {
        (slot.epoch, slot.pending, slot.fresh) = (ledger.epoch, true, held.record.is_absent());
        tier.soil(&mut shard, held.position, ledger.epoch);
        ledger.dirty += update.record.memory() + size_of::<Slot>();
    }
    drop(shard);

    if update.census != Census::default()
        && let Some(database) = ledger.metadata.database(held.database)
    {
        database.census.add(update.census, 1);
        database.dead_headers +=
            if update.census.keys < 0 { held.record.memory() as u64 } else { 0 };
    }
    if held.lapsed.take().is_some_and(|time| time >= ledger.metadata.swept) {
        let has_alarm = held.record.decode().is_some_and(|(old, _)| old.alarm.is_some());
        ledger.foresee(held.database, has_alarm);
    }
    ledger.expired += u64::from(held.expired && !held.published);
    for time in held.header.into_iter().flat_map(|it| [it.swept_after(), it.alarm]).flatten() {
        ledger.next_deadline = ledger.next_deadline.min(time);
    }

    std::mem::swap(&mut held.record, &mut update.record);
    if let (Payload::Committed(offset), Some((_, payload))) =
        (&mut held.payload, held.record.decode())
    {
        *offset = held.record.value().len() - payload.len();
    }
    (held.committed, held.committed_body) = (held.header, held.body);
    (held.published, held.signalled) =
        (true, held.signalled || held.replaced || held.header.is_none());
    (held.pending, held.changed, held.replaced) = (Some(ledger.epoch), false, false);
    growth
}
