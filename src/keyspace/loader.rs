//! Replacing all of a keyspace's data at once, past the log and the hot tier.
//!
//! The new keys go into databases with new ids. Their records are sorted, and reach RocksDB in
//! one step together with the metadata that names those databases and the graves of the old
//! ones. Until then nothing has changed, so a failure or a crash needs no undoing.

use std::mem;
use std::sync::Arc;

use super::txn::census;
use super::{Keyspace, Replacement};
use crate::encoding::header::{Deadline, Header, Remains};
use crate::encoding::history::{Bookmark, bookmark_key, lineage_key};
use crate::encoding::keys::{self, AREA_PREFIX, Area, DatabaseId, Object, ObjectId, SYSTEM, Space};
use crate::encoding::metadata::{self, Metadata};
use crate::error::{Error, Result};
use crate::storage::{Inspector, Reach, Sorter, Stretch};

/// More would take no less time.
const MOST_MEMORY: usize = 128 << 20;
/// In place of a space, marks the record that holds the name of an object's key.
const NAME: u8 = 0;
const OBJECT_PREFIX: usize = AREA_PREFIX + size_of::<ObjectId>();

/// Nothing may be committed from its start until its [`Replacement`] is taken.
pub struct Loader {
    keyspace: Arc<Keyspace>,
    metadata: Metadata,
    records: Sorter,
    value: Vec<u8>,
    memory: usize,
}

impl Loader {
    /// With a `bookmark`, the data is a Redis's as of that place, and clients go on reading the old.
    pub fn new(keyspace: Arc<Keyspace>, bookmark: Option<&Bookmark>) -> Result<Self> {
        keyspace.settle()?;
        let mut metadata = keyspace.stored_metadata()?;
        let memory = keyspace.budget.limit() / if bookmark.is_some() { 3 } else { 1 };
        let mut records = Sorter::new(keyspace.staging(), memory.min(MOST_MEMORY), true);
        records.push(&[&lineage_key()], None)?;
        records.push(&[&bookmark_key()], bookmark.map(metadata::encode).as_deref())?;
        if bookmark.is_some() {
            // Redis says when each key expires, whatever its deadline.
            (metadata.watermark, metadata.swept) = (0, 0);
        }
        for database in &metadata.databases {
            records.push(&[&Object::whole(database.id).listed(Area::Graveyard, 0)], Some(b""))?;
        }
        let intents = keys::area(SYSTEM, Area::Intents);
        keyspace.engine.each(&intents, b"", |it, _| Ok(records.push(&[&intents, it], None)?))?;
        let first = metadata.next_database;
        metadata.arrange(std::array::from_fn(|index| first + index as DatabaseId));
        Ok(Self { keyspace, metadata, records, value: Vec::new(), memory })
    }

    /// The id of the database with this index.
    pub fn database(&self, index: u64) -> Option<DatabaseId> {
        Some(self.metadata.databases.get(usize::try_from(index).ok()?)?.id)
    }

    /// An object for the key `name`.
    pub fn allocate(&mut self, database: DatabaseId, name: &[u8]) -> Result<Object> {
        let object = Object { database, id: self.metadata.next_object };
        self.metadata.next_object += 1;
        self.records.push(&[&object.member(NAME, b"")], Some(name))?;
        Ok(object)
    }

    #[inline]
    pub fn put(&mut self, object: Object, space: Space, member: &[u8], value: &[u8]) -> Result<()> {
        let (database, id) = (object.database.to_be_bytes(), object.id.to_be_bytes());
        let key = [&database[..], &[Area::Objects as u8], &id, &[space as u8], member];
        Ok(self.records.push(&key, Some(value))?)
    }

