//! The reading side of the log.
//!
//! Frames are delivered until the first block that is missing, cut short or fails its checksum.
//! If a later block says that the log had been synced past that point, the disk has lost data
//! and the start is refused. Otherwise it is a tail that a loss of power tore, and it is dropped.

use std::fs::{self, File};
use std::path::Path;

use super::log::segments;
use crate::encoding::block::{Block, MAGIC};
use crate::error::{Error, Result};

/// Passes each frame after `applied` to `apply`, with its sequence number. Returns whether any
/// bytes were passed over: a torn tail, or damage to frames that are not needed.
pub fn replay(
    directory: &Path,
    seed: u64,
    applied: u64,
    mut apply: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<bool> {
    let mut replay = Replay::new(seed, applied);
    for path in segments(directory)? {
        // What RocksDB is about to receive must not be able to vanish from the log.
        File::open(&path)?.sync_data()?;
        replay.segment(&fs::read(&path)?, &mut apply).map_err(|error| {
            Error::Storage(format!("{error} (reading {})", path.display()).into())
        })?;
    }
    if replay.broken {
        tracing::warn!("dropped a torn, unsynced tail of the log after frame {}", replay.applied);
    } else if replay.skipped {
        tracing::warn!("passed over unreadable bytes in the log, which held no frame it needs");
    }
    Ok(replay.skipped)
}

pub struct Replay {
    seed: u64,
    applied: u64,
    /// Bytes were skipped since the last block that followed on from `applied`.
    broken: bool,
    skipped: bool,
}

impl Replay {
    pub fn new(seed: u64, applied: u64) -> Self {
        Self { seed, applied, broken: false, skipped: false }
    }

    /// Reads the next segment.
    pub fn segment(
        &mut self,
        mut bytes: &[u8],
        apply: &mut impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        while !bytes.is_empty() {
            let Some(block) = Block::decode(self.seed, bytes) else {
                if bytes.iter().all(|&byte| byte == 0) {
                    break;
                }
                (self.broken, self.skipped) = (true, true);
                let next = memchr::memmem::find(&bytes[1..], MAGIC);
                bytes = next.map_or(&[], |offset| &bytes[1 + offset..]);
                continue;
            };
            bytes = &bytes[block.size()..];
            // Sequence numbers decide, so damage to frames that RocksDB holds is harmless.
            self.broken = block.first > self.applied.saturating_add(1);
            if !self.broken {
                self.frames(block, apply)?;
            } else if block.synced > self.applied {
                return Err(Error::Storage(
                    format!(
                        "the log is damaged: frame {} was synced but cannot be read; restore the \
                         directory from a backup",
                        self.applied + 1
                    )
                    .into(),
                ));
            }
        }
        Ok(())
    }

    fn frames(
        &mut self,
        block: Block,
        apply: &mut impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        for (sequence, frame) in block.numbered() {
            let frame = frame.ok_or_else(|| Error::damaged("log frame"))?;
            if sequence > self.applied {
                apply(sequence, frame)?;
                self.applied = sequence;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::Log;

    /// A log of frames `[1]` to `[6]`, one to a block, synced after the third.
    fn sample() -> Vec<u8> {
        let directory = tempfile::tempdir().unwrap();
        let log =
            Log::create(directory.path().into(), directory.path().join("none"), 7, 0).unwrap();
        for frame in 1..=6 {
            log.write(|unwritten| unwritten.push(&[frame])).unwrap();
            if frame == 3 {
                log.sync().unwrap();
            }
        }
        fs::read(&segments(directory.path()).unwrap()[0]).unwrap()
    }

    fn read(bytes: &[u8], applied: u64) -> Result<Vec<u8>> {
        let mut seen = Vec::new();
        Replay::new(7, applied).segment(bytes, &mut |_, frame| {
            seen.extend_from_slice(frame);
            Ok(())
        })?;
        Ok(seen)
    }

    #[test]
    fn a_cut_log_yields_a_prefix() {
        let bytes = sample();
        for length in 0..=bytes.len() {
            let whole = (length * 6 / bytes.len()) as u8;
            assert_eq!(read(&bytes[..length], 0), Ok((1..=whole).collect()));
        }
        assert_eq!(read(&bytes, 4), Ok(vec![5, 6]));
    }

    #[test]
    fn damage_is_fatal_only_where_the_log_was_synced_and_is_needed() {
        let bytes = sample();
        for offset in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[offset] ^= 0x40;
            match (offset * 6 / bytes.len()) as u8 {
                0..3 => {
                    assert!(read(&damaged, 0).unwrap_err().to_string().contains("damaged"));
                    assert_eq!(read(&damaged, 3), Ok(vec![4, 5, 6]));
                }
                whole => assert_eq!(read(&damaged, 0), Ok((1..=whole).collect())),
            }
        }
    }

    #[test]
    fn trimming_keeps_every_unflushed_frame() {
        let directory = tempfile::tempdir().unwrap();
        let log =
            Log::create(directory.path().into(), directory.path().join("none"), 7, 0).unwrap();
        for _ in 0..5 {
            log.write(|unwritten| unwritten.push(&vec![0; 5 << 20])).unwrap();
        }
        log.trim(3).unwrap();
        assert_eq!(segments(directory.path()).unwrap().len(), 2);
        let mut seen = Vec::new();
        let note = |sequence, _: &[u8]| {
            seen.push(sequence);
            Ok(())
        };
        replay(directory.path(), 7, 3, note).unwrap();
        assert_eq!(seen, [4, 5]);
        log.trim(5).unwrap();
        assert_eq!(log.size(), 0);
    }
}
