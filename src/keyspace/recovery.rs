//! Bringing RocksDB up to the end of the log, at start-up.
//!
//! Frames hold edits of records, so replay knows nothing of types. Edits gather in memory and
//! go to RocksDB at frame boundaries, each time with the metadata, so a crash during recovery
//! loses nothing either.

use hashbrown::HashMap;

use super::Keyspace;
use super::readers::{READERS, in_parallel};
use crate::encoding::bytes::{Reader, reopen};
use crate::encoding::frame::{Edit, Effect, effects};
use crate::encoding::keys::{self, Area, KeyBuffer, Object, SYSTEM};
use crate::encoding::metadata::{self, Intent, Metadata};
use crate::error::{Error, Result};
use crate::storage::{Batch, Directory, Engine, Reach, Sink, replay};

/// A record is read at once when it has more bytes of patches than this.
const MOST_PATCHES: usize = 1024;
const ROUND_BYTES: usize = 4 << 20;

/// A record as the frames so far leave it.
enum Replayed {
    Whole(Option<Vec<u8>>),
    /// Effects to apply to what RocksDB has. Reading that later, in key order, is much quicker.
    Patches(Vec<u8>),
}

struct Recovery<'a> {
    engine: &'a Engine,
    metadata: Metadata,
    records: HashMap<KeyBuffer, Replayed>,
    /// Roughly the memory that `records` take.
    size: usize,
}

/// Returns the metadata as of the last frame, all of which RocksDB has then flushed.
pub(super) fn recover(directory: &Directory, engine: &Engine, memory: usize) -> Result<Metadata> {
    let stored = engine.get(&keys::area(SYSTEM, Area::Metadata), Reach::Disk, metadata::decode)?;
    let metadata = match stored {
        Some(decoded) => decoded.ok_or_else(|| Error::damaged("metadata"))?,
        None if directory.has_log()? => return Err(Error::damaged("or missing metadata")),
        None => Metadata::new(random_seed()),
    };
    let (seed, applied) = (metadata.seed, metadata.sequence);
    let mut recovery = Recovery { engine, metadata, records: HashMap::new(), size: 0 };
    let was_torn = replay(&directory.log(), seed, applied, |sequence, frame| {
        recovery.apply(frame)?;
        recovery.metadata.sequence = sequence;
        if recovery.size > memory { recovery.write() } else { Ok(()) }
    })?;
    recovery.write()?;
    bury_local(engine)?;
    engine.flush()?;
    if was_torn {
        directory.forget_log()?;
    }
    engine.release_expired(recovery.metadata.swept);
    Ok(recovery.metadata)
}

/// From the system's randomness, so that clients cannot choose keys that collide.
fn random_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

/// Buries what a replica's clients were building. A primary's unpublished objects may yet be finished.
pub(super) fn bury_local(engine: &Engine) -> Result<()> {
    let (unpublished, mut batch) = (keys::area(SYSTEM, Area::Unpublished), Batch::default());
    engine.each(&unpublished, b"", |listing, _| {
        let object = Object::from_listing(listing).ok_or_else(|| Error::damaged("object list"))?;
        if object.is_local() {
            batch.set(&keys::join(&[&unpublished, listing]), None);
            batch.set(&object.listed(Area::Graveyard, 0), Some(b""));
        }
        Ok(())
    })?;
    engine.write(batch)
}

