//! Keeping long work from standing between a client and a core.
//!
//! Linux lets a running thread finish its time slice, which takes up to 4 ms, before a thread that
//! has just woken gets its core. So the loops of long work offer their core far more often.
//! Compactions do not: when they fall behind, every cold read pays.

use std::cell::Cell;
use std::cmp::Ordering;
use std::time::{Duration, Instant};

/// How long a thread works between offers.
const STINT: Duration = Duration::from_micros(300);
/// The clock is read once in this many steps.
const STEPS: usize = 128;

thread_local! {
    static TAKEN: Cell<usize> = const { Cell::new(0) };
    static IS_EXEMPT: Cell<bool> = const { Cell::new(false) };
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// For a thread that clients wait for. It never offers its core.
pub fn exempt() {
    IS_EXEMPT.set(true);
}

/// Call it for each record or so of long work.
#[inline]
pub fn step() {
    steps(1);
}

/// The same for work on this many bytes.
#[inline]
pub fn step_over(bytes: usize) {
    steps(1 + bytes / 256);
}

#[inline]
pub fn steps(count: usize) {
    TAKEN.set(TAKEN.get() + count);
    if TAKEN.get() >= STEPS {
        offer();
    }
}

pub fn sort<T>(items: &mut [T], order: impl Fn(&T, &T) -> Ordering) {
    items.sort_unstable_by(|a, b| {
        step();
        order(a, b)
    });
}

#[cold]
fn offer() {
    TAKEN.set(0);
    let now = Instant::now();
    if !IS_EXEMPT.get() && DUE.get().is_none_or(|due| now >= due) {
        std::thread::yield_now();
        // On a busy machine the work must still get done, so offers cost at most a fifth of the time.
        let away = now.elapsed();
        DUE.set(Some(now + away + STINT.max(4 * away)));
    }
}
