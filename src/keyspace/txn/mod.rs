//! A transaction: what one command holds and has changed.
//!
//! A connection keeps one [`Txn`] and uses it over and over:
//!
//! ```text
//! enter   run(command)  run(command) ...   leave        one pass over a batch of commands
//! ```
//!
//! Keys are locked as a command meets them, and a busy key undoes the command rather than make
//! it wait, so there are no deadlocks. A key's header is changed on a copy. Its records are
//! changed in place, with a journal to undo them.
//!
//! A pass with [`Reach::Memory`] runs on an event thread: its commands give up when they would
//! read a file or run long, and when the epoch ends under them. A pass with [`Reach::Disk`] may
//! take its time, and pins the epoch while it has uncommitted changes.

mod atomic;
mod commit;
mod databases;
mod errands;
mod fields;
mod graft;
mod keys;
mod locks;
mod long;
mod mirror;
mod outcome;
mod records;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use super::body::Body;
use super::changes::Changes;
use super::ledger::Ledger;
use super::record::Record;
use super::{Epoch, Keyspace, Packing, Placed, Pressure, Reach, Role, Ticket};
use crate::courtesy;
use crate::encoding::header::Header;
use crate::encoding::keys::{DatabaseId, ObjectId, Space};
use crate::encoding::metadata::DATABASES;
use crate::error::{Error, Obstacle, Result};
pub(super) use commit::census;
use errands::Errands;
pub use fields::Lapse;
pub use graft::RecordCursor;
pub use outcome::{Arrival, KeyChange, KeyName};

/// The work that a command may do on an event thread, in units of about 100 ns.
const ALLOWANCE: usize = 10_000;
/// The largest payload buffer that is kept for the next command.
const KEPT_BYTES: usize = 16 << 10;

/// The bytes that each buffer keeps between passes, since there may be thousands of clients.
const IDLE_BYTES: usize = 1 << 10;

/// A key that the transaction holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(usize);

enum Payload {
    /// As in the committed record, where it starts at this offset of the value.
    Committed(usize),
    Edited(Vec<u8>),
}

struct Held {
    position: u64,
    database: DatabaseId,
    /// The index under which the command knows that database.
    index: u8,
    /// The key as last committed.
    record: Record,
    /// The header of `record`, unless there is none or the sweeper has passed it.
    committed: Option<Header>,
    header: Option<Header>,
    payload: Payload,
    /// Indexes into `bodies`: as last committed, and now.
    committed_body: Option<usize>,
    body: Option<usize>,
    /// The epoch of changes that the slot has yet to have captured.
    pending: Option<Epoch>,
    touched: u32,
    touch: bool,
    /// The header, the payload or a record has changed.
    changed: bool,
    /// The value was replaced, so a patch would be no shorter than the whole.
    replaced: bool,
    /// The deadline of a key that was found behind the watermark.
    lapsed: Option<u64>,
    /// It was found expired, and the sweeper will not report that.
    expired: bool,
    /// Fields of it were found expired.
    lapse: Option<Lapse>,
    /// It was there when it was locked.
    existed: bool,
    /// A change to it has been committed.
    published: bool,
    /// Clients that wait for it should look again.
    signalled: bool,
    /// How its value got here, until that has been reported.
    arrival: Option<Arrival>,
    /// It was given a value, even if that has gone again.
    arrived: bool,
    scratch: bool,
    /// False for a scratch key until its first checkpoint.
    has_slot: bool,
    /// It was locked without being read, so until it is published its record is only a stand-in.
    unread: bool,
}

/// What the log says of an object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// Nothing yet: this transaction made it.
    New,
    Unpublished,
    Published,
    /// It is buried, or the sweeper's to bury.
    Dead,
}

struct Loan {
    body: Box<Body>,
    standing: Standing,
    /// It had changes from this epoch before the transaction made any.
    was_changed: bool,
    /// The body's memory and dirty bytes when they were last accounted for.
    memory: usize,
    dirty: usize,
}

/// How to take back one change to a record. The old bytes are in the journal.
struct Undo {
    body: usize,
    space: Space,
    /// For a splice, where the new bytes lie.
    range: Option<std::ops::Range<usize>>,
}

pub struct Txn {
    keyspace: Arc<Keyspace>,

