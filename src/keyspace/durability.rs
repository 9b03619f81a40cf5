//! When committed frames reach the log and the disk, and what happens if they cannot.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Keyspace;
use super::signal::Signal;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    /// Before each reply.
    Always,
    EverySecond,
    /// Only before each write-back.
    No,
}

pub(super) struct Durability {
    /// The newest synced frame. It is also sent, unchanged, when the log fails.
    synced: watch::Sender<u64>,
    pub wanted: Signal,
    /// An [`Fsync`].
    policy: AtomicU8,
    failed: AtomicBool,
    failure: Mutex<String>,
}

impl Durability {
    pub fn new(synced: u64, policy: Fsync) -> Self {
        Self {
            synced: watch::Sender::new(synced),
            wanted: Signal::default(),
            policy: AtomicU8::new(policy as u8),
            failed: AtomicBool::new(false),
            failure: Mutex::default(),
        }
    }

    #[inline]
    fn follows(&self, policy: Fsync) -> bool {
        self.policy.load(Ordering::Relaxed) == policy as u8
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Acquire)
    }

    pub fn announce_sync(&self, sequence: u64) {
        self.synced.send_modify(|synced| *synced = sequence);
    }

    /// The reply to a command that needs the log while it is failing.
    #[cold]
    pub fn refusal(&self) -> Error {
        Error::abort(format!("MISCONF Errors writing to the log: {}", self.failure.lock()))
    }

    #[cold]
    fn fail(&self, error: &io::Error) -> Error {
        *self.failure.lock() = error.to_string();
        if !self.failed.swap(true, Ordering::AcqRel) {
            tracing::error!("cannot write the log, so writes are refused: {error}");
        }
        self.synced.send_modify(|_| ());
        self.refusal()
    }
}

impl Keyspace {
    pub fn set_fsync(&self, policy: Fsync) {
        self.durability.policy.store(policy as u8, Ordering::Relaxed);
        self.log.expect_syncs(policy == Fsync::Always);
    }

    /// Writes every committed frame to the log.
    pub fn write_log(&self) -> Result<()> {
        let written = self.log.write(|frames| self.ledger.lock().unwritten.drain_into(frames));
        written.map_err(|error| self.durability.fail(&error))
    }

    /// Writes and syncs every committed frame.
    pub fn sync_log(&self) -> Result<()> {
        self.write_log()?;
        self.log.sync().map_err(|error| self.durability.fail(&error))?;
        if self.durability.failed.swap(false, Ordering::AcqRel) {
            tracing::info!("the log can be written again");
        }
        self.durability.announce_sync(self.log.synced());
        Ok(())
    }

    /// Whether a reply that depends on the frames up to `sequence` may leave now.
    #[inline]
    pub fn is_durable(&self, sequence: u64) -> bool {
        let always = self.durability.follows(Fsync::Always);
        sequence <= if always { self.log.synced() } else { self.log.written() }
    }

    /// Makes [`Self::is_durable`] true. One call serves every frame committed so far.
    pub async fn make_durable(&self, sequence: u64) -> Result<()> {
        if sequence > self.log.written() {
            self.write_log()?;
        }
        // A frame is past the last only if the data has been replaced since.
        let is_settled = || self.is_durable(sequence) || sequence > self.last_frame();
        if is_settled() {
            return Ok(());
        }
        let mut synced = self.durability.synced.subscribe();
        self.durability.wanted.raise();
        synced.wait_for(|_| is_settled() || self.durability.has_failed()).await.ok();
        is_settled().ok_or_else(|| self.durability.refusal())
    }

    /// One round of the thread that syncs. Failures are recorded for commands to report.
    pub(super) fn tend_log(&self) {
        let asked = self.durability.wanted.wait(Duration::from_secs(1));
        if self.durability.follows(Fsync::No) && !asked && !self.durability.has_failed() {
            self.write_log().ok();
        } else if self.sync_log().is_ok() && !asked {
            self.log.witness().map_err(|error| self.durability.fail(&error)).ok();
        }
    }
}
