//! Reading many of RocksDB's records at once, where one thread would wait for each in turn.

use std::panic::resume_unwind;
use std::thread::{self, ScopedJoinHandle};

use super::{Keyspace, Reach};
use crate::encoding::frame::{Edit, Effect, effects};
use crate::encoding::keys::{self, Area, Object, SYSTEM};
use crate::error::Result;

/// Enough to keep a solid-state disk's queue full.
pub(super) const READERS: usize = 16;

/// Each reader takes neighbours, which may share RocksDB's blocks.
pub(super) fn in_parallel<T: Send>(
    items: &mut [T],
    read: impl Fn(&mut T) -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let shares = items.chunks_mut(items.len().div_ceil(READERS).max(1));
        let start = |share| scope.spawn(|| <[T]>::iter_mut(share).try_for_each(&read));
        let readers: Vec<_> = shares.map(start).collect();
        let join = |it: ScopedJoinHandle<_>| it.join().unwrap_or_else(|it| resume_unwind(it));
        readers.into_iter().map(join).fold(Ok(()), Result::and)
    })
}

impl Keyspace {
    /// Brings what mirroring these frames may read into the caches.
    pub fn read_ahead(&self, frames: &[&[u8]]) -> Result<()> {
        let mut wanted = Vec::new();
        for frame in frames {
            let (mut object, mut unseen) = (Object::whole(SYSTEM), None);
            for effect in effects(frame).flatten() {
                match effect {
                    Effect::Key { database, name } => {
                        (object.database, unseen) = (database, Some(name))
                    }
                    Effect::Object(id) => object.id = id,
                    Effect::Member { space, member, edit: Edit::Patch { .. } } => {
                        wanted.push(object.member(space, member));
                    }
                    _ => {}
                }
                if let Effect::Member { .. } | Effect::Header(Edit::Patch { .. }) = effect
                    && let Some(name) = unseen.take()
                    && let position = self.place(name).position
                    && self.tier.shard_at(position).at(position).next().is_none()
                {
                    wanted.push(keys::numbered(object.database, Area::Headers, position, name));
                }
            }
        }
        wanted.sort_unstable();
        wanted.dedup();
        in_parallel(&mut wanted, |key| self.engine.get(key, Reach::Disk, |_| ()).map(drop))
    }
}
