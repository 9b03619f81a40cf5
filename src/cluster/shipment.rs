//! Making another node's copy of some slots equal to this one's, while clients change them.
//!
//! One scan sends every key, and the log's tail says which records to send again. What is sent is
//! always the present value of a record, so the order does not matter, and a record that changes
//! a thousand times in a round goes once. When a round finds nothing to send, the copies are equal.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::Node;
use super::line::{Line, accepted};
use super::tail::{Change, Tail};
use crate::encoding::FORMAT_VERSION;
use crate::encoding::header::Header;
use crate::encoding::keys::{self, KeyBuffer, Slots, Space};
use crate::error::{Error, Result};
use crate::keyspace::{Key, Reach, RecordCursor, Txn};
use crate::resp::{OwnedRequest, encode_request};
use crate::state::cluster::{Address, Transfer};

/// How much is sent before the replies are read.
const BATCH_BYTES: usize = 256 << 10;
/// The keys in one step of the scan.
const STEP: usize = 256;
/// The target may be slowed by its disk.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Round {
    /// Some of what there was at its start is yet to be sent.
    Behind,
    Level,
    /// There was nothing to send.
    Idle,
}

pub(super) struct Shipment<'n> {
    node: &'n Node,
    slots: Slots,
    txn: Txn,
    tail: Tail,
    /// The position that the scan has reached, until it ends.
    scanned: Option<u64>,
    /// The spread keys that are being sent whole, with how far those that have begun have come.
    copies: BTreeMap<KeyBuffer, Option<RecordCursor>>,
    parcel: Parcel,
}

/// The requests that have yet to be answered.
struct Parcel {
    line: Line,
    attempt: String,
    names: Vec<KeyBuffer>,
    request: OwnedRequest,
    sent: u64,
}

impl Parcel {
    fn begin(&mut self, name: &[u8], value: Option<(Header, &[u8])>, is_new: bool) {
        let mut stored = Vec::new();
        if let Some((header, payload)) = value {
            header.encode(&mut stored);
            stored.extend_from_slice(payload);
        }
        let mode = if is_new { "NEW" } else { "MORE" }.as_bytes();
        self.request.clear(2 * BATCH_BYTES);
        [b"NODE", &b"GRAFT"[..], self.attempt.as_bytes(), name, &stored, mode]
            .iter()
            .for_each(|word| self.request.push(word));
    }

    fn add(&mut self, space: Space, member: &[u8], value: Option<&[u8]>) {
        let edit = [space as u8, if value.is_some() { b'+' } else { b'-' }];
        [&edit, member, value.unwrap_or_default()].iter().for_each(|word| self.request.push(word));
    }

    fn end(&mut self, name: &[u8]) {
        encode_request(self.request.request().iter(), &mut self.line.unsent);
        self.names.push(name.into());
    }

    fn is_full(&self) -> bool {
        self.line.unsent.len() >= BATCH_BYTES
    }

    /// Repeats a request for as long as the target says to.
    fn insist(&mut self, words: &[&str]) -> io::Result<String> {
        let started = Instant::now();
        loop {
            match self.line.ask(words)? {
                reply if reply.starts_with("-TRYAGAIN") && started.elapsed() < PATIENCE => {
                    thread::sleep(Duration::from_millis(1).max(started.elapsed() / 8));
                }
                reply => return accepted(reply),
            }
        }
    }
}

impl<'n> Shipment<'n> {
    /// Has the target delete what it has of the slots. The log must be kept from now on.
    pub fn start(node: &'n Node, transfer: &Transfer, target: &Address) -> Result<Self> {
        let (line, attempt) = (Line::open(node, target, PATIENCE)?, transfer.attempt.to_string());
        let mut parcel = Parcel {
            line,
            attempt: attempt.clone(),
            names: Vec::new(),
            request: OwnedRequest::default(),
            sent: 0,
        };
        parcel.line.require(&["REPLCONF", "cinnabar", &FORMAT_VERSION.to_string()])?;
        let mut reply = parcel.insist(&["NODE", "CLEAR", &attempt, "0"])?;
        while reply != ":0" {
            reply = parcel.insist(&["NODE", "CLEAR", &attempt, reply.trim_start_matches(':')])?;
        }
        let libraries = node.server.scripts.libraries.read().clone();
        for library in libraries.iter() {
            // The target keeps a library of the same name, and says so in an error.
            let reply = parcel.line.ask(&[&b"FUNCTION"[..], b"LOAD", &library.code])?;
            (!reply.contains("already exists")).then(|| accepted(reply)).transpose()?;
        }
        let (keyspace, slots) = (&node.server.keyspace, transfer.slots.clone());
        let (txn, tail) = (Txn::new(keyspace.clone()), Tail::open(keyspace, slots.clone())?);
        Ok(Self { node, slots, txn, tail, scanned: Some(0), copies: BTreeMap::new(), parcel })
    }

    pub fn sent(&self) -> u64 {
        self.parcel.sent
    }

    /// Whether every key has been sent at least once.
    pub fn is_scanned(&self) -> bool {
        self.scanned.is_none() && self.copies.is_empty()
    }

