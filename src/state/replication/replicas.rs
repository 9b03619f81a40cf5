//! The replicas that a server feeds, and the clients that wait for them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::{Replication, Status};
use crate::settings::Peer;
use crate::state::Connection;

/// What a client asks to be sent, in the place of replies.
pub enum Demand {
    /// The log after this frame of this term, or else everything.
    Log {
        term: Vec<u8>,
        last: u64,
    },
    Snapshot,
}

/// What a client has said with `REPLCONF`, `PSYNC` and `SYNC`.
#[derive(Default)]
pub struct Handshake {
    pub host: Option<String>,
    pub port: u16,
    pub is_cinnabar: bool,
    /// It can read a snapshot whose length is not known beforehand.
    pub takes_end_mark: bool,
    pub wants_only_functions: bool,
    pub demand: Option<Demand>,
}

#[derive(Clone)]
pub struct Replica {
    /// That of its connection.
    pub id: u64,
    pub address: Peer,
    /// The last frame in its log, and the last that it has synced. `None` during a full sync.
    pub acknowledged: Option<[u64; 2]>,
    pub heard: Instant,
}

impl Status {
    /// How many count towards `min-replicas-to-write`, if that is in force.
    pub fn good_replicas(&self) -> Option<usize> {
        let most_lag = self.settings.most_lag.into();
        let is_good =
            |it: &&Replica| it.acknowledged.is_some() && it.heard.elapsed().as_secs() <= most_lag;
        (self.settings.least_replicas > 0 && most_lag > 0)
            .then(|| self.replicas.iter().filter(is_good).count())
    }

    /// The last frame that a replica has, if it is following and has just been heard from.
    pub fn frame_of(&self, address: &Peer) -> Option<u64> {
        let replica = self.replicas.iter().rfind(|it| it.address == *address)?;
        replica
            .acknowledged
            .filter(|_| replica.heard.elapsed().as_secs() < 2)
            .map(|[frame, _]| frame)
    }

    /// How many replicas have a frame in their logs, and how many have synced it.
    pub fn holders(&self, frame: u64) -> [usize; 2] {
        let acknowledged = self.replicas.iter().filter_map(|replica| replica.acknowledged);
        [0, 1].map(|kind| acknowledged.clone().filter(|it| it[kind] >= frame).count())
    }
}

impl Replication {
    /// Notes that a replica has been heard from, and what it has if it said.
    pub fn acknowledge(&self, id: u64, frames: Option<[u64; 2]>) {
        let mut status = self.status.lock();
        let Some(replica) = status.replicas.iter_mut().find(|it| it.id == id) else { return };
        let is_news = replica.acknowledged.is_none() || replica.heard.elapsed().as_secs() > 0;
        (replica.heard, replica.acknowledged) = (Instant::now(), frames.or(replica.acknowledged));
        self.acknowledgements.fetch_add(1, Ordering::AcqRel);
        status.waiters.drain(..).for_each(|waiter| waiter.call());
        let is_awaited = status.failover.is_some();
        drop(status);
        if is_news || is_awaited {
            self.change(|_| ());
            self.changed.raise();
        }
    }

    pub fn acknowledgements(&self) -> u64 {
        self.acknowledgements.load(Ordering::Acquire)
    }

    /// Has a waiting client called once there are more acknowledgements than it has `seen`.
    pub(in crate::state) fn enlist(&self, connection: &Arc<Connection>, seen: u64) {
        let mut status = self.status.lock();
        if self.acknowledgements() != seen {
            return connection.call();
        }
        // Those that have given up must not pile up while no replica answers.
        if status.waiters.len() == status.waiters.capacity() {
            status.waiters.sort_unstable_by_key(|waiter| waiter.id);
            status.waiters.dedup_by_key(|waiter| waiter.id);
            status.waiters.retain(|waiter| waiter.is_waiting());
        }
        status.waiters.push(connection.clone());
    }
}
