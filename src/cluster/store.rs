//! What a cluster keeps in etcd. All values are JSON.
//!
//! ```text
//! PREFIX/cluster/map        the slot map                       these two are watched
//! PREFIX/cluster/live/ID    a node's address, under its lease
//! PREFIX/reports/ID         how it is getting on, under the same lease
//! ```

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::etcd::{Entry, Etcd, Fault, Guard};
use crate::settings;
use crate::state::cluster::{Address, Map};

/// The map and the leases at one moment.
#[derive(Default)]
pub struct Snapshot {
    pub map: Map,
    /// etcd's revision of the map, if there is one.
    revision: Option<String>,
    pub live: BTreeMap<String, Presence>,
}

impl Snapshot {
    /// The map as a change to it starts out.
    pub fn next_map(&self) -> Map {
        Map { version: self.map.version + 1, ..self.map.clone() }
    }
}

pub struct Presence {
    pub address: Address,
    pub lease: String,
    revision: String,
}

/// It is written only when it changes, so an idle cluster adds nothing to etcd's history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The version of the map that the node goes by.
    pub version: u64,
    pub seed: u64,
    /// It is in no shard, and has nothing that joining one would destroy.
    pub is_vacant: bool,
    /// It has no keys of slots that are not its own.
    pub is_tidy: bool,
    /// What keeps it from doing its part.
    pub trouble: Option<String>,
    /// The epoch whose primary it would replace, and the last frame that it has.
    pub candidacy: Option<(u64, u64)>,
    /// The bytes that it has sent in the present transfer.
    pub shipped: u64,
}

pub struct Store {
    pub(super) etcd: Etcd,
    prefix: String,
}

fn decode<T: DeserializeOwned>(entry: &Entry) -> Result<T, String> {
    serde_json::from_slice(&entry.value)
        .map_err(|error| format!("cannot read {:?} in etcd: {error}", entry.name))
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("these types have only strings for keys")
}

impl Store {
    pub fn new(settings: &settings::Cluster) -> Result<Self, String> {
        Ok(Self { etcd: Etcd::new(settings)?, prefix: settings.prefix.clone() })
    }

    fn watched(&self, name: &str) -> String {
        format!("{}/cluster/{name}", self.prefix)
    }

    fn live(&self, node: &str) -> String {
        self.watched(&format!("live/{node}"))
    }

    pub fn snapshot(&self) -> Result<Snapshot, String> {
        let mut snapshot = Snapshot::default();
        for entry in self.etcd.list(&self.watched(""))? {
            if let Some(node) = entry.name.strip_prefix("live/") {
                snapshot.live.insert(node.into(), presence(&entry)?);
            } else if entry.name == "map" {
                (snapshot.map, snapshot.revision) = (decode(&entry)?, Some(entry.revision));
                snapshot
                    .map
                    .is_whole()
                    .ok_or("the map in etcd does not give each slot one shard")?;
            }
        }
        Ok(snapshot)
    }

    pub(super) fn presence(&self, node: &str) -> Result<Option<Presence>, String> {
        self.etcd.list(&self.live(node))?.first().map(presence).transpose()
    }

    /// Takes the place of `former`, which is the same node's. Returns false if that has changed.
    pub(super) fn register(
        &self,
        node: &str,
        address: &Address,
        lease: &str,
        former: Option<&Presence>,
    ) -> Result<bool, Fault> {
        let key = self.live(node);
        let guard = Guard::Revision(&key, former.map_or("0", |it| &it.revision));
        self.etcd.put(&key, &encode(address), Some(lease), &[guard])
    }

    /// Replaces the map of `seen`, unless it has changed. Each node in `steady` must also still
    /// have the lease that it had then, or still have none.
    pub fn replace(&self, seen: &Snapshot, map: &Map, steady: &[&str]) -> Result<bool, Fault> {
        let (key, nodes) =
            (self.watched("map"), Vec::from_iter(steady.iter().map(|it| self.live(it))));
        let mut guards = vec![Guard::Revision(&key, seen.revision.as_deref().unwrap_or("0"))];
        guards.extend(steady.iter().zip(&nodes).map(|(&node, key)| match seen.live.get(node) {
            Some(presence) => Guard::Lease(key, &presence.lease),
            None => Guard::Revision(key, "0"),
        }));
        self.etcd.put(&key, &encode(map), None, &guards)
    }

    pub fn reports(&self) -> Result<BTreeMap<String, Report>, String> {
        let entries = self.etcd.list(&format!("{}/reports/", self.prefix))?;
        entries.iter().map(|entry| Ok((entry.name.clone(), decode(entry)?))).collect()
    }

    pub(super) fn file(&self, node: &str, lease: &str, report: &Report) -> Result<(), Fault> {
        self.etcd
            .put(&format!("{}/reports/{node}", self.prefix), &encode(report), Some(lease), &[])
            .map(drop)
    }

    pub(super) fn watch(&self, notify: impl Fn()) -> Result<(), Fault> {
        self.etcd.watch(&self.watched(""), notify)
    }
}

fn presence(entry: &Entry) -> Result<Presence, String> {
    Ok(Presence {
        address: decode(entry)?,
        lease: entry.lease.clone(),
        revision: entry.revision.clone(),
    })
}
