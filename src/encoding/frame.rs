//! A log frame: the effects of one transaction on records, never the command that caused them.
//!
//! [`Effect::Key`] and [`Effect::Object`] name what the effects after them apply to, so
//! `HSET h f v` on a large hash is `Key, Object, Member, Header` and its size does not depend
//! on the size of the hash.

use std::ops::Range;

use super::bytes::{Reader, put_bytes, put_signed, put_varint, shared_length};
use super::keys::{DatabaseId, ObjectId};
use super::metadata::{Census, DATABASES};

/// A change to one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit<'a> {
    Put(&'a [u8]),
    Delete,
    /// Replaces `removed` bytes at `offset` in the value.
    Patch {
        offset: usize,
        removed: usize,
        bytes: &'a [u8],
    },
}

impl<'a> Edit<'a> {
    pub fn patch(range: Range<usize>, bytes: &'a [u8]) -> Self {
        Self::Patch { offset: range.start, removed: range.len(), bytes }
    }

    /// The smallest single patch from `old` to `new`, both of which lie at `base` in a value.
    pub fn between(base: usize, old: &[u8], new: &'a [u8]) -> Option<Self> {
        let start = common(old.as_chunks().0.iter(), new.as_chunks().0.iter());
        let start = start + shared_length(old[start..].iter(), new[start..].iter());
        let (old, new) = (&old[start..], &new[start..]);
        let end = common(old.as_rchunks().1.iter().rev(), new.as_rchunks().1.iter().rev());
        let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
        let end = shared_length(old.iter().rev(), new.iter().rev());
        let (removed, bytes) = (old.len() - end, &new[..new.len() - end]);
        (removed + bytes.len() > 0).then_some(Self::Patch { offset: base + start, removed, bytes })
    }

    /// What a put puts.
    pub fn value(self) -> Option<&'a [u8]> {
        if let Self::Put(value) = self { Some(value) } else { None }
    }

    fn tag(self) -> u8 {
        match self {
            Self::Put(_) => 0,
            Self::Delete => 1,
            Self::Patch { .. } => 2,
        }
    }

    #[inline]
    fn encode(self, out: &mut Vec<u8>) {
        match self {
            Self::Put(value) => put_bytes(out, value),
            Self::Delete => {}
            Self::Patch { offset, removed, bytes } => {
                put_varint(out, offset as u64);
                put_varint(out, removed as u64);
                put_bytes(out, bytes);
            }
        }
    }

    fn decode(tag: u8, reader: &mut Reader<'a>) -> Option<Self> {
        match tag & 0x0f {
            0 => Some(Self::Put(reader.bytes()?)),
            1 => Some(Self::Delete),
            2 => Some(Self::Patch {
                offset: reader.narrow()?,
                removed: reader.narrow()?,
                bytes: reader.bytes()?,
            }),
            _ => None,
        }
    }
}

/// The bytes in the leading chunks that are equal.
fn common<'a>(
    a: impl Iterator<Item = &'a [u8; 16]>,
    b: impl Iterator<Item = &'a [u8; 16]>,
) -> usize {
    shared_length(a, b) * 16
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    Key {
        database: DatabaseId,
        name: &'a [u8],
    },
    /// An object in the database of the current key. Just before a header's edit, it says that the
    /// key has taken that object from elsewhere, or anew.
    Object(ObjectId),
    /// This object id is now taken.
    Allocated(ObjectId),
    /// A change in the counts of the current key's database.
    Census(Census),
    Databases([DatabaseId; DATABASES]),
    Watermark(u64),
    /// A published message, for replicas to pass on.
    Message {
        is_sharded: bool,
        channel: &'a [u8],
        payload: &'a [u8],
    },
    /// Changes the header of the current key.
    Header(Edit<'a>),
    /// Changes a record of the current object.
    Member {
        space: u8,
        member: &'a [u8],
        edit: Edit<'a>,
    },
    /// Changes the record with this whole RocksDB key.
    Record {
        key: &'a [u8],
        edit: Edit<'a>,
    },
}

const KEY: u8 = 0x01;
const OBJECT: u8 = 0x02;
const ALLOCATED: u8 = 0x03;
const CENSUS: u8 = 0x04;
const ARRANGEMENT: u8 = 0x05;
const WATERMARK: u8 = 0x06;
const MESSAGE: u8 = 0x07;
// The low four bits of these three are the edit's tag.
const HEADER: u8 = 0x10;
const MEMBER: u8 = 0x20;
const RECORD: u8 = 0x30;

/// The effects of a frame. One that is damaged is `None`, and is the last.
pub fn effects(frame: &[u8]) -> impl Iterator<Item = Option<Effect<'_>>> {
    Reader(frame).each(Effect::decode)
}

