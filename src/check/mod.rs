//! Verifying a data directory that no server is using.
//!
//! RocksDB holds an exact prefix of the log, so what it holds must agree with itself. The log
//! after that is only read. Memory is bounded: two lists that must match, such as the two sides
//! of a sorted set, are compared by their [`Tally`].

mod collections;
mod databases;
mod stream;
mod tally;
mod tree;

use std::cell::Cell;
use std::ops::ControlFlow;

use crate::encoding::frame::effects;
use crate::encoding::keys::{self, Area, KeyBuffer, SYSTEM};
use crate::encoding::metadata::{self, Metadata};
use crate::error::{Error, Result};
use crate::storage::{Allowance, Direction, Directory, Engine, Reach, replay};
use tally::Tally;

const ALLOWANCE: Allowance = Allowance { block_cache: 32 << 20, memtable: 1 << 20 };
/// Later faults are only counted.
const MOST_SHOWN: u64 = 100;

#[derive(Debug, Default)]
pub struct Report {
    pub keys: u64,
    /// The frames that RocksDB does not hold yet.
    pub frames: u64,
    pub faults: u64,
}

/// Passes a line to `print` for each fault.
pub fn check(directory: &Directory, print: &dyn Fn(&str)) -> Report {
    let (faults, mut report) = (Faults { print, count: Cell::new(0) }, Report::default());
    faults.note(|| "tables".into(), check_all(directory, &faults, &mut report));
    Report { faults: faults.count.get(), ..report }
}

fn check_all(directory: &Directory, faults: &Faults, report: &mut Report) -> Result<()> {
    let engine = &Engine::open_for_reading(directory, ALLOWANCE)?;
    let checksums = engine.verify_checksums();
    let stored = engine.get(&keys::area(SYSTEM, Area::Metadata), Reach::Disk, metadata::decode)?;
    let metadata: Metadata = stored.flatten().ok_or_else(|| fault("the metadata is lost"))?;
    if directory.has_log()? {
        let skipped = replay(&directory.log(), metadata.seed, metadata.sequence, |_, frame| {
            effects(frame).all(|it| it.is_some()).ok_or_else(|| Error::damaged("log frame"))?;
            report.frames += 1;
            Ok(())
        });
        if faults.note(|| "log".into(), skipped) == Some(true) {
            (faults.print)(
                "note: the log has unreadable bytes, but none that is needed and synced",
            );
        }
    }
    checksums?;
    report.keys = Checker { engine, metadata: &metadata, faults }.databases()?;
    Ok(())
}

struct Faults<'a> {
    print: &'a dyn Fn(&str),
    count: Cell<u64>,
}

impl Faults<'_> {
    fn note<T>(&self, subject: impl FnOnce() -> String, outcome: Result<T>) -> Option<T> {
        let show = |error: &Error| {
            if self.count.replace(self.count.get() + 1) < MOST_SHOWN {
                (self.print)(&format!("{}: {error}", subject()));
            }
        };
        outcome.inspect_err(show).ok()
    }
}

#[derive(Clone, Copy)]
struct Checker<'a> {
    engine: &'a Engine,
    metadata: &'a Metadata,
    faults: &'a Faults<'a>,
}

impl Checker<'_> {
    /// Visits each different value of the `width` bytes that follow `prefix`, with one seek each.
    fn each_branch(
        self,
        prefix: &[u8],
        width: usize,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut start = KeyBuffer::new();
        while let Some(key) = self.first(prefix, &start)? {
            let branch = key.get(..width).ok_or_else(|| fault("a record's key is cut short"))?;
            visit(branch)?;
            if branch.iter().all(|&byte| byte == 0xff) {
                break;
            }
            start = keys::prefix_end(branch);
        }
        Ok(())
    }

    /// The first suffix from `start` on.
    fn first(self, prefix: &[u8], start: &[u8]) -> Result<Option<KeyBuffer>> {
        let (mut found, end) = (None, prefix.is_empty().then_some(&[0xff; 16][..]));
        self.engine.scan(prefix, (start, end), Direction::Forward, |suffix, _| {
            found = Some(suffix.into());
            Ok(ControlFlow::Break(()))
        })?;
        Ok(found)
    }
}

fn fault(text: &str) -> Error {
    Error::Storage(text.into())
}

fn require(condition: bool, complaint: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(fault(complaint)) }
}

/// Compares a stored count of `what` with how many there are.
fn agree(what: &str, counted: u64, found: u64) -> Result<()> {
    if counted == found {
        return Ok(());
    }
    Err(fault(&format!("its count of {what} is {counted}, but there are {found}")))
}
