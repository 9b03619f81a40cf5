//! Going by the map in etcd, and changing it.

use std::sync::Arc;

use super::etcd::Fault;
use super::failover::Succession;
use super::identity::Identity;
use super::{Complaint, Node, Report, Snapshot, TICK};
use crate::dispatch::Follower;
use crate::keyspace::Replacement;
use crate::settings::Peer;
use crate::state::Stage;
use crate::state::cluster::{Layout, Map, ranges};

pub(super) struct Duty {
    identity: Identity,
    /// What the node goes by. `None` while it has not read etcd under its present lease.
    snapshot: Option<Snapshot>,
    /// Whom replication was last told to follow, unless it must be told again.
    pub following: Option<Option<Peer>>,
    /// Why the node does not go by the map.
    objection: Option<String>,
    pub succession: Succession,
    /// The last report, with its lease.
    filed: Option<(String, Report)>,
}

impl Duty {
    pub fn new(identity: Identity) -> Self {
        let succession = Succession::default();
        Self { identity, snapshot: None, following: None, objection: None, succession, filed: None }
    }

    pub fn is_informed(&self) -> bool {
        self.snapshot.is_some()
    }
}

impl Node {
    pub(super) fn coordinate(self: &Arc<Self>) {
        let mut complaint = Complaint::default();
        while self.is_running() {
            let is_stale = self.cluster.changed.wait(TICK);
            let duty = &mut *self.duty.lock();
            if complaint.note("go by the cluster's map", self.attend(duty, is_stale)).is_none() {
                duty.snapshot = None;
                duty.succession.start_over();
            }
        }
    }

    fn attend(self: &Arc<Self>, duty: &mut Duty, is_stale: bool) -> Result<(), String> {
        if (is_stale || duty.snapshot.is_none()) && !self.refresh(duty)? {
            duty.succession.start_over();
            return Ok(());
        }
        let layout = self.cluster.layout();
        match layout.shard().zip(layout.member()) {
            None => {}
            Some(((index, _), own)) if own.address != self.cluster.address => {
                self.propose(duty, None, |map| {
                    let shard = &mut map.shards[index];
                    let members = std::iter::once(&mut shard.primary).chain(&mut shard.replicas);
                    members
                        .filter(|it| it.id == own.id)
                        .for_each(|it| it.address = self.cluster.address.clone());
                })?
            }
            Some(((index, shard), _)) if layout.is_primary => {
                self.tend_replicas(duty, index, shard)?
            }
            Some(((index, _), _)) => self.stand_by(duty, &layout, index)?,
        }
        self.file_report(duty)
    }

    /// Reads etcd and goes by it. Returns false if the node has no lease there. Only under one can
    /// it be sure that no proposal from before is still on its way.
    fn refresh(self: &Arc<Self>, duty: &mut Duty) -> Result<bool, String> {
        duty.snapshot = None;
        let Some(lease) = self.tenure.lock().lease.clone() else { return Ok(false) };
        let snapshot = self.store.snapshot()?;
        if snapshot.live.get(&self.cluster.id).is_none_or(|own| own.lease != lease) {
            return Ok(false);
        }
        let objection =
            duty.identity.check(&snapshot.map).and_then(|()| self.check_data(&snapshot.map)).err();
        if let Some(text) = objection.as_ref().filter(|_| objection != duty.objection) {
            tracing::error!("serving no slots: {text}");
        }
        duty.objection = objection;
        if duty.objection.is_some() {
            self.change_tenure(|tenure| tenure.resign());
            self.cluster.publish(Arc::default());
        } else {
            duty.identity.remember(&snapshot.map);
            let live = snapshot.live.keys().cloned().collect();
            self.adopt(duty, Layout::new(snapshot.map.clone(), live, &self.cluster.id).into())?;
        }
        self.change_tenure(|tenure| tenure.inform(&lease));
        duty.snapshot = Some(snapshot);
        Ok(true)
    }

    fn is_empty(&self) -> bool {
        self.server.keyspace.key_count() == 0
            && self.server.scripts.libraries.read().iter().len() == 0
    }

    fn check_data(&self, map: &Map) -> Result<(), String> {
        let is_primary = map.shards.iter().any(|shard| shard.primary.id == self.cluster.id);
        if is_primary && map.seed != self.server.keyspace.seed() && !self.is_empty() {
            return Err("the data directory has keys that are not this cluster's".into());
        }
        let others = self.server.keyspace.census().into_iter().skip(1).any(|it| it.keys > 0);
        (!others)
            .ok_or_else(|| "a cluster has only database 0, and this node has keys in others".into())
    }