    /// Adds a key, with all that follows from its header.
    #[inline]
    pub fn put_key(
        &mut self,
        database: DatabaseId,
        name: &[u8],
        mut header: Header,
        payload: &[u8],
    ) -> Result<()> {
        let watermark = self.metadata.watermark;
        header.deadline = header.deadline.map(|it| Deadline { late: it.time < watermark, ..it });
        header.alarm = header.alarm.map(|time| time.max(watermark));
        self.value.clear();
        header.encode(&mut self.value);
        self.value.extend_from_slice(payload);
        let mut put = |area: Area, number: u64, value: &[u8]| {
            let key = [&database.to_be_bytes()[..], &[area as u8], &number.to_be_bytes(), name];
            self.records.push(&key, Some(value))
        };
        put(Area::Headers, keys::position(self.metadata.seed, name), &self.value)?;
        if let Some(Deadline { time, late }) = header.deadline {
            let area = if late { Area::LateDeadlines } else { Area::Deadlines };
            put(area, time, &Remains::new(name.len() + self.value.len(), &header).encode())?;
        }
        if let Some(time) = header.alarm {
            put(Area::Alarms, time, b"")?;
        }
        if let Some(database) = self.metadata.database(database) {
            database.census.add(census(Some(header)), 1);
        }
        Ok(())
    }

    /// That of one of the server's own keys, as it was before.
    pub fn system_header(&self, name: &[u8]) -> Result<Option<Header>> {
        let decode = |value: &[u8]| Some(Header::decode(value)?.0);
        Ok(self.keyspace.engine.get(&self.system_key(name), Reach::Disk, decode)?.flatten())
    }

    fn system_key(&self, name: &[u8]) -> keys::KeyBuffer {
        keys::numbered(SYSTEM, Area::Headers, keys::position(self.metadata.seed, name), name)
    }

    /// Replaces or removes one of the server's own keys.
    pub fn set_system_key(&mut self, name: &[u8], value: Option<(Header, &[u8])>) -> Result<()> {
        if let Some(id) = self.system_header(name)?.and_then(|header| header.object) {
            let grave = Object { database: SYSTEM, id }.listed(Area::Graveyard, 0);
            self.records.push(&[&grave], Some(b""))?;
        }
        match value {
            Some((header, payload)) => self.put_key(SYSTEM, name, header, payload),
            None => Ok(self.records.push(&[&self.system_key(name)], None)?),
        }
    }

    /// `report` is told the share of the work that is done. A key or a member that was given
    /// twice is an [`Error::Reply`].
    pub fn finish(mut self, report: impl FnMut(f64) + Send) -> Result<Replacement> {
        let key = keys::area(SYSTEM, Area::Metadata);
        self.records.push(&[&key], Some(&metadata::encode(&self.metadata)))?;
        let (total, previous, name) = (self.records.size(), Vec::new(), Vec::new());
        let check = Check { previous, name, seen: 0, total, report };
        let tables = self.keyspace.engine.build(self.records, self.memory / 2, check)?;
        Ok(Replacement::Tables(tables, self.metadata.sequence))
    }
}

/// Finds the records that were given twice.
struct Check<Report> {
    /// The last key of the stretch before.
    previous: Vec<u8>,
    /// That of the key whose object is passing.
    name: Vec<u8>,
    seen: u64,
    total: u64,
    report: Report,
}

impl<Report: FnMut(f64) + Send> Inspector for Check<Report> {
    fn inspect(&mut self, stretch: &Stretch) -> Result<()> {
        let before = mem::take(&mut self.previous);
        let mut previous = &before[..];
        for (key, value) in stretch.records() {
            if Self::is_note(key) {
                value.unwrap_or_default().clone_into(&mut self.name);
            } else if key == previous {
                let (name, fault) = match key[AREA_PREFIX - 1] == Area::Objects as u8 {
                    true => (&self.name[..], "has the same member twice"),
                    false => (key.get(AREA_PREFIX + 8..).unwrap_or_default(), "is there twice"),
                };
                return Err(Error::reply(format!("the key {} {fault}", keys::quoted(name))));
            }
            previous = key;
        }
        self.previous = previous.into();
        (self.report)(self.seen as f64 / self.total as f64);
        self.seen += stretch.size() as u64;
        Ok(())
    }

    #[inline]
    fn is_note(key: &[u8]) -> bool {
        key[AREA_PREFIX - 1] == Area::Objects as u8 && key[OBJECT_PREFIX] == NAME
    }
}
