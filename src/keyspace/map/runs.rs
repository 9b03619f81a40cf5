//! The runs of a map in order, in pages so that adding one moves few.
//!
//! There is always a first run, and its fence is empty, so every key has a run.

use std::cell::Cell;

use super::run::{Fence, Run, count_leading};
use crate::encoding::bytes::lead;
use crate::keyspace::tier::hash;
use crate::keyspace::warming::prefetch;

const PAGE: usize = 128;

/// Where a run is. Adding or removing a run invalidates the addresses after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    page: usize,
    run: usize,
}

#[derive(Default)]
struct Page {
    /// The [`lead`] of each run's fence.
    leads: Vec<u64>,
    runs: Vec<Run>,
}

pub struct Runs {
    /// The [`lead`] of each page's first fence.
    leads: Vec<u64>,
    /// A copy of each page's first fence.
    fences: Vec<Fence>,
    pages: Vec<Page>,
    memory: usize,
    /// Where recent searches ended, by a hash of their keys. These may be out of date.
    recent: [Cell<(u32, u8)>; 8],
}

#[inline]
fn count_up_to(leads: &[u64], lead: u64) -> usize {
    let test = |&it: &u64| it <= lead;
    if leads.len() <= PAGE { count_leading(leads, test) } else { leads.partition_point(test) }
}

/// The last of the ascending fences that is not above `key`.
#[inline]
fn floor<'a>(leads: &[u64], key: &[u8], fence: impl Fn(usize) -> &'a Fence) -> usize {
    let lead = lead(key);
    let mut high = count_up_to(leads, lead);
    if leads[high - 1] == lead && **fence(high - 1) > *key {
        let mut low = leads[..high].partition_point(|&it| it < lead);
        while low < high {
            let middle = low.midpoint(high);
            if **fence(middle) <= *key { low = middle + 1 } else { high = middle }
        }
    }
    high - 1
}

impl Runs {
    pub fn new(complete: bool) -> Self {
        let run = Run::new(b"", complete);
        let memory = run.memory();
        let pages = vec![Page { leads: vec![0], runs: vec![run] }];
        Self {
            leads: vec![0],
            fences: vec![Fence::new()],
            pages,
            memory,
            recent: Default::default(),
        }
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    /// The run that covers `key`.
    #[inline]
    pub fn locate(&self, key: &[u8]) -> Address {
        let lead = lead(key);
        let recent = &self.recent[(hash(lead) >> 61) as usize];
        let at = Address { page: recent.get().0 as usize, run: recent.get().1.into() };
        if self.surely_covers(at, lead, key.len()) {
            return at;
        }
        let at = self.search(key);
        recent.set((at.page as u32, at.run as u8));
        at
    }

    /// Judges by leads alone. `at` may be any address.
    #[inline]
    fn surely_covers(&self, at: Address, lead: u64, length: usize) -> bool {
        let Some(page) = self.pages.get(at.page) else { return false };
        let Some(&low) = page.leads.get(at.run) else { return false };
        let high = page.leads.get(at.run + 1).or(self.leads.get(at.page + 1));
        high.is_none_or(|&high| lead < high)
            && (low < lead || (low == lead && page.runs[at.run].fence.len() <= length.min(8)))
    }

    /// The run that most likely covers a key with this lead. It is on its way to the cache.
    #[inline]
    pub fn near(&self, lead: u64) -> &Run {
        let page = &self.pages[count_up_to(&self.leads, lead) - 1];
        let run = &page.runs[count_up_to(&page.leads, lead).saturating_sub(1)];
        prefetch(run);
        prefetch(&run.referenced);
        run
    }

    fn search(&self, key: &[u8]) -> Address {
        let page = floor(&self.leads, key, |page| &self.fences[page]);
        let Page { leads, runs } = &self.pages[page];
        Address { page, run: floor(leads, key, |run| &runs[run].fence) }
    }

    pub fn last(&self) -> Address {
        self.end_of(self.pages.len() - 1)
    }

    fn end_of(&self, page: usize) -> Address {
        Address { page, run: self.pages[page].runs.len() - 1 }
    }

    pub fn next(&self, Address { page, run }: Address) -> Option<Address> {
        if run + 1 < self.pages[page].runs.len() {
            return Some(Address { page, run: run + 1 });
        }
        (page + 1 < self.pages.len()).then_some(Address { page: page + 1, run: 0 })
    }

    pub fn previous(&self, Address { page, run }: Address) -> Option<Address> {
        match run.checked_sub(1) {
            Some(run) => Some(Address { page, run }),
            None => page.checked_sub(1).map(|page| self.end_of(page)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Run> {
        self.pages.iter().flat_map(|page| &page.runs)
    }

    #[inline]
    pub fn get(&self, at: Address) -> &Run {
        &self.pages[at.page].runs[at.run]
    }

    /// For changes that take and free no memory.
    #[inline]
    pub fn mark(&mut self, at: Address) -> &mut Run {
        &mut self.pages[at.page].runs[at.run]
    }

    /// Changes anything but the fence.
    #[inline]
    pub fn edit<T>(&mut self, at: Address, change: impl FnOnce(&mut Run) -> T) -> T {
        let run = &mut self.pages[at.page].runs[at.run];
        self.memory -= run.memory();
        let result = change(run);
        self.memory += run.memory();
        result
    }

    /// Returns the new run's address.
    pub fn insert_after(&mut self, at: Address, run: Run) -> Address {
        self.memory += run.memory();
        let page = &mut self.pages[at.page];
        page.leads.insert(at.run + 1, lead(&run.fence));
        page.runs.insert(at.run + 1, run);
        if page.runs.len() < PAGE {
            return Address { page: at.page, run: at.run + 1 };
        }
        let upper =
            Page { leads: page.leads.split_off(PAGE / 2), runs: page.runs.split_off(PAGE / 2) };
        page.runs.shrink_to_fit();
        self.leads.insert(at.page + 1, upper.leads[0]);
        self.fences.insert(at.page + 1, upper.runs[0].fence.clone());
        self.pages.insert(at.page + 1, upper);
        Address { page: at.page + (at.run + 1) / (PAGE / 2), run: (at.run + 1) % (PAGE / 2) }
    }

    /// Takes out a run other than the first.
    pub fn remove(&mut self, at: Address) -> Run {
        let page = &mut self.pages[at.page];
        page.leads.remove(at.run);
        let run = page.runs.remove(at.run);
        self.memory -= run.memory();
        if page.runs.len() * 4 < page.runs.capacity() {
            page.runs.shrink_to_fit();
            page.leads.shrink_to_fit();
        }
        match page.leads.first() {
            Some(&first) => {
                (self.leads[at.page], self.fences[at.page]) = (first, page.runs[0].fence.clone())
            }
            None => {
                self.leads.remove(at.page);
                self.fences.remove(at.page);
                self.pages.remove(at.page);
            }
        }
        run
    }
}
