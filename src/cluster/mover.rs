//! A primary's part in moving slots: it sends them, has etcd change their owner, and deletes them.
//!
//! Only the source ends a transfer, and only while the slots are paused and the target has all of
//! them. Whatever fails before that, the slots are the source's, and a new attempt starts afresh.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::shipment::{Round, Shipment};
use super::{Complaint, Node, TICK};
use crate::dispatch;
use crate::encoding::keys::Slots;
use crate::error::{Error, Result};
use crate::state::Bar;
use crate::state::cluster::{Layout, Map, SOFT_PAUSE, Transfer, ranges};

/// With writes that outrun the shipment, it pauses them after so long to catch up.
const CHASE: Duration = Duration::from_secs(1);
const BETWEEN_REPORTS: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_micros(200);

#[derive(Clone, Default)]
pub(super) struct Progress {
    pub shipped: u64,
    pub trouble: Option<String>,
    /// The slots that have become foreign, and may still have keys.
    pub untidy: VecDeque<Slots>,
}

/// An attempt holds for as long as this stays the same: the transfer and its shards' epochs.
fn terms(map: &Map) -> Option<(&Transfer, [u64; 2])> {
    let transfer = map.transfer.as_ref()?;
    Some((transfer, [map.shard(&transfer.from)?.epoch, map.shard(&transfer.to)?.epoch]))
}

impl Node {
    pub(super) fn move_slots(self: &Arc<Self>) {
        let mut complaint = Complaint::default();
        while self.is_running() {
            self.mover_wanted.wait(TICK);
            let layout = self.cluster.layout();
            let outcome = match layout.is_primary && !self.server.replication.has(Bar::Held) {
                true => self.tidy().and_then(|()| self.ship()),
                false => Ok(()),
            };
            let is_well =
                complaint.note("move slots", outcome.map_err(|it| it.to_string())).is_some();
            self.moving.lock().trouble.clone_from(&complaint.0);
            if !is_well {
                self.rest(5 * TICK);
            }
        }
    }

    /// Deletes the keys of other shards' slots, unless something must come first.
    fn tidy(&self) -> Result<()> {
        let first = || self.moving.lock().untidy.front().cloned();
        while let Some(untidy) = first() {
            let layout = self.cluster.layout();
            if !self.cluster.is_quiet() || !self.have_replicas_seen(&layout)? {
                break;
            }
            for slots in ranges(|slot| untidy.contains(&slot) && layout.is_foreign(slot)) {
                let mut cursor = Some(0);
                while let Some(from) = cursor {
                    // While this is kept, the slots cannot begin to arrive.
                    let view = self.cluster.view();
                    if !self.is_running() || !slots.clone().all(|it| view.layout.is_foreign(it)) {
                        return Ok(());
                    }
                    cursor =
                        Some(dispatch::discard(&self.server, &slots, from)?).filter(|&it| it != 0);
                }
            }
            self.moving.lock().untidy.pop_front();
            self.cluster.changed.raise();
        }
        Ok(())
    }

    /// A replica with an older map would answer that the deleted keys do not exist.
    fn have_replicas_seen(&self, layout: &Layout) -> Result<bool> {
        let replicas = layout.shard().into_iter().flat_map(|(_, shard)| &shard.replicas);
        let mut readable =
            replicas.filter(|it| it.is_synced && layout.live.contains(&it.id)).peekable();
        if readable.peek().is_none() {
            return Ok(true);
        }
        let reports = self.store.reports().map_err(Error::reply)?;
        Ok(readable
            .all(|it| reports.get(&it.id).is_some_and(|it| it.version >= layout.map.version)))
    }

    /// Makes one attempt at the transfer from this shard, if there is one.
    fn ship(self: &Arc<Self>) -> Result<()> {
        let Some(layout) = self.begin_attempt()? else { return Ok(()) };
        let keep_log =
            |is_kept| self.server.replication.change(|status| status.is_shipping = is_kept);
        keep_log(true);
        let outcome = self.attempt(&layout);
        keep_log(false);
        self.moving.lock().shipped = 0;
        outcome
    }

