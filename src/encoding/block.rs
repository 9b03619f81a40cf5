//! A block of the log: the frames of one `write` call, under one checksum.
//!
//! ```text
//! "CNBR"  head crc u32  body crc u32  length u64  first u64  synced u64  (varint length, frame)...
//! ```
//!
//! Both checksums start from the directory's seed, so that no value a client stores can pass
//! for a block.

use super::bytes::Reader;

pub const MAGIC: &[u8; 4] = b"CNBR";
pub const HEAD: usize = 36;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block<'a> {
    /// The sequence number of its first frame or, if it has none, of the next.
    pub first: u64,
    /// The last frame known to be synced when this block was written.
    pub synced: u64,
    pub frames: &'a [u8],
}

fn checksum(seed: u64, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed as u32);
    hasher.update(bytes);
    hasher.finalize()
}

impl<'a> Block<'a> {
    /// The bytes that go before the frames.
    pub fn head(&self, seed: u64) -> [u8; HEAD] {
        let mut head = [0; HEAD];
        head[..4].copy_from_slice(MAGIC);
        head[8..12].copy_from_slice(&checksum(seed, self.frames).to_le_bytes());
        head[12..20].copy_from_slice(&(self.frames.len() as u64).to_le_bytes());
        head[20..28].copy_from_slice(&self.first.to_le_bytes());
        head[28..].copy_from_slice(&self.synced.to_le_bytes());
        let own = checksum(seed, &head[8..]);
        head[4..8].copy_from_slice(&own.to_le_bytes());
        head
    }

    /// The size of the block that `bytes` start with, if its head is there and sound.
    pub fn measure(seed: u64, bytes: &[u8]) -> Option<usize> {
        let mut reader = Reader(bytes.strip_prefix(MAGIC)?);
        (reader.u32()? == checksum(seed, bytes.get(8..HEAD)?)).then_some(())?;
        let (_, length) = (reader.u32()?, reader.u64()?);
        HEAD.checked_add(length.try_into().ok()?)
    }

    /// The block at the start of `bytes`, if one is there whole.
    pub fn decode(seed: u64, bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes.get(8..Self::measure(seed, bytes)?)?);
        let (expected, _) = (reader.u32()?, reader.u64()?);
        let (first, synced, frames) = (reader.u64()?, reader.u64()?, reader.0);
        (checksum(seed, frames) == expected).then_some(Self { first, synced, frames })
    }

    /// Each frame with its number. One that is damaged is `None`, and is the last.
    pub fn numbered(self) -> impl Iterator<Item = (u64, Option<&'a [u8]>)> {
        (self.first..=u64::MAX).zip(Reader(self.frames).each(Reader::bytes))
    }

    pub fn size(&self) -> usize {
        HEAD + self.frames.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_or_other_seed_is_noticed() {
        let block = Block { first: 5, synced: 3, frames: b"\x02ab" };
        let mut bytes = [&block.head(7)[..], block.frames].concat();
        assert_eq!(bytes[12..], *b"\x03\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\x02ab");
        assert_eq!(Block::decode(7, &bytes), Some(block));
        assert_eq!(Block::decode(8, &bytes), None);
        for bit in 0..bytes.len() * 8 {
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Block::decode(7, &bytes), None);
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
    }
}
