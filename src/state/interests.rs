//! The keys that clients watch or wait for.
//!
//! A client registers while it holds the key, and a writer reports while it holds the key, so
//! no change is missed. When nothing is registered, a write costs one load.
//!
//! A key that may serve its waiters is reserved, so that no other command comes between, and
//! the *turn* goes down the queue: each waiter runs its command again and hands the turn on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use hashbrown::HashTable;
use parking_lot::Mutex;

use super::{Client, Connection};
use crate::encoding::header::Kind;
use crate::keyspace::{KeyName, Keyspace, Txn};

const SHARDS: usize = 64;

pub(super) struct Watcher {
    pub spoiled: Arc<AtomicBool>,
    pub existed: bool,
}

/// The clients that wait for a key to hold one kind of value.
struct Queue {
    /// `None` is for any change.
    kind: Option<Kind>,
    /// By ticket, which is the order of arrival.
    waiters: BTreeMap<u64, Arc<Connection>>,
}

/// One pass down a key's queue.
struct Round {
    ticket: u64,
    /// What the key holds, if that is known.
    holds: Option<Option<Kind>>,
    /// The key was signalled again, so those who have had their turn need another.
    again: bool,
}

pub(super) struct Interest {
    key: KeyName,
    /// By client id.
    pub watchers: BTreeMap<u64, Watcher>,
    /// None is empty. They are apart so that a turn passes over the wrong kinds in one step.
    queues: Vec<Queue>,
    round: Option<Round>,
}

impl Interest {
    pub fn join(&mut self, ticket: u64, kind: Option<Kind>, connection: Arc<Connection>) {
        match self.queues.iter_mut().find(|queue| queue.kind == kind) {
            Some(queue) => drop(queue.waiters.insert(ticket, connection)),
            None => self.queues.push(Queue { kind, waiters: [(ticket, connection)].into() }),
        }
    }

    pub fn leave(&mut self, ticket: u64, keyspace: &Keyspace) {
        self.queues.retain_mut(|queue| {
            queue.waiters.remove(&ticket);
            !queue.waiters.is_empty()
        });
        self.pass(ticket, keyspace);
    }

    /// The ticket that has the turn.
    pub fn turn(&self) -> Option<u64> {
        self.round.as_ref().map(|round| round.ticket)
    }

    fn signal(&mut self, holds: Option<Option<Kind>>, by: &mut Client, keyspace: &Keyspace) {
        match &mut self.round {
            Some(round) => {
                let mut holder = self.queues.iter().filter_map(|it| it.waiters.get(&round.ticket));
                let own = holder.any(|connection| connection.id == by.id());
                (round.holds, round.again) = (holds, round.again || !own);
            }
            None if self.queues.is_empty() => {}
            None => {
                keyspace.reserve(self.key.position);
                self.round = Some(Round { ticket: 0, holds, again: false });
                self.pass(0, keyspace);
                by.offered = Some(self.key.position);
            }
        }
    }

    /// Hands the turn on if `ticket` has it.
    pub fn pass(&mut self, ticket: u64, keyspace: &Keyspace) {
        let Some(round) = self.round.as_mut().filter(|round| round.ticket == ticket) else {
            return;
        };
        let holds = round.holds;
        let first_after = |ticket: u64| {
            let serves =
                |it: &&Queue| it.kind.is_none() || holds.is_none_or(|kind| kind == it.kind);
            let queues = self.queues.iter().filter(serves);
            queues.filter_map(|it| it.waiters.range(ticket + 1..).next()).min_by_key(|it| it.0)
        };
        let restart = || std::mem::take(&mut round.again).then(|| first_after(0))?;
        match first_after(ticket).or_else(restart) {
            Some((&next, connection)) => {
                round.ticket = next;
                connection.call();
            }
            None => {
                self.round = None;
                keyspace.unreserve(self.key.position);
            }
        }
    }
}

pub(super) struct Interests {
    pub keyspace: Arc<Keyspace>,
    shards: [Mutex<HashTable<Interest>>; SHARDS],
    count: AtomicUsize,
    tickets: AtomicU64,
}

/// A position's top bits are its cluster slot, which keys may share.
fn hash(position: u64) -> u64 {
    position.rotate_right(14)
}

impl Interests {
    pub fn new(keyspace: Arc<Keyspace>) -> Self {
        let shards = std::array::from_fn(|_| Mutex::default());
        Self { keyspace, shards, count: AtomicUsize::new(0), tickets: AtomicU64::new(1) }
    }

    pub fn ticket(&self) -> u64 {
        self.tickets.fetch_add(1, Ordering::Relaxed)
    }

    fn shard(&self, position: u64) -> &Mutex<HashTable<Interest>> {
        &self.shards[position as usize % SHARDS]
    }

    /// Changes who is interested in a key.
    pub fn edit<T>(&self, key: &KeyName, change: impl FnOnce(&mut Interest) -> T) -> T {
        let mut shard = self.shard(key.position).lock();
        let entry =
            shard.entry(hash(key.position), |it| it.key == *key, |it| hash(it.key.position));
        let mut entry = entry.or_insert_with(|| {
            self.count.fetch_add(1, Ordering::Relaxed);
            let (watchers, queues) = Default::default();
            Interest { key: key.clone(), watchers, queues, round: None }
        });
        let outcome = change(entry.get_mut());
        if entry.get().watchers.is_empty() && entry.get().queues.is_empty() {
            entry.remove();
            self.count.fetch_sub(1, Ordering::Relaxed);
        }
        outcome
    }

    /// Spoils the watches on what a client has committed, and calls those who wait for it.
    #[inline]
    pub fn update(&self, txn: &Txn, client: &mut Client) {
        if self.count.load(Ordering::Relaxed) == 0 {
            return;
        }
        for change in txn.changes() {
            let mut shard = self.shard(change.position).lock();
            let Some(interest) = shard.find_mut(hash(change.position), |interest| {
                interest.key.database == change.database && *interest.key.name == *change.name
            }) else {
                continue;
            };
            for watcher in interest.watchers.values() {
                if watcher.existed || change.existed || change.kind.is_some() || !change.expired {
                    watcher.spoiled.store(true, Ordering::Relaxed);
                }
            }
            if change.signalled {
                interest.signal(Some(change.kind), client, &self.keyspace);
            }
        }
        if txn.rearranged() != 0 {
            self.rearrange(txn.rearranged(), client);
        }
    }

    pub fn spoil_all(&self) {
        for shard in &self.shards {
            for interest in shard.lock().iter() {
                interest.watchers.values().for_each(|it| it.spoiled.store(true, Ordering::Relaxed));
            }
        }
    }

    fn rearrange(&self, databases: u16, client: &mut Client) {
        for shard in &self.shards {
            for interest in
                shard.lock().iter_mut().filter(|it| databases >> it.key.database & 1 == 1)
            {
                let watchers = interest.watchers.values().filter(|watcher| watcher.existed);
                watchers.for_each(|watcher| watcher.spoiled.store(true, Ordering::Relaxed));
                interest.signal(None, client, &self.keyspace);
            }
        }
    }
}
