//! RocksDB keys. Each is a database id, an [`Area`] tag, and a suffix that suits the area.
//!
//! `ZADD board 7 ann` on a large sorted set touches:
//!
//! ```text
//! database k position "board"                 the header, which names object 9
//! database o 9 Members hash("ann") "ann"      the score
//! database o 9 Scores  7.0 "ann"              the member's place in the order
//! database o 9 Counts  node                   one count per level of the tree
//! ```

use std::ops::Range;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::bytes::Reader;

/// Names a database's contents. `FLUSHDB` takes a new one, and none is used twice.
pub type DatabaseId = u32;
/// Stands for a key in the records of its members. None is used twice.
pub type ObjectId = u64;
/// A key that usually fits on the stack.
pub type KeyBuffer = SmallVec<u8, 64>;

/// Neighbouring cluster slots.
pub type Slots = Range<u16>;

pub const SLOTS: u16 = 1 << (u64::BITS - HASH_BITS);
#[expect(clippy::single_range_in_vec_init, reason = "it is a list of ranges")]
pub const EVERY_SLOT: [Slots; 1] = [0..SLOTS];
/// The owner of records that belong to no database.
pub const SYSTEM: DatabaseId = 0;
/// Ids from here on are for what a replica's clients build for themselves, which is never logged.
pub const LOCAL_OBJECTS: ObjectId = 1 << 63;
/// The bits of a [`position`] that are below the cluster slot.
pub const HASH_BITS: u32 = 50;
/// The length of a database id and an area tag.
pub const AREA_PREFIX: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Area {
    /// Keys by the time at which a part of their value expires.
    Alarms = b'a',
    /// Objects and databases whose records are waiting to be deleted.
    Graveyard = b'g',
    /// Bulk removals that have begun and must be finished.
    Intents = b'i',
    Headers = b'k',
    Metadata = b'm',
    Objects = b'o',
    /// The history of the data, for replication.
    Replication = b'r',
    /// Objects that are being built and that no header names yet.
    Unpublished = b'u',
    /// Deadlines that the sweeper will pass.
    Deadlines = b'x',
    /// Deadlines that were already behind the sweeper when they were set.
    LateDeadlines = b'y',
}

/// One ordered map within an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Space {
    /// The chunks of a string, by number.
    Chunks = b'b',
    /// The consumers of a stream's groups.
    Consumers = b'c',
    /// The deadlines of a hash's fields, in hash order.
    Deadlines = b'd',
    /// The pages of a stream, by first entry id.
    Entries = b'e',
    /// The consumer groups of a stream.
    Groups = b'g',
    /// The idempotent producers of a stream, in hash order.
    Producers = b'i',
    /// The tokens that each producer has used, oldest first.
    Receipts = b'j',
    /// The same receipts, by token.
    Tokens = b'k',
    /// The pages of a list, by page id.
    Pages = b'l',
    /// The fields of a hash or the members of a set or sorted set, in hash order.
    Members = b'm',
    /// The nodes of a counted tree, by node id.
    Counts = b'n',
    /// The names of a stream's consumers, by number.
    Owners = b'o',
    /// The pending entries of a stream's groups.
    Pending = b'p',
    /// The same pending entries, by consumer.
    Owned = b'q',
    /// The members of a sorted set, in score order.
    Scores = b's',
    /// The pending entries of a stream's groups, by delivery time.
    Delivered = b't',
    /// The fields of a hash that have deadlines, soonest first.
    Schedule = b'x',
}

impl Space {
    pub const ALL: [Self; 17] = [
        Self::Chunks,
        Self::Consumers,
        Self::Deadlines,
        Self::Entries,
        Self::Groups,
        Self::Producers,
        Self::Receipts,
        Self::Tokens,
        Self::Pages,
        Self::Members,
        Self::Counts,
        Self::Owners,
        Self::Pending,
        Self::Owned,
        Self::Scores,
        Self::Delivered,
        Self::Schedule,
    ];

    pub fn from_tag(tag: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|&space| space as u8 == tag)
    }
}

pub fn join(parts: &[&[u8]]) -> KeyBuffer {
    let mut key = KeyBuffer::new();
    for part in parts {
        key.extend_from_slice_copy(part);
    }
    key
}

/// The least key above every key that starts with `prefix`, which must not be all `0xff`.
pub fn prefix_end(prefix: &[u8]) -> KeyBuffer {
    let last = prefix.iter().rposition(|&byte| byte != 0xff).expect("a prefix with an end");
    join(&[&prefix[..last], &[prefix[last] + 1]])
}

/// Where a key sorts in its database: 14 bits of cluster slot, then 50 bits of hash.
/// A `SCAN` cursor is a position.
pub fn position(seed: u64, name: &[u8]) -> u64 {
    let hash = xxh3_64_with_seed(name, seed) >> (u64::BITS - HASH_BITS);
    u64::from(slot(name)) << HASH_BITS | hash
}

#[inline]
pub fn slot(name: &[u8]) -> u16 {
    redis_protocol::redis_keyslot(name)
}

/// The first position of a slot. There is none past the last.
pub fn slot_start(slot: u16) -> Option<u64> {
    u64::from(slot).checked_mul(1 << HASH_BITS)
}

