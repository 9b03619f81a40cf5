//! What all connections share.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::acl::Acl;
use super::cluster::Cluster;
use super::stats::Stats;
use super::{
    Backups, Channels, Chore, Client, Endpoint, Hold, Interests, Limits, Monitors, Registry,
    Replication, Scope, Totals, Trackers,
};
use crate::encoding::history::random_id;
use crate::error::Result;
use crate::keyspace::{KeyChange, Keyspace, Lapse, Txn};
use crate::logging;
use crate::scripting::Scripts;
use crate::settings::{Class, Settings};

pub struct Server {
    /// As at start-up. See also [`Self::current_settings`].
    pub settings: Settings,
    current_settings: Mutex<Settings>,
    pub acl: Acl,
    pub limits: Limits,
    pub channels: Arc<Channels>,
    pub trackers: Arc<Trackers>,
    pub monitors: Monitors,
    pub hold: Hold,
    pub replication: Replication,
    pub cluster: Option<Arc<Cluster>>,
    pub backups: Backups,
    pub compactions: Chore,
    pub stats: Stats,
    pub scripts: Scripts,
    /// The totals at the last `CONFIG RESETSTAT`.
    baseline: Mutex<Totals>,
    pub keyspace: Arc<Keyspace>,
    pub clients: Arc<Registry>,
    pub(super) interests: Arc<Interests>,
    pub started: Instant,
    /// Forty hexadecimal digits that differ on every start.
    pub run_id: String,
    shutdown: SetOnce<()>,
}

impl Server {
    pub fn new(settings: Settings, keyspace: Arc<Keyspace>, acl: Acl) -> Self {
        let limits = Limits::default();
        limits.configure(&settings, &acl.clients);
        let channels = Arc::<Channels>::default();
        channels.configure(settings.keyspace_events, settings.output_limits.subscriber);
        keyspace.set_thresholds(settings.thresholds);
        Self {
            current_settings: Mutex::new(settings.clone()),
            trackers: Arc::new(Trackers::new(settings.maxmemory / 16, channels.clone())),
            monitors: Monitors::default(),
            hold: Hold::default(),
            replication: Replication::new(settings.replication.clone(), keyspace.clone()),
            cluster: None,
            backups: Backups::new(&settings),
            compactions: Chore::default(),
            stats: Stats::new(&settings),
            scripts: Scripts::new(
                settings.maxmemory,
                settings.io_threads,
                keyspace.staging().into(),
            ),
            channels,
            baseline: Mutex::default(),
            settings,
            interests: Arc::new(Interests::new(keyspace.clone())),
            keyspace,
            clients: acl.clients.clone(),
            acl,
            limits,
            started: Instant::now(),
            run_id: random_id(),
            shutdown: SetOnce::new(),
        }
    }

    /// Registers a client as the default user's, unless `limit` are connected.
    pub fn connect(&self, peer: Endpoint, local: Endpoint, limit: usize) -> Option<Client> {
        let client = self.clients.admit(peer, local, limit)?;
        self.acl.sign_out(client.connection());
        Some(client)
    }

