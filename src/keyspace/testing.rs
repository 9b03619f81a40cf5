//! A keyspace for unit tests, with a clock that they set and no background threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

use super::{Background, Fsync, Keyspace, Options, Reach, Txn};
use crate::clock::Clock;
use crate::error::{Error, Result};

pub struct Fixture {
    pub keyspace: Arc<Keyspace>,
    background: Background,
    time: Arc<AtomicU64>,
    directory: TempDir,
}

impl Default for Fixture {
    fn default() -> Self {
        Self::new()
    }
}

impl Fixture {
    /// The time at which a fixture starts.
    pub const START: u64 = 1_000_000;

    pub fn new() -> Self {
        Self::open(tempfile::tempdir().unwrap(), Arc::new(AtomicU64::new(Self::START)))
    }

    /// Runs `work` while another thread writes back, which a long command may wait for.
    /// The write-back locks keys too, so `work` may be run again.
    pub fn while_writing_back<T: Send>(
        &self,
        mut work: impl FnMut(&mut Txn) -> Result<T> + Send,
    ) -> T {
        let keyspace = &self.keyspace;
        thread::scope(|scope| {
            let worker = scope.spawn(|| {
                loop {
                    match run_on(keyspace, &mut work) {
                        Err(Error::Retry(_)) => {}
                        outcome => return outcome.unwrap(),
                    }
                }
            });
            while !worker.is_finished() {
                keyspace.write_back().unwrap();
                thread::sleep(Duration::from_millis(5));
            }
            worker.join().unwrap()
        })
    }

    fn open(directory: TempDir, time: Arc<AtomicU64>) -> Self {
        let clock = Clock::Manual(time.clone());
        let options = Options {
            memory: 64 << 20,
            fsync: Fsync::No,
            packed_limit: 8192,
            clock,
            is_replica: false,
        };
        let (keyspace, background) = Keyspace::open(directory.path(), options).unwrap();
        Self { keyspace, background, time, directory }
    }

    /// Runs a command in database 0.
    pub fn try_run<T>(&self, command: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
        run_on(&self.keyspace, command)
    }

    pub fn run<T>(&self, command: impl FnOnce(&mut Txn) -> Result<T>) -> T {
        self.try_run(command).unwrap()
    }

    /// Leaves everything in RocksDB and nothing in memory.
    pub fn chill(&self) {
        self.keyspace.write_back().unwrap();
        self.keyspace.evict();
    }

    pub fn set_time(&self, time: u64) {
        self.time.store(time, Ordering::Relaxed);
    }

    /// Starts again from what is in the log and RocksDB, with no last write-back.
    pub fn crash(self) -> Self {
        let Self { keyspace, background, time, directory } = self;
        keyspace.write_log().unwrap();
        drop((keyspace, background));
        Self::open(directory, time)
    }
}

fn run_on<T>(keyspace: &Arc<Keyspace>, command: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
    let mut txn = Txn::new(keyspace.clone());
    txn.enter(Reach::Disk).unwrap();
    txn.run(0, command)
}
