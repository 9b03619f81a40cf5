//! The primitives that other layouts are made of: fixed integers, LEB128 varints and
//! length-prefixed byte strings.

use std::ops::Range;

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_signed(out: &mut Vec<u8>, value: i64) {
    put_varint(out, ((value << 1) ^ (value >> 63)) as u64);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// The first eight bytes of a key as a number, which settles most comparisons.
#[inline]
pub fn lead(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => u64::from_be_bytes(std::array::from_fn(|at| key.get(at).copied().unwrap_or(0))),
    }
}

/// How many items two sequences start with in common.
pub fn shared_length<T: PartialEq>(
    a: impl IntoIterator<Item = T>,
    b: impl IntoIterator<Item = T>,
) -> usize {
    std::iter::zip(a, b).take_while(|(a, b)| a == b).count()
}

/// Makes `range` of `buffer` `length` bytes long, and returns those bytes to be filled in.
pub fn reopen(buffer: &mut Vec<u8>, range: Range<usize>, length: usize) -> &mut [u8] {
    let (before, end) = (buffer.len(), range.start + length);
    if end != range.end {
        let after = before - range.len() + length;
        buffer.resize(after.max(before), 0);
        buffer.copy_within(range.end..before, end);
        buffer.truncate(after);
    }
    &mut buffer[range.start..end]
}

/// Consumes a slice from the front. Every method gives `None` when the bytes run out.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Decodes items until the bytes run out, or up to the first that is `None`.
    #[inline]
    pub fn each<T>(
        mut self,
        decode: impl Fn(&mut Self) -> Option<T>,
    ) -> impl Iterator<Item = Option<T>> {
        std::iter::from_fn(move || {
            let item = (!self.is_empty()).then(|| decode(&mut self))?;
            self.0 = if item.is_some() { self.0 } else { &[] };
            Some(item)
        })
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// A varint that must fit a narrower type.
    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.varint()?.try_into().ok()
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.varint().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.narrow()?;
        self.take(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_round_trip_at_their_limits() {
        for value in [0, 1, -1, 63, 64, -65, i64::MAX, i64::MIN] {
            let mut out = Vec::new();
            put_signed(&mut out, value);
            put_varint(&mut out, value as u64);
            let mut reader = Reader(&out);
            assert_eq!(reader.signed(), Some(value));
            assert_eq!(reader.varint(), Some(value as u64));
            assert!(reader.is_empty());
        }
    }

    #[test]
    fn short_input_is_refused() {
        assert_eq!(Reader(&[0x80]).varint(), None);
        assert_eq!(Reader(&[3, b'a']).bytes(), None);
        assert_eq!(Reader(&[0xff; 11]).varint(), None);
    }
}