    /// The change to the map also dooms any proposal of an earlier attempt.
    fn begin_attempt(self: &Arc<Self>) -> Result<Option<Arc<Layout>>> {
        if self.cluster.layout().departure().is_none() {
            return Ok(None);
        }
        let (duty, before) = (&mut *self.duty.lock(), self.cluster.layout());
        let target = before.departure().and_then(|transfer| before.map.shard(&transfer.to));
        if !before.is_primary || target.is_none_or(|it| !before.live.contains(&it.primary.id)) {
            return Ok(None);
        }
        let number =
            |map: &mut Map| map.transfer.iter_mut().for_each(|it| it.attempt = map.version);
        self.propose(duty, None, number).map_err(Error::reply)?;
        let layout = self.cluster.layout();
        let is_own = layout.departure().is_some_and(|it| it.attempt == before.map.version + 1);
        Ok((is_own && layout.is_primary).then_some(layout))
    }

    fn attempt(self: &Arc<Self>, layout: &Layout) -> Result<()> {
        let Some((transfer, _)) = terms(&layout.map) else { return Ok(()) };
        let Some(target) = layout.map.shard(&transfer.to).map(|it| &it.primary.address) else {
            return Ok(());
        };
        let (first, last) = (transfer.slots.start, transfer.slots.end - 1);
        let ship = || {
            let mut shipment = Shipment::start(self, transfer, target)?;
            let (mut reported, mut chasing) = (Instant::now(), Instant::now());
            while self.is_running() && terms(&self.cluster.layout().map) == terms(&layout.map) {
                let round = shipment.round()?;
                if reported.elapsed() > BETWEEN_REPORTS {
                    reported = Instant::now();
                    let mut moving = self.moving.lock();
                    (moving.shipped, moving.trouble) = (shipment.sent(), None);
                }
                if !shipment.is_scanned() {
                    chasing = Instant::now();
                } else if round > Round::Behind || chasing.elapsed() > CHASE {
                    // Most of the waiting for the disk and for replicas is done before the pause.
                    shipment.seal()?;
                    shipment.round()?;
                    self.switch_owner(&mut shipment, layout, transfer)?;
                    chasing = Instant::now();
                }
            }
            Ok(())
        };
        ship().map_err(|error: Error| {
            Error::reply(format!("sending {first}-{last} to {target}: {error}"))
        })
    }

    /// If the target cannot be brought level within [`SOFT_PAUSE`], the slots stay for now.
    fn switch_owner(
        self: &Arc<Self>,
        shipment: &mut Shipment,
        layout: &Layout,
        transfer: &Transfer,
    ) -> Result<()> {
        let (mut duty, slots) = (self.duty.lock(), &transfer.slots);
        // A long command that outlasted the last pause would outlast this one.
        if !duty.is_informed() || !self.cluster.is_quiet() {
            drop(duty);
            self.rest(TICK);
            return Ok(());
        }
        let paused = Instant::now();
        let is_in_time = || paused.elapsed() < SOFT_PAUSE;
        let pause = |is_firm| {
            self.cluster.pause(slots.clone(), paused, is_firm);
            while is_in_time() && !self.cluster.is_quiet() {
                std::thread::sleep(MOMENT);
            }
            is_in_time()
        };
        let mut switch = || {
            let mut is_level = false;
            pause(false);
            while is_in_time() && !is_level {
                is_level = shipment.round()? == Round::Idle;
            }
            if is_level && is_in_time() {
                shipment.seal()?;
                if terms(&self.cluster.layout().map) == terms(&layout.map) && pause(true) {
                    self.propose(&mut duty, None, Map::complete_transfer).map_err(Error::reply)?;
                }
            }
            Ok(())
        };
        let outcome = switch();
        self.cluster.resume();
        drop(duty);
        if self.cluster.layout().holds(slots.start) {
            // Clients get at least as much time as was taken from them.
            self.rest(paused.elapsed().min(SOFT_PAUSE));
        } else {
            let (first, last, time) = (slots.start, slots.end - 1, paused.elapsed());
            tracing::info!("gave slots {first}-{last} away, after a pause of {time:.0?}");
        }
        outcome
    }
}
