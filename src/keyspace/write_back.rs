//! Moving one epoch from memory into RocksDB.

use std::iter::Peekable;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::body::Section;
use super::changes::{Change, overlay};
use super::ledger::Freeze;
use super::sweep::Sweep;
use super::tier::{Frozen, FrozenHeader, SHARDS, hash};
use super::{Epoch, Keyspace, Pressure, Role};
use crate::courtesy;
use crate::encoding::keys::{self, Area, DatabaseId, KeyBuffer, SYSTEM};
use crate::encoding::metadata::{self, Metadata};
use crate::error::Result;
use crate::storage::Sink;

/// An epoch that reaches no limit of size lasts for some time between these: the longer that
/// write-backs take, the more it pays to have few.
const SHORTEST_EPOCH: Duration = Duration::from_secs(5);
const LONGEST_EPOCH: Duration = Duration::from_secs(30);
/// The memtable is flushed when it keeps this much log alive.
const UNFLUSHED_LOG: u64 = 64 << 20;

/// An epoch on its way to RocksDB.
struct Work {
    freeze: Freeze,
    frozen: Frozen,
    sweep: Sweep,
}

pub(super) struct WriteBack {
    /// An epoch that could not be written. It is tried again before any other.
    unfinished: Option<Work>,
    /// The newest frame that RocksDB holds.
    sequence: u64,
    /// How far the sweep that RocksDB holds has come.
    swept: u64,
    /// The index in RocksDB has no deadline from `swept` up to here.
    clear_until: u64,
    finished: Instant,
    took: Duration,
    /// No write-back starts only for the sake of deadlines before this.
    next_sweep: Instant,
}

impl WriteBack {
    pub fn new(metadata: &Metadata) -> Self {
        let (sequence, swept, finished) = (metadata.sequence, metadata.swept, Instant::now());
        Self {
            unfinished: None,
            sequence,
            swept,
            clear_until: swept,
            finished,
            took: Duration::ZERO,
            next_sweep: finished,
        }
    }
}

impl Keyspace {
    /// Gives RocksDB everything that is committed.
    pub fn write_back(&self) -> Result<()> {
        let mut state = self.write_back.lock();
        if state.unfinished.is_some() {
            self.advance(&mut state)?;
        }
        self.advance(&mut state)
    }

    /// Runs a write-back if there is reason to.
    pub(super) fn tend_write_back(&self) -> Result<()> {
        let mut state = self.write_back.lock();
        self.log.prune()?;
        let (rested, ledger) = (state.finished.elapsed(), self.ledger.lock());
        let is_primary = ledger.role == Role::Primary;
        let now = if is_primary { self.options.clock.now() } else { ledger.metadata.watermark };
        let (logged, next_deadline) = (ledger.logged, ledger.next_deadline);
        let pressed = ledger.pressure(&self.budget) >= Pressure::Due;
        drop(ledger);
        // RocksDB can take what the log cannot, and that gives the log's space back.
        let failing = state.unfinished.is_some()
            || self.engine.is_broken()
            || self.log.is_in_doubt()
            || (logged > 0 && self.durability.has_failed());
        if self.quota.is_much(self.log.size()) {
            return self.settle_with(&mut state).map(drop);
        }
        let is_old = rested > (state.took * 20).clamp(SHORTEST_EPOCH, LONGEST_EPOCH);
        if pressed || failing || (logged > 0 && is_old) {
            return self.advance(&mut state);
        }
        if Instant::now() >= state.next_sweep {
            if next_deadline < now || self.has_deadline_in(state.clear_until..now)? {
                self.advance(&mut state)?;
                // Sweeps alone may take a tenth of the time.
                state.next_sweep = state.finished + state.took * 10;
                return Ok(());
            }
            state.clear_until = state.clear_until.max(now);
        }
        if logged == 0 && rested > SHORTEST_EPOCH && self.log.size() > 1 << 20 {
            self.make_flushed(&state)
        } else {
            Ok(())
        }
    }

    /// Leaves all that is committed in RocksDB's tables and none of it in the log. Returns the
    /// number of the last frame.
    pub fn settle(&self) -> Result<u64> {
        self.settle_with(&mut self.write_back.lock())
    }

    pub(super) fn settle_with(&self, state: &mut WriteBack) -> Result<u64> {
        if state.unfinished.is_some() {
            self.advance(state)?;
        }
        self.log.seal();
        self.advance(state)?;
        self.make_flushed(state).map(|()| state.sequence)
    }