impl<'a> Effect<'a> {
    #[inline(always)]
    pub fn encode(self, out: &mut Vec<u8>) {
        let mut number = |tag, value| {
            out.push(tag);
            put_varint(out, value);
        };
        match self {
            Self::Key { database, name } => {
                number(KEY, database.into());
                put_bytes(out, name);
            }
            Self::Object(id) => number(OBJECT, id),
            Self::Allocated(id) => number(ALLOCATED, id),
            Self::Watermark(time) => number(WATERMARK, time),
            Self::Census(census) => {
                out.push(CENSUS);
                put_signed(out, census.keys);
                put_signed(out, census.expiring);
                put_signed(out, census.alarmed);
            }
            Self::Databases(ids) => {
                out.push(ARRANGEMENT);
                ids.into_iter().for_each(|id| put_varint(out, id.into()));
            }
            Self::Message { is_sharded, channel, payload } => {
                out.extend_from_slice(&[MESSAGE, is_sharded.into()]);
                put_bytes(out, channel);
                put_bytes(out, payload);
            }
            Self::Header(edit) => {
                out.push(HEADER | edit.tag());
                edit.encode(out);
            }
            Self::Member { space, member, edit } => {
                out.extend_from_slice(&[MEMBER | edit.tag(), space]);
                put_bytes(out, member);
                edit.encode(out);
            }
            Self::Record { key, edit } => {
                out.push(RECORD | edit.tag());
                put_bytes(out, key);
                edit.encode(out);
            }
        }
    }

    pub fn decode(reader: &mut Reader<'a>) -> Option<Self> {
        let tag = reader.byte()?;
        Some(match tag {
            KEY => Self::Key { database: reader.narrow()?, name: reader.bytes()? },
            OBJECT => Self::Object(reader.varint()?),
            ALLOCATED => Self::Allocated(reader.varint()?),
            WATERMARK => Self::Watermark(reader.varint()?),
            CENSUS => Self::Census(Census {
                keys: reader.signed()?,
                expiring: reader.signed()?,
                alarmed: reader.signed()?,
            }),
            MESSAGE => Self::Message {
                is_sharded: reader.byte()? != 0,
                channel: reader.bytes()?,
                payload: reader.bytes()?,
            },
            ARRANGEMENT => {
                let mut ids = [0; DATABASES];
                for id in &mut ids {
                    *id = reader.narrow()?;
                }
                Self::Databases(ids)
            }
            _ => match tag & 0xf0 {
                HEADER => Self::Header(Edit::decode(tag, reader)?),
                MEMBER => Self::Member {
                    space: reader.byte()?,
                    member: reader.bytes()?,
                    edit: Edit::decode(tag, reader)?,
                },
                RECORD => Self::Record { key: reader.bytes()?, edit: Edit::decode(tag, reader)? },
                _ => return None,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::bytes::reopen;

    #[test]
    fn effects_keep_their_bytes() {
        let golden: [(Effect, &[u8]); 9] = [
            (Effect::Key { database: 1, name: b"k" }, b"\x01\x01\x01k"),
            (Effect::Object(300), b"\x02\xac\x02"),
            (Effect::Allocated(4), b"\x03\x04"),
            (Effect::Census(Census { keys: -1, expiring: 1, alarmed: 0 }), b"\x04\x01\x02\0"),
            (Effect::Databases([5; DATABASES]), &[5; 17]),
            (Effect::Watermark(9), b"\x06\x09"),
            (Effect::Header(Edit::patch(2..3, b"xy")), b"\x12\x02\x01\x02xy"),
            (
                Effect::Member { space: b'm', member: b"f", edit: Edit::Put(b"v") },
                b"\x20m\x01f\x01v",
            ),
            (Effect::Record { key: b"r", edit: Edit::Delete }, b"\x31\x01r"),
        ];
        for (effect, bytes) in golden {
            let mut out = Vec::new();
            effect.encode(&mut out);
            assert_eq!(out, bytes);
            assert_eq!(Effect::decode(&mut Reader(bytes)), Some(effect));
            assert_eq!(Effect::decode(&mut Reader(&bytes[..bytes.len() - 1])), None);
        }
    }

    #[test]
    fn a_patch_turns_old_into_new_and_is_no_larger_than_the_change() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut old: Vec<u8> = (0..random.usize(..80)).map(|_| random.u8(..3)).collect();
            let start = random.usize(..=old.len());
            let (range, added) = (start..random.usize(start..=old.len()), random.usize(..4));
            let mut new = old.clone();
            reopen(&mut new, range, added).fill(random.u8(..3));
            if let Some(Edit::Patch { offset, removed, bytes }) = Edit::between(0, &old, &new) {
                assert!(bytes.len() <= added);
                reopen(&mut old, offset..offset + removed, bytes.len()).copy_from_slice(bytes);
            }
            assert_eq!(old, new);
        }
    }
}
