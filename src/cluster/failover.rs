//! Who may take a primary's place, and how one does.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Node;
use super::coordinator::Duty;
use super::tenure::GRACE;
use crate::dispatch::Follower;
use crate::encoding::keys::SLOTS;
use crate::state::cluster::{Layout, Member, Shard};

/// A replica that has not followed for so long may no longer take over.
const ABSENCE: Duration = Duration::from_secs(5);
/// How long a replica waits for another that has more, or has yet to say what it has.
const DEFERENCE: Duration = Duration::from_secs(5);
/// How long a primary holds its clients while its successor catches up.
const HANDOVER: Duration = Duration::from_millis(1500);

/// What a primary has seen of a replica.
struct Attendance {
    present: Instant,
    /// The frame that the primary had when the replica began to follow.
    goal: Option<u64>,
}

#[derive(Default)]
pub(super) struct Succession {
    /// The epoch that the rest is about.
    epoch: u64,
    attendance: HashMap<String, Attendance>,
    /// Since when the primary has been seen to have no lease.
    lapsed: Option<Instant>,
    pub candidacy: Option<(u64, u64)>,
}

impl Succession {
    /// For when the primary has a lease, or may have had one unseen.
    pub fn start_over(&mut self) {
        (self.lapsed, self.candidacy) = (None, None);
    }

    fn of(&mut self, shard: &Shard) -> &mut Self {
        if self.epoch != shard.epoch {
            *self = Self { epoch: shard.epoch, ..Self::default() };
        }
        self
    }
}

impl Node {
    fn frame_of(&self, replica: &Member) -> Option<u64> {
        self.server.replication.read(|it| it.frame_of(&replica.address.peer(self.tls.is_some())))
    }

    /// A primary's round.
    pub(super) fn tend_replicas(
        self: &Arc<Self>,
        duty: &mut Duty,
        index: usize,
        shard: &Shard,
    ) -> Result<(), String> {
        if let Some(successor) =
            shard.replicas.iter().find(|it| Some(&it.id) == shard.successor.as_ref())
        {
            return self.hand_over(duty, index, successor);
        }
        let (attendance, mut replicas) =
            (&mut duty.succession.of(shard).attendance, shard.replicas.clone());
        attendance.retain(|id, _| replicas.iter().any(|it| it.id == *id));
        for replica in &mut replicas {
            let (now, frame) = (Instant::now(), self.frame_of(replica));
            let seen = attendance
                .entry(replica.id.clone())
                .or_insert(Attendance { present: now, goal: None });
            seen.goal =
                frame.map(|_| seen.goal.unwrap_or_else(|| self.server.keyspace.last_frame()));
            seen.present = frame.map_or(seen.present, |_| now);
            replica.is_synced = match replica.is_synced {
                true => seen.present.elapsed() < ABSENCE,
                false => frame.is_some() && frame >= seen.goal,
            };
        }
        if replicas == shard.replicas {
            return Ok(());
        }
        // Until etcd answers, either list may be the true one.
        self.change_tenure(|tenure| {
            tenure.lead(shard.epoch, shard.replicas.iter().chain(&replicas))
        });
        self.propose(duty, None, |map| map.shards[index].replicas = replicas)
    }

    /// Changes places with a replica once that has every write, or else goes on as before.
    fn hand_over(
        self: &Arc<Self>,
        duty: &mut Duty,
        index: usize,
        successor: &Member,
    ) -> Result<(), String> {
        let (server, started) = (&self.server, Instant::now());
        self.cluster.pause(0..SLOTS, started, true);
        duty.following = None;
        let stopped = Follower::new(server.clone(), server.replication.generation()).step_down();
        let last = stopped
            .and_then(|()| server.keyspace.commit_log())
            .map(|()| server.keyspace.last_frame());
        let is_level = || last.as_ref().is_ok_and(|&last| self.frame_of(successor) == Some(last));
        while !is_level() && started.elapsed() < HANDOVER {
            self.rest(Duration::from_millis(1));
        }
        let outcome = self.propose(duty, None, |map| match is_level() {
            true => map.shards[index].promote(&successor.id, map.version),
            false => {
                tracing::warn!(
                    "giving up the failover: {} did not catch up in time",
                    successor.address
                );
                map.shards[index].successor = None;
            }
        });
        // After a refusal it must be a primary again before it serves anyone.
        let outcome = outcome.inspect_err(|_| self.cluster.publish(Arc::default()));
        self.cluster.resume();
        outcome
    }

    /// A replica's round.
    pub(super) fn stand_by(
        self: &Arc<Self>,
        duty: &mut Duty,
        layout: &Layout,
        index: usize,
    ) -> Result<(), String> {
        let (shard, id) = (&layout.map.shards[index], &self.cluster.id);
        let (succession, is_synced) =
            (duty.succession.of(shard), layout.member().is_some_and(|it| it.is_synced));
        if layout.live.contains(&shard.primary.id) || !is_synced {
            succession.start_over();
            if self.cluster.wants_failover.load(Ordering::Relaxed) {
                if is_synced && shard.successor.is_none() {
                    self.propose(duty, None, |map| map.shards[index].successor = Some(id.clone()))?;
                }
                // A proposal that met another is made again.
                let is_lost = self
                    .cluster
                    .layout()
                    .shard()
                    .is_some_and(|(_, it)| it.epoch == shard.epoch && it.successor.is_none());
                self.cluster.wants_failover.store(is_synced && is_lost, Ordering::Relaxed);
            }
            return Ok(());
        }
        self.cluster.wants_failover.store(false, Ordering::Relaxed);
        let Some(waited) =
            succession.lapsed.get_or_insert_with(Instant::now).elapsed().checked_sub(GRACE)
        else {
            return Ok(());
        };
        let own =
            *succession.candidacy.get_or_insert((shard.epoch, self.server.keyspace.last_frame()));
        self.file_report(duty)?;
        let reports = self.store.reports()?;
        let mut rivals = shard
            .replicas
            .iter()
            .filter(|it| it.is_synced && it.id != *id && layout.live.contains(&it.id));
        let is_outdone = rivals.any(|rival| {
            let theirs =
                reports.get(&rival.id).and_then(|it| it.candidacy).filter(|it| it.0 == shard.epoch);
            theirs.is_none_or(|theirs| (theirs, Reverse(&rival.id)) > (own, Reverse(id)))
        });
        if is_outdone && waited < DEFERENCE {
            return Ok(());
        }
        tracing::warn!("{} has lost its lease, so this node takes over", shard.primary.address);
        self.propose(duty, Some(&shard.primary.id), |map| {
            map.shards[index].promote(id, map.version)
        })
    }
}