    /// Makes all that RocksDB holds durable there, so that the log before it can go.
    pub(super) fn flush(&self) -> Result<()> {
        self.make_flushed(&self.write_back.lock())
    }

    fn make_flushed(&self, state: &WriteBack) -> Result<()> {
        self.engine.flush()?;
        self.engine.release_expired(state.swept);
        Ok(self.log.trim(state.sequence)?)
    }

    fn advance(&self, state: &mut WriteBack) -> Result<()> {
        let started = Instant::now();
        let mut work = state.unfinished.take().unwrap_or_else(|| {
            let mut freeze = self.freeze();
            let frozen = self.collect(freeze.epoch);
            freeze.loose.settle();
            Work { freeze, frozen, sweep: Sweep::default() }
        });
        let durable = match self.apply(&mut work) {
            Ok(durable) => durable,
            Err(error) => {
                state.unfinished = Some(work);
                self.ledger.lock().stall = Some(error.clone());
                return Err(error);
            }
        };
        let Metadata { sequence, swept, .. } = work.freeze.metadata;
        (state.sequence, state.swept, state.clear_until) = (sequence, swept, swept);
        self.retire(work);
        (state.finished, state.took) = (Instant::now(), started.elapsed());
        if durable || self.log.size() > UNFLUSHED_LOG { self.make_flushed(state) } else { Ok(()) }
    }

    /// Captures every key that changed in `epoch`, waiting for those that are locked.
    fn collect(&self, epoch: Epoch) -> Frozen {
        let mut frozen = Frozen::default();
        let mut busy = Vec::new();
        for index in 0..SHARDS {
            let positions = self.tier.shard(index).dirty[epoch as usize % 2].clone();
            for positions in positions.chunks(128) {
                self.capture(positions, epoch, &mut frozen, &mut busy);
                courtesy::steps(positions.len());
            }
        }
        while !busy.is_empty() {
            for position in std::mem::take(&mut busy) {
                self.capture(&[position], epoch, &mut frozen, &mut busy);
            }
            std::thread::sleep(Duration::from_micros(if busy.is_empty() { 0 } else { 100 }));
        }
        for index in 0..SHARDS {
            let Frozen { headers, sections } = std::mem::take(&mut self.tier.shard(index).frozen);
            frozen.headers.extend(headers);
            frozen.sections.extend(sections);
        }
        courtesy::sort(&mut frozen.headers, |a, b| {
            let by_position = (a.database, a.position).cmp(&(b.database, b.position));
            by_position.then_with(|| a.record.name().cmp(b.record.name()))
        });
        frozen.sections.sort_unstable_by_key(|section| (section.object, section.space));
        frozen.sections.iter_mut().for_each(|section| section.changes.deletes.sort());
        frozen
    }

    /// Captures the keys at some positions of one shard.
    fn capture(&self, positions: &[u64], epoch: Epoch, frozen: &mut Frozen, busy: &mut Vec<u64>) {
        let mut shard = self.tier.shard_at(positions[0]);
        for &position in positions {
            while let Some(slot) = shard.slots.find_mut(hash(position), |slot| {
                slot.position == position && slot.pending && slot.epoch == epoch
            }) {
                if slot.locked {
                    busy.push(position);
                    break;
                }
                let header = slot.capture();
                if let Some(mut body) = slot.body.take() {
                    // Copying may take a while, so it locks the key and not the shard.
                    slot.locked = true;
                    drop(shard);
                    let sections = self.capture_body(&mut body);
                    frozen.sections.extend(sections);
                    shard = self.tier.shard_at(position);
                    let slot = shard.held(position, &header.record);
                    (slot.body, slot.locked) = (Some(body), false);
                    shard.wake(position);
                }
                frozen.headers.push(header);
            }
        }
    }

    /// The copies count against the budget until they are written.
    pub(super) fn capture_body(&self, body: &mut super::Body) -> Vec<Section> {
        let before = body.memory();
        let sections = body.capture();
        let copies: usize = sections.iter().map(Section::size).sum();
        self.budget.charge((copies + body.memory()) as isize - before as isize);
        sections
    }