impl Recovery<'_> {
    fn apply(&mut self, frame: &[u8]) -> Result<()> {
        let (mut object, mut key) = (Object::whole(SYSTEM), &b""[..]);
        for effect in effects(frame) {
            let metadata = &mut self.metadata;
            match effect.ok_or_else(|| Error::damaged("log frame"))? {
                Effect::Key { database, name } => (object.database, key) = (database, name),
                Effect::Object(id) => object.id = id,
                Effect::Allocated(id) => {
                    metadata.next_object = metadata.next_object.max(id.saturating_add(1));
                }
                Effect::Census(change) => {
                    // The same transaction may have flushed the database.
                    if let Some(database) = metadata.database(object.database) {
                        database.census.add(change, 1);
                    }
                }
                Effect::Databases(ids) => metadata.arrange(ids),
                Effect::Watermark(time) => metadata.watermark = time,
                Effect::Message { .. } => {}
                Effect::Header(edit) => {
                    let position = keys::position(metadata.seed, key);
                    self.edit(
                        &keys::numbered(object.database, Area::Headers, position, key),
                        edit,
                    )?;
                }
                Effect::Member { space, member, edit } => {
                    self.edit(&object.member(space, member), edit)?;
                }
                Effect::Record { key, edit } => self.edit(key, edit)?,
            }
        }
        Ok(())
    }

    fn edit(&mut self, key: &[u8], edit: Edit) -> Result<()> {
        let record = match self.records.get_mut(key) {
            Some(record) => record,
            None => {
                self.size += key.len() + 256;
                self.records.entry(key.into()).or_insert(Replayed::Patches(Vec::new()))
            }
        };
        self.size -= record.memory();
        record.edit(edit)?;
        if matches!(record, Replayed::Patches(patches) if patches.len() > MOST_PATCHES) {
            record.resolve(self.engine, key)?;
        }
        self.size += record.memory();
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        let metadata = metadata::encode(&self.metadata);
        self.edit(&keys::area(SYSTEM, Area::Metadata), Edit::Put(&metadata))?;
        let mut records: Vec<_> = std::mem::take(&mut self.records).into_iter().collect();
        records.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let mut sink = Sink::new(self.engine, std::mem::take(&mut self.size));
        let mut records = records.into_iter();
        // What is read takes memory, so each round is sized by the one before.
        let mut length = READERS;
        while let mut round = records.by_ref().take(length).collect::<Vec<_>>()
            && !round.is_empty()
        {
            let mut unread: Vec<_> =
                round.iter_mut().filter(|it| matches!(it.1, Replayed::Patches(_))).collect();
            in_parallel(&mut unread, |(key, record)| record.resolve(self.engine, key))?;
            let bytes: usize = round.iter().map(|(_, record)| 64 + record.memory()).sum();
            length = (ROUND_BYTES * round.len() / bytes).clamp(READERS, 2 * length);
            for (key, record) in round {
                let Replayed::Whole(value) = record else { unreachable!("it was just resolved") };
                sink.set(&key, value.as_deref())?;
            }
        }
        sink.finish().map(drop)
    }
}

impl Replayed {
    fn memory(&self) -> usize {
        match self {
            Self::Whole(value) => value.as_ref().map_or(0, Vec::capacity),
            Self::Patches(patches) => patches.capacity(),
        }
    }

    fn edit(&mut self, edit: Edit) -> Result<()> {
        match (self, edit) {
            (record, Edit::Put(value)) => *record = Self::Whole(Some(value.to_vec())),
            (record, Edit::Delete) => *record = Self::Whole(None),
            (Self::Patches(patches), _) => Effect::Header(edit).encode(patches),
            (Self::Whole(value), Edit::Patch { offset, removed, bytes }) => {
                let range = offset..offset.saturating_add(removed);
                let value = value.as_mut().filter(|value| range.end <= value.len());
                let value = value.ok_or_else(|| Error::damaged("record that the log patches"))?;
                reopen(value, range, bytes.len()).copy_from_slice(bytes);
            }
        }
        Ok(())
    }

    /// Makes it [`Self::Whole`].
    fn resolve(&mut self, engine: &Engine, key: &[u8]) -> Result<()> {
        let Self::Patches(patches) = self else { return Ok(()) };
        let patches = std::mem::take(patches);
        *self = Self::Whole(engine.get(key, Reach::Disk, <[u8]>::to_vec)?);
        let mut reader = Reader(&patches);
        while let Some(Effect::Header(edit)) = Effect::decode(&mut reader) {
            self.edit(edit)?;
        }
        Ok(())
    }
}

impl Keyspace {
    /// The bulk changes that a crash interrupted, each with its number. Before any other
    /// command, run each under [`Txn::resume`](super::Txn::resume).
    pub fn intents(&self) -> Result<Vec<(u64, Intent)>> {
        let mut intents = Vec::new();
        self.engine.each(&keys::area(SYSTEM, Area::Intents), b"", |suffix, value| {
            let number = keys::split_number(suffix).map(|(number, _)| number);
            let intent = number.zip(metadata::decode(value));
            intents.push(intent.ok_or_else(|| Error::damaged("intent"))?);
            Ok(())
        })?;
        Ok(intents)
    }
}
