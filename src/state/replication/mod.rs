//! The server's place among others: whom it follows, whom it feeds, and what clients may do.
//!
//! Whom it follows changes only in a pass that runs alone, and each change starts a *generation*.
//! A link checks its generation in every pass, so nothing is applied after `REPLICAOF` has replied.

mod link;
mod replicas;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub use link::{Link, Stage};
use parking_lot::Mutex;
pub use replicas::{Demand, Handshake, Replica};

use super::{Connection, Server, Unblock};
use crate::error::Result;
use crate::keyspace::{Keyspace, Signal};
use crate::settings::{self, Peer};

/// What keeps commands from running as they would on a lone server.
#[derive(Clone, Copy, Debug)]
pub enum Bar {
    ReadOnly,
    /// Writes wait, since the role is about to be settled.
    Held,
    TooFewReplicas,
    /// The link is down, and stale data is not served.
    Stale,
}

/// A `FAILOVER` that is under way. It has found its replica once the server has a primary.
#[derive(Clone)]
pub struct Failover {
    pub target: Option<Peer>,
    pub deadline: Option<Instant>,
    pub is_forced: bool,
}

#[derive(Clone)]
pub struct Status {
    pub settings: settings::Replication,
    pub link: Link,
    pub replicas: Vec<Replica>,
    pub failover: Option<Failover>,
    /// It has been promoted, and has yet to finish what its primary left undone.
    pub is_taking_over: bool,
    /// It is about to stop, and lets its replicas catch up.
    pub is_closing: bool,
    /// It is sending slots away, which takes the log too.
    pub is_shipping: bool,
    /// Full syncs, and partial ones granted and refused.
    pub syncs: [u64; 3],
    /// When it last had a replica or was one.
    needed_backlog: Option<Instant>,
    /// The clients in `WAIT`.
    waiters: Vec<Arc<Connection>>,
}

pub struct Replication {
    status: Mutex<Status>,
    /// A bit to each [`Bar`].
    bars: AtomicU8,
    replica_count: AtomicUsize,
    generation: AtomicU64,
    /// Counts acknowledgements, so that a client that starts to wait misses none.
    acknowledgements: AtomicU64,
    /// Wakes the thread that acts on changes.
    pub changed: Signal,
    /// Each link's and each feed's thread has a clone.
    pub threads: Arc<()>,
    keyspace: Arc<Keyspace>,
}

impl Replication {
    pub(super) fn new(settings: settings::Replication, keyspace: Arc<Keyspace>) -> Self {
        let status = Status {
            settings,
            link: Link::default(),
            replicas: Vec::new(),
            failover: None,
            is_taking_over: false,
            is_closing: false,
            is_shipping: false,
            syncs: [0; 3],
            needed_backlog: keyspace.has_backlog().then(Instant::now),
            waiters: Vec::new(),
        };
        let replication = Self {
            status: Mutex::new(status),
            bars: AtomicU8::new(0),
            replica_count: AtomicUsize::new(0),
            generation: AtomicU64::new(1),
            acknowledgements: AtomicU64::new(0),
            changed: Signal::default(),
            threads: Arc::default(),
            keyspace,
        };
        replication.change(|_| ());
        replication
    }

    #[inline]
    pub fn has_bars(&self) -> bool {
        self.bars.load(Ordering::Acquire) != 0
    }

    #[inline]
    pub fn has(&self, bar: Bar) -> bool {
        self.bars.load(Ordering::Acquire) >> bar as u8 & 1 != 0
    }

    #[inline]
    pub fn has_replicas(&self) -> bool {
        self.replica_count.load(Ordering::Relaxed) > 0
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn read<T>(&self, read: impl FnOnce(&Status) -> T) -> T {
        read(&self.status.lock())
    }

    /// Changes the status, and brings all that follows from it and from the time up to date.
    pub fn change<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        let status = &mut *self.status.lock();
        let outcome = change(status);
        let is_replica = status.settings.primary.is_some();
        let is_held = status.failover.is_some() || status.is_taking_over || status.is_closing;
        let is_lonely =
            status.good_replicas().is_some_and(|it| it < status.settings.least_replicas as usize);
        let is_stale = status.link.stage != Stage::Connected && !status.settings.serves_stale_data;
        let bars =
            [is_replica || is_held, is_held, is_lonely && !is_replica, is_stale && is_replica];
        self.bars
            .store(bars.into_iter().rfold(0, |all, it| all << 1 | u8::from(it)), Ordering::Release);
        self.replica_count.store(status.replicas.len(), Ordering::Relaxed);

        if is_replica || !status.replicas.is_empty() {
            status.needed_backlog = Some(Instant::now());
        }
        let lifetime = Duration::from_secs(status.settings.backlog_lifetime.into());
        status.needed_backlog.take_if(|since| !lifetime.is_zero() && since.elapsed() > lifetime);
        let is_needed = status.needed_backlog.is_some() || status.is_shipping;
        self.keyspace.want_backlog(if is_needed { status.settings.backlog_bytes } else { 0 });
        outcome
    }

    /// Changes the link's status, unless the link is of an earlier generation.
    pub fn report(&self, generation: u64, change: impl FnOnce(&mut Link)) {
        self.change(|status| (generation == self.generation()).then(|| change(&mut status.link)));
    }

    /// Ends the present link. No other pass may be running.
    pub fn next_generation(&self) {
        self.generation.fetch_add(1, Ordering::AcqRel);
        self.changed.raise();
    }
}

impl Server {
    /// Follows another server from now on, or none. No other pass may be running.
    pub fn follow(&self, primary: Option<Peer>) -> Result<()> {
        match &primary {
            Some(primary) => tracing::info!("following {primary}"),
            None => tracing::info!("becoming a primary"),
        }
        self.keyspace.step_down();
        // Under the settings' lock, so that no `CONFIG SET` brings the old primary back.
        self.reconfigure(|settings| {
            self.replication.change(|status| {
                (status.is_taking_over, status.link) = (primary.is_none(), Link::default());
                status.settings.primary = primary.clone();
                self.replication.next_generation();
            });
            settings.replication.primary = primary;
            Ok(())
        })
    }

    /// Makes the server a primary again. No other pass may be running.
    pub fn abort_failover(&self, reason: &str) -> Result<()> {
        tracing::warn!("giving up the failover: {reason}");
        self.follow(None)?;
        self.replication.change(|status| status.failover = None);
        Ok(())
    }

    /// The writes that were held are now refused.
    pub fn complete_failover(&self) {
        self.unblock_all();
        self.replication.change(|status| status.failover = None);
    }

    /// For when what clients wait for can no longer come as they expect it.
    pub fn unblock_all(&self) {
        for connection in self.clients.connections() {
            connection.unblock(Unblock::RoleChange);
        }
    }
}
