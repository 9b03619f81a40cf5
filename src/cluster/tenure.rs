//! How long a primary can be sure that it still is one.
//!
//! A replica takes over only [`GRACE`] after it has seen that its primary has no lease. So the
//! primary is safe for a little less than that from any moment at which either held:
//!
//! - etcd had its lease;
//! - each replica that may take over had yet to see the lease gone, which it says in a *promise*.
//!
//! The second keeps a shard going while etcd is down. With no such replica it holds for ever.

use std::collections::HashMap;
use std::time::Duration;

use super::line::Line;
use super::{Complaint, Node, TICK};
use crate::state::cluster::{Address, Member, uptime};

const LEASE: Duration = Duration::from_secs(3);
const RENEWAL: Duration = Duration::from_millis(500);
pub(super) const GRACE: Duration = Duration::from_secs(3);
/// In milliseconds. The rest of [`GRACE`] allows for clocks that run at different rates.
const SAFE: u64 = 2700;
/// Promises are asked for when less than this is left of what etcd has confirmed.
const WORRYING: u64 = 1700;

struct Guarantor {
    address: Address,
    safe_until: u64,
}

#[derive(Default)]
pub(super) struct Tenure {
    pub lease: Option<String>,
    /// The lease under which the node has read the map. Another may have lapsed before it.
    informed: Option<String>,
    safe_until: u64,
    /// On a primary, its epoch and the replicas that may take over.
    guarantors: Option<(u64, HashMap<String, Guarantor>)>,
}

impl Tenure {
    fn by_lease(&self) -> u64 {
        if self.informed == self.lease { self.safe_until } else { 0 }
    }

    fn fence(&self) -> u64 {
        let by_promises = self
            .guarantors
            .as_ref()
            .map_or(0, |(_, all)| all.values().map(|it| it.safe_until).min().unwrap_or(u64::MAX));
        self.by_lease().max(by_promises)
    }

    /// Says that the node is the primary of an epoch, and who may take its place.
    pub fn lead<'m>(&mut self, epoch: u64, replicas: impl Iterator<Item = &'m Member>) {
        let known = self.guarantors.take().filter(|(old, _)| *old == epoch).unwrap_or_default().1;
        let all = replicas.filter(|it| it.is_synced).map(|Member { id, address, .. }| {
            let safe_until = known.get(id).map_or(0, |it| it.safe_until);
            (id.clone(), Guarantor { address: address.clone(), safe_until })
        });
        self.guarantors = Some((epoch, all.collect()));
    }

    pub fn resign(&mut self) {
        self.guarantors = None;
    }

    pub fn inform(&mut self, lease: &str) {
        self.informed = Some(lease.into());
    }
}

impl Node {
    pub(super) fn change_tenure(&self, change: impl FnOnce(&mut Tenure)) {
        let mut tenure = self.tenure.lock();
        change(&mut tenure);
        self.cluster.set_fence(tenure.fence());
    }

    pub(super) fn keep_lease(&self) {
        let mut complaint = Complaint::default();
        while self.is_running() {
            let outcome = complaint.note("hold a lease", self.renew());
            self.rest(if outcome.is_some() { RENEWAL } else { 2 * TICK });
        }
    }

    fn renew(&self) -> Result<(), String> {
        let (started, lease) = (uptime(), self.tenure.lock().lease.clone());
        let (id, address) = (&self.cluster.id, &self.cluster.address);
        lease.as_ref().map(|lease| self.store.etcd.renew(lease)).transpose()?;
        // A leader that has lost its quorum may still renew leases, but cannot answer this.
        let lease = match self.store.presence(id)? {
            Some(found) if Some(&found.lease) == lease.as_ref() => found.lease,
            Some(found) if found.address != *address => {
                return Err(format!(
                    "the node at {} has the same id, from the file NODE",
                    found.address
                ));
            }
            former => {
                let lease = self.store.etcd.grant(LEASE)?;
                self.store
                    .register(id, address, &lease, former.as_ref())?
                    .ok_or("the node's entry has changed")?;
                lease
            }
        };
        let mut is_new = false;
        self.change_tenure(|tenure| {
            is_new = tenure.lease.replace(lease.clone()) != Some(lease);
            tenure.safe_until = started + SAFE;
        });
        is_new.then(|| self.cluster.changed.raise());
        Ok(())
    }

    pub(super) fn gather_promises(&self) {
        let mut lines = HashMap::new();
        while self.is_running() {
            self.rest(TICK);
            let tenure = self.tenure.lock();
            let Some((epoch, all)) =
                tenure.guarantors.as_ref().filter(|_| tenure.by_lease() < uptime() + WORRYING)
            else {
                lines.clear();
                continue;
            };
            let (epoch, due) =
                (*epoch, all.iter().filter(|(_, it)| it.safe_until < uptime() + WORRYING));
            let due: Vec<_> = due.map(|(id, it)| (id.clone(), it.address.clone())).collect();
            drop(tenure);
            for (id, address) in due {
                let (started, known) = (uptime(), lines.remove(&id));
                let Ok(mut line) = known.map_or_else(|| Line::open(self, &address, RENEWAL), Ok)
                else {
                    continue;
                };
                let Ok(reply) =
                    line.ask(&["NODE", "PROMISE", &self.cluster.id, &epoch.to_string()])
                else {
                    continue;
                };
                self.change_tenure(|tenure| {
                    let all =
                        tenure.guarantors.as_mut().filter(|it| it.0 == epoch && reply == ":1");
                    if let Some(guarantor) = all.and_then(|(_, all)| all.get_mut(&id)) {
                        guarantor.safe_until = started + SAFE;
                    }
                });
                lines.insert(id, line);
            }
        }
    }
}
