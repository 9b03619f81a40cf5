//! The records that describe a data directory as a whole, encoded with bincode.

use bincode::config::standard;
use bincode::{Decode, Encode};

use super::keys::{DatabaseId, ObjectId, SYSTEM};

pub const DATABASES: usize = 16;

/// How many keys there are, how many of them have a deadline, and how many an alarm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Census {
    pub keys: i64,
    pub expiring: i64,
    pub alarmed: i64,
}

impl Census {
    /// One key that has a deadline.
    pub fn of_expiring(has_alarm: bool) -> Self {
        Self { keys: 1, expiring: 1, alarmed: has_alarm.into() }
    }

    pub fn add(&mut self, other: Self, times: i64) {
        self.keys = self.keys.wrapping_add(other.keys.wrapping_mul(times));
        self.expiring = self.expiring.wrapping_add(other.expiring.wrapping_mul(times));
        self.alarmed = self.alarmed.wrapping_add(other.alarmed.wrapping_mul(times));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Database {
    pub id: DatabaseId,
    pub census: Census,
    /// An estimate of the bytes that a compaction of its headers would free.
    pub dead_headers: u64,
    /// The same for its objects.
    pub dead_objects: u64,
}

/// Written with every write-back: the state of the keyspace as of one log frame.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Metadata {
    /// Seeds the hashes of keys and members, and the log's checksums.
    pub seed: u64,
    /// The last frame whose effects RocksDB holds.
    pub sequence: u64,
    pub next_object: ObjectId,
    pub next_database: DatabaseId,
    /// Keys with a deadline before this are the sweeper's to count and bury.
    pub watermark: u64,
    /// The sweeper has done so for deadlines before this.
    pub swept: u64,
    /// By the index that `SELECT` takes.
    pub databases: [Database; DATABASES],
}

impl Metadata {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            sequence: 0,
            next_object: 1,
            next_database: DATABASES as DatabaseId + 1,
            watermark: 0,
            swept: 0,
            databases: std::array::from_fn(|index| Database {
                id: index as DatabaseId + 1,
                ..Database::default()
            }),
        }
    }

    /// No database has keys from this id on.
    pub fn empty_from(&self) -> DatabaseId {
        let occupied = self.databases.iter().filter(|database| database.census.keys != 0);
        occupied.map(|database| database.id).max().unwrap_or(SYSTEM) + 1
    }

    pub fn database(&mut self, id: DatabaseId) -> Option<&mut Database> {
        self.databases.iter_mut().find(|database| database.id == id)
    }

    /// Gives each index the database with that id. An id not seen before is a new, empty one.
    pub fn arrange(&mut self, ids: [DatabaseId; DATABASES]) {
        self.databases = ids.map(|id| {
            self.next_database = self.next_database.max(id.saturating_add(1));
            self.database(id).map_or(Database { id, ..Database::default() }, |known| *known)
        });
    }
}

/// The command that finishes a bulk removal, should a crash interrupt it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Intent {
    pub database: u8,
    pub command: Vec<Vec<u8>>,
}

pub fn encode(value: &impl Encode) -> Vec<u8> {
    bincode::encode_to_vec(value, standard()).expect("encoding into memory cannot fail")
}

pub fn decode<T: Decode<()>>(bytes: &[u8]) -> Option<T> {
    bincode::decode_from_slice(bytes, standard()).ok().map(|(value, _)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_keeps_its_bytes() {
        let mut metadata = Metadata { sequence: 300, watermark: 6, swept: 5, ..Metadata::new(7) };
        metadata.databases[0].census = Census { keys: 2, expiring: 1, alarmed: 3 };
        let bytes = encode(&metadata);
        assert_eq!(bytes[..18], [7, 251, 44, 1, 1, 17, 6, 5, 1, 4, 2, 6, 0, 0, 2, 0, 0, 0]);
        assert_eq!(decode(&bytes), Some(metadata));
    }

    #[test]
    fn an_intent_keeps_its_bytes() {
        let intent = Intent { database: 3, command: vec![b"spop".to_vec(), b"s".to_vec()] };
        assert_eq!(encode(&intent), b"\x03\x02\x04spop\x01s");
    }
}
