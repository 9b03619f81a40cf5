//! Copying keys between servers as they are stored, whatever their types.
//!
//! Both servers must have the same seed. A large value goes in many pieces and is not sound until
//! the last, so nothing here looks inside one, not even to expire its fields.

use std::ops::ControlFlow;

use super::locks::Purpose;
use super::{Key, Txn};
use crate::encoding::header::Header;
use crate::encoding::keys::{KeyBuffer, Slots, Space};
use crate::error::{Error, Result};
use crate::keyspace::{Direction, Span};

/// How many keys one step of [`Txn::discard`] deletes.
const DISCARDED: usize = 512;

/// Where a reading of all of an object's records goes on.
#[derive(Clone, Default)]
pub struct RecordCursor {
    /// An index into [`Space::ALL`].
    space: usize,
    start: KeyBuffer,
}

impl Txn {
    /// Locks a key of the selected database, and leaves its expired fields in it.
    pub fn lock_untouched(&mut self, name: &[u8]) -> Result<Key> {
        let key = self.acquire(Purpose::Patch, self.databases[usize::from(self.database)], name)?;
        self.held[key.0].index = self.database;
        self.leave_untouched(key);
        if self.header(key).and_then(|it| it.deadline).is_some_and(|it| self.has_passed(it)) {
            self.expire(key);
        }
        Ok(key)
    }

    /// Visits about `bytes` of a spread key's records. Returns where the rest begin.
    pub fn read_records(
        &mut self,
        key: Key,
        RecordCursor { space: first, mut start }: RecordCursor,
        mut bytes: usize,
        mut visit: impl FnMut(Space, &[u8], &[u8]),
    ) -> Result<Option<RecordCursor>> {
        for (index, space) in Space::ALL.into_iter().enumerate().skip(first) {
            let mut rest = None;
            self.scan(key, space, Span::from(&start), Direction::Forward, 0, |member, value| {
                if bytes == 0 {
                    rest = Some(RecordCursor { space: index, start: member.into() });
                    return Ok(ControlFlow::Break(()));
                }
                bytes = bytes.saturating_sub(8 + member.len() + value.len());
                visit(space, member, value);
                Ok(ControlFlow::Continue(()))
            })?;
            if rest.is_some() {
                return Ok(rest);
            }
            start.clear();
        }
        Ok(None)
    }

    /// Gives a key the value of another server's header record, or deletes it if that is empty. A
    /// spread value gets an object of this server's: an empty one if `is_new`, or else the one that
    /// the key has. Returns false, and changes nothing, if it has none.
    pub fn graft(&mut self, key: Key, value: &[u8], is_new: bool) -> Result<bool> {
        if value.is_empty() {
            self.delete(key);
            return Ok(true);
        }
        let (header, payload) = Header::decode(value).ok_or(Error::SYNTAX)?;
        let object = |txn: &Self| txn.header(key)?.object;
        if is_new || header.object.is_none() {
            self.create(key, header.kind);
            header.object.inspect(|_| self.spread(key));
        } else if object(self).is_none() {
            return Ok(false);
        }
        *self.header_mut(key) = Header { object: object(self), ..header };
        payload.clone_into(self.payload_mut(key));
        Ok(true)
    }

    /// Deletes some of the keys in `slots` from `cursor` on. Returns the next cursor, or 0.
    pub fn discard(&mut self, slots: Slots, cursor: u64) -> Result<u64> {
        let mut names = Vec::new();
        let next = self.scan_slots(&[slots], cursor, DISCARDED, |name, _, _| {
            names.push(KeyBuffer::from(name));
        })?;
        for name in names {
            let key = self.lock_untouched(&name)?;
            self.delete(key);
        }
        Ok(next)
    }
}