pub fn is_among(slot: u16, ranges: &[Slots]) -> bool {
    ranges.iter().any(|range| range.contains(&slot))
}

/// A member's key within [`Space::Members`]: eight bytes of hash, then the member.
pub fn hashed_member(seed: u64, member: &[u8]) -> KeyBuffer {
    join(&[&member_hash(seed, member).to_be_bytes(), member])
}

#[inline]
pub fn member_hash(seed: u64, member: &[u8]) -> u64 {
    xxh3_64_with_seed(member, seed)
}

/// Splits a key that starts with a number: a position, a hash, a score or a deadline.
pub fn split_number(key: &[u8]) -> Option<(u64, &[u8])> {
    key.split_first_chunk().map(|(number, rest)| (u64::from_be_bytes(*number), rest))
}

/// The start of a key's name, for a message to the operator.
pub fn quoted(name: &[u8]) -> String {
    let (start, rest) = name.split_at(name.len().min(200));
    format!("\"{}{}\"", start.escape_ascii(), if rest.is_empty() { "" } else { "..." })
}

pub fn area(database: DatabaseId, area: Area) -> KeyBuffer {
    join(&[&database.to_be_bytes(), &[area as u8]])
}

/// A key in [`Area::Headers`], whose number is a position, or in one of the deadline areas.
pub fn numbered(database: DatabaseId, area: Area, number: u64, name: &[u8]) -> KeyBuffer {
    join(&[&database.to_be_bytes(), &[area as u8], &number.to_be_bytes(), name])
}

/// An object, wherever its header is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object {
    pub database: DatabaseId,
    pub id: ObjectId,
}

impl Object {
    /// Stands for all of `database` in the graveyard.
    pub fn whole(database: DatabaseId) -> Self {
        Self { database, id: 0 }
    }

    pub fn is_whole(self) -> bool {
        self.id == 0
    }

    pub fn is_local(self) -> bool {
        self.id >= LOCAL_OBJECTS
    }

    /// What the keys of all its records start with.
    pub fn prefix(self) -> KeyBuffer {
        if self.is_whole() {
            return join(&[&self.database.to_be_bytes()]);
        }
        numbered(self.database, Area::Objects, self.id, b"")
    }

    pub fn member(self, space: u8, member: &[u8]) -> KeyBuffer {
        join(&[&self.prefix(), &[space], member])
    }

    /// Its key in a list of objects. The graveyard is ordered by `epoch`, so that the reaper
    /// never walks back over what it has deleted.
    pub fn listed(self, area: Area, epoch: u32) -> KeyBuffer {
        let object = join(&[&self.database.to_be_bytes(), &self.id.to_be_bytes()]);
        numbered(SYSTEM, area, epoch.into(), &object)
    }

    /// The object that a key lists, if it is a key of that list.
    pub fn listed_in(list: Area, key: &[u8]) -> Option<Self> {
        Self::from_listing(key.strip_prefix(&*area(SYSTEM, list))?)
    }

    /// Decodes what follows the area prefix in a [`Self::listed`] key.
    pub fn from_listing(suffix: &[u8]) -> Option<Self> {
        let mut reader = Reader(split_number(suffix)?.1);
        let database = u32::from_be_bytes(reader.array()?);
        Some(Self { database, id: u64::from_be_bytes(reader.array()?) })
    }
}

/// The deadline after which the sweeper has dealt with this record, if it has one.
pub fn swept_after(key: &[u8], value: &[u8]) -> Option<u64> {
    const HEADERS: u8 = Area::Headers as u8;
    const DEADLINES: u8 = Area::Deadlines as u8;
    match *key.get(AREA_PREFIX - 1)? {
        HEADERS => super::header::Header::decode(value)?.0.swept_after(),
        DEADLINES => Some(split_number(&key[AREA_PREFIX..])?.0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_bytes() {
        let object = Object { database: 2, id: 9 };
        assert_eq!(&*object.member(Space::Members as u8, b"a"), b"\0\0\0\x02o\0\0\0\0\0\0\0\x09ma");
        assert_eq!(&*Object::whole(2).prefix(), b"\0\0\0\x02");
        let grave = object.listed(Area::Graveyard, 3);
        assert_eq!(&*grave, b"\0\0\0\0g\0\0\0\0\0\0\0\x03\0\0\0\x02\0\0\0\0\0\0\0\x09");
        assert_eq!(Object::from_listing(&grave[AREA_PREFIX..]), Some(object));
    }

    #[test]
    fn a_position_starts_with_the_cluster_slot() {
        assert_eq!(position(7, b"foo") >> 50, 12182);
        assert_eq!(position(7, b"{foo}bar") >> 50, 12182);
        assert_eq!(position(0, b"") & ((1 << 50) - 1), 0x2d06_8005_38d3_94c2 >> 14);
    }

    #[test]
    fn a_prefix_ends_after_all_its_keys() {
        assert_eq!(&*prefix_end(b"ab"), b"ac");
        assert_eq!(&*prefix_end(b"a\xff\xff"), b"b");
    }
}