    /// Writes an epoch, and says whether that made it durable in RocksDB.
    fn apply(&self, work: &mut Work) -> Result<bool> {
        let is_logged = self.sync_log().is_ok();
        self.engine.mend()?;
        if work.freeze.metadata.swept < work.freeze.until {
            work.sweep = self.sweep(&mut work.freeze)?;
        }
        let Work { freeze: Freeze { metadata, loose, .. }, frozen, .. } = work;
        loose.push(&keys::area(SYSTEM, Area::Metadata), Some(&metadata::encode(metadata)));
        loose.sort();
        let mut databases = vec![SYSTEM];
        databases.extend(metadata.databases.map(|database| database.id));
        databases.sort_unstable();

        let sections: usize = frozen.sections.iter().map(Section::size).sum();
        let total = loose.size() + size_of_headers(&frozen.headers) + sections;
        if total > self.budget.dirty_limit() / 3 {
            self.wait_for_compaction();
        }
        let mut output =
            Output { sink: Sink::new(&self.engine, total), loose: loose.iter().peekable() };
        for database in databases {
            output.headers(database, &frozen.headers)?;
            for section in frozen.sections.iter().filter(|it| it.object.database == database) {
                output.section(section)?;
            }
        }
        output.loose_before(None)?;
        match output.sink.finish()? {
            false if !is_logged => self.engine.flush().map(|()| true),
            durable => Ok(durable),
        }
    }

    /// Waiting here slows writers gradually, where a stall inside RocksDB would stop them.
    fn wait_for_compaction(&self) {
        let started = Instant::now();
        while started.elapsed() < self.engine.pause() {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Lets go of an epoch that RocksDB now holds.
    fn retire(&self, Work { freeze, frozen, sweep }: Work) {
        let epoch = freeze.epoch;
        let mut ledger = self.ledger.lock();
        sweep.settle(&mut ledger.metadata);
        ledger.expired += sweep.keys();
        ledger.foreseen.clear();
        ledger.stall = None;
        for section in &frozen.sections {
            if let Some(database) = ledger.metadata.database(section.object.database) {
                database.dead_objects += section.changes.dead as u64;
            }
        }
        drop(ledger);
        self.applied.store(epoch, Ordering::Release);

        let graveyard = keys::area(SYSTEM, Area::Graveyard);
        if freeze.loose.between(&graveyard, &keys::prefix_end(&graveyard)).next().is_some() {
            self.graves_from.fetch_min(epoch.into(), Ordering::AcqRel);
        }
        self.tier.cleanse(epoch);
        let mut freed = frozen.sections.iter().map(Section::size).sum();
        for header in frozen.headers.iter().filter(|header| header.record.is_absent()) {
            let slot = self.tier.shard_at(header.position).remove(header.position, |slot| {
                !slot.locked && slot.epoch == epoch && slot.record.is_absent()
            });
            freed += slot.map_or(0, |slot| slot.memory());
        }
        self.budget.release(freed);
    }
}

fn size_of_headers(headers: &[FrozenHeader]) -> usize {
    headers.iter().map(|header| header.size as usize).sum()
}

/// Feeds a sink in key order, with the loose records in their places among the rest.
struct Output<'a, Loose: Iterator> {
    sink: Sink<'a>,
    loose: Peekable<Loose>,
}

impl<'a, Loose: Iterator<Item = Change<'a>>> Output<'_, Loose> {
    fn loose_before(&mut self, end: Option<&[u8]>) -> Result<()> {
        let wanted = |(key, _): &Change| end.is_none_or(|end| *key < end);
        while let Some((key, value)) = self.loose.next_if(wanted) {
            self.sink.set(key, value)?;
        }
        Ok(())
    }

    fn headers(&mut self, database: DatabaseId, all: &[FrozenHeader]) -> Result<()> {
        let first = all.partition_point(|header| header.database < database);
        let headers = &all[first..all.partition_point(|header| header.database <= database)];
        let mut key = keys::area(database, Area::Headers);
        self.loose_before(Some(&key))?;
        self.sink.section(size_of_headers(headers))?;
        for (index, FrozenHeader { position, record, fresh, .. }) in headers.iter().enumerate() {
            headers.get(index + 8).inspect(|later| later.record.prefetch());
            if !(*fresh && record.is_absent()) {
                key.truncate(keys::AREA_PREFIX);
                key.extend_from_slice_copy(&position.to_be_bytes());
                key.extend_from_slice_copy(record.name());
                self.sink.set(&key, Some(record.value()).filter(|value| !value.is_empty()))?;
            }
        }
        Ok(())
    }

    fn section(&mut self, section: &Section) -> Result<()> {
        let mut key: KeyBuffer = section.object.member(section.space as u8, b"");
        let prefix = key.len();
        self.sink.section(section.size())?;
        for (member, value) in overlay(section.changes.deletes.iter(), section.changes.puts.iter())
        {
            key.truncate(prefix);
            key.extend_from_slice_copy(member);
            self.sink.set(&key, value)?;
        }
        Ok(())
    }
}
