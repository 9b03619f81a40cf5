//! The connected clients, as other clients see them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use super::acl::Identity;
use super::waiting::WaitState;
use super::{Client, Endpoint, Mailbox, Profile};
use crate::resp::Protocol;

/// A client's state after its latest batch of commands.
#[derive(Debug, Clone, Copy)]
pub struct Activity {
    pub database: u8,
    pub protocol: Protocol,
    pub commands: u64,
    pub last_command: &'static str,
    pub time: Instant,
    /// Misses, then hits.
    pub lookups: [u64; 2],
    /// By [`Scope`](super::Scope).
    pub subscriptions: [usize; 3],
    /// The commands since `MULTI`.
    pub queued: Option<usize>,
    pub watched: usize,
    /// See [`Tracking::redirect`](super::Tracking::redirect).
    pub redirect: i64,
    pub broadcast: bool,
    pub monitoring: bool,
    pub no_evict: bool,
    pub no_touch: bool,
}

impl Activity {
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions != [0; 3]
    }
}

/// What the other end of a connection is, if not a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Primary,
    Replica,
}

pub struct Connection {
    /// Starts at 1 and is never reused.
    pub id: u64,
    pub peer: Endpoint,
    pub local: Endpoint,
    pub opened: Instant,
    pub identity: Identity,
    pub part: OnceLock<Part>,
    pub profile: Mutex<Profile>,
    activity: Mutex<Activity>,
    killed: SetOnce<()>,
    /// Tells the connection's task that something besides its socket needs attention.
    pub attention: Notify,
    pub mailbox: Mailbox,
    pub(super) wait: Mutex<WaitState>,
}

impl Connection {
    pub(super) fn new(id: u64, peer: Endpoint, local: Endpoint) -> Self {
        let opened = Instant::now();
        let activity = Mutex::new(Activity {
            database: 0,
            protocol: Protocol::default(),
            commands: 0,
            last_command: "NULL",
            time: opened,
            lookups: [0; 2],
            subscriptions: [0; 3],
            queued: None,
            watched: 0,
            redirect: -1,
            broadcast: false,
            monitoring: false,
            no_evict: false,
            no_touch: false,
        });
        Self {
            id,
            peer,
            local,
            opened,
            identity: Identity::default(),
            part: OnceLock::new(),
            profile: Mutex::default(),
            activity,
            killed: SetOnce::new(),
            attention: Notify::new(),
            mailbox: Mailbox::default(),
            wait: Mutex::default(),
        }
    }

    pub fn activity(&self) -> Activity {
        *self.activity.lock()
    }

    pub(super) fn set_activity(&self, activity: Activity) {
        *self.activity.lock() = activity;
    }

    /// Asks the connection's task to close it. False if that was already asked.
    pub fn kill(&self) -> bool {
        self.killed.set(()).is_ok()
    }

    #[inline]
    pub fn is_killed(&self) -> bool {
        self.killed.initialized()
    }

    /// Completes once [`kill`](Self::kill) has been called.
    pub async fn killed(&self) {
        self.killed.wait().await;
    }
}

/// Counts since the server started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    pub accepted: u64,
    pub rejected: u64,
    pub expired: u64,
    pub evicted: u64,
    pub hits: u64,
    pub misses: u64,
}

impl Totals {
    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            accepted: self.accepted - earlier.accepted,
            rejected: self.rejected - earlier.rejected,
            expired: self.expired - earlier.expired,
            evicted: self.evicted - earlier.evicted,
            hits: self.hits.saturating_sub(earlier.hits),
            misses: self.misses.saturating_sub(earlier.misses),
        }
    }

    fn add(&mut self, [misses, hits]: [u64; 2]) {
        self.misses += misses;
        self.hits += hits;
    }
}

#[derive(Default)]
pub struct Registry(Mutex<Members>);

#[derive(Default)]
struct Members {
    connections: BTreeMap<u64, Arc<Connection>>,
    /// A client's lookups are added when it leaves.
    totals: Totals,
}

impl Registry {
    /// A new client, unless `limit` are connected.
    pub(super) fn admit(
        self: &Arc<Self>,
        peer: Endpoint,
        local: Endpoint,
        limit: usize,
    ) -> Option<Client> {
        let mut members = self.0.lock();
        if members.connections.len() >= limit {
            members.totals.rejected += 1;
            return None;
        }
        members.totals.accepted += 1;
        let connection = Arc::new(Connection::new(members.totals.accepted, peer, local));
        members.connections.insert(connection.id, connection.clone());
        Some(Client::new(connection, self.clone()))
    }

    pub(super) fn remove(&self, id: u64, lookups: [u64; 2]) {
        let mut members = self.0.lock();
        members.connections.remove(&id);
        members.totals.add(lookups);
    }

    pub fn get(&self, id: u64) -> Option<Arc<Connection>> {
        self.0.lock().connections.get(&id).filter(|each| !each.is_killed()).cloned()
    }

    /// The connections that have not been killed, oldest first.
    pub fn connections(&self) -> Vec<Arc<Connection>> {
        self.0.lock().connections.values().filter(|each| !each.is_killed()).cloned().collect()
    }

    pub fn totals(&self) -> Totals {
        let members = self.0.lock();
        let mut totals = members.totals;
        for activity in members.connections.values().map(|each| each.activity()) {
            totals.add(activity.lookups);
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_leaves_frees_its_place_and_stays_counted() {
        let (registry, address) =
            (Arc::<Registry>::default(), Endpoint::Tcp(([127, 0, 0, 1], 1).into()));
        let admit = || registry.admit(address.clone(), address.clone(), 1);
        let mut first = admit().unwrap();
        assert!(admit().is_none());
        first.lookups = [0, 1];
        first.publish(Protocol::default());
        assert_eq!(registry.totals().hits, 1);
        first.lookups = [0, 2];
        drop(first);
        assert_eq!(admit().map(|client| client.id()), Some(2));
        assert_eq!(
            registry.totals(),
            Totals { accepted: 2, rejected: 1, hits: 2, ..Totals::default() }
        );
    }
}
