//! The one thing that all transactions share: the order of commits, and the totals that must
//! agree with that order. Its lock is held for a copy and a few additions.

use super::budget::Budget;
use super::changes::Changes;
use super::{Epoch, Keyspace, Role};
use crate::encoding::frame::Effect;
use crate::encoding::history::Lineage;
use crate::encoding::keys::DatabaseId;
use crate::encoding::metadata::{Census, DATABASES, Metadata};
use crate::error::Error;
use crate::storage::Unwritten;

/// The bytes of log at which a write-back starts. This bounds the time that a restart takes.
const LOG_LIMIT: usize = 192 << 20;

/// How far write-back is behind the writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    None,
    /// Time for a write-back.
    Due,
    /// Writers should pause for a moment between batches.
    High,
    /// Writers must wait.
    Full,
}

pub(super) struct Ledger {
    pub epoch: Epoch,
    pub role: Role,
    pub lineage: Lineage,
    /// The term that the next frame of the server's own begins, unless one has begun.
    pub next_term: Option<String>,
    /// As of the newest commit, but for `sequence` and `next_object`.
    pub metadata: Metadata,
    /// Keys that the sweeper has yet to subtract, but that commands have already found expired.
    pub foreseen: Vec<(DatabaseId, Census)>,
    pub unwritten: Unwritten,
    /// The newest frame that a reply can depend on. Later ones only build results that no one sees.
    pub visible: u64,
    /// This epoch's changes to records that are written and never read by commands: deadline
    /// indexes, graves, intents and unpublished objects.
    pub loose: Changes,
    /// Roughly the memory that this epoch's changes hold until they are written back.
    pub dirty: usize,
    /// The bytes of this epoch's frames.
    pub logged: usize,
    /// The earliest deadline or alarm that was set in this epoch.
    pub next_deadline: u64,
    pub expired: u64,
    pub commits: u64,
    /// When each batch of commands that is now running began.
    pub passes: Vec<u64>,
    /// A pass wants to run alone, or does.
    pub exclusive: bool,
    /// Transactions that need the epoch to stay as it is.
    pub pins: usize,
    /// A freeze is waiting for the pins to go.
    pub freezing: bool,
    /// Why write-back is failing, if it is.
    pub stall: Option<Error>,
}

/// An epoch as it ended.
pub(super) struct Freeze {
    pub epoch: Epoch,
    pub metadata: Metadata,
    pub loose: Changes,
    /// The sweep goes up to here.
    pub until: u64,
}

impl Ledger {
    pub fn new(metadata: Metadata, lineage: Lineage) -> Self {
        Self {
            epoch: 1,
            role: Role::Replica,
            lineage,
            next_term: None,
            unwritten: Unwritten::after(metadata.sequence),
            visible: metadata.sequence,
            metadata,
            foreseen: Vec::new(),
            loose: Changes::default(),
            dirty: 0,
            logged: 0,
            next_deadline: u64::MAX,
            expired: 0,
            commits: 0,
            passes: Vec::new(),
            exclusive: false,
            pins: 0,
            freezing: false,
            stall: None,
        }
    }

    pub fn database_ids(&self) -> [DatabaseId; DATABASES] {
        std::array::from_fn(|index| self.metadata.databases[index].id)
    }

    pub fn has_loose_ends(&self) -> bool {
        self.metadata.swept < self.metadata.watermark || self.logged > 0
    }

    pub fn census(&self, database: DatabaseId) -> Census {
        let known = self.metadata.databases.iter().find(|it| it.id == database);
        let Some(mut census) = known.map(|it| it.census) else { return Census::default() };
        for (_, foreseen) in self.foreseen.iter().filter(|(id, _)| *id == database) {
            census.add(*foreseen, -1);
        }
        census
    }

    /// Stops counting a key ahead of the sweeper.
    pub fn foresee(&mut self, database: DatabaseId, has_alarm: bool) {
        let one = Census::of_expiring(has_alarm);
        match self.foreseen.iter_mut().find(|(id, _)| *id == database) {
            Some((_, census)) => census.add(one, 1),
            None => self.foreseen.push((database, one)),
        }
    }

    pub fn pressure(&self, budget: &Budget) -> Pressure {
        let quarters = (4 * self.dirty / budget.dirty_limit()).max(4 * self.logged / LOG_LIMIT);
        match quarters {
            7.. => Pressure::Full,
            // Memory that eviction cannot free is memory that waits for a write-back.
            _ if self.logged > 0 && budget.is_overrun() => Pressure::High,
            5.. => Pressure::High,
            4 => Pressure::Due,
            _ => Pressure::None,
        }
    }

    /// Writers are not kept waiting for a write-back that fails: their commits are refused.
    pub fn pressure_on_writers(&self, budget: &Budget) -> Pressure {
        if self.stall.is_some() { Pressure::None } else { self.pressure(budget) }
    }
}

impl Keyspace {
    /// Ends the current epoch. A primary moves the watermark up to the present.
    pub(super) fn freeze(&self) -> Freeze {
        let mut ledger = self.ledger.lock();
        ledger.freezing = true;
        self.turn.wait_while(&mut ledger, |ledger| ledger.pins > 0);
        let ledger = &mut *ledger;
        // A running command may still be using any key that was alive when its pass began.
        let oldest = |time| ledger.passes.iter().copied().fold(time, u64::min);
        let (present, watermark) = (oldest(self.options.clock.now()), ledger.metadata.watermark);
        let until =
            if ledger.role == Role::Primary { present.max(watermark) } else { oldest(watermark) };
        if until > watermark {
            ledger.metadata.watermark = until;
            let mut frame = Vec::new();
            Effect::Watermark(until).encode(&mut frame);
            ledger.append(&frame);
            ledger.visible = ledger.unwritten.last;
        }
        let metadata = Metadata {
            sequence: ledger.unwritten.last,
            next_object: self.next_object.load(std::sync::atomic::Ordering::Relaxed),
            ..ledger.metadata.clone()
        };
        let loose = std::mem::take(&mut ledger.loose);
        let freeze = Freeze { epoch: ledger.epoch, metadata, loose, until };
        (ledger.dirty, ledger.logged, ledger.next_deadline) = (0, 0, u64::MAX);
        ledger.epoch += 1;
        self.epoch.store(ledger.epoch, std::sync::atomic::Ordering::Release);
        ledger.freezing = false;
        self.turn.notify_all();
        freeze
    }
}
