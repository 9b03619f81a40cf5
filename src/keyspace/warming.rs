//! Bringing what the next commands will touch into the processor's cache.
//!
//! A lookup is a chain of cache misses. Taking one link for many lookups, and then the next link,
//! lets the misses overlap. Nothing here changes anything.

use smallvec::SmallVec;

use super::Keyspace;
use super::tier::hash;
use crate::encoding::frame::{Effect, effects};
use crate::encoding::keys::{self, Space};

/// A name in some buffer, with its position worked out.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    address: usize,
    length: usize,
    pub position: u64,
}

impl Placed {
    /// Whether this is the very same slice. Its buffer must not have changed.
    #[inline]
    pub(super) fn is(&self, name: &[u8]) -> bool {
        (self.address, self.length) == (name.as_ptr().addr(), name.len())
    }
}

/// What a command is likely to touch.
pub struct Forecast<'a> {
    pub position: u64,
    /// The member if the key is a hash or a set, and if it is a sorted set.
    pub members: Option<[&'a [u8]; 2]>,
}

/// Asks for the cache line of `value`, and does not wait for it.
#[inline]
pub(super) fn prefetch<T>(value: &T) {
    prefetch_index::prefetch_index(std::slice::from_ref(value), 0);
}

impl Keyspace {
    #[inline]
    pub fn place(&self, name: &[u8]) -> Placed {
        let position = keys::position(self.seed(), name);
        Placed { address: name.as_ptr().addr(), length: name.len(), position }
    }

    /// The same for the first key of each frame, and its first member.
    pub fn warm_for(&self, frames: &[&[u8]]) {
        let forecast = |frame| {
            let mut effects = effects(frame).flatten().take(4);
            let Effect::Key { name, .. } = effects.next()? else { return None };
            let members = effects.find_map(|effect| match effect {
                Effect::Member { space, member, .. } if space == Space::Members as u8 => {
                    Some([keys::split_number(member)?.1; 2])
                }
                _ => None,
            });
            Some(Forecast { position: self.place(name).position, members })
        };
        self.warm(&frames.iter().copied().filter_map(forecast).collect::<SmallVec<_, 32>>());
    }

    pub fn warm(&self, forecasts: &[Forecast]) {
        let groups = || forecasts.chunk_by(|a, b| a.position == b.position);
        for position in groups().map(|group| group[0].position) {
            for slot in self.tier.shard_at(position).slots.iter_hash(hash(position)) {
                prefetch(&slot.position);
                prefetch(&slot.referenced);
            }
        }
        for group in groups() {
            let shard = self.tier.shard_at(group[0].position);
            let Some(slot) = shard.at(group[0].position).next() else { continue };
            slot.record.prefetch();
            let Some(body) = slot.body.as_deref() else { continue };
            if group.len() == 1 {
                prefetch(body);
            } else if let Some(map) = body.existing_map(Space::Members) {
                let which = usize::from(body.existing_map(Space::Scores).is_some());
                let members = group.iter().filter_map(|forecast| forecast.members);
                let leads = members.map(|members| keys::member_hash(self.seed(), members[which]));
                map.warm(&leads.collect::<SmallVec<_, 32>>());
            }
        }
    }
}
