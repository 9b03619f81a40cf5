//! Wakes a background thread ahead of its timer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Signal {
    raised: AtomicBool,
    sleeper: Mutex<()>,
    condvar: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        if !self.raised.swap(true, Ordering::AcqRel) {
            drop(self.sleeper.lock());
            self.condvar.notify_one();
        }
    }

    /// Returns whether the signal was raised, and lowers it.
    pub fn wait(&self, timeout: Duration) -> bool {
        let lowered = |_: &mut ()| !self.raised.load(Ordering::Acquire);
        self.condvar.wait_while_for(&mut self.sleeper.lock(), lowered, timeout);
        self.raised.swap(false, Ordering::AcqRel)
    }
}