    /// When the pass began, if one is running.
    pass: Option<u64>,
    reach: Reach,
    exclusive: bool,
    /// The log was failing when the pass began.
    degraded: bool,
    role: Role,
    /// It runs the commands of the Redis that the server is migrating from.
    pub is_migration: bool,
    /// How far Redis's stream will be applied, to be logged with the command's changes.
    pub bookmark: Vec<u8>,
    /// It may lock reserved keys.
    pub priority: bool,
    /// How often a key was locked and found absent, and how often present.
    pub lookups: [u64; 2],
    /// RocksDB has been asked for something since this was cleared.
    pub went_cold: bool,
    /// A name that the next command is likely to lock, in a buffer that outlasts the command.
    pub expected: Option<Placed>,
    /// Its owner calls [`Self::run_errand`] when there is one.
    pub runs_errands: bool,
    errands: Option<Box<Errands>>,
    /// The command has done nothing that an event thread would not, and can be undone for an errand.
    may_start_over: bool,
    /// It is given up when the pass ends, or turns to anything slow.
    pub ticket: Option<Ticket>,
    /// A command that runs again draws the same numbers, or it would favour what is in memory.
    pub dice: fastrand::Rng,
    first_throw: u64,
    /// How many times in a row it has failed to get the server to itself.
    rebuffs: u32,
    epoch: Epoch,
    watermark: u64,
    databases: [DatabaseId; DATABASES],
    /// Memory that the hot tier has gained, but that its budget has not been told of.
    growth: isize,
    /// Memory that the command uses outside the hot tier, and that counts against its budget.
    borrowed: usize,

    database: u8,
    /// Zero until it is asked for.
    now: Cell<u64>,
    allowance: usize,
    /// The command has used up its first allowance.
    is_long: bool,
    /// The records that the command has asked RocksDB for.
    fetches: usize,
    /// The work that the pass's commands have done.
    spent: usize,
    pinned: bool,
    /// The command runs other commands, and must commit all of them at once.
    atomic: bool,
    /// It is atomic and has changed a real key, so it can no longer commit slices.
    holds_back: bool,
    /// The databases that the command has flushed or swapped, a bit to an index.
    rearranged: u16,
    /// Something has changed since the last commit.
    changed: bool,
    held: Vec<Held>,
    bodies: Vec<Loan>,
    undo: Vec<Undo>,
    journal: Changes,
    frame: Vec<u8>,
    /// The key and object that the end of the frame is about.
    subject: (Option<Key>, ObjectId),
    loose: Changes,
    /// The databases as last committed, if the command has rearranged them since.
    arrangement: Option<[DatabaseId; DATABASES]>,
    /// The number of a logged intent that the command must delete when it ends.
    intent: Option<u64>,
    /// A hash whose expired fields the command could not remove.
    overdue: Option<Box<KeyName>>,
    /// Buffers to use again.
    spare: Vec<Vec<u8>>,
}

impl Txn {
    pub fn new(keyspace: Arc<Keyspace>) -> Self {
        Self {
            keyspace,
            pass: None,
            reach: Reach::Memory,
            exclusive: false,
            degraded: false,
            role: Role::Primary,
            is_migration: false,
            bookmark: Vec::new(),
            priority: false,
            lookups: [0; 2],
            went_cold: false,
            expected: None,
            runs_errands: false,
            errands: None,
            may_start_over: false,
            ticket: None,
            dice: fastrand::Rng::new(),
            first_throw: 0,
            rebuffs: 0,
            epoch: 0,
            watermark: 0,
            databases: [0; DATABASES],
            growth: 0,
            borrowed: 0,
            database: 0,
            now: Cell::new(0),
            allowance: 0,
            is_long: false,
            fetches: 0,
            spent: 0,
            pinned: false,
            atomic: false,
            holds_back: false,
            rearranged: 0,
            changed: false,
            held: Vec::new(),
            bodies: Vec::new(),
            undo: Vec::new(),
            journal: Changes::default(),
            frame: Vec::new(),
            subject: (None, 0),
            loose: Changes::default(),
            arrangement: None,
            intent: None,
            overdue: None,
            spare: Vec::new(),
        }
    }

    /// Starts a pass, unless one that runs alone is in the way. Says how writers should behave.
    pub fn enter(&mut self, reach: Reach) -> Option<Pressure> {
        self.start_pass(reach, false)
    }

