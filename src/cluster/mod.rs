//! A node's part in a cluster, whose every decision is a transaction in etcd.
//!
//! ```text
//! lease        keeps the node registered, and moves its fence on
//! promises     does the second with its replicas' help, while etcd is silent
//! watch        says when the map or the leases have changed
//! coordinator  takes the role that the map gives, and proposes failovers
//! mover        sends slots away, and deletes those that have gone
//! courier      one to each other node, with published messages
//! ```
//!
//! `docs/cluster.md` says why no slot ever has two writers.

mod coordinator;
mod courier;
mod etcd;
mod failover;
mod identity;
mod line;
mod mover;
pub mod plan;
mod shipment;
mod store;
mod tail;
mod tenure;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use coordinator::Duty;
use identity::Identity;
use parking_lot::Mutex;
pub use store::{Report, Snapshot, Store};
use tenure::Tenure;

use crate::keyspace::Signal;
use crate::replication::{self, Tls};
use crate::settings::Settings;
use crate::state::Server;
use crate::state::cluster::{Address, Cluster};

/// How often a thread with nothing to do looks again.
const TICK: Duration = Duration::from_millis(100);

/// What the threads share.
pub struct Node {
    server: Arc<Server>,
    cluster: Arc<Cluster>,
    store: Arc<Store>,
    tls: Option<Tls>,
    tenure: Mutex<Tenure>,
    /// Whoever holds it may change the map, the role or the pause.
    duty: Mutex<Duty>,
    /// The mover's part of the report.
    moving: Mutex<mover::Progress>,
    mover_wanted: Signal,
}

/// Checks the settings, before anything is opened. `None` if the server stands alone.
pub fn prepare(settings: &Settings) -> Result<Option<(Store, Address)>, String> {
    let own = &settings.cluster;
    if !own.is_enabled() {
        return (!own.is_wanted)
            .then_some(None)
            .ok_or("cluster-enabled yes needs cluster-etcd".into());
    } else if settings.replication.primary.is_some() {
        return Err(
            "replicaof cannot be used with cluster-etcd: the map says whom to follow".into()
        );
    }
    let host = match (&*own.announced_host, settings.bind.first().map(|it| it.ip)) {
        ("", Some(ip)) if !ip.is_unspecified() => ip.to_string(),
        ("", _) => {
            return Err(
                "cluster-announce-ip must say which address others reach this node at".into()
            );
        }
        (host, _) => host.into(),
    };
    let either = |announced, own| if announced == 0 { own } else { announced };
    let (port, tls_port) = (
        either(own.announced_port, settings.port),
        either(own.announced_tls_port, settings.tls.port),
    );
    match settings.tls.replication {
        true => {
            (tls_port != 0).ok_or("with tls-replication, a node of a cluster needs tls-port")?
        }
        false => (port != 0).ok_or("without tls-replication, a node of a cluster needs port")?,
    }
    Ok(Some((Store::new(own)?, Address { host, port, tls_port })))
}

impl Node {
    /// Makes a server that no one else has yet a node. It serves no slot until it is started.
    pub fn join(
        server: &mut Arc<Server>,
        store: Store,
        address: Address,
        tls: Option<Tls>,
    ) -> Result<Arc<Self>, String> {
        let identity = Identity::open(&server.settings.dir)?;
        let cluster = Arc::new(Cluster::new(identity.id.clone(), address));
        Arc::get_mut(server).ok_or("the server is in use already")?.cluster = Some(cluster.clone());
        Ok(Arc::new(Self {
            server: server.clone(),
            cluster,
            store: store.into(),
            tls,
            tenure: Mutex::default(),
            duty: Mutex::new(Duty::new(identity)),
            moving: Mutex::default(),
            mover_wanted: Signal::default(),
        }))
    }

    /// The server must have its ports, since that shows that any former run has ended.
    pub fn start(self: &Arc<Self>) -> std::io::Result<()> {
        tracing::info!("this is node {} at {}", self.cluster.id, self.cluster.address);
        self.spawn("lease", |node| node.keep_lease())?;
        self.spawn("promises", |node| node.gather_promises())?;
        self.spawn("coordinator", |node| node.coordinate())?;
        self.spawn("mover", |node| node.move_slots())?;
        // It is always waiting for the network, so it must not keep the data open.
        let (store, cluster) = (self.store.clone(), self.cluster.clone());
        let watch = move || loop {
            store.watch(|| cluster.changed.raise()).ok();
            cluster.changed.raise();
            thread::sleep(TICK);
        };
        thread::Builder::new().name("watch".into()).spawn(watch).map(drop)
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> std::io::Result<()> {
        let node = self.clone();
        replication::detach(&self.server, name, move || work(&node))
    }

    fn is_running(&self) -> bool {
        !self.server.is_shutting_down()
    }

    /// Sleeps, unless the server stops.
    fn rest(&self, time: Duration) {
        let until = Instant::now() + time;
        while self.is_running() && Instant::now() < until {
            thread::sleep(until.saturating_duration_since(Instant::now()).min(TICK));
        }
    }
}

/// Logs a fault when it begins or changes, and not each time that it recurs.
#[derive(Default)]
struct Complaint(Option<String>);

impl Complaint {
    fn note<T>(&mut self, task: &str, outcome: Result<T, String>) -> Option<T> {
        match (&outcome, self.0.take()) {
            (Err(text), old) if old.as_ref() != Some(text) => {
                tracing::warn!("cannot {task}: {text}")
            }
            (Ok(_), Some(_)) => tracing::info!("can {task} again"),
            _ => {}
        }
        outcome.map_err(|text| self.0 = Some(text)).ok()
    }
}
