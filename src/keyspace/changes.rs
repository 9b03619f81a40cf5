//! A list of puts and deletes, packed into one allocation.

use crate::courtesy;
use crate::encoding::bytes::lead;

/// A key, and its value unless it is deleted.
pub(super) type Change<'a> = (&'a [u8], Option<&'a [u8]>);

const DELETED: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    lead: u64,
    start: usize,
    key: u32,
    value: u32,
}

impl Entry {
    fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start..][..self.key as usize]
    }

    fn order(self, other: Self, bytes: &[u8]) -> std::cmp::Ordering {
        self.lead.cmp(&other.lead).then_with(|| self.key(bytes).cmp(other.key(bytes)))
    }

    fn read(self, bytes: &[u8]) -> Change<'_> {
        let value = &bytes[self.start + self.key as usize..];
        (self.key(bytes), (self.value != DELETED).then(|| &value[..self.value as usize]))
    }
}

#[derive(Default)]
pub(super) struct Changes {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

impl Changes {
    /// With room for this many bytes of keys and values.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), entries: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.entries.push(Entry {
            lead: lead(key),
            start: self.bytes.len(),
            key: key.len() as u32,
            value: value.map_or(DELETED, |value| value.len() as u32),
        });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
    }

    pub fn extend(&mut self, other: &Self) {
        other.iter().for_each(|(key, value)| self.push(key, value));
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Change<'_>> + ExactSizeIterator {
        self.entries.iter().map(|entry| entry.read(&self.bytes))
    }

    /// The changes whose keys lie in `start..end`. The list must be sorted.
    pub fn between(&self, start: &[u8], end: &[u8]) -> impl Iterator<Item = Change<'_>> {
        let first = self.entries.partition_point(|entry| entry.key(&self.bytes) < start);
        let changes = self.entries[first..].iter().map(|entry| entry.read(&self.bytes));
        changes.take_while(move |(key, _)| *key < end)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    pub fn reverse(&mut self) {
        self.entries.reverse();
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }

    #[inline]
    pub fn shrink_to(&mut self, capacity: usize) {
        self.bytes.shrink_to(capacity);
        self.entries.shrink_to(capacity / size_of::<Entry>());
    }

    /// The changes to one key stay in the order in which they were made.
    fn order(&mut self) {
        self.entries.sort_by(|a, b| {
            courtesy::step();
            a.order(*b, &self.bytes)
        });
    }

    /// Sorts by key and keeps each key's last change.
    pub fn sort(&mut self) {
        self.order();
        let bytes = &self.bytes;
        self.entries.dedup_by(|later, kept| {
            let same = later.order(*kept, bytes).is_eq();
            *kept = if same { *later } else { *kept };
            same
        });
    }

    /// Like [`Self::sort`], for a history in which only absent keys are put: a key that was put
    /// first and deleted last never reached the disk, so it needs no tombstone.
    pub fn settle(&mut self) {
        self.order();
        let bytes = &self.bytes;
        let histories = self.entries.chunk_by(|a, b| a.key(bytes) == b.key(bytes));
        let outcomes = histories.filter_map(|history| {
            let (first, last) = (history.first()?, history.last()?);
            (first.value == DELETED || last.value != DELETED).then_some(*last)
        });
        self.entries = outcomes.collect();
    }
}

/// Merges two sorted sequences. Where both have a key, `over` wins.
pub(super) fn overlay<'a>(
    under: impl Iterator<Item = Change<'a>>,
    over: impl Iterator<Item = Change<'a>>,
) -> impl Iterator<Item = Change<'a>> {
    let (mut under, mut over) = (under.peekable(), over.peekable());
    std::iter::from_fn(move || {
        let Some(&(next, _)) = over.peek() else { return under.next() };
        match under.next_if(|(key, _)| *key <= next) {
            Some(change) if change.0 != next => Some(change),
            _ => over.next(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settling_drops_only_what_never_reached_the_disk() {
        let mut changes = Changes::default();
        for (key, put) in [(b"b", false), (b"a", true), (b"b", true), (b"c", false), (b"a", false)]
        {
            changes.push(key, put.then_some(b"v"));
        }
        changes.settle();
        assert!(changes.iter().eq([(&b"b"[..], Some(&b"v"[..])), (b"c", None)]));
    }
}
