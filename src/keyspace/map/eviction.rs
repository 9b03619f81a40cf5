//! Giving memory back: a clock hand goes round the runs, and whatever was not used since its
//! last visit goes.

use super::Map;
use super::run::{REFERENCED, Run, TOMBSTONE};
use crate::keyspace::Epoch;
use crate::keyspace::budget::Budget;
use crate::keyspace::eviction::Quota;

impl Map {
    /// Moves the hand on until the quota is spent. Returns true if it reached the end instead.
    pub fn evict(&mut self, applied: Epoch, quota: &mut Quota, budget: &Budget) -> bool {
        self.departed.review();
        let mut at = self.runs.locate(&self.hand);
        loop {
            let before = self.runs.memory();
            quota.step(1 + self.runs.get(at).len() / 4);
            self.runs.edit(at, |run| thin(run, applied, |lead| self.departed.add(lead, budget)));
            let merged = self.merge(at);
            quota.free(before.saturating_sub(self.runs.memory()));
            let Some(next) = self.runs.next(merged) else {
                self.hand.clear();
                return true;
            };
            at = next;
            if quota.is_spent() {
                self.hand = (*self.runs.get(at).fence).into();
                return false;
            }
        }
    }
}

fn thin(run: &mut Run, applied: Epoch, mut depart: impl FnMut(u64)) {
    if run.complete && (std::mem::take(&mut run.referenced) || run.pinned > applied) {
        return;
    }
    let before = run.len();
    run.retain(|lead, flags, epoch| {
        let stays = *flags & REFERENCED != 0 || epoch > applied;
        *flags &= !REFERENCED;
        if !stays && *flags & TOMBSTONE == 0 {
            depart(lead);
        }
        stays
    });
    run.complete &= run.len() == before && before > 0;
}
