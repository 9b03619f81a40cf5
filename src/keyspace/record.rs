//! A key's name and header record, in one immutable allocation that the hot tier, a
//! transaction and a write-back can share.

use triomphe::ThinArc;

use crate::encoding::header::{Header, Kind};
use crate::encoding::keys::DatabaseId;

struct Head {
    database: DatabaseId,
    name_length: u32,
}

#[derive(Clone)]
pub(super) struct Record(ThinArc<Head, u8>);

impl Record {
    /// `bytes` are the name and then the value.
    #[inline]
    pub fn new(database: DatabaseId, name_length: usize, bytes: &[u8]) -> Self {
        let head = Head { database, name_length: name_length as u32 };
        Self(ThinArc::from_header_and_slice(head, bytes))
    }

    #[inline]
    pub fn absent(database: DatabaseId, name: &[u8]) -> Self {
        Self::new(database, name.len(), name)
    }

    pub fn empty_string(database: DatabaseId, name: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(name.len() + 8);
        bytes.extend_from_slice(name);
        Header::new(Kind::String).encode(&mut bytes);
        Self::new(database, name.len(), &bytes)
    }

    #[inline]
    pub fn database(&self) -> DatabaseId {
        self.0.header.header.database
    }

    #[inline]
    pub fn name(&self) -> &[u8] {
        &self.0.slice[..self.0.header.header.name_length as usize]
    }

    /// The header and payload, or nothing if the key is absent.
    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.0.slice[self.0.header.header.name_length as usize..]
    }

    #[inline]
    pub fn is_absent(&self) -> bool {
        self.value().is_empty()
    }

    #[inline]
    pub fn is(&self, database: DatabaseId, name: &[u8]) -> bool {
        self.database() == database && self.name() == name
    }

    #[inline]
    pub fn is_same_key(&self, other: &Self) -> bool {
        self.0.as_ptr() == other.0.as_ptr() || self.is(other.database(), other.name())
    }

    #[inline]
    pub fn decode(&self) -> Option<(Header, &[u8])> {
        Header::decode(self.value())
    }

    /// Asks for the start of the record, and reads none of it.
    #[inline]
    pub fn prefetch(&self) {
        // SAFETY: a slice of no length may be made from any aligned pointer that is not null.
        let start = unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast::<u8>(), 0) };
        [0, 64, 128].into_iter().for_each(|offset| prefetch_index::prefetch_index(start, offset));
    }

    /// Allows for the allocator's rounding.
    #[inline]
    pub fn memory(&self) -> usize {
        self.0.slice.len() * 9 / 8 + 32
    }
}
