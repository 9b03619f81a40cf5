use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};

use super::*;
use crate::keyspace::budget::Budget;
use crate::keyspace::changes::overlay;
use crate::keyspace::eviction::Quota;
use crate::storage::Direction;

type Records = BTreeMap<Vec<u8>, Vec<u8>>;

/// A map over a pretend disk, beside a plain model of what it should show.
struct Rig {
    map: Map,
    disk: Records,
    model: Records,
    epoch: Epoch,
    frozen: Option<Capture>,
    random: fastrand::Rng,
}

fn within<'a>(records: &'a Records, span: Span, direction: Direction) -> Vec<(&'a [u8], &'a [u8])> {
    let bounds = (Bound::Included(span.start), span.end.map_or(Bound::Unbounded, Bound::Excluded));
    let found = records.range::<[u8], _>(bounds).map(|(key, value)| (&key[..], &value[..]));
    if direction == Direction::Forward { found.collect() } else { found.rev().collect() }
}

impl Rig {
    fn key(&mut self) -> Vec<u8> {
        let number = self.random.u16(..1500);
        let padding = ["", "", "short", "same lead", "same lead, and the same after it"];
        format!("{}{number}", padding[usize::from(number) % padding.len()]).into()
    }

    fn resolve(&mut self, key: &[u8]) -> Place {
        let place = self.map.locate(key);
        if !self.map.knows(place, key) {
            self.map.cache(place, key, self.disk.get(key).map(Vec::as_slice));
        }
        let place = self.map.locate(key);
        assert_eq!(self.map.value(place), self.model.get(key).map(Vec::as_slice));
        place
    }

    fn write(&mut self, deletes: u8) {
        let key = self.key();
        let place = if self.random.bool() { self.resolve(&key) } else { self.map.locate(&key) };
        let longest = if self.random.u8(..) == 0 { 20_000 } else { 200 };
        let value = vec![self.random.u8(..); self.random.usize(..longest)];
        match self.model.get_mut(&key) {
            Some(old) if self.random.u8(..10) < deletes => {
                self.map.remove(place, &key, old.len(), self.epoch);
                self.model.remove(&key);
            }
            Some(old) if place.index.is_ok() && self.random.bool() => {
                let range = old.len() / 3..old.len() / 2;
                self.map.splice(place, range.clone(), &value, self.epoch);
                old.splice(range, value);
            }
            None if self.random.u8(..10) < deletes => {}
            old => {
                self.map.put(place, &key, &value, old.is_none(), self.epoch);
                self.model.insert(key, value);
            }
        }
    }

    fn scan(&mut self) {
        let mut ends = [self.key(), self.key()];
        ends.sort();
        let span = Span { start: &ends[0], end: self.random.bool().then_some(&ends[1]) };
        let direction = [Direction::Forward, Direction::Backward][self.random.usize(..2)];
        let (skip, wanted) = (self.random.usize(..100), self.random.usize(1..100));
        let seen = loop {
            let mut seen = Vec::new();
            let mut visit = |key: &[u8], value: &[u8]| {
                seen.push((key.to_vec(), value.to_vec()));
                Ok(if seen.len() < wanted {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            };
            let progress = self.map.scan(span, direction, &mut (skip as u64), &mut visit).unwrap();
            let Progress::Gap(gap) = progress else { break seen };
            let mut stored = Changes::default();
            for (key, value) in within(&self.disk, gap.span(), Direction::Forward) {
                stored.push(key, Some(value));
            }
            self.map.fill(gap.span(), &stored);
        };
        let expected = within(&self.model, span, direction).into_iter().skip(skip).take(wanted);
        assert!(seen.iter().map(|(key, value)| (&key[..], &value[..])).eq(expected));
    }

    /// Freezes an epoch, or applies the frozen one.
    fn write_back(&mut self) {
        let Some(mut capture) = self.frozen.take() else {
            self.frozen = Some(self.map.capture(self.epoch));
            self.epoch += 1;
            return;
        };
        capture.deletes.sort();
        for (key, value) in overlay(capture.deletes.iter(), capture.puts.iter()) {
            match value {
                Some(value) => self.disk.insert(key.into(), value.into()),
                None => self.disk.remove(key),
            };
        }
    }
}

#[test]
fn a_map_shows_the_same_records_whatever_is_in_memory() {
    let budget = Budget::new(1 << 20);
    for seed in 0..12 {
        let mut rig = Rig {
            map: Map::new(Space::Members, seed % 2 == 0),
            disk: Records::new(),
            model: Records::new(),
            epoch: 1,
            frozen: None,
            random: fastrand::Rng::with_seed(seed),
        };
        for step in 0..8000 {
            let applied = rig.epoch - 1 - Epoch::from(rig.frozen.is_some());
            match rig.random.u8(..100) {
                0 => rig.write_back(),
                1..3 => _ = rig.map.evict(applied, &mut Quota::new(20_000), &budget),
                3..6 => rig.scan(),
                _ => rig.write(if step / 2000 == 2 { 10 } else { 2 }),
            }
        }
        for _ in 0..4 - usize::from(rig.frozen.is_some()) {
            rig.write_back();
        }
        assert!(rig.disk == rig.model, "seed {seed}");
        for _ in 0..4 {
            rig.map.evict(rig.epoch, &mut Quota::new(usize::MAX), &budget);
        }
        assert_eq!(rig.map.memory(), Map::new(Space::Members, false).memory());
    }
}
