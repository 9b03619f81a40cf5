//! Reading and changing a key's header and payload.

use std::sync::atomic::Ordering;

use super::{Arrival, Held, KEPT_BYTES, Key, Loan, Payload, Standing, Txn};
use crate::encoding::frame::Effect;
use crate::encoding::header::{Deadline, Header, Kind};
use crate::encoding::keys::{self, Area, Object};
use crate::error::{Error, Result};
use crate::keyspace::body::Body;

pub(super) fn recycle(spare: &mut Vec<Vec<u8>>, mut buffer: Vec<u8>) {
    if spare.len() < 2 && buffer.capacity() <= KEPT_BYTES {
        buffer.clear();
        spare.push(buffer);
    }
}

impl Held {
    #[inline]
    fn note_arrival(&mut self) {
        self.arrived = true;
        let old = self.header.filter(|_| self.arrival != Some(Arrival::New));
        self.arrival = Some(old.map_or(Arrival::New, |old| Arrival::Over(old.kind)));
    }

    #[inline]
    pub(super) fn payload(&self) -> &[u8] {
        match &self.payload {
            _ if self.header.is_none() => b"",
            Payload::Committed(offset) => &self.record.value()[*offset..],
            Payload::Edited(buffer) => buffer,
        }
    }
}

impl Txn {
    pub fn name(&self, key: Key) -> &[u8] {
        self.held[key.0].record.name()
    }

    /// `None` if the key is absent.
    #[inline]
    pub fn header(&self, key: Key) -> Option<Header> {
        self.held[key.0].header
    }

    /// Fails if the key holds another kind of value.
    #[inline]
    pub fn header_of(&self, key: Key, kind: Kind) -> Result<Option<Header>> {
        match self.header(key) {
            Some(header) if header.kind != kind => Err(Error::WRONG_TYPE),
            header => Ok(header),
        }
    }

    /// Empty if the key is absent.
    #[inline]
    pub fn payload(&self, key: Key) -> &[u8] {
        self.held[key.0].payload()
    }

    /// Since the last use before this command, or since the key came into memory.
    pub fn idle_seconds(&self, key: Key) -> u64 {
        self.seconds().saturating_sub(self.held[key.0].touched).into()
    }

    /// Backdates the key's last use.
    pub fn set_idle_seconds(&mut self, key: Key, seconds: u64) {
        self.held[key.0].touched = u64::from(self.seconds()).saturating_sub(seconds) as u32;
        self.leave_untouched(key);
    }

    /// Says that looking at the key was not a use of it.
    pub fn leave_untouched(&mut self, key: Key) {
        self.held[key.0].touch = false;
    }

    pub fn leave_all_untouched(&mut self) {
        self.held.iter_mut().for_each(|held| held.touch = false);
    }

    /// Roughly the bytes that the key takes, in memory or on disk.
    pub fn size(&mut self, key: Key) -> Result<u64> {
        let record = self.held[key.0].record.memory() as u64;
        let Some(index) = self.held[key.0].body else { return Ok(record) };
        self.require_disk()?;
        let body = &self.bodies[index].body;
        Ok(record + self.keyspace.engine.size_of(&body.object.prefix()).max(body.memory() as u64))
    }

    #[inline]
    pub(super) fn change(&mut self, key: Key) -> &mut Held {
        self.prepare();
        let held = &mut self.held[key.0];
        held.changed = true;
        held
    }

    /// Replaces whatever the key holds with an empty, packed value that has no deadline.
    #[inline]
    pub fn create(&mut self, key: Key, kind: Kind) {
        let held = self.change(key);
        held.note_arrival();
        (held.header, held.body, held.replaced) = (Some(Header::new(kind)), None, true);
        match &mut self.held[key.0].payload {
            Payload::Edited(buffer) => buffer.clear(),
            payload => *payload = Payload::Edited(self.spare.pop().unwrap_or_default()),
        }
    }

    /// For changing the shape and the length. The key must exist.
    #[inline]
    pub fn header_mut(&mut self, key: Key) -> &mut Header {
        self.change(key).header.as_mut().expect("only a key that exists is changed")
    }

    /// The key must exist.
    #[inline]
    pub fn payload_mut(&mut self, key: Key) -> &mut Vec<u8> {
        self.change(key);
        let held = &mut self.held[key.0];
        if let Payload::Committed(_) = held.payload {
            let mut buffer = self.spare.pop().unwrap_or_default();
            buffer.extend_from_slice(held.payload());
            held.payload = Payload::Edited(buffer);
        }
        let Payload::Edited(buffer) = &mut held.payload else { unreachable!("it was just copied") };
        buffer
    }

    /// The key must exist. For a time that has passed, delete the key instead.
    pub fn set_deadline(&mut self, key: Key, time: Option<u64>) {
        self.header_mut(key).deadline = time.map(|time| Deadline { time, late: false });
        self.signal(key);
    }

    /// Drops an entry of the alarm index that outlived its key.
    pub fn dismiss_alarm(&mut self, key: Key, time: u64) {
        let held = &self.held[key.0];
        let is_stale = held.committed.is_none_or(|it| it.alarm != Some(time)) || !held.existed;
        if is_stale && !self.is_read_only() {
            let entry = keys::numbered(held.database, Area::Alarms, time, held.record.name());
            self.prepare();
            self.log_loose(&entry, None);
        }
    }

    /// Returns whether the key existed. This takes constant time whatever it held.
    pub fn delete(&mut self, key: Key) -> bool {
        let existed = self.header(key).is_some();
        if existed {
            let held = self.change(key);
            (held.header, held.body) = (None, None);
        }
        existed
    }

    /// Moves a value and its deadline to another key of the same database, in constant time.
    pub fn rename(&mut self, from: Key, to: Key) {
        if from == to {
            return;
        }
        debug_assert_eq!(self.held[from.0].database, self.held[to.0].database);
        let Some(header) = self.header(from) else {
            self.delete(to);
            return;
        };
        let (payload, body) = (std::mem::take(self.payload_mut(from)), self.held[from.0].body);
        self.delete(from);
        let held = self.change(to);
        held.note_arrival();
        (held.header, held.body, held.replaced) = (Some(header), body, true);
        held.payload = Payload::Edited(payload);
    }

    /// Gives a key that exists a new, empty object, in place of any that it has.
    pub fn spread(&mut self, key: Key) {
        let keyspace = &*self.keyspace;
        let next =
            if self.is_read_only() { &keyspace.next_local_object } else { &keyspace.next_object };
        let id = next.fetch_add(1, Ordering::Relaxed);
        self.header_mut(key).object = Some(id);
        Effect::Allocated(id).encode(&mut self.frame);
        let held = &mut self.held[key.0];
        let body = Body::new(Object { database: held.database, id }, self.epoch);
        self.growth += body.memory() as isize;
        held.body = Some(self.bodies.len());
        self.bodies.push(Loan::new(body, Standing::New));
    }

    /// Drops the object of a key that exists, in constant time.
    pub fn unspread(&mut self, key: Key) {
        self.header_mut(key).object = None;
        self.held[key.0].body = None;
    }
}
