//! Building a whole value in one pass, without the searches and the bookkeeping of its commands.
//!
//! Each type has a builder that lays its records straight into a [`Site`], and ends with the
//! [`Value`] that a key needs to own them. For `RESTORE` the site is a [`Scratch`] key.

use crate::encoding::header::{Header, Kind};
use crate::encoding::keys::{ObjectId, Space};
use crate::encoding::rdb::DUPLICATE;
use crate::error::{Error, Result};
use crate::keyspace::{Key, Txn};

/// Where the records of one new value go.
pub trait Site {
    /// For the seed, the time and the thresholds, and for a sorter.
    fn rules(&self) -> &Txn;

    /// The value's object, which is made when it is first needed.
    fn object(&mut self) -> Result<ObjectId>;

    /// A record that is put twice fails the value, though perhaps only later.
    fn put(&mut self, space: Space, member: &[u8], value: &[u8]) -> Result<()>;
}

pub struct Value {
    pub header: Header,
    pub payload: Vec<u8>,
}

pub struct Scratch<'t> {
    txn: &'t mut Txn,
    key: Key,
    /// No record will be put twice.
    trusts: bool,
}

impl<'t> Scratch<'t> {
    /// The command must have locked all its keys, and changed none.
    pub fn new(txn: &'t mut Txn) -> Self {
        let key = txn.scratch();
        txn.create(key, Kind::String);
        Self { txn, key, trusts: false }
    }

    /// The same, for records that are known to be distinct.
    pub fn trusting(txn: &'t mut Txn) -> Self {
        Self { trusts: true, ..Self::new(txn) }
    }

    /// Returns the scratch key, which now holds `value` or nothing.
    pub fn finish(&mut self, value: Option<Value>) -> Key {
        match value {
            Some(Value { header, payload }) => {
                *self.txn.header_mut(self.key) = header;
                *self.txn.payload_mut(self.key) = payload;
            }
            None => _ = self.txn.delete(self.key),
        }
        self.key
    }

    /// Replaces whatever `key` holds.
    pub fn publish(mut self, value: Value, key: Key) {
        let built = self.finish(Some(value));
        self.txn.rename(built, key);
    }
}

impl Site for Scratch<'_> {
    fn rules(&self) -> &Txn {
        self.txn
    }

    fn object(&mut self) -> Result<ObjectId> {
        let object = |txn: &Txn| txn.header(self.key)?.object;
        if object(self.txn).is_none() {
            self.txn.spread(self.key);
        }
        object(self.txn).ok_or_else(|| Error::damaged("scratch key"))
    }

    fn put(&mut self, space: Space, member: &[u8], value: &[u8]) -> Result<()> {
        self.object()?;
        if self.trusts {
            self.txn.insert(self.key, space, member, value)?;
        } else {
            self.txn.put(self.key, space, member, value)?.ok_or(DUPLICATE)?;
        }
        self.txn.checkpoint()
    }
}

/// Fails if two of a few members are the same.
pub(super) fn check_distinct<'a>(members: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    // Lengths and last bytes tell most members apart without a call of `memcmp`.
    let ranked = members.map(|member| (member.len(), member.last(), member));
    let mut members: smallvec::SmallVec<_, 16> = ranked.collect();
    members.sort_unstable();
    members.array_windows().all(|[a, b]| a != b).ok_or(DUPLICATE)
}
