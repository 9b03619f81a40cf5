//! Which records of some slots have changed, as the log tells it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::encoding::frame::{Effect, effects};
use crate::encoding::keys::{self, KeyBuffer, SYSTEM, Slots, Space};
use crate::error::{Error, Result};
use crate::keyspace::{Cursor, Keyspace};
use crate::replication::new_frames;

const READ_BYTES: usize = 256 << 10;
/// The reads whose changes are gathered together.
const READS: usize = 8;

/// Besides a key's header.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Change {
    /// The key has another object, all of whose records count as changed.
    pub is_whole: bool,
    pub members: BTreeSet<(Space, KeyBuffer)>,
}

pub(super) type Changes = HashMap<KeyBuffer, Change>;

pub(super) struct Tail {
    slots: Slots,
    cursor: Cursor,
    /// The start of a block.
    unused: Vec<u8>,
    last: u64,
}

impl Tail {
    /// Starts after the newest frame.
    pub fn open(keyspace: &Keyspace, slots: Slots) -> Result<Self> {
        let last = keyspace.last_frame();
        let cursor =
            keyspace.cursor_after(last)?.ok_or_else(|| Error::reply("the log has moved on"))?;
        Ok(Self { slots, cursor, unused: Vec::new(), last })
    }

    /// Also says whether these are all the changes that were committed before the call.
    pub fn read(&mut self, keyspace: &Keyspace) -> Result<(Changes, bool)> {
        let (goal, mut changes) = (keyspace.last_frame(), Changes::new());
        keyspace.write_log()?;
        for _ in 0..READS {
            if self.last >= goal {
                break;
            }
            keyspace.read_log(&mut self.cursor, &mut self.unused, READ_BYTES, Duration::ZERO)?;
            let (frames, used) = new_frames(&self.unused, keyspace.seed(), self.last)?;
            self.last += frames.len() as u64;
            frames.into_iter().try_for_each(|frame| note(frame, &self.slots, &mut changes))?;
            self.unused.drain(..used);
        }
        Ok((changes, self.last >= goal))
    }
}

fn note(frame: &[u8], slots: &Slots, changes: &mut Changes) -> Result<()> {
    let (mut change, mut previous) = (None, None);
    for effect in effects(frame) {
        match (effect.ok_or_else(|| Error::damaged("frame"))?, &mut change) {
            (Effect::Key { database, name }, _) => {
                let is_wanted = database != SYSTEM && slots.contains(&keys::slot(name));
                change =
                    if is_wanted { Some(changes.entry(name.into()).or_default()) } else { None };
            }
            (Effect::Member { space, member, .. }, Some(change)) => {
                change.members.extend(Space::from_tag(space).map(|space| (space, member.into())));
            }
            (Effect::Header(_), Some(change)) => {
                change.is_whole |= matches!(previous, Some(Effect::Object(_)))
            }
            (Effect::Databases(_), _) => return Err(Error::reply("the database was flushed")),
            _ => {}
        }
        previous = effect;
    }
    Ok(())
}
