//! A run: up to 64 neighbouring records of a map, in two allocations.
//!
//! `slots` are sorted and point into `arena`, which is in no order:
//!
//! ```text
//! flags u8  key length varint  value length varint  key  value
//! ```

use std::ops::Range;

use prefetch_index::prefetch_index;
use smallvec::SmallVec;

use crate::encoding::bytes::{Reader, lead, put_varint, reopen, shared_length};
use crate::keyspace::Epoch;
use crate::keyspace::warming::prefetch;

pub const MOST_RECORDS: usize = 64;
pub const MOST_BYTES: usize = 8 << 10;

/// The key is known to be absent. Only an incomplete run holds such entries.
pub const TOMBSTONE: u8 = 1;
/// The key was absent when the entry's epoch began.
pub const FRESH: u8 = 2;
/// A point read found it since eviction last came by.
pub const REFERENCED: u8 = 4;

/// Mostly inline. Members with one score have one lead, and then each step of a search reads a fence.
pub type Fence = SmallVec<u8, 24>;

#[derive(Clone, Copy)]
struct Slot {
    /// That of the key without the run's stem.
    lead: u64,
    offset: u32,
    epoch: Epoch,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub flags: u8,
    /// When it last changed; 0 if it was read from the disk.
    pub epoch: Epoch,
}

impl<'a> Entry<'a> {
    pub fn loaded(key: &'a [u8], value: Option<&'a [u8]>) -> Self {
        let flags = if value.is_some() { 0 } else { TOMBSTONE };
        Self { key, value: value.unwrap_or_default(), flags, epoch: 0 }
    }

    pub fn live(&self) -> Option<&'a [u8]> {
        (self.flags & TOMBSTONE == 0).then_some(self.value)
    }
}

/// `partition_point` for a hundred items or so. Two rounds of independent loads wait for fewer
/// cache misses than a binary search does.
#[inline]
pub fn count_leading<T>(items: &[T], test: impl Fn(&T) -> bool) -> usize {
    let blocks = items.as_chunks::<8>().0.iter();
    let start = 8 * blocks.map(|block| usize::from(test(&block[7]))).sum::<usize>();
    let block = &items[start..items.len().min(start + 7)];
    start + block.iter().map(|item| usize::from(test(item))).sum::<usize>()
}

/// Where an entry's parts lie in the arena.
struct Layout {
    key: usize,
    value: Range<usize>,
}

#[derive(Default)]
pub struct Run {
    slots: Vec<Slot>,
    arena: Vec<u8>,
    /// The run covers the keys from here to the next run's fence.
    pub fence: Fence,
    /// Every key starts with this many bytes of the fence. It is zero unless that is a whole lead,
    /// as it is among members with one score.
    stem: u8,
    /// Bytes of the arena that no slot points to.
    garbage: u32,
    /// No entry has a later epoch.
    pub changed: Epoch,
    /// The run must stay complete until this epoch is applied: RocksDB may still have a record
    /// that was deleted here.
    pub pinned: Epoch,
    /// It holds every record that it covers, so a key that it lacks is absent.
    pub complete: bool,
    /// A scan came through since eviction last did.
    pub referenced: bool,
}

impl Run {
    pub fn new(fence: &[u8], complete: bool) -> Self {
        Self { fence: fence.into(), complete, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.arena.len() - self.garbage as usize
    }

    pub fn memory(&self) -> usize {
        const OVERHEAD: usize = size_of::<Run>() * 3 / 2 + 32;
        let slots = self.slots.capacity() * size_of::<Slot>();
        OVERHEAD + self.fence.len() + (slots + self.arena.capacity()) * 9 / 8
    }

    pub fn is_overfull(&self) -> bool {
        self.len() > MOST_RECORDS || (self.bytes() > MOST_BYTES && self.len() > 1)
    }

    #[inline(always)]
    fn layout(&self, offset: u32) -> Layout {
        let start = offset as usize + 1;
        // Nearly all keys have a length of one byte, and nearly all values one of one or two.
        if let Some(&[key @ ..0x80, low, high]) = self.arena[start..].first_chunk()
            && low & high < 0x80
        {
            let (key, length) = (usize::from(key), usize::from(low & 0x7f));
            let (start, length) = match low < 0x80 {
                true => (start + 2, length),
                false => (start + 3, length | usize::from(high) << 7),
            };
            return Layout { key: start, value: start + key..start + key + length };
        }
        self.any_layout(start)
    }

    #[cold]
    fn any_layout(&self, start: usize) -> Layout {
        let mut reader = Reader(&self.arena[start..]);
        let mut length = || reader.varint().unwrap_or(0) as usize;
        let (key_length, value_length) = (length(), length());
        let key = self.arena.len() - reader.0.len();
        Layout { key, value: key + key_length..key + key_length + value_length }
    }

    #[inline(always)]
    fn read(&self, slot: Slot) -> Entry<'_> {
        let Layout { key, value } = self.layout(slot.offset);
        Entry {
            key: &self.arena[key..value.start],
            value: &self.arena[value],
            flags: self.arena[slot.offset as usize],
            epoch: slot.epoch,
        }
    }

