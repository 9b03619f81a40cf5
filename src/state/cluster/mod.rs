//! What commands need to know of the cluster.
//!
//! A batch of commands takes the current [`View`] and keeps it to its end. So a new view is in
//! force for all commands once the old ones have no users, and routing takes no lock.
//!
//! The *fence* is the time until which no other node can have taken this one's place. A batch
//! checks it before it starts and again before it replies.

mod map;
mod outbox;
mod view;

use std::sync::atomic::{self, AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

pub use map::{Address, Map, Member, Shard, Transfer, ranges};
pub use outbox::Outbox;
use parking_lot::{Mutex, RwLock};
use rustix::time::{ClockId, clock_gettime};
use view::Pause;
pub use view::{Layout, Route, SOFT_PAUSE, View};

use super::{Client, Mail, Scope, Server};
use crate::encoding::keys::{self, EVERY_SLOT, Slots};
use crate::keyspace::Signal;
use crate::resp::encode_request;
use crate::settings::BufferLimit;

pub struct Cluster {
    /// Forty hexadecimal digits, kept in the data directory.
    pub id: String,
    pub address: Address,
    view: RwLock<Arc<View>>,
    retired: Mutex<Vec<Weak<View>>>,
    /// By [`uptime`].
    fence: AtomicU64,
    /// `CLUSTER FAILOVER` has been given, and etcd has yet to be told.
    pub wants_failover: AtomicBool,
    /// Has the node read etcd again.
    pub changed: Signal,
    pub outboxes: RwLock<Vec<Arc<Outbox>>>,
}

/// Milliseconds on a clock that never steps, and goes on while the machine is suspended.
pub fn uptime() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    (time.tv_sec * 1000 + time.tv_nsec / 1_000_000).cast_unsigned()
}

/// What one batch of a client's commands goes by.
pub struct Admission {
    pub view: Arc<View>,
    /// The fence had not passed when the batch began.
    pub is_open: bool,
    /// A command has relied on that.
    pub was_used: bool,
    /// The running script must keep to one slot: this one, once it has used any.
    pub is_confined: bool,
    pub script_slot: Option<u16>,
}

impl Cluster {
    pub fn new(id: String, address: Address) -> Self {
        Self {
            id,
            address,
            view: RwLock::default(),
            retired: Mutex::default(),
            fence: AtomicU64::new(0),
            wants_failover: AtomicBool::new(false),
            changed: Signal::default(),
            outboxes: RwLock::default(),
        }
    }

    /// A change of owner waits for as long as it is kept.
    pub fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.view.read().layout.clone()
    }

    pub fn admit(&self) -> Admission {
        let (view, is_open) = (self.view(), self.is_open());
        Admission { view, is_open, was_used: false, is_confined: false, script_slot: None }
    }

    pub fn is_open(&self) -> bool {
        let fence = self.fence.load(Ordering::Acquire);
        fence == u64::MAX || uptime() < fence
    }

    pub fn set_fence(&self, time: u64) {
        self.fence.store(time, Ordering::Release);
    }

    fn revise(&self, change: impl FnOnce(&mut View)) {
        let (mut retired, mut current) = (self.retired.lock(), self.view.write());
        let mut view = View::clone(&current);
        change(&mut view);
        retired.retain(|old| old.strong_count() > 0);
        retired.push(Arc::downgrade(&std::mem::replace(&mut *current, view.into())));
    }

    /// Whether all running commands go by the current view.
    pub fn is_quiet(&self) -> bool {
        let is_quiet = self.retired.lock().iter().all(|old| old.strong_count() == 0);
        atomic::fence(Ordering::Acquire);
        is_quiet
    }

    pub fn publish(&self, layout: Arc<Layout>) {
        let is_successor =
            layout.shard().is_some_and(|it| it.1.successor.as_ref() == Some(&self.id));
        self.revise(|view| {
            let kept = view.expecting.filter(|_| layout.arrival().is_some());
            (view.expecting, view.layout) = (is_successor.then(Instant::now).or(kept), layout);
        });
    }

    /// Holds commands for the slots that are arriving, for a moment, instead of redirecting them.
    pub fn expect_arrival(&self) {
        self.revise(|view| view.expecting = Some(Instant::now()));
    }

    /// Holds commands for some slots from `since` on. Unless `is_firm`, for [`SOFT_PAUSE`] at most.
    pub fn pause(&self, slots: Slots, since: Instant, is_firm: bool) {
        self.revise(|view| view.pause = Some(Pause { slots, since, is_firm }));
    }

    pub fn resume(&self) {
        self.revise(|view| view.pause = None);
    }

    pub(super) fn broadcast(&self, channel: &[u8], payload: &[u8]) {
        let mut request = Vec::new();
        encode_request([&b"NODE"[..], b"DELIVER", channel, payload].into_iter(), &mut request);
        let request = Arc::<[u8]>::from(request);
        self.outboxes.read().iter().for_each(|outbox| outbox.post(request.clone()));
    }
}

impl Server {
    /// Has the clients that wait for keys or listen to shard channels look at the new view.
    pub fn reroute_clients(&self) {
        self.clients.connections().iter().for_each(|connection| connection.call());
    }
}

impl Client {
    /// The slots whose keys it can list.
    pub fn listed_slots(&self) -> Vec<Slots> {
        let shard = self.admission.as_ref().and_then(|it| it.view.layout.shard());
        shard.map_or_else(|| EVERY_SLOT.into(), |(_, shard)| shard.slots.clone())
    }

    /// Starts a batch, and ends the subscriptions to shard channels whose slots have left.
    pub fn admit(&mut self, server: &Server, cluster: &Cluster) {
        let layout = &self.admission.insert(cluster.admit()).view.layout;
        if std::mem::replace(&mut self.map_version, layout.map.version) == layout.map.version {
            return;
        }
        let names = self.subscriptions.names(Scope::Shard).iter();
        let gone: Vec<_> = names.filter(|name| !layout.holds(keys::slot(name))).cloned().collect();
        let connection = self.connection().clone();
        for name in gone {
            self.subscriptions.set(Scope::Shard, &name, false);
            self.subscriptions.commit(&server.channels, &connection);
            let left = self.subscriptions.count(Scope::Shard);
            connection
                .post(Mail::Confirmation("sunsubscribe", Some(name), left), BufferLimit::NONE);
        }
    }
}
