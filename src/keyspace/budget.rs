//! How `maxmemory` is shared out, and the account of the hot tier's share.
//!
//! The shares are estimates, and allocators fragment. So the process's resident size is
//! watched too, and the hot tier's limit gives way when the whole is over budget.

use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::map::Filter;
use crate::storage::Allowance;

const MEBIBYTE: usize = 1 << 20;
/// Code, stacks, connection buffers and the working memory of compactions.
const FIXED: usize = 40 * MEBIBYTE;

pub(super) struct Budget {
    total: AtomicUsize,
    /// The total at start-up. RocksDB's caches cannot be resized, so their sizes follow this.
    first_total: usize,
    /// What was left of that after the fixed costs.
    shared: usize,
    limit: AtomicUsize,
    used: AtomicIsize,
    /// The part of `used` that is rosters.
    rosters: AtomicUsize,
    /// It is part of `used` for as long as this is not `None`.
    member_filter: Mutex<Option<Weak<Filter>>>,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        let shared = total.saturating_sub(FIXED).max(total / 4);
        let budget = Self {
            total: AtomicUsize::new(total),
            first_total: total,
            shared,
            limit: AtomicUsize::new(0),
            used: AtomicIsize::new(0),
            rosters: AtomicUsize::new(0),
            member_filter: Mutex::new(None),
        };
        budget.limit.store(budget.share(), Relaxed);
        budget
    }

    fn first_share(&self) -> usize {
        self.shared / 100 * 68
    }

    fn share(&self) -> usize {
        self.total.load(Relaxed) - (self.first_total - self.first_share())
    }

    /// The total that leaves the hot tier a quarter of what it had at start-up.
    pub fn least_total(&self) -> usize {
        self.first_total - self.first_share() / 4 * 3
    }

    pub fn set_total(&self, total: usize) {
        let total = total.max(self.least_total());
        if self.total.swap(total, Relaxed) != total {
            self.limit.store(self.share(), Relaxed);
        }
    }

    /// For remembering which keys were evicted.
    pub fn filter(&self) -> usize {
        self.shared / 25
    }

    /// For remembering which members were evicted. It lives for as long as a map uses it.
    pub fn member_filter(&self) -> Arc<Filter> {
        let mut known = self.member_filter.lock();
        known.as_ref().and_then(Weak::upgrade).unwrap_or_else(|| {
            let filter = Arc::new(Filter::new(self.member_filter_bytes()));
            if known.replace(Arc::downgrade(&filter)).is_none() {
                self.charge(self.member_filter_bytes() as isize);
            }
            filter
        })
    }

    fn member_filter_bytes(&self) -> usize {
        self.shared / 16
    }

    pub fn allowance(&self) -> Allowance {
        Allowance {
            block_cache: (self.shared / 5).max(MEBIBYTE),
            memtable: (self.shared / 32).clamp(MEBIBYTE, 16 * MEBIBYTE),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// The memory in changes at which a write-back starts.
    pub fn dirty_limit(&self) -> usize {
        (self.limit() / 4).clamp(64 << 10, 256 * MEBIBYTE)
    }

    /// Below zero for a moment if memory is freed before its user has reported it.
    pub fn balance(&self) -> isize {
        self.used.load(Relaxed)
    }

    pub fn used(&self) -> usize {
        self.balance().max(0) as usize
    }

    #[inline]
    pub fn excess(&self) -> usize {
        self.excess_with(0)
    }

    /// The excess that charging these bytes would leave.
    #[inline]
    pub fn excess_with(&self, bytes: isize) -> usize {
        self.used().saturating_add_signed(bytes).saturating_sub(self.limit())
    }

    /// Whether the excess is more than eviction lags by.
    pub fn is_overrun(&self) -> bool {
        self.excess() > self.limit() / 8 + (256 << 10)
    }

    pub fn charge(&self, bytes: isize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub fn release(&self, bytes: usize) {
        self.charge(-(bytes as isize));
    }

    pub fn has_room_for_roster(&self) -> bool {
        self.rosters.load(Relaxed) < self.limit() / 2
    }

    pub fn resize_roster(&self, old: usize, new: usize) {
        if old != new {
            self.rosters.fetch_add(new.wrapping_sub(old), Relaxed);
            self.charge(new as isize - old as isize);
        }
    }

    /// A resident size as a percentage of the total.
    pub fn percent(&self, resident: usize) -> usize {
        100 * resident / self.total.load(Relaxed).max(1)
    }

    /// Moves the limit a part of the way to where the process would just fit.
    pub fn steer(&self, resident: usize) {
        if self.member_filter.lock().take_if(|filter| filter.strong_count() == 0).is_some() {
            self.release(self.member_filter_bytes());
        }
        let (limit, total, share) = (self.limit(), self.total.load(Relaxed), self.share());
        let next = match resident.checked_sub(total) {
            Some(over) => limit.saturating_sub(over / 2),
            None => limit + (total - resident) / 16,
        };
        self.limit.store(next.clamp(share / 3, share), Relaxed);
    }
}
