//! The slot map, as etcd holds it: who is in the cluster, and who serves what.
//!
//! It is one value, and each change is a compare-and-swap of all of it, so every version gives
//! each slot one shard and each shard one primary.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::encoding::keys::{SLOTS, Slots, is_among};
use crate::settings::Peer;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Map {
    /// Counts changes from 1. Before a cluster is created, there is an empty map of version 0.
    pub version: u64,
    /// All nodes hash alike, so that records move as they are.
    pub seed: u64,
    /// How many replicas each shard should have.
    pub replicas: usize,
    pub shards: Vec<Shard>,
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub id: String,
    /// The version that gave it its primary.
    pub epoch: u64,
    /// In order, and no two touch.
    pub slots: Vec<Slots>,
    pub primary: Member,
    pub replicas: Vec<Member>,
    /// The replica that has asked for the primary's place.
    pub successor: Option<String>,
    /// The node that is being removed. The shard gives its slots away, and is then dissolved.
    pub leaver: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: String,
    pub address: Address,
    /// It is a replica that may take over. Only its primary makes it so.
    pub is_synced: bool,
}

/// A port of zero is none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub tls_port: u16,
}

/// Slots on their way between two shards. Until it ends, they are the first's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub from: String,
    pub to: String,
    pub slots: Slots,
    /// The version at which the source last started from the beginning, or 0.
    pub attempt: u64,
}

impl Address {
    /// Where one that would rather use TLS, or rather not, connects.
    pub fn peer(&self, wants_tls: bool) -> Peer {
        let is_tls = self.port == 0 || (wants_tls && self.tls_port != 0);
        Peer { host: self.host.clone(), port: if is_tls { self.tls_port } else { self.port } }
    }
}

impl Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.peer(false).fmt(formatter)
    }
}

impl Shard {
    /// The primary comes first.
    pub fn members(&self) -> impl Iterator<Item = &Member> + Clone {
        std::iter::once(&self.primary).chain(&self.replicas)
    }

    pub fn is_leaving(&self) -> bool {
        self.leaver.is_some()
    }

    pub fn slot_count(&self) -> usize {
        self.slots.iter().map(Slots::len).sum()
    }

    /// Has a replica change places with the primary.
    pub fn promote(&mut self, id: &str, epoch: u64) {
        if let Some(replica) = self.replicas.iter_mut().find(|it| it.id == id) {
            std::mem::swap(replica, &mut self.primary);
        }
        self.primary.is_synced = false;
        self.replicas.iter_mut().for_each(|it| it.is_synced = false);
        (self.epoch, self.successor) = (epoch, None);
    }
}

/// The slots that pass a test, as few ranges.
pub fn ranges(mut is_in: impl FnMut(u16) -> bool) -> Vec<Slots> {
    let slots: Vec<_> = (0..SLOTS).filter(|&slot| is_in(slot)).collect();
    slots.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[run.len() - 1] + 1).collect()
}

impl Map {
    pub fn shard(&self, id: &str) -> Option<&Shard> {
        self.shards.iter().find(|shard| shard.id == id)
    }

    /// A node's shard, by its place in the map, and its entry.
    pub fn find(&self, node: &str) -> Option<(usize, &Member)> {
        self.members().find(|(_, member)| member.id == node)
    }

    pub fn members(&self) -> impl Iterator<Item = (usize, &Member)> {
        let shards = self.shards.iter().enumerate();
        shards.flat_map(|(index, shard)| shard.members().map(move |member| (index, member)))
    }

    /// Gives the slots of the transfer to its target.
    pub fn complete_transfer(&mut self) {
        let Some(Transfer { from, to, slots, .. }) = self.transfer.take() else { return };
        for shard in self.shards.iter_mut().filter(|it| it.id == from || it.id == to) {
            shard.slots = ranges(|slot| match slots.contains(&slot) {
                true => shard.id == to,
                false => is_among(slot, &shard.slots),
            });
        }
    }

    /// Whether each slot has exactly one shard.
    pub fn is_whole(&self) -> bool {
        let mut all: Vec<_> = self.shards.iter().flat_map(|shard| &shard.slots).collect();
        all.sort_by_key(|range| range.start);
        let follow =
            |end, range: &Slots| (range.start == end && !range.is_empty()).then_some(range.end);
        all.into_iter().try_fold(0, follow) == Some(SLOTS)
    }
}
