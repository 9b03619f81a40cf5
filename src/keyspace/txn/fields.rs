//! Expiring the fields of a hash.
//!
//! Locking a hash removes the fields whose deadlines have passed, so no command ever meets one
//! and the header's length is exact. The key's alarm has it locked when no client does.
//!
//! Any number of fields may be due. A command that holds nothing else commits their removal in
//! slices. Any other would be torn by that, so it is undone and leaves the key *overdue*, to be
//! locked in a transaction of its own before the command runs again.

use std::ops::ControlFlow;

use super::long::SLICE;
use super::{Key, KeyName, Txn};
use crate::encoding::fields::{self, Stored, Timetable};
use crate::encoding::header::Header;
use crate::encoding::items::{self, Items};
use crate::encoding::keys::{Space, split_number};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::changes::Changes;
use crate::keyspace::{Direction, Span};

/// The bytes of the schedule that are read at once.
const BATCH: usize = 16 << 10;

/// What the deadlines of its fields did to a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lapse {
    SomeFields,
    AllFields,
}

impl Txn {
    /// `None` unless the key is a hash in which some field has a deadline.
    pub fn timetable(&self, key: Key) -> Option<Timetable> {
        Timetable::of(&self.header(key)?, self.payload(key))
    }

    /// For a spread hash.
    pub fn set_timetable(&mut self, key: Key, timetable: Option<Timetable>) {
        let timetable = timetable.filter(|it| it.count > 0);
        let payload = self.payload_mut(key);
        payload.clear();
        timetable.inspect(|it| it.encode(payload));
        self.header_mut(key).alarm = timetable.map(|it| it.earliest);
    }

    /// Changes a packed hash's fields and values, and the deadlines of the first of them.
    pub fn edit_packed_fields(
        &mut self,
        key: Key,
        edit: impl FnOnce(&mut Vec<u8>, &mut Vec<Stored>),
    ) {
        let header = *self.header_mut(key);
        let payload = self.payload_mut(key);
        let (entries, deadlines) = fields::split(&header, payload);
        let (length, mut deadlines) = (entries.len(), deadlines.to_vec());
        payload.truncate(length);
        edit(payload, &mut deadlines);
        if !deadlines.is_empty() {
            items::push(payload, deadlines.as_flattened());
        }
        self.header_mut(key).alarm = deadlines.first().copied().map(u64::from_le_bytes);
    }

    /// After a command was undone, the key whose expired fields were too many for it.
    pub fn take_overdue(&mut self) -> Option<KeyName> {
        self.overdue.take().map(|name| *name)
    }

    /// Fields with deadlines before this time are gone. The watermark counts only once it has
    /// passed the alarm, since it is ahead of a clock that has stepped back.
    fn cutoff(&self, header: &Header) -> u64 {
        let passed = header.alarm.filter(|&alarm| alarm < self.watermark);
        self.horizon().max(passed.map_or(0, |alarm| alarm + 1))
    }

    /// Whether this is a hash of which every field has expired.
    pub(super) fn has_no_field_left(&self, header: &Header, payload: &[u8]) -> bool {
        Timetable::of(header, payload)
            .is_some_and(|it| it.count == header.length && it.latest < self.cutoff(header))
    }

    /// For a key with an alarm that has just been locked.
    #[cold]
    pub(super) fn expire_fields(&mut self, key: Key, header: Header) -> Result<()> {
        let timetable = self.timetable(key).ok_or_else(|| Error::damaged("hash"))?;
        let cutoff = self.cutoff(&header);
        if timetable.earliest >= cutoff {
            return Ok(());
        }
        if self.has_no_field_left(&header, self.payload(key)) {
            self.delete(key);
            (self.held[key.0].existed, self.held[key.0].lapse) = (false, Some(Lapse::AllFields));
            return Ok(());
        }
        self.held[key.0].lapse = Some(Lapse::SomeFields);
        if header.object.is_some() {
            return self.expire_spread(key, timetable, cutoff);
        }
        let mut due = 0;
        self.edit_packed_fields(key, |entries, deadlines| {
            due = deadlines.partition_point(|&it| u64::from_le_bytes(it) < cutoff);
            let mut items = Items::new(entries);
            items.by_ref().take(2 * due).for_each(drop);
            entries.drain(..items.front());
            deadlines.drain(..due);
        });
        self.header_mut(key).length -= due as u64;
        Ok(())
    }

    fn expire_spread(&mut self, key: Key, mut timetable: Timetable, cutoff: u64) -> Result<()> {
        let is_alone = !self.atomic && self.held.len() == 1 && !self.changed;
        let most_pending = self.pending_bytes() + SLICE;
        let mut start = fields::scheduled(timetable.earliest, b"");
        loop {
            let batch = self.schedule_from(key, &start, cutoff)?;
            let is_last = batch.len() as u64 == timetable.count;
            let mut entries = batch.iter().map(|(entry, _)| entry).peekable();
            while let Some(entry) = entries.next() {
                let (deadline, field) = split_entry(entry)?;
                // The entry that ends a batch only says where the schedule goes on.
                timetable.earliest = deadline;
                self.set_timetable(key, Some(timetable));
                if deadline >= cutoff {
                    return Ok(());
                } else if entries.peek().is_none() && !is_last && batch.len() > 1 {
                    start = entry.into();
                    break;
                } else if self.is_read_only() {
                    // The removal is undone when the command ends, so none of it is committed.
                } else if is_alone {
                    self.checkpoint_in_place()?;
                } else if self.pending_bytes() > most_pending {
                    return self.leave_overdue(key);
                }
                self.remove_known(key, Space::Schedule, entry, b"")?;
                self.remove_known(key, Space::Deadlines, field, &deadline.to_le_bytes())?;
                self.remove(key, Space::Members, field)?;
                self.header_mut(key).length -= 1;
                timetable.count -= 1;
            }
            if timetable.count == 0 {
                self.set_timetable(key, None);
                return Ok(());
            }
        }
    }

    /// Entries of the schedule: two or more if there are, and at most one that is not due.
    fn schedule_from(&mut self, key: Key, start: &[u8], cutoff: u64) -> Result<Changes> {
        let mut batch = Changes::default();
        self.scan(key, Space::Schedule, Span::from(start), Direction::Forward, 0, |entry, _| {
            batch.push(entry, None);
            let is_full = batch.len() > 1 && batch.size() >= BATCH;
            let stop = is_full || split_entry(entry)?.0 >= cutoff;
            Ok(if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if batch.len() == 0 { Err(Error::damaged("schedule")) } else { Ok(batch) }
    }

    fn leave_overdue(&mut self, key: Key) -> Result<()> {
        self.require_disk()?;
        let committed = self.arrangement.unwrap_or(self.databases);
        let index = (0..).zip(committed).find(|(_, id)| *id == self.held[key.0].database);
        self.overdue = index.map(|(database, _)| KeyName { database, ..self.key_name(key) }.into());
        Err(Error::Retry(Obstacle::Stale))
    }
}

fn split_entry(entry: &[u8]) -> Result<(u64, &[u8])> {
    split_number(entry).ok_or_else(|| Error::damaged("schedule"))
}
