//! A node of a counted tree, laid out so that it is searched without being decoded and a
//! count is changed by patching eight bytes.
//!
//! ```text
//! level u8   entries u8   (count u64, child u64, end of fence u32)...   fences
//! ```
//!
//! The payload of a key that has a tree starts with the next free node id, a `u64`.

use std::ops::Range;

use prefetch_index::prefetch_index;

use super::bytes::lead;

const PREFIX: usize = 2;
const ENTRY: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The members below this entry.
    pub count: u64,
    /// A node id; at level 0, a list's page id.
    pub child: u64,
    /// No member below this entry sorts before it. Empty in a list.
    pub fence: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    pub level: u8,
    entries: &'a [[u8; ENTRY]],
    fences: &'a [u8],
}

impl<'a> Node<'a> {
    /// Refuses a node without entries, since none is ever stored.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (&[level, count], rest) = bytes.split_first_chunk::<PREFIX>()?;
        let (entries, fences) = rest.split_at_checked(usize::from(count) * ENTRY)?;
        (count > 0).then_some(Self { level, entries: entries.as_chunks().0, fences })
    }

    pub fn encode(level: u8, entries: &[Entry]) -> Vec<u8> {
        let fences: usize = entries.iter().map(|entry| entry.fence.len()).sum();
        let mut out = Vec::with_capacity(PREFIX + entries.len() * ENTRY + fences);
        out.extend_from_slice(&[level, entries.len().try_into().expect("nodes are split")]);
        let mut end = 0;
        for entry in entries {
            end += entry.fence.len() as u32;
            out.extend_from_slice(&entry.count.to_le_bytes());
            out.extend_from_slice(&entry.child.to_le_bytes());
            out.extend_from_slice(&end.to_le_bytes());
        }
        entries.iter().for_each(|entry| out.extend_from_slice(entry.fence));
        out
    }

    /// Where the count of entry `index` lies in the node's bytes.
    pub fn count_range(index: usize) -> Range<usize> {
        PREFIX + index * ENTRY..PREFIX + index * ENTRY + 8
    }

    pub fn width(&self) -> usize {
        self.entries.len()
    }

    pub fn counts(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + 'a {
        self.entries.iter().map(|entry| u64::from_le_bytes(field(entry, 0)))
    }

    #[inline]
    fn extent(&self, index: usize) -> Range<usize> {
        let end = |index: usize| u32::from_le_bytes(field(&self.entries[index], 16)) as usize;
        index.checked_sub(1).map_or(0, end)..end(index)
    }

    #[inline]
    pub fn fence(&self, index: usize) -> &'a [u8] {
        self.fences.get(self.extent(index)).unwrap_or_default()
    }

    /// The [`lead`] of a fence. Reading past its end and masking takes no branch on its length.
    #[inline]
    fn lead(&self, index: usize) -> u64 {
        let extent = self.extent(index);
        let beyond = u64::MAX.unbounded_shr(8 * extent.len().min(8) as u32);
        lead(self.fences.get(extent.start..).unwrap_or_default()) & !beyond
    }

    /// The last entry whose fence is not above `key`, or else the first.
    #[inline]
    pub fn index_of(&self, key: &[u8]) -> usize {
        let (mut index, mut candidates) = (0, self.width());
        let wanted = lead(key);
        if self.lead(candidates / 2) == wanted {
            // Many members have this score, so every step will read a whole fence.
            for bytes in [self.entries.as_flattened(), self.fences] {
                (0..bytes.len().min(2048)).step_by(64).for_each(|at| prefetch_index(bytes, at));
            }
        }
        while candidates > 1 {
            let half = candidates / 2;
            let found = self.lead(index + half);
            let passed =
                if found == wanted { self.fence(index + half) <= key } else { found < wanted };
            index = std::hint::select_unpredictable(passed, index + half, index);
            candidates -= half;
        }
        index
    }

    pub fn entry(&self, index: usize) -> Entry<'a> {
        let entry = &self.entries[index];
        Entry {
            count: u64::from_le_bytes(field(entry, 0)),
            child: u64::from_le_bytes(field(entry, 8)),
            fence: self.fence(index),
        }
    }

    pub fn entries(&self) -> Vec<Entry<'a>> {
        (0..self.width()).map(|index| self.entry(index)).collect()
    }
}

/// The payload of a new tree, whose root has id 0.
pub fn new_payload() -> Vec<u8> {
    1u64.to_le_bytes().to_vec()
}

/// Takes the next free id from a payload.
pub fn take_id(payload: &mut [u8]) -> Option<u64> {
    let next = payload.first_chunk_mut()?;
    let id = u64::from_le_bytes(*next);
    *next = id.checked_add(1)?.to_le_bytes();
    Some(id)
}

#[inline]
fn field<const N: usize>(entry: &[u8; ENTRY], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| entry[offset + index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_keep_their_bytes() {
        let entries =
            [Entry { count: 3, child: 1, fence: b"" }, Entry { count: 4, child: 2, fence: b"mx" }];
        let bytes = Node::encode(1, &entries);
        assert_eq!(bytes[..2], [1, 2]);
        assert_eq!(bytes[22..], *b"\x04\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x02\0\0\0mx");
        assert_eq!(bytes[Node::count_range(1)], 4u64.to_le_bytes());
        assert_eq!(Node::decode(&bytes).unwrap().entries(), entries);
        assert!(Node::decode(&bytes[..30]).is_none());
    }

    #[test]
    fn payloads_keep_their_bytes() {
        let mut payload = new_payload();
        assert_eq!(take_id(&mut payload), Some(1));
        assert_eq!(payload, b"\x02\0\0\0\0\0\0\0");
    }
}