    /// Returns once a crash or a failover of the target would keep what has been sent.
    pub fn seal(&mut self) -> Result<()> {
        let attempt = self.parcel.attempt.clone();
        Ok(self.parcel.insist(&["NODE", "SEAL", &attempt]).map(drop)?)
    }

    /// Sends a stretch of the log's changes, and a batch of what has not been sent at all.
    pub fn round(&mut self) -> Result<Round> {
        let (changes, is_level) = self.tail.read(&self.node.server.keyspace)?;
        let is_idle = is_level && changes.is_empty() && self.is_scanned();
        for (name, change) in changes {
            // The scan has yet to come to it, and will find it as it is then.
            if self.scanned.is_none_or(|it| keys::position(self.txn.seed(), &name) < it) {
                self.send_change(name, change)?;
            }
        }
        self.exchange()?;
        while !self.parcel.is_full() && !self.is_scanned() {
            match self.copies.pop_first() {
                Some((name, cursor)) => self.send_piece(name, cursor)?,
                None => self.scan()?,
            }
        }
        self.exchange()?;
        Ok(match is_level && self.is_scanned() {
            true if is_idle => Round::Idle,
            true => Round::Level,
            false => Round::Behind,
        })
    }

    /// No key is held meanwhile.
    fn exchange(&mut self) -> Result<()> {
        self.parcel.sent += self.parcel.line.unsent.len() as u64;
        for name in self.parcel.names.drain(..) {
            // The target has let the key expire, going by a deadline that has since been put off.
            if accepted(self.parcel.line.reply()?)? == ":0" {
                self.copies.insert(name, None);
            }
        }
        Ok(())
    }

    /// `work` may be run again, which at worst sends something twice.
    fn transact<T>(
        &mut self,
        mut work: impl FnMut(&mut Txn, &mut Parcel) -> Result<T>,
    ) -> Result<T> {
        loop {
            self.node.is_running().ok_or_else(|| Error::reply("the server is stopping"))?;
            // A key may be reserved for a client that the pause holds.
            self.txn.priority = true;
            let outcome = self
                .txn
                .enter(Reach::Disk)
                .map(|_| self.txn.run(0, |txn| work(txn, &mut self.parcel)));
            self.txn.leave();
            match outcome {
                None | Some(Err(Error::Retry(_))) => thread::sleep(Duration::from_micros(100)),
                Some(outcome) => return outcome,
            }
        }
    }

    fn scan(&mut self) -> Result<()> {
        let (slots, cursor, mut spread) =
            ([self.slots.clone()], self.scanned.unwrap_or(0), Vec::new());
        let next = self.transact(|txn, parcel| {
            txn.scan_slots(&slots, cursor, STEP, |name, header, payload| {
                if header.object.is_some() {
                    return spread.push((name.into(), None));
                }
                parcel.begin(name, Some((header, payload)), true);
                parcel.end(name);
            })
        })?;
        self.copies.extend(spread);
        self.scanned = (next != 0).then_some(next);
        Ok(())
    }

    /// Sends a key's header, and if it is spread, the records that `add` gives.
    fn send<T>(
        &mut self,
        name: &[u8],
        is_new: bool,
        mut add: impl FnMut(&mut Txn, Key, &mut Parcel) -> Result<T>,
    ) -> Result<Option<T>> {
        let outcome = self.transact(|txn, parcel| {
            let key = txn.lock_untouched(name)?;
            let header = txn.header(key);
            parcel.begin(name, header.map(|header| (header, txn.payload(key))), is_new);
            header.and_then(|it| it.object).map(|_| add(txn, key, parcel)).transpose()
        })?;
        self.parcel.end(name);
        Ok(outcome)
    }

    fn send_piece(&mut self, name: KeyBuffer, cursor: Option<RecordCursor>) -> Result<()> {
        let rest = self.send(&name, cursor.is_none(), |txn, key, parcel| {
            let from = cursor.clone().unwrap_or_default();
            txn.read_records(key, from, BATCH_BYTES, |space, member, value| {
                parcel.add(space, member, Some(value))
            })
        })?;
        self.copies.extend(rest.flatten().map(|rest| (name, Some(rest))));
        Ok(())
    }

    fn send_change(&mut self, name: KeyBuffer, Change { is_whole, members }: Change) -> Result<()> {
        if is_whole || self.copies.get(&name).is_some_and(Option::is_none) {
            self.copies.insert(name, None);
            return Ok(());
        }
        let members = Vec::from_iter(members);
        let mut unsent = Some(&members[..]);
        while let Some(members) = unsent {
            let rest = self.send(&name, false, |txn, key, parcel| {
                let (mut members, mut bytes) = (members.iter(), 0);
                while bytes < BATCH_BYTES
                    && let Some((space, member)) = members.next()
                {
                    let value = txn.get(key, *space, member)?;
                    bytes += member.len() + value.map_or(0, <[u8]>::len);
                    parcel.add(*space, member, value);
                }
                Ok(members.as_slice())
            })?;
            unsent = rest.filter(|rest| !rest.is_empty());
            if self.parcel.is_full() {
                self.exchange()?;
            }
        }
        Ok(())
    }
}