    #[inline]
    pub fn entry(&self, index: usize) -> Entry<'_> {
        self.read(self.slots[index])
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.slots.iter().map(|&slot| self.read(slot))
    }

    pub fn changed_in(&self, epoch: Epoch) -> impl Iterator<Item = Entry<'_>> {
        self.slots.iter().filter(move |slot| slot.epoch == epoch).map(|&slot| self.read(slot))
    }

    /// The index of `key`, or where it would go.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Result<usize, usize> {
        let stem = usize::from(self.stem);
        if stem > 0 && !key.starts_with(&self.fence[..stem]) {
            return Err(if *key < *self.fence { 0 } else { self.len() });
        }
        let lead = lead(&key[stem..]);
        let first = count_leading(&self.slots, |slot| slot.lead < lead);
        match self.slots[first..] {
            [slot, ..] if slot.lead != lead => Err(first),
            // Numbers, as the keys of nodes and pages are, need no second look at their bytes.
            [slot, ..] if key.len() == stem + 8 && self.read(slot).key.len() == key.len() => {
                Ok(first)
            }
            _ => self.break_tie(first, lead, key),
        }
    }

    /// Finds `key` among the entries from `first` on that have its lead.
    fn break_tie(&self, first: usize, lead: u64, key: &[u8]) -> Result<usize, usize> {
        let ties = self.slots[first..].iter().take_while(|slot| slot.lead == lead).count();
        if ties > 4 {
            // Otherwise each step would wait for its own cache miss.
            let tied = self.slots[first..first + ties].iter().step_by(2);
            tied.for_each(|slot| prefetch_index(&self.arena, slot.offset as usize));
        }
        let found =
            self.slots[first..first + ties].binary_search_by(|&it| self.read(it).key.cmp(key));
        found.map(|index| first + index).map_err(|index| first + index)
    }

    #[inline]
    pub fn prefetch_slots(&self) {
        self.slots.iter().step_by(64 / size_of::<Slot>()).for_each(prefetch);
    }

    #[inline]
    pub fn prefetch_changes(&self, epoch: Epoch) {
        let changed = self.slots.iter().filter(|slot| slot.epoch == epoch);
        changed.for_each(|slot| prefetch_index(&self.arena, slot.offset as usize));
    }

    /// Asks for the entry with this lead, or else for where it would be added.
    #[inline]
    pub fn prefetch_entry(&self, lead: u64) {
        let slot = self.slots.get(count_leading(&self.slots, |slot| slot.lead < lead));
        let found = slot.filter(|slot| slot.lead == lead);
        let offset = found.map_or(self.arena.len(), |slot| slot.offset as usize);
        prefetch_index(&self.arena, offset);
        prefetch_index(&self.arena, offset + 64);
    }

    /// How many entries sort before `key`.
    pub fn rank(&self, key: &[u8]) -> usize {
        self.find(key).unwrap_or_else(|index| index)
    }

    pub fn flags_mut(&mut self, index: usize) -> &mut u8 {
        &mut self.arena[self.slots[index].offset as usize]
    }

    pub fn insert(&mut self, index: usize, entry: Entry) {
        self.reserve(entry.key.len() + entry.value.len() + 8);
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(self.slots.len().clamp(1, 8));
        }
        if self.slots.is_empty() || !entry.key.starts_with(&self.fence[..self.stem.into()]) {
            self.set_stem(entry.key);
        }
        let (offset, lead) = (self.arena.len() as u32, lead(&entry.key[self.stem.into()..]));
        self.slots.insert(index, Slot { lead, offset, epoch: entry.epoch });
        self.arena.push(entry.flags);
        put_varint(&mut self.arena, entry.key.len() as u64);
        put_varint(&mut self.arena, entry.value.len() as u64);
        self.arena.extend_from_slice(entry.key);
        self.arena.extend_from_slice(entry.value);
        self.changed = self.changed.max(entry.epoch);
    }

    /// `farthest` must share no more with the fence than any key in the run does.
    fn set_stem(&mut self, farthest: &[u8]) {
        let shared = shared_length(&*self.fence, farthest).min(u8::MAX.into());
        self.stem = if shared < 8 { 0 } else { shared as u8 };
        for index in 0..self.len() {
            self.slots[index].lead = lead(&self.entry(index).key[self.stem.into()..]);
        }
    }

    /// For after the fence or the last key has changed.
    fn renew_stem(&mut self) {
        if let Some(last) = self.slots.last().map(|&slot| self.read(slot).key)
            && (self.stem > 0 || lead(last) == lead(&self.fence))
        {
            self.set_stem(&Fence::from(&last[..last.len().min(u8::MAX.into())]));
        }
    }

    pub fn push(&mut self, entry: Entry) {
        self.insert(self.len(), entry);
    }

    /// Replaces `range` of an entry's value.
    pub fn splice(&mut self, index: usize, range: Range<usize>, bytes: &[u8], epoch: Epoch) {
        self.slots[index].epoch = epoch;
        self.changed = self.changed.max(epoch);
        if bytes.len() > range.len() {
            self.reserve(bytes.len() - range.len() + 4);
        }
        let (offset, before) = (self.slots[index].offset, self.arena.len());
        let Layout { key, value } = self.layout(offset);
        let target = value.start + range.start..value.start + range.end;
        if bytes.len() == range.len() {
            return self.arena[target].copy_from_slice(bytes);
        }
        reopen(&mut self.arena, target, bytes.len()).copy_from_slice(bytes);
        // The new lengths are written at the end, and then moved into place.
        let end = self.arena.len();
        put_varint(&mut self.arena, (value.start - key) as u64);
        put_varint(&mut self.arena, (value.len() + bytes.len() - range.len()) as u64);
        let lengths = smallvec::SmallVec::<u8, 10>::from(&self.arena[end..]);
        self.arena.truncate(end);
        reopen(&mut self.arena, offset as usize + 1..key, lengths.len()).copy_from_slice(&lengths);
        let shift = (self.arena.len() as u32).wrapping_sub(before as u32);
        for slot in self.slots.iter_mut().filter(|slot| slot.offset > offset) {
            slot.offset = slot.offset.wrapping_add(shift);
        }
        if self.arena.capacity() > 2 * self.arena.len() + MOST_BYTES {
            self.repack(0);
        }
    }

    pub fn remove(&mut self, index: usize) {
        let offset = self.slots.remove(index).offset;
        self.garbage += self.layout(offset).value.end as u32 - offset;
        if self.garbage as usize > 2 * self.bytes() + 256 || self.slots.is_empty() {
            self.repack(0);
        }
    }

    /// Keeps the entries for which `keep` is true. It is given their leads, and may change their flags.
    pub fn retain(&mut self, mut keep: impl FnMut(u64, &mut u8, Epoch) -> bool) {
        let before = self.len();
        let common = (self.stem > 0).then(|| lead(&self.fence));
        self.slots.retain(|slot| {
            keep(common.unwrap_or(slot.lead), &mut self.arena[slot.offset as usize], slot.epoch)
        });
        if self.len() < before {
            self.repack(0);
        }
    }

    /// Moves the entries from `index` on to a new run, which starts at `fence`.
    pub fn split_off(&mut self, index: usize, fence: &[u8]) -> Self {
        let mut slots = self.slots.split_off(index);
        let arena = self.gather(&mut slots, 0);
        if !slots.is_empty() {
            self.repack(0);
        }
        let stem = if slots.is_empty() { 0 } else { self.stem };
        let mut upper = Self { slots, arena, fence: fence.into(), stem, garbage: 0, ..*self };
        upper.renew_stem();
        self.renew_stem();
        upper
    }

    /// Takes in the next run, which must be as complete as this one.
    pub fn absorb(&mut self, next: Self) {
        if self.slots.is_empty() {
            (self.slots, self.arena, self.garbage) = (next.slots, next.arena, next.garbage);
            self.stem = if self.slots.is_empty() { 0 } else { next.stem };
            self.renew_stem();
        } else {
            self.reserve(next.bytes());
            next.entries().for_each(|entry| self.push(entry));
        }
        self.changed = self.changed.max(next.changed);
        self.pinned = self.pinned.max(next.pinned);
        self.referenced |= next.referenced;
    }

    /// Makes room for `extra` more bytes, with a little to spare.
    #[inline]
    pub fn reserve(&mut self, extra: usize) {
        if self.arena.capacity() - self.arena.len() < extra {
            let spare = (self.bytes() / 2).min(MOST_BYTES / 4);
            if self.garbage == 0 {
                self.arena.reserve_exact(extra + spare);
            } else {
                self.repack(extra + spare);
            }
        }
    }

    /// Drops the garbage, and leaves room for just `extra` more bytes.
    pub fn repack(&mut self, extra: usize) {
        let mut slots = std::mem::take(&mut self.slots);
        self.arena = self.gather(&mut slots, extra);
        if extra == 0 {
            slots.shrink_to(slots.len().next_multiple_of(8));
        }
        (self.slots, self.garbage) = (slots, 0);
    }

    /// Copies the entries of `slots` to a new arena, and points the slots there.
    fn gather(&self, slots: &mut [Slot], extra: usize) -> Vec<u8> {
        let extent = |slot: &Slot| slot.offset as usize..self.layout(slot.offset).value.end;
        let size: usize = slots.iter().map(|slot| extent(slot).len()).sum();
        let mut arena = Vec::with_capacity(size + extra);
        for slot in slots {
            let bytes = &self.arena[extent(slot)];
            slot.offset = arena.len() as u32;
            arena.extend_from_slice(bytes);
        }
        arena
    }
}
