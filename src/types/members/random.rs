//! Random members, each as likely as any other, in bounded memory.

use std::ops::ControlFlow;

use hashbrown::HashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::{Batches, Members, Visit, spread};
use crate::encoding::keys::KeyBuffer;
use crate::error::{Error, Result};

/// One pick costs about as much as passing over this many members.
const PICK_COST: u64 = 16;
/// The most picks that are remembered in order to keep them distinct.
const MOST_REMEMBERED: u64 = 1 << 16;

/// Chooses `wanted` of `unseen` things as they go by (Knuth's selection sampling).
struct Selection {
    wanted: u64,
    unseen: u64,
    dice: fastrand::Rng,
}

impl Selection {
    fn takes_next(&mut self) -> bool {
        let taken = self.dice.u64(..self.unseen.max(1)) < self.wanted;
        self.unseen = self.unseen.saturating_sub(1);
        self.wanted -= u64::from(taken);
        taken
    }
}

impl Members<'_> {
    /// Gives one member and its value to `visit`, if there are any.
    pub fn pick<T>(&mut self, mut visit: impl FnMut(&[u8], &[u8]) -> T) -> Result<Option<T>> {
        let length = self.len();
        if self.is_spread() {
            return spread::pick(self.txn, self.key, length, visit).map(Some);
        }
        let entry = self.packed()?.nth(fastrand::usize(..length.max(1) as usize));
        Ok(entry.map(|entry| visit(entry.member, entry.value)))
    }

    /// Makes `count` independent picks from a dictionary that is not empty.
    pub fn pick_repeatedly(&mut self, count: u64, mut visit: impl Visit) -> Result<()> {
        if self.is_spread() {
            for _ in 0..count {
                if spread::pick(self.txn, self.key, self.len(), &mut visit)??.is_break() {
                    break;
                }
            }
            return Ok(());
        }
        self.txn.spend(count.min(u32::MAX.into()) as usize)?;
        let entries: Vec<_> = self.packed()?.collect();
        for _ in 0..count {
            let entry = fastrand::choice(&entries).ok_or_else(|| Error::damaged("members"))?;
            if visit(entry.member, entry.value)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Visits `count` different members. There must be that many.
    pub fn pick_distinct(&mut self, count: u64, mut visit: impl Visit) -> Result<()> {
        if count <= MOST_REMEMBERED && self.is_few(count) {
            return self.pick_and_remember(count, visit);
        }
        let mut selection =
            Selection { wanted: count, unseen: self.len(), dice: self.txn.dice.fork() };
        self.for_each(|member, value| {
            if selection.wanted == 0 {
                return Ok(ControlFlow::Break(()));
            }
            if selection.takes_next() {
                visit(member, value)
            } else {
                Ok(ControlFlow::Continue(()))
            }
        })
    }

    fn pick_and_remember(&mut self, count: u64, mut visit: impl Visit) -> Result<()> {
        let mut seen = HashSet::with_capacity(count as usize);
        while (seen.len() as u64) < count {
            let flow = spread::pick(self.txn, self.key, self.len(), |member, value| {
                let is_new = seen.insert(xxh3_128(member));
                if is_new { visit(member, value) } else { Ok(ControlFlow::Continue(())) }
            })??;
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Whether `count` picks cost less than a pass over all members.
    fn is_few(&self, count: u64) -> bool {
        self.is_spread() && count <= self.len() / PICK_COST
    }
}

/// Taking members out of a set.
impl Members<'_> {
    pub fn pop(&mut self) -> Result<Option<KeyBuffer>> {
        let member = self.pick(|member, _| KeyBuffer::from(member))?;
        member.as_ref().map(|member| self.remove_present(member)).transpose()?;
        Ok(member)
    }

    /// Removes and visits `count` members. There must be that many.
    pub fn pop_many(&mut self, count: u64, mut visit: impl FnMut(&[u8])) -> Result<()> {
        if count == self.len() {
            self.for_each(|member, _| {
                visit(member);
                Ok(ControlFlow::Continue(()))
            })?;
            self.txn.delete(self.key);
        } else if self.is_few(count) {
            for left in (0..count).rev() {
                self.pop()?.inspect(|member| visit(member));
                self.checkpoint_popping(left)?;
            }
        } else {
            self.pop_in_one_pass(count, visit)?;
        }
        Ok(())
    }

    fn pop_in_one_pass(&mut self, count: u64, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let mut selection =
            Selection { wanted: count, unseen: self.len(), dice: self.txn.dice.fork() };
        let mut batches = Batches::default();
        while selection.wanted > 0
            && let Some(batch) = batches.next(self)?
        {
            for member in batch.filter(|_| selection.takes_next()) {
                visit(member);
                self.remove_present(member)?;
            }
            self.checkpoint_popping(selection.wanted)?;
        }
        Ok(())
    }

    fn remove_present(&mut self, member: &[u8]) -> Result<()> {
        if !self.is_spread() {
            return self.remove(member).map(drop);
        }
        spread::remove_known(self.txn, self.key, member, b"")?;
        self.count_removal();
        Ok(())
    }

    fn checkpoint_popping(&mut self, left: u64) -> Result<()> {
        if left == 0 {
            return Ok(());
        }
        let name = KeyBuffer::from(self.txn.name(self.key));
        self.txn.checkpoint_with(|| vec![b"SPOP".to_vec(), name.to_vec(), left.to_string().into()])
    }
}