    /// A node takes writes only while both its view and its role allow them.
    fn adopt(self: &Arc<Self>, duty: &mut Duty, layout: Arc<Layout>) -> Result<(), String> {
        let (server, old) = (&self.server, self.cluster.layout());
        let shard = layout.shard().map(|(_, shard)| shard);
        let wanted = shard
            .filter(|_| !layout.is_primary)
            .map(|it| it.primary.address.peer(self.tls.is_some()));
        let follower = || Follower::new(server.clone(), server.replication.generation());
        let follow = |duty: &mut Duty| {
            if duty.following.as_ref() != Some(&wanted) {
                follower().alone(|server, _| server.follow(wanted.clone()))?;
                duty.following = Some(wanted.clone());
            }
            Ok(())
        };
        let mut take_role = || -> crate::error::Result<()> {
            if !layout.is_primary {
                self.change_tenure(|tenure| tenure.resign());
                self.cluster.publish(layout.clone());
            }
            if wanted.is_none()
                && layout.map.version > 0
                && layout.map.seed != server.keyspace.seed()
                && self.is_empty()
            {
                let (blank, mut follower) = (server.keyspace.blank(layout.map.seed)?, follower());
                duty.following = None;
                follower.step_down()?;
                follower.replace_data(Replacement::Files(blank))?;
            }
            follow(duty)
        };
        take_role().map_err(|error| error.to_string())?;
        if let Some(shard) = shard.filter(|_| layout.is_primary) {
            self.change_tenure(|tenure| tenure.lead(shard.epoch, shard.replicas.iter()));
            self.cluster.publish(layout.clone());
        }
        if old.map.version != layout.map.version {
            let slots =
                |layout: &Layout| (layout.is_primary, layout.shard().map(|it| it.1.slots.clone()));
            if slots(&old) != slots(&layout) {
                server.reroute_clients();
            }
            let untidy = ranges(|slot| layout.is_foreign(slot) && !old.is_foreign(slot));
            self.moving.lock().untidy.extend(untidy);
            self.mover_wanted.raise();
        }
        self.engage_couriers(&layout).map_err(|error| error.to_string())
    }

    /// Has etcd take a change to the map that the node goes by, if that is still the map and
    /// `absent` still has no lease. Unless the server is stopping, it returns only when the outcome
    /// is certain. After `Ok`, the node goes by that outcome; after an error, nothing has changed.
    pub(super) fn propose(
        self: &Arc<Self>,
        duty: &mut Duty,
        absent: Option<&str>,
        change: impl FnOnce(&mut Map),
    ) -> Result<(), String> {
        let seen = duty.snapshot.take().ok_or("the node has no lease")?;
        let mut map = seen.next_map();
        change(&mut map);
        let steady: Vec<_> = absent.into_iter().chain([&*self.cluster.id]).collect();
        let (mut complaint, mut is_decided) = (Complaint::default(), false);
        for attempt in (0..).take_while(|_| self.is_running()) {
            let outcome = match is_decided {
                true => self.refresh(duty),
                false => match self.store.replace(&seen, &map, &steady) {
                    Err(fault @ Fault::Refused(_)) if attempt == 0 => return Err(fault.into()),
                    outcome => outcome.map(|_| true).map_err(String::from),
                },
            };
            match complaint.note("learn what became of a change to the map", outcome) {
                Some(true) if is_decided => return Ok(()),
                Some(true) => is_decided = true,
                _ => self.rest(TICK),
            }
        }
        // The change may have been made, so nothing more is served.
        self.cluster.publish(Arc::default());
        Err("the server is stopping".into())
    }

    pub(super) fn file_report(&self, duty: &mut Duty) -> Result<(), String> {
        let Some(own) = duty.snapshot.as_ref().and_then(|it| it.live.get(&self.cluster.id)) else {
            return Ok(());
        };
        let (layout, keyspace, moving) =
            (self.cluster.layout(), &self.server.keyspace, self.moving.lock().clone());
        let link = self
            .server
            .replication
            .read(|status| status.link.error.clone().filter(|_| status.link.stage != Stage::Sync));
        let has_nothing =
            self.is_empty() || (keyspace.key_count() == 0 && keyspace.seed() == layout.map.seed);
        let report = Report {
            version: layout.map.version,
            seed: keyspace.seed(),
            is_vacant: layout.shard().is_none() && duty.objection.is_none() && has_nothing,
            is_tidy: !layout.is_primary || moving.untidy.is_empty(),
            trouble: duty.objection.clone().or(link).or(moving.trouble),
            candidacy: duty.succession.candidacy,
            shipped: moving.shipped,
        };
        let filing = Some((own.lease.clone(), report.clone()));
        if duty.filed != filing {
            self.store.file(&self.cluster.id, &own.lease, &report)?;
            duty.filed = filing;
        }
        Ok(())
    }
}
