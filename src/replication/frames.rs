//! Following a Cinnabar: a full sync if need be, and then its log.

use std::io::BufReader;

use super::files;
use super::link::{Link, refusal};
use super::message::{Kind, LARGEST_BODY, damaged, receive};
use super::wire::{Report, Wire, ask};
use crate::encoding::block::{Block, HEAD};
use crate::error::{Error, Result};
use crate::keyspace::Replacement;

/// The frames whose reads are made together, while frames need the disk.
const WINDOW: usize = 512;
/// The frames whose cache misses overlap.
const GROUP: usize = 32;

impl Link {
    pub fn follow_cinnabar(&mut self, wire: &mut BufReader<Wire>) -> Result<!> {
        self.follower.step_down()?;
        self.bookmark = None;
        let server = self.follower.server.clone();
        // The command that made this a replica may still be committing.
        let position = self.follower.alone(|server, _| Ok(server.keyspace.position()))?;
        let term = position.lineage.0.last().filter(|_| !self.is_in_doubt);
        let (last, is_failing_over) = (position.last.to_string(), self.is_failing_over());
        let request = ["PSYNC", term.map_or("?", |term| &term.id), &last, "FAILOVER"];
        let reply = ask(wire, &request[..3 + usize::from(is_failing_over)])?;
        reply.starts_with('+').ok_or_else(|| refusal(&reply, "PSYNC"))?;
        if is_failing_over {
            self.follower.alone(|server, _| {
                server.complete_failover();
                Ok(())
            })?;
        }
        if reply != "+CONTINUE" {
            tracing::info!("copying all the data of {}", self.primary);
            self.start_sync(wire, None);
            wire.get_mut().report = Report::Alive;
            let checkpoint = server.keyspace.empty_checkpoint()?;
            files::receive_all(wire, &checkpoint.files(), |total| {
                self.report(|link| link.total = Some(total))
            })?;
            self.follower.replace_data(Replacement::Files(checkpoint))?;
            self.is_in_doubt = false;
        }
        self.report(|link| link.redis_offsets = None);
        self.announce_connected();
        wire.get_mut().report = Report::Frames;
        wire.get_mut().acknowledge()?;

        let (mut log, mut is_cold) = (Vec::new(), false);
        loop {
            let (Kind::Log, newest) = receive(wire, &mut log)? else {
                return Err(damaged("log").into());
            };
            self.report(|link| link.newest_frame = Some(newest));
            let used = self.apply_blocks(&log, &mut is_cold, wire.get_mut());
            self.follower.rest();
            log.drain(..used?);
            log.shrink_to(2 * log.len() + 2 * LARGEST_BODY);
            server.keyspace.commit_log()?;
            wire.get_mut().tend()?;
        }
    }

    /// Returns the length of the whole blocks at the start of `log`.
    fn apply_blocks(&mut self, log: &[u8], is_cold: &mut bool, wire: &mut Wire) -> Result<usize> {
        let keyspace = self.follower.server.keyspace.clone();
        let (frames, used) = new_frames(log, keyspace.seed(), keyspace.last_frame())
            .inspect_err(|_| self.is_in_doubt = true)?;
        for window in frames.chunks(WINDOW) {
            if *is_cold {
                self.follower.rest();
                keyspace.read_ahead(window)?;
                wire.tend()?;
            }
            let mut reads = 0;
            for (index, frame) in window.iter().enumerate() {
                if index % GROUP == 0 {
                    keyspace.warm_for(&window[index..window.len().min(index + GROUP)]);
                }
                let outcome = self.follower.mirror(frame);
                self.is_in_doubt |= matches!(outcome, Err(Error::Storage(_)));
                reads += usize::from(outcome?);
            }
            *is_cold = reads > WINDOW / 8;
        }
        Ok(used)
    }
}

/// The frames after `last` in the whole blocks that `log` starts with, and the length of those.
pub fn new_frames(log: &[u8], seed: u64, mut last: u64) -> Result<(Vec<&[u8]>, usize)> {
    let (mut frames, mut used) = (Vec::new(), 0);
    loop {
        used += log[used..].iter().take_while(|&&byte| byte == 0).count();
        let rest = &log[used..];
        if rest.len() < HEAD || Block::measure(seed, rest).is_some_and(|size| size > rest.len()) {
            return Ok((frames, used));
        }
        let block = Block::decode(seed, rest).filter(|block| block.first <= last + 1);
        let block = block.ok_or_else(|| damaged("log"))?;
        for (sequence, frame) in block.numbered() {
            let frame = frame.ok_or_else(|| damaged("log"))?;
            if sequence > last {
                frames.push(frame);
                last = sequence;
            }
        }
        used += block.size();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(first: u64, frames: &[u8]) -> Vec<u8> {
        [&Block { first, synced: 0, frames }.head(7)[..], frames].concat()
    }

    #[test]
    fn known_frames_and_padding_are_passed_over_and_a_gap_is_refused() {
        let log = [block(1, b"\x01a\x01b"), vec![0; 50], block(3, b"\x01c")].concat();
        assert_eq!(new_frames(&log, 7, 1), Ok((vec![&b"b"[..], b"c"], log.len())));
        assert_eq!(new_frames(&log[..log.len() - 1], 7, 1), Ok((vec![&b"b"[..]], HEAD + 54)));
        assert!(new_frames(&block(3, b"\x01c"), 7, 1).is_err());
        assert!(new_frames(&log, 8, 1).is_err());
    }
}