    /// Starts a pass that waits for all others to end and keeps new ones out.
    pub fn enter_alone(&mut self) -> Option<Pressure> {
        self.start_pass(Reach::Disk, true)
    }

    fn start_pass(&mut self, reach: Reach, exclusive: bool) -> Option<Pressure> {
        let keyspace = &*self.keyspace;
        let mut ledger = keyspace.ledger.lock();
        if ledger.exclusive {
            return None;
        }
        if exclusive {
            ledger.exclusive = true;
            // Everyone waits while this does, so it lets them go on if a command runs long.
            let patience = Duration::from_millis(20 << self.rebuffs.min(5));
            keyspace.turn.wait_while_for(&mut ledger, |ledger| !ledger.passes.is_empty(), patience);
            if !ledger.passes.is_empty() {
                (ledger.exclusive, self.rebuffs) = (false, self.rebuffs + 1);
                drop(ledger);
                std::thread::sleep(4 * patience);
                return None;
            }
            self.rebuffs = 0;
        }
        // Read under the lock, so that no freeze can move the watermark past it.
        let mut now = keyspace.options.clock.now();
        self.role = ledger.role;
        if self.role != Role::Primary {
            // The primary's clock may be ahead, and sweeps go no further than the oldest pass.
            now = now.max(ledger.metadata.watermark);
        }
        ledger.passes.push(now);
        (self.pass, self.reach, self.exclusive) = (Some(now), reach, exclusive);
        self.spent = 0;
        self.degraded = keyspace.durability.has_failed();
        (self.epoch, self.watermark) = (ledger.epoch, ledger.metadata.watermark);
        self.databases = ledger.database_ids();
        Some(ledger.pressure_on_writers(&keyspace.budget))
    }

    /// Ends the pass. Its replies may leave once the frame with the returned number is durable.
    pub fn leave(&mut self) -> u64 {
        let Some(began) = self.pass.take() else { return 0 };
        self.ticket = None;
        let keyspace = &*self.keyspace;
        keyspace.budget.charge(std::mem::take(&mut self.growth));
        let mut ledger = keyspace.ledger.lock();
        if let Some(index) = ledger.passes.iter().position(|&time| time == began) {
            ledger.passes.swap_remove(index);
        }
        if ledger.exclusive {
            ledger.exclusive = !self.exclusive;
            keyspace.turn.notify_all();
        }
        let (pressure, last) = (ledger.pressure(&keyspace.budget), ledger.visible);
        drop(ledger);
        if pressure >= Pressure::Due {
            keyspace.write_back_wanted.raise();
        }
        keyspace.make_room_cheaply();
        self.shrink(IDLE_BYTES);
        // While the log fails, commands are refused whatever is not in it.
        if self.degraded { 0 } else { last }
    }

    /// Runs a command in a pass: [`Self::begin`], [`Self::finish`] and [`Self::release`].
    pub fn run<T>(
        &mut self,
        database: u8,
        command: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.begin(database);
        let outcome = command(self);
        let outcome = self.finish(outcome);
        self.release();
        outcome
    }

    #[inline]
    pub fn begin(&mut self, database: u8) {
        debug_assert!(self.pass.is_some() && self.held.is_empty());
        (self.database, self.allowance, self.fetches) = (database, ALLOWANCE, 0);
        (self.atomic, self.holds_back, self.is_long, self.rearranged) = (false, false, false, 0);
        self.now.set(0);
        self.may_start_over = self.runs_errands && !self.exclusive;
        self.first_throw = self.dice.get_seed();
        if self.epoch != self.keyspace.epoch() {
            self.catch_up();
        }
    }

