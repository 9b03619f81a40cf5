//! One connection's state, owned by whichever thread is running its commands.

use std::sync::Arc;
use std::time::Instant;

use super::acl::{Identity, Rollback};
use super::cluster::Admission;
use super::stats::Meter;
use super::{
    Activity, Block, Connection, Endpoint, Handshake, Migration, Registry, Scope, Scripting,
    Server, Subscriptions, Tracking, TrackingMode, Waiting, Watch,
};
use crate::resp::{OwnedRequest, Protocol};

/// What a client has said about itself. Each is empty or printable ASCII without spaces.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
}

/// Which replies are sent, as set by `CLIENT REPLY`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    SkipThisAndNext,
    SkipThis,
}

/// The commands given since `MULTI`.
#[derive(Default)]
pub struct Queue {
    pub requests: Vec<OwnedRequest>,
    pub bytes: usize,
    /// A command was refused, so `EXEC` will be.
    pub failed: bool,
    /// `EXEC` has run it, and it goes unless that run is undone for another.
    pub executed: bool,
}

/// Something that a command does outside the keyspace, once it has committed.
type Effect = Box<dyn FnOnce(&Server, &mut Client) + Send>;

/// Dropping it frees its place in the registry.
pub struct Client {
    /// The index given to `SELECT`.
    pub database: u8,
    pub reply_mode: ReplyMode,
    /// Run no more commands, and close once the replies so far are sent.
    pub closing: bool,
    pub queue: Option<Queue>,
    pub watch: Watch,
    /// The wait that the running command asks for.
    pub block: Option<Block>,
    /// The wait that the client is in.
    pub waiting: Option<Waiting>,
    /// The position of the last key that it offered to waiters, who may not have had it yet.
    pub offered: Option<u64>,
    pub effects: Vec<Effect>,
    /// Roughly the memory that the effects take.
    pub deferred_bytes: usize,
    pub subscriptions: Subscriptions,
    pub tracking: Tracking,
    pub scripting: Scripting,
    pub rollback: Option<Box<Rollback>>,
    pub meter: Meter,
    pub migration: Migration,
    pub handshake: Option<Box<Handshake>>,
    /// On a node of a cluster, while a batch of its commands runs.
    pub admission: Option<Admission>,
    /// The version of the cluster's map that its last batch went by.
    pub(super) map_version: u64,
    /// It has sent `READONLY`.
    pub reads_replicas: bool,
    pub monitoring: bool,
    /// The running command was called by a script.
    pub in_script: bool,
    /// Shown in `CLIENT LIST`. No client is ever evicted, with it or without.
    pub no_evict: bool,
    /// Its commands do not count as uses of their keys.
    pub no_touch: bool,
    /// How often its reading commands have missed a key, and how often found one.
    pub lookups: [u64; 2],
    commands: u64,
    pub last_command: &'static str,
    connection: Arc<Connection>,
    registry: Arc<Registry>,
}

impl Client {
    pub(super) fn new(connection: Arc<Connection>, registry: Arc<Registry>) -> Self {
        let Activity { database, commands, last_command, .. } = connection.activity();
        let reply_mode = ReplyMode::On;
        Self {
            database,
            reply_mode,
            closing: false,
            queue: None,
            watch: Watch::default(),
            block: None,
            waiting: None,
            offered: None,
            effects: Vec::new(),
            deferred_bytes: 0,
            subscriptions: Subscriptions::default(),
            tracking: Tracking::default(),
            scripting: Scripting::default(),
            rollback: None,
            meter: Meter::default(),
            migration: Migration::default(),
            handshake: None,
            admission: None,
            map_version: 0,
            reads_replicas: false,
            monitoring: false,
            in_script: false,
            no_evict: false,
            no_touch: false,
            lookups: [0; 2],
            commands,
            last_command,
            connection,
            registry,
        }
    }

    /// A client for the server's own commands. No one can see it.
    pub fn internal() -> Self {
        let nowhere = Endpoint::Tcp((std::net::Ipv4Addr::UNSPECIFIED, 0).into());
        let mut connection = Connection::new(0, nowhere.clone(), nowhere);
        connection.identity = Identity::unrestricted();
        Self::new(connection.into(), Arc::default())
    }

    /// Forgets `MULTI` and `WATCH`.
    pub fn end_transaction(&mut self) {
        (self.queue, self.watch) = (None, Watch::default());
    }

    pub fn id(&self) -> u64 {
        self.connection.id
    }

    /// The part that other clients can see and kill.
    pub fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    #[inline]
    pub fn identity(&self) -> &Identity {
        &self.connection.identity
    }

    /// Counts a command. Call it once, before the first run.
    #[inline]
    pub fn note(&mut self, command_name: &'static str) {
        self.commands += 1;
        self.last_command = command_name;
    }

    /// Whether to send the reply to the request just served. Call it once per request.
    #[inline]
    pub fn takes_reply(&mut self) -> bool {
        self.reply_mode = match self.reply_mode {
            ReplyMode::On => return true,
            ReplyMode::Off => ReplyMode::Off,
            ReplyMode::SkipThisAndNext => ReplyMode::SkipThis,
            ReplyMode::SkipThis => ReplyMode::On,
        };
        false
    }

    /// Brings `CLIENT LIST` and `INFO` up to date. Call it after each batch of commands.
    pub fn publish(&self, protocol: Protocol) {
        let options = self.tracking.options.as_deref();
        self.connection.set_activity(Activity {
            database: self.database,
            protocol,
            commands: self.commands,
            last_command: self.last_command,
            time: Instant::now(),
            lookups: self.lookups,
            subscriptions: Scope::ALL.map(|scope| self.subscriptions.names(scope).len()),
            queued: self.queue.as_ref().map(|queue| queue.requests.len()),
            watched: self.watch.count(),
            redirect: self.tracking.redirect(),
            broadcast: options.is_some_and(|options| options.mode == TrackingMode::Broadcast),
            monitoring: self.monitoring,
            no_evict: self.no_evict,
            no_touch: self.no_touch,
        });
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.registry.remove(self.id(), self.lookups);
    }
}
