//! Idempotent appends: a stream remembers each producer's latest tokens, and the ids they got.
//!
//! A producer's receipts form a queue, which loses its oldest when it is full or they expire.
//! An expired receipt counts as absent at once. It is removed when its producer next writes, or
//! when a new producer lands near it in hash order, so that abandoned producers stay a bounded
//! share of all those stored.

use super::cursor::Cursor;
use super::{Fields, Id, NewId, Stream};
use crate::encoding::keys::{KeyBuffer, Space, hashed_member};
use crate::encoding::stream::{Producer, numbered, receipt, split_receipt};
use crate::error::{Error, Result};

/// How many neighbours a new producer examines.
const SWEPT_NEIGHBOURS: usize = 4;

/// How much a stream remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tracked {
    pub producers: u64,
    pub tokens: u64,
}

impl Stream<'_> {
    /// Appends an entry unless `token` is remembered. Returns its id, and whether it is new.
    /// In a migration Redis has decided that, and has given an id only to a new entry.
    pub fn append_once<'f>(
        &mut self,
        producer: &[u8],
        token: &[u8],
        id: NewId,
        fields: impl Fields<'f>,
    ) -> Result<(Id, bool)> {
        let key = hashed_member(self.txn.seed(), producer);
        let stored: Option<Producer> = self.get(Space::Producers, &key)?;
        let earlier = match stored {
            _ if self.txn.is_migration => (id == NewId::Automatic).then_some(Id::ZERO),
            Some(producer)
                if let Some(serial) =
                    self.get(Space::Tokens, &numbered(producer.number, token))? =>
            {
                self.remembered(producer, serial)?
            }
            _ => None,
        };
        if let Some(id) = earlier {
            self.facts.idempotence.duplicates += 1;
            self.save();
            return Ok((id, false));
        }
        let id = self.append(id, fields)?;
        let mut producer = self.make_room(&key, stored)?;
        let serial = producer.next;
        producer.next += 1;
        self.txn.insert(
            self.key,
            Space::Receipts,
            &receipt_key(producer, serial),
            &receipt(id, token),
        )?;
        self.put(Space::Tokens, &numbered(producer.number, token), serial)?;
        self.put(Space::Producers, &key, producer)?;
        self.facts.idempotence.added += 1;
        self.save();
        Ok((id, true))
    }

    /// Sets how long and how many tokens are remembered. Any change forgets them all.
    pub fn configure_idempotence(&mut self, seconds: Option<u64>, capacity: Option<u64>) {
        let settings = &mut self.facts.idempotence;
        let new = (seconds.unwrap_or(settings.seconds), capacity.unwrap_or(settings.capacity));
        if new != (settings.seconds, settings.capacity) {
            (settings.seconds, settings.capacity) = new;
            settings.forgotten = self.facts.last_number;
            self.save();
        }
    }

    pub fn tracked(&mut self) -> Result<Tracked> {
        let mut tracked = Tracked::default();
        let mut producers = Cursor::<Producer>::all(Space::Producers);
        while self.facts.idempotence.added > 0
            && let Some((_, producer)) = producers.next(self)?
        {
            let tokens = producer.next - self.oldest_remembered(producer)?;
            tracked.producers += u64::from(tokens > 0);
            tracked.tokens += tokens;
        }
        Ok(tracked)
    }

    /// The producer at `key`, or a new one, with room for one more receipt.
    fn make_room(&mut self, key: &KeyBuffer, stored: Option<Producer>) -> Result<Producer> {
        if let Some(producer) = stored {
            let fits = (producer.next + 1).saturating_sub(self.facts.idempotence.capacity);
            let oldest = self.oldest_remembered(producer)?.max(fits);
            self.drop_receipts(producer, oldest)?;
            if !self.is_forgotten(producer) {
                return Ok(Producer { oldest, ..producer });
            }
        } else {
            self.sweep(key)?;
        }
        Ok(Producer { number: self.new_number(), oldest: 0, next: 0 })
    }

    /// Removes those of the producers just after `key` that have nothing left to remember.
    fn sweep(&mut self, key: &KeyBuffer) -> Result<()> {
        let mut producers = Cursor::new(Space::Producers, key.clone(), None);
        for _ in 0..SWEPT_NEIGHBOURS {
            let Some((key, producer)) = producers.next(self)? else { break };
            if self.oldest_remembered(producer)? == producer.next {
                self.drop_receipts(producer, producer.next)?;
                self.remove_known(Space::Producers, &key, producer)?;
            }
        }
        Ok(())
    }

    /// The first serial that has not expired. Receipts expire in the order they were written.
    pub(super) fn oldest_remembered(&mut self, producer: Producer) -> Result<u64> {
        let (mut low, mut high) = (producer.oldest, producer.next);
        // The oldest is tried first, since it is usually the answer.
        let mut serial = low;
        while low < high {
            match self.remembered(producer, serial)? {
                Some(_) => high = serial,
                None => low = serial + 1,
            }
            serial = low.midpoint(high);
        }
        Ok(low)
    }

    /// The id on a receipt, unless it has expired.
    fn remembered(&mut self, producer: Producer, serial: u64) -> Result<Option<Id>> {
        if self.is_forgotten(producer) {
            return Ok(None);
        }
        let (now, lifetime) = (self.txn.now(), self.facts.idempotence.seconds * 1000);
        let (id, _) = self.receipt(producer, serial)?;
        Ok((now.saturating_sub(id.time) < lifetime).then_some(id))
    }

    fn is_forgotten(&self, producer: Producer) -> bool {
        producer.number <= self.facts.idempotence.forgotten
    }

    fn drop_receipts(&mut self, producer: Producer, until: u64) -> Result<()> {
        for serial in producer.oldest..until {
            let key = numbered(producer.number, self.receipt(producer, serial)?.1);
            // A token that came back after it expired points to its newer receipt.
            if self.get(Space::Tokens, &key)? == Some(serial) {
                self.remove_known(Space::Tokens, &key, serial)?;
            }
            self.txn.remove(self.key, Space::Receipts, &receipt_key(producer, serial))?;
        }
        Ok(())
    }

    pub(super) fn receipt(&mut self, producer: Producer, serial: u64) -> Result<(Id, &[u8])> {
        let value = self.txn.get(self.key, Space::Receipts, &receipt_key(producer, serial))?;
        value.and_then(split_receipt).ok_or_else(|| Error::damaged("stream receipt"))
    }
}

fn receipt_key(producer: Producer, serial: u64) -> KeyBuffer {
    numbered(producer.number, &serial.to_be_bytes())
}