    /// Commits a command that succeeded or failed with [`Error::Reply`], and undoes any other.
    /// The same then holds of the outcome that this returns. The keys stay locked.
    #[inline]
    pub fn finish<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.spent += 1 + ALLOWANCE - self.allowance;
        self.may_start_over = false;
        let outcome = if matches!(outcome, Ok(_) | Err(Error::Reply(_))) {
            self.commit().and(outcome)
        } else {
            self.abort();
            outcome
        };
        match outcome {
            Err(Error::Retry(_)) => self.dice.seed(self.first_throw),
            _ => self.errands = None,
        }
        outcome
    }

    /// Whether the pass has run long enough that others should have a turn.
    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.spent > ALLOWANCE
    }

    /// Unix time in milliseconds, which stands still during a command.
    #[inline]
    pub fn now(&self) -> u64 {
        if self.now.get() == 0 {
            self.now.set(self.keyspace.options.clock.now().max(self.pass.unwrap_or(0)));
        }
        self.now.get()
    }

    /// Deadlines before this have passed. In a migration none has, until Redis deletes its key.
    #[inline]
    pub fn horizon(&self) -> u64 {
        if self.is_migration { 0 } else { self.now() }
    }

    /// Whether changes to keys are only for the command's own eyes, and are dropped when it ends.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        match self.role {
            Role::Primary => false,
            Role::Migrating => !self.is_migration,
            Role::Replica => true,
        }
    }

    pub(super) fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    /// Seeds the hashes of members.
    pub fn seed(&self) -> u64 {
        self.keyspace.seed()
    }

    /// The most bytes that a collection may have and stay packed.
    pub fn packed_limit(&self) -> usize {
        self.keyspace.options.packed_limit
    }

    /// One of Redis's thresholds.
    #[inline]
    pub fn threshold(&self, which: Packing) -> i64 {
        self.keyspace.threshold(which)
    }

    /// The same, for those that are never negative.
    #[inline]
    pub fn most(&self, which: Packing) -> u64 {
        self.threshold(which).cast_unsigned()
    }

    /// The index of the selected database.
    pub fn database(&self) -> u8 {
        self.database
    }

    /// Changes the database that keys are looked for in.
    pub fn select(&mut self, database: u8) {
        self.database = database;
    }

    /// Accounts for work, in units of about 100 ns.
    #[inline]
    pub fn spend(&mut self, units: usize) -> Result<()> {
        if self.is_long {
            courtesy::steps(units);
        }
        match self.allowance.checked_sub(units) {
            Some(left) => self.allowance = left,
            None => self.renew_allowance()?,
        }
        Ok(())
    }

    #[cold]
    fn renew_allowance(&mut self) -> Result<()> {
        self.require_disk()?;
        (self.allowance, self.spent, self.is_long) = (ALLOWANCE, self.spent + ALLOWANCE, true);
        self.breathe();
        self.check_size()
    }

    /// Fails unless the command is where it may read files and take its time.
    #[inline]
    pub fn require_disk(&mut self) -> Result<()> {
        (self.may_start_over, self.ticket) = (false, None);
        if self.reach == Reach::Disk { Ok(()) } else { Err(Error::Retry(Obstacle::Slow)) }
    }

    #[cfg(test)]
    pub(super) fn pretend_log_failed(&mut self) {
        self.degraded = true;
    }

    /// Gives back what the emptied buffers have beyond `bytes` each.
    #[inline]
    fn shrink(&mut self, bytes: usize) {
        self.frame.shrink_to(bytes);
        self.undo.shrink_to(bytes / size_of::<Undo>());
        self.held.shrink_to(bytes / size_of::<Held>());
        self.bodies.shrink_to(bytes / size_of::<Loan>());
        self.journal.shrink_to(bytes);
        self.loose.shrink_to(bytes);
        self.spare.retain(|buffer| buffer.capacity() <= bytes);
    }

    /// Call before any change.
    #[inline]
    fn prepare(&mut self) {
        if self.reach == Reach::Disk && !self.pinned {
            let mut ledger = self.keyspace.ledger.lock();
            self.keyspace.turn.wait_while(&mut ledger, |ledger| ledger.freezing);
            ledger.pins += 1;
            drop(ledger);
            self.pinned = true;
            self.catch_up();
        }
        self.changed = true;
    }

    fn unpin(pinned: &mut bool, ledger: &mut Ledger, keyspace: &Keyspace) {
        if std::mem::take(pinned) {
            ledger.pins -= 1;
            if ledger.pins == 0 {
                keyspace.turn.notify_all();
            }
        }
    }

    /// Moves to the current epoch. Nothing may be uncommitted.
    fn catch_up(&mut self) {
        if self.epoch != self.keyspace.epoch() {
            let ledger = self.keyspace.ledger.lock();
            (self.epoch, self.watermark) = (ledger.epoch, ledger.metadata.watermark);
            drop(ledger);
            (0..self.held.len()).for_each(|index| self.capture(Key(index)));
        }
    }
}

impl Drop for Txn {
    fn drop(&mut self) {
        self.abort();
        self.release();
        self.leave();
    }
}
