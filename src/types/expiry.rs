//! The deadline of a key of any type, in Unix milliseconds.

use crate::keyspace::{Key, Txn};

/// `None` if the key is absent or never expires.
#[inline]
pub fn get(txn: &Txn, key: Key) -> Option<u64> {
    Some(txn.header(key)?.deadline?.time)
}

/// Changes the deadline of a key that exists. One that has already come deletes the key.
pub fn set(txn: &mut Txn, key: Key, deadline: Option<u64>) {
    if deadline == get(txn, key) {
        return;
    }
    if deadline.is_some_and(|time| time <= txn.horizon()) {
        txn.delete(key);
    } else {
        txn.set_deadline(key, deadline);
    }
}