    /// As `INFO` and `HELLO` name it.
    pub fn mode(&self) -> &'static str {
        if self.cluster.is_some() { "cluster" } else { "standalone" }
    }

    /// Reads a part of [`Self::current_settings`] without copying the rest.
    pub fn setting<T>(&self, read: impl FnOnce(&Settings) -> T) -> T {
        read(&self.current_settings.lock())
    }

    /// The settings with what `CONFIG SET` has changed.
    pub fn current_settings(&self) -> Settings {
        self.current_settings.lock().clone()
    }

    /// Changes the settings, unless `change` fails.
    pub fn reconfigure(&self, change: impl FnOnce(&mut Settings) -> Result<()>) -> Result<()> {
        let mut current = self.current_settings.lock();
        let mut settings = current.clone();
        change(&mut settings)?;
        self.channels.configure(settings.keyspace_events, settings.output_limits.subscriber);
        self.acl.configure(&settings);
        self.limits.configure(&settings, &self.clients);
        self.keyspace.set_fsync(settings.appendfsync);
        self.keyspace.set_quota(settings.maxdisk, settings.eviction);
        self.keyspace.set_thresholds(settings.thresholds);
        self.keyspace.set_memory(settings.maxmemory);
        self.replication.change(|status| status.settings = settings.replication.clone());
        self.stats.configure(&settings);
        logging::set_level(settings.loglevel);
        *current = settings;
        Ok(())
    }

    /// Counts since the server started or [`Self::reset_totals`] was called.
    pub fn totals(&self) -> Totals {
        let baseline = *self.baseline.lock();
        self.totals_since_start().since(baseline)
    }

    pub fn reset_totals(&self) {
        self.acl.log.reset_totals();
        self.stats.reset();
        *self.baseline.lock() = self.totals_since_start();
    }

    fn totals_since_start(&self) -> Totals {
        Totals {
            expired: self.keyspace.statistics().expired_keys,
            evicted: self.keyspace.quota.evicted(),
            ..self.clients.totals()
        }
    }

    /// Has the keys that the sweeper expires announced.
    pub fn follow_sweeper(self: &Arc<Self>) {
        let server = Arc::downgrade(self);
        self.keyspace.on_expiry(move |database, name| {
            if let Some(server) = server.upgrade() {
                server.channels.announce(Class::Expired, "expired", database, name);
                if server.trackers.any() {
                    server.trackers.invalidate(&[name], None);
                }
            }
        });
    }

    /// Tells other clients what a command has just committed. It still holds its keys, so news
    /// of any one key goes out in order.
    #[inline]
    pub fn conclude(&self, txn: &Txn, client: &mut Client) {
        self.interests.update(txn, client);
        if self.channels.events().any() {
            txn.changes().for_each(|change| self.announce_expiry(change));
        }
        // A command reads a key after finding it expired, but a transaction may read and then write.
        let reads_first = txn.is_atomic();
        if !reads_first && self.trackers.any() {
            self.invalidate(txn, client);
        }
        for effect in std::mem::take(&mut client.effects) {
            client.deferred_bytes = 0;
            effect(self, client);
        }
        if reads_first && self.trackers.any() {
            self.invalidate(txn, client);
        }
    }

    /// Tells clients that all the data has been replaced. Its keys have new positions.
    pub fn forget_data(&self) {
        self.interests.spoil_all();
        self.trackers.invalidate_all();
        self.unblock_all();
    }

    /// Returns how many subscriptions of this server's the message went to.
    pub fn publish(&self, scope: Scope, channel: &[u8], payload: &[u8], is_relayed: bool) -> usize {
        if let Some(cluster) = self.cluster.as_ref().filter(|_| scope == Scope::Channel) {
            cluster.broadcast(channel, payload);
        } else if is_relayed && self.replication.has_replicas() {
            self.keyspace.relay(scope == Scope::Shard, channel, payload);
        }
        self.channels.publish(scope, channel, payload)
    }

    fn announce_expiry(&self, change: KeyChange) {
        let events: &[_] = match change.lapse {
            None if change.expired => &[(Class::Expired, "expired")],
            None => &[],
            Some(Lapse::SomeFields) => &[(Class::Hash, "hexpired")],
            Some(Lapse::AllFields) => &[(Class::Hash, "hexpired"), (Class::Generic, "del")],
        };
        for &(class, event) in events {
            self.channels.announce(class, event, change.database, change.name);
        }
    }

    fn invalidate(&self, txn: &Txn, client: &Client) {
        if txn.rearranged() != 0 {
            self.trackers.invalidate_all();
        }
        for (expired, writer) in [(true, None), (false, Some(client.id()))] {
            let changes = txn.changes().filter(|it| (it.expired || it.lapse.is_some()) == expired);
            self.trackers.invalidate(&changes.map(|it| it.name).collect::<Vec<_>>(), writer);
        }
    }

    pub fn request_shutdown(&self) {
        // A second request changes nothing.
        self.shutdown.set(()).ok();
    }

    pub fn is_shutting_down(&self) -> bool {
        self.shutdown.initialized()
    }

    /// Completes once a shutdown has been requested.
    pub async fn shutdown_requested(&self) {
        self.shutdown.wait().await;
    }
}
