//! Keys, their locks and deadlines, and the hot tier with its write-back.
//!
//! A command runs in a [`Txn`]. It locks keys as it meets them, changes them in memory, and
//! commits by appending one frame to the log. Time is cut into *epochs*. A write-back freezes
//! the current epoch, copies out what changed in it, and gives that to RocksDB in one atomic
//! step, after which the epoch is *applied*:
//!
//! ```text
//! epoch     6          7           8
//!           applied    frozen      current
//! lives in  RocksDB    memory+log  memory+log
//! ```
//!
//! Three rules make that safe. What changed stays in memory until its epoch is applied, so
//! memory and RocksDB together always show the newest state. A key's frozen changes are captured
//! before it changes again, so RocksDB holds an exact prefix of the log. And a transaction
//! commits in the epoch in which it first changed something, or not at all.

mod alarms;
mod background;
mod body;
mod budget;
mod changes;
mod durability;
mod evicted;
mod eviction;
mod janitor;
mod ledger;
mod loader;
mod map;
mod packing;
mod quota;
mod readers;
mod record;
mod recovery;
mod replacement;
mod role;
mod roster;
mod signal;
mod sweep;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tier;
mod txn;
mod victims;
mod warming;
mod write_back;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};

use parking_lot::{Condvar, Mutex};

use crate::clock::Clock;
use crate::encoding::keys::LOCAL_OBJECTS;
use crate::encoding::metadata::{Census, DATABASES};
use crate::error::Result;
use crate::storage::{Backups, Directory, Engine, Log};
pub use crate::storage::{Cursor, Direction, Figures, Level, Reach, Sorter};
pub use alarms::Due;
pub use background::Background;
use body::Body;
use budget::Budget;
use durability::Durability;
pub use durability::Fsync;
use ledger::Ledger;
pub use ledger::Pressure;
pub use loader::Loader;
pub use map::Span;
use packing::LiveThresholds;
pub use packing::{Packing, Thresholds};
pub use quota::{DiskQuota, Policy, Preference, Reclaimer, Room};
pub use replacement::{Checkpoint, Replacement};
pub use role::{Position, Role};
pub use signal::Signal;
pub use tier::Ticket;
use tier::Tier;
pub use txn::{Arrival, Key, KeyChange, KeyName, Lapse, RecordCursor, Txn};
pub use victims::Victim;
pub use warming::{Forecast, Placed};
use write_back::WriteBack;

/// Counts write-backs from 1 since the process started.
type Epoch = u32;
type ExpiryListener = dyn Fn(u8, &[u8]) + Send + Sync;

#[derive(Clone, Debug)]
pub struct Options {
    /// The budget of the whole process, in bytes.
    pub memory: usize,
    pub fsync: Fsync,
    /// The most bytes that a collection may have and stay packed in its header.
    pub packed_limit: usize,
    pub clock: Clock,
    pub is_replica: bool,
}

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Statistics {
    pub hot_tier: u64,
    pub hot_tier_limit: u64,
    pub dirty: u64,
    pub engine: Figures,
    pub frames_written: u64,
    pub frames_synced: u64,
    pub rocksdb_disk: u64,
    pub log: u64,
    pub write_backs: u64,
    pub expired_keys: u64,
    pub is_writable: bool,
}

pub struct Keyspace {
    options: Options,
    thresholds: LiveThresholds,
    /// It changes only with all the data, while no other pass is running.
    seed: AtomicU64,
    tier: Tier,
    budget: Budget,
    hand: Mutex<eviction::Hand>,
    ledger: Mutex<Ledger>,
    /// Signalled when something that waits on the ledger may go on.
    turn: Condvar,
    /// The ledger's epoch, readable without its lock.
    epoch: AtomicU32,
    applied: AtomicU32,
    next_object: AtomicU64,
    next_local_object: AtomicU64,
    write_back: Mutex<WriteBack>,
    write_back_wanted: Signal,
    /// The graveyard has new entries from this epoch on. `u64::MAX` if it has none.
    graves_from: AtomicU64,
    reaping: Mutex<()>,
    pub quota: DiskQuota,
    trash: mpsc::Sender<Box<Body>>,
    expiry_listener: OnceLock<Box<ExpiryListener>>,
    durability: Durability,
    log: Log,
    engine: Engine,
    /// Last, so that its lock outlasts RocksDB.
    directory: Directory,
}

