//! What one node makes of the map, and where it sends a command for a slot.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::map::{Address, Map, Member, Shard, Transfer};
use crate::encoding::keys::{SLOTS, Slots};

/// A pause that has not become firm by then is over.
pub const SOFT_PAUSE: Duration = Duration::from_millis(400);
/// The longest that a command waits for a change of owner.
const LONGEST_HOLD: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Layout {
    pub map: Map,
    /// The nodes that have a lease.
    pub live: BTreeSet<String>,
    /// The place in the map of each slot's shard. Empty until a cluster is created.
    owners: Vec<u16>,
    /// A bit to each slot of this node's shard, which is small enough to stay in the processor's cache.
    held: Vec<u64>,
    /// The place of this node's shard, and its entry there.
    place: Option<(usize, Member)>,
    pub is_primary: bool,
}

impl Layout {
    pub fn new(map: Map, live: BTreeSet<String>, node: &str) -> Self {
        let mut owners = vec![0; if map.shards.is_empty() { 0 } else { SLOTS.into() }];
        for (index, shard) in (0..).zip(&map.shards) {
            shard
                .slots
                .iter()
                .cloned()
                .flatten()
                .for_each(|slot| owners[usize::from(slot)] = index);
        }
        let place = map.find(node).map(|(index, member)| (index, member.clone()));
        let is_primary = map.shards.iter().any(|shard| shard.primary.id == node);
        let own = place.as_ref().map(|&(index, _)| index);
        let bits = |owners: &[u16]| {
            owners.iter().rfold(0, |all, &it| all << 1 | u64::from(own == Some(it.into())))
        };
        let held = owners.chunks(64).map(bits).collect();
        Self { map, live, owners, held, place, is_primary }
    }

    /// This node's shard, with its place in the map.
    pub fn shard(&self) -> Option<(usize, &Shard)> {
        self.place.as_ref().map(|&(index, _)| (index, &self.map.shards[index]))
    }

    pub fn member(&self) -> Option<&Member> {
        self.place.as_ref().map(|(_, member)| member)
    }

    /// Whether a slot is this node's shard's.
    #[inline]
    pub fn holds(&self, slot: u16) -> bool {
        self.held.get(usize::from(slot / 64)).is_some_and(|bits| bits >> (slot % 64) & 1 != 0)
    }

    /// The transfer to this node's shard.
    pub fn arrival(&self) -> Option<&Transfer> {
        self.map.transfer.as_ref().filter(|it| self.shard().is_some_and(|own| own.1.id == it.to))
    }

    pub fn departure(&self) -> Option<&Transfer> {
        self.map.transfer.as_ref().filter(|it| self.shard().is_some_and(|own| own.1.id == it.from))
    }

    pub fn is_arriving(&self, slot: u16) -> bool {
        self.arrival().is_some_and(|transfer| transfer.slots.contains(&slot))
    }

    /// Whether this node must delete any keys that it has of a slot.
    pub fn is_foreign(&self, slot: u16) -> bool {
        self.is_primary && !self.holds(slot) && !self.is_arriving(slot)
    }
}

/// Commands for these slots wait, because their owner is about to change.
#[derive(Clone)]
pub(super) struct Pause {
    pub slots: Slots,
    pub since: Instant,
    /// etcd may have been told, so only its answer ends the pause.
    pub is_firm: bool,
}

#[derive(Clone, Default)]
pub struct View {
    pub layout: Arc<Layout>,
    pub(super) pause: Option<Pause>,
    /// Since then, another node may be sending clients here before this one has the new map.
    pub(super) expecting: Option<Instant>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Route<'v> {
    Here,
    Hold,
    /// It has been held for too long.
    Undecided,
    Elsewhere(&'v Address),
    Unserved,
}

impl View {
    /// `takes_replica` is asked only on a replica.
    #[inline]
    pub fn route(&self, slot: u16, takes_replica: impl FnOnce() -> bool) -> Route<'_> {
        let (layout, is_held) = (&*self.layout, self.layout.holds(slot));
        if is_held && layout.is_primary {
            return self.past_pause(|slots| slots.contains(&slot));
        } else if is_held && layout.member().is_some_and(|it| it.is_synced) && takes_replica() {
            return Route::Here;
        } else if self.expecting.is_some_and(|since| since.elapsed() < LONGEST_HOLD)
            && (is_held || layout.is_arriving(slot))
        {
            return Route::Hold;
        }
        let owner = layout.owners.get(usize::from(slot)).map(|&index| usize::from(index));
        owner.map_or(Route::Unserved, |it| Route::Elsewhere(&layout.map.shards[it].primary.address))
    }

    /// The route of a command that a primary would serve.
    #[inline]
    pub fn past_pause(&self, is_affected: impl FnOnce(&Slots) -> bool) -> Route<'_> {
        let Some(pause) = self.pause.as_ref().filter(|it| is_affected(&it.slots)) else {
            return Route::Here;
        };
        match (pause.is_firm, pause.since.elapsed()) {
            (false, time) if time >= SOFT_PAUSE => Route::Here,
            (true, time) if time >= LONGEST_HOLD => Route::Undecided,
            _ => Route::Hold,
        }
    }
}
