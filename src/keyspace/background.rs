//! The threads that work behind the commands, and how they stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::quota::Gauge;
use super::{Body, Keyspace};
use crate::courtesy;
use crate::error::Result;
use crate::process::{self, resident_size};

const TICK: Duration = Duration::from_millis(100);
/// How long a thread rests after an error.
const RETRY: Duration = Duration::from_secs(1);
/// Compaction is asked for only while fewer commits than this arrive in a second.
const QUIET_COMMITS: u64 = 2000;
/// Above this percentage of the budget, the resident size is watched closely.
const TIGHT: usize = 80;
/// Above this one, the allocator must return its free pages at once.
const BLOATED: usize = 102;

pub struct Background {
    keyspace: Arc<Keyspace>,
    bin: Option<mpsc::Receiver<Box<Body>>>,
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Background {
    pub(super) fn new(keyspace: Arc<Keyspace>, bin: mpsc::Receiver<Box<Body>>) -> Self {
        Self { keyspace, bin: Some(bin), stopping: Arc::default(), threads: Vec::new() }
    }

    pub fn start(&mut self) -> Result<()> {
        let Some(bin) = self.bin.take() else { return Ok(()) };
        self.repeat("log-sync", |keyspace| {
            keyspace.tend_log();
            Ok(())
        })?;
        self.repeat("write-back", |keyspace| {
            keyspace.write_back_wanted.wait(TICK);
            keyspace.tend_write_back()
        })?;
        self.repeat("memory", move |keyspace| {
            keyspace.watch_memory(&bin);
            while let freed @ 1.. = keyspace.make_room() {
                courtesy::step_over(freed);
            }
            Ok(())
        })?;
        let mut gauge = Gauge::default();
        self.repeat("disk", move |keyspace| {
            thread::park_timeout(if keyspace.quota.limit() == 0 { TICK } else { TICK / 10 });
            keyspace.gauge(&mut gauge);
            Ok(())
        })?;
        let (stopping, mut seen) = (self.stopping.clone(), (Instant::now(), 0));
        self.repeat("janitor", move |keyspace| {
            thread::park_timeout(TICK);
            keyspace.reap(|| stopping.load(Ordering::Relaxed))?;
            if seen.0.elapsed() < Duration::from_secs(1) {
                return Ok(());
            }
            if keyspace.log.written() - seen.1 < QUIET_COMMITS {
                keyspace.collect_garbage()?;
            }
            seen = (Instant::now(), keyspace.log.written());
            Ok(())
        })
    }

    /// Calls `round` again and again on a thread of its own, until the server stops.
    pub fn repeat(
        &mut self,
        name: &'static str,
        mut round: impl FnMut(&Arc<Keyspace>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (keyspace, stopping) = (self.keyspace.clone(), self.stopping.clone());
        self.threads.push(thread::Builder::new().name(name.into()).spawn(move || {
            while !stopping.load(Ordering::Relaxed) {
                if let Err(error) = round(&keyspace)
                    && !stopping.load(Ordering::Relaxed)
                {
                    tracing::error!("{name} failed and will try again: {error}");
                    thread::park_timeout(RETRY);
                }
            }
        })?);
        Ok(())
    }

    /// Leaves everything in RocksDB and nothing in the log. No command may be running.
    pub fn stop(self) -> Result<()> {
        self.stopping.store(true, Ordering::Relaxed);
        self.keyspace.write_back()?;
        self.keyspace.flush()
    }
}

impl Keyspace {
    /// Frees what arrives in `bin` for half a tick, and steers the budget. Eviction after a
    /// write-back can free a sixth of all memory at once, which the allocator would hold on to.
    fn watch_memory(&self, bin: &mpsc::Receiver<Box<Body>>) {
        let (until, mut resident) = (Instant::now() + TICK / 2, resident_size());
        resident.inspect(|&resident| self.budget.steer(resident));
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            let is_tight = resident.is_some_and(|it| self.budget.percent(it) > TIGHT);
            drop(bin.recv_timeout(if is_tight { left.min(TICK / 10) } else { left }));
            resident = is_tight.then(resident_size).flatten();
            if resident.is_some_and(|it| self.budget.percent(it) > BLOATED) {
                process::purge();
            }
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.keyspace.write_back_wanted.raise();
        self.keyspace.durability.wanted.raise();
        self.keyspace.engine.stop();
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            thread.join().ok();
        }
    }
}