impl Keyspace {
    /// Opens a data directory and recovers what its log holds. Nothing reaches RocksDB by itself
    /// until the [`Background`] is started.
    pub fn open(path: &Path, options: Options) -> Result<(Arc<Self>, Background)> {
        let directory = Directory::open(path)?;
        let budget = Budget::new(options.memory);
        let engine = Engine::open(&directory, budget.allowance())?;
        let metadata = recovery::recover(&directory, &engine, budget.limit())?;
        let log =
            Log::create(directory.log(), directory.backlog(), metadata.seed, metadata.sequence)?;
        let (trash, bin) = mpsc::channel();
        let keyspace = Arc::new(Self {
            thresholds: LiveThresholds::default(),
            seed: AtomicU64::new(metadata.seed),
            tier: Tier::new(metadata.empty_from(), budget.filter()),
            budget,
            hand: Mutex::default(),
            turn: Condvar::new(),
            epoch: AtomicU32::new(1),
            applied: AtomicU32::new(0),
            next_object: AtomicU64::new(metadata.next_object),
            next_local_object: AtomicU64::new(LOCAL_OBJECTS + fastrand::u64(..1 << 62)),
            write_back: Mutex::new(WriteBack::new(&metadata)),
            write_back_wanted: Signal::default(),
            graves_from: AtomicU64::new(0),
            reaping: Mutex::new(()),
            quota: DiskQuota::default(),
            trash,
            expiry_listener: OnceLock::new(),
            durability: Durability::new(metadata.sequence, options.fsync),
            ledger: Mutex::new(Ledger::new(metadata, Self::stored_lineage(&engine)?)),
            options,
            log,
            engine,
            directory,
        });
        keyspace.set_fsync(keyspace.options.fsync);
        if !keyspace.options.is_replica {
            keyspace.step_up(Role::Primary)?;
        }
        // Key counts are exact again once an interrupted sweep is finished.
        if keyspace.ledger.lock().has_loose_ends() {
            keyspace.write_back()?;
        }
        Ok((keyspace.clone(), Background::new(keyspace, bin)))
    }

    /// Whether `path` is a data directory already.
    pub fn exists(path: &Path) -> bool {
        Directory::is_used(path)
    }

    /// Whether the budget can be changed to this many bytes.
    pub fn check_memory(&self, bytes: usize) -> Result<(), String> {
        match self.budget.least_total() {
            least if bytes < least => Err(format!("a budget below {least} bytes needs a restart")),
            _ => Ok(()),
        }
    }

    /// Changes the budget. The hot tier takes the whole difference.
    pub fn set_memory(&self, bytes: usize) {
        self.budget.set_total(bytes);
    }

    /// Where files that mean nothing after a restart may be kept.
    pub fn staging(&self) -> PathBuf {
        self.directory.staging()
    }

    pub fn census(&self) -> [Census; DATABASES] {
        let ledger = self.ledger.lock();
        ledger.database_ids().map(|id| ledger.census(id))
    }

    pub fn key_count(&self) -> u64 {
        self.census().iter().map(|census| census.keys).sum::<i64>().max(0).cast_unsigned()
    }

    /// False while the log or the write-back is failing.
    pub fn is_writable(&self) -> bool {
        !self.durability.has_failed() && self.ledger.lock().stall.is_none()
    }

    pub fn levels(&self) -> Vec<Level> {
        self.engine.levels().into()
    }

    pub fn statistics(&self) -> Statistics {
        let ledger = self.ledger.lock();
        let (dirty, expired_keys) = (ledger.dirty, ledger.expired);
        drop(ledger);
        Statistics {
            hot_tier: self.budget.used() as u64,
            hot_tier_limit: self.budget.limit() as u64,
            dirty: dirty as u64,
            engine: self.engine.figures(),
            frames_written: self.log.written(),
            frames_synced: self.log.synced(),
            rocksdb_disk: self.engine.disk(),
            log: self.log.size(),
            write_backs: self.applied().into(),
            expired_keys,
            is_writable: self.is_writable(),
        }
    }

    /// Adds a backup of all that is committed to the directory at `path`, and keeps so many.
    pub fn back_up(&self, path: &Path, kept: usize) -> Result<()> {
        let mut backups = Backups::create(path)?;
        // RocksDB only ever holds a prefix of the log, so any checkpoint is one moment in history.
        self.settle()?;
        backups.add(&self.engine, kept)
    }

    /// How many commands have changed something since the server started.
    pub fn changes(&self) -> u64 {
        self.ledger.lock().commits
    }

    /// Waits out an [`Obstacle::Locked`](crate::error::Obstacle::Locked).
    pub async fn unlocked(&self, position: u64, priority: bool) -> Option<Ticket> {
        self.tier.unlocked(position, priority).await
    }

    /// Keeps a key for transactions with priority, until a matching [`Self::unreserve`].
    pub fn reserve(&self, position: u64) {
        self.tier.shard_at(position).reserved.push(position);
    }

    pub fn unreserve(&self, position: u64) {
        let mut shard = self.tier.shard_at(position);
        if let Some(index) = shard.reserved.iter().position(|&it| it == position) {
            shard.reserved.swap_remove(index);
        }
        shard.wake(position);
    }

    /// Has the sweeper report each key that it passes, with the index of its database. A key
    /// may be reported twice if a write-back fails.
    pub fn on_expiry(&self, listener: impl Fn(u8, &[u8]) + Send + Sync + 'static) {
        self.expiry_listener.get_or_init(|| Box::new(listener));
    }

    /// Seeds the hashes of keys and members, and the log's checksums.
    #[inline]
    pub fn seed(&self) -> u64 {
        self.seed.load(Ordering::Relaxed)
    }

    #[inline]
    fn epoch(&self) -> Epoch {
        self.epoch.load(Ordering::Acquire)
    }

    /// The newest epoch that RocksDB holds.
    #[inline]
    fn applied(&self) -> Epoch {
        self.applied.load(Ordering::Acquire)
    }

    /// Frees a large body on another thread, so that deleting a key takes constant time.
    fn dispose(&self, body: Box<Body>) {
        if body.memory() > 64 << 10 {
            // With no thread left to take it, it is dropped here.
            self.trash.send(body).ok();
        }
    }
}
