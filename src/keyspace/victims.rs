//! Choosing the keys to evict when the disk is at its limit.
//!
//! The disk records no uses, so all that is known of a key's heat is in its slot, and a key
//! without one is colder than any other. One pass over the candidates samples their ranks, and a
//! second evicts those below the right quantile. Memory is bounded, and ties fall at random.

use std::ops::ControlFlow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Direction, Keyspace, Policy, Preference};
use crate::encoding::header::{Header, Remains};
use crate::encoding::keys::{self, Area, DatabaseId, KeyBuffer, Object};
use crate::error::{Error, Result};

const SAMPLE: usize = 8192;
/// The bytes of names that are read in one step. No scan is open while keys are deleted.
const STEP: usize = 64 << 10;

/// Lower goes first.
type Rank = (u64, u64);

#[derive(Clone, Copy)]
pub struct Victim<'a> {
    pub database: u8,
    pub name: &'a [u8],
    /// It is to be spared if it no longer has a deadline.
    pub must_expire: bool,
}

struct Candidate {
    database: DatabaseId,
    name: KeyBuffer,
    deadline: u64,
    object: Option<u64>,
}

impl Keyspace {
    /// Evicts `count` of the keys that RocksDB holds, or fewer if their objects come to `bytes`.
    /// Returns how many went.
    pub(super) fn evict_coldest(
        &self,
        policy: Policy,
        count: u64,
        bytes: u64,
        mut evict: impl FnMut(Victim) -> Result<bool>,
    ) -> Result<u64> {
        let (areas, preference): (&[_], _) = match policy {
            Policy::NoEviction => return Ok(0),
            Policy::AllKeys(preference) => (&[Area::Headers], preference),
            Policy::Volatile(preference) => (&[Area::Deadlines, Area::LateDeadlines], preference),
        };
        let (salt, must_expire) = (fastrand::u64(..), matches!(policy, Policy::Volatile(_)));
        let rank = |it: &Candidate| (self.heat(it, preference), xxh3_64_with_seed(&it.name, salt));

        let (mut sample, mut seen) = (Vec::<Rank>::new(), 0);
        self.each_candidate(areas, |_, candidate| {
            seen += 1;
            if sample.len() < SAMPLE {
                sample.push(rank(candidate));
            } else if let Some(place) = sample.get_mut(fastrand::usize(..seen)) {
                *place = rank(candidate);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        sample.sort_unstable();
        let quantile = (count as usize * sample.len()).div_ceil(seen.max(1)).max(1) - 1;
        let highest = sample.get(quantile).copied().unwrap_or((u64::MAX, u64::MAX));

        let (mut evicted, mut freed) = (0, 0);
        self.each_candidate(areas, |database, candidate| {
            if rank(candidate) <= highest
                && evict(Victim { database, name: &candidate.name, must_expire })?
            {
                evicted += 1;
                let object = candidate.object.map(|id| Object { database: candidate.database, id });
                freed += object.map_or(0, |object| self.engine.size_of(&object.prefix()));
            }
            let is_done = evicted >= count || freed >= bytes;
            Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(evicted)
    }

    fn heat(&self, candidate: &Candidate, preference: Preference) -> u64 {
        let slot = || {
            let position = keys::position(self.seed(), &candidate.name);
            let shard = self.tier.shard_at(position);
            let mut slots = shard.at(position);
            let slot = slots.find(|slot| slot.record.is(candidate.database, &candidate.name));
            slot.map_or_default(|it| [it.touched, it.referenced.into(), it.epoch].map(u64::from))
        };
        match preference {
            Preference::Random => 0,
            Preference::SoonestToExpire => candidate.deadline,
            Preference::LeastRecentlyModified => slot()[2],
            Preference::LeastRecentlyUsed => {
                let [touched, reused, _] = slot();
                // Times are in whole seconds, so a use in the last one may be a moment ago.
                (touched + 2 * reused) << 1 | (1 - reused)
            }
            Preference::LeastFrequentlyUsed => {
                let [touched, reused, _] = slot();
                reused << 32 | touched
            }
        }
    }

    /// Passes each with the index of its database.
    fn each_candidate(
        &self,
        areas: &[Area],
        mut visit: impl FnMut(u8, &Candidate) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let databases = self.ledger.lock().database_ids();
        for (index, database) in (0..).zip(databases) {
            for &area in areas {
                let mut next = Some(KeyBuffer::new());
                while let Some(start) = next {
                    let mut step = Vec::new();
                    next = self.read_candidates(database, area, &start, &mut step)?;
                    for candidate in &step {
                        if visit(index, candidate)?.is_break() {
                            return Ok(());
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns where the next step starts.
    fn read_candidates(
        &self,
        database: DatabaseId,
        area: Area,
        start: &[u8],
        step: &mut Vec<Candidate>,
    ) -> Result<Option<KeyBuffer>> {
        let (prefix, now) = (keys::area(database, area), self.options.clock.now());
        let (mut size, mut next) = (0, None);
        self.engine.scan(&prefix, (start, None), Direction::Forward, |suffix, value| {
            if size > STEP {
                next = Some(suffix.into());
                return Ok(ControlFlow::Break(()));
            }
            size += suffix.len();
            let damaged = || Error::damaged("key");
            let (number, name) = keys::split_number(suffix).ok_or_else(damaged)?;
            let (deadline, object) = if area == Area::Headers {
                let (header, _) = Header::decode(value).ok_or_else(damaged)?;
                (header.deadline.map_or(u64::MAX, |it| it.time), header.object)
            } else {
                (number, Remains::decode(value).ok_or_else(damaged)?.object)
            };
            if deadline >= now {
                step.push(Candidate { database, name: name.into(), deadline, object });
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(next)
    }
}
