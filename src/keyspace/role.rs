//! Whose frames the log takes, and what replicas need of it.

use std::io;
use std::time::Duration;

use super::ledger::Ledger;
use super::{Cursor, Keyspace, Reach};
use crate::encoding::frame::{Edit, Effect};
use crate::encoding::history::{Bookmark, Lineage, Term, bookmark_key, lineage_key, random_id};
use crate::encoding::keys::{self, Area, Object, SYSTEM};
use crate::encoding::metadata;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    /// The log has a primary's frames under the same numbers, and none of its own. What clients
    /// find expired is hidden from them, and what they build for themselves is not logged.
    Replica,
    /// The same for clients, while one transaction runs a Redis's commands. Nothing expires until
    /// Redis deletes it.
    Migrating,
}

/// Where the data stands in history.
#[derive(Clone, Debug)]
pub struct Position {
    pub lineage: Lineage,
    /// The term that the next frame of the server's own will begin.
    pub next_term: Option<String>,
    pub last: u64,
}

impl Ledger {
    /// A term begins only when it has a frame, so that a primary that has written nothing can
    /// follow another without a full sync.
    #[inline]
    pub fn open_term(&mut self) {
        if self.next_term.is_some() {
            self.log_term();
        }
    }

    #[cold]
    fn log_term(&mut self) {
        let id = self.next_term.take().unwrap_or_default();
        self.lineage.push(Term { id, first: self.unwritten.last + 1 });
        self.log_record(&lineage_key(), Some(&metadata::encode(&self.lineage)));
    }

    /// Adds a frame of the server's own.
    #[inline]
    pub fn append(&mut self, frame: &[u8]) {
        self.open_term();
        self.unwritten.push(frame);
        self.logged += frame.len();
    }

    fn log_effects(&mut self, effects: &[Effect]) {
        let mut frame = Vec::new();
        for &effect in effects {
            effect.encode(&mut frame);
        }
        self.append(&frame);
        self.visible = self.unwritten.last;
        for effect in effects {
            if let Effect::Record { key, edit } = effect {
                self.loose.push(key, edit.value());
            }
        }
    }

    fn log_record(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.log_effects(&[Effect::Record { key, edit: value.map_or(Edit::Delete, Edit::Put) }]);
    }
}

impl Keyspace {
    pub fn role(&self) -> Role {
        self.ledger.lock().role
    }

    /// Stops writing frames of its own. No other pass may be running.
    pub fn step_down(&self) {
        self.ledger.lock().role = Role::Replica;
    }

    /// Starts writing frames of its own, and buries what the last writer left unpublished. No other
    /// pass may be running, and RocksDB must hold all that is committed.
    pub fn step_up(&self, role: Role) -> Result<()> {
        let mut unpublished = Vec::new();
        self.engine.each(&keys::area(SYSTEM, Area::Unpublished), b"", |listing, _| {
            unpublished
                .push(Object::from_listing(listing).ok_or_else(|| Error::damaged("object list"))?);
            Ok(())
        })?;
        let leaves_redis = role == Role::Primary && self.bookmark()?.is_some();
        let mut ledger = self.ledger.lock();
        if std::mem::replace(&mut ledger.role, role) == Role::Replica {
            ledger.next_term = Some(random_id());
        }
        for object in unpublished.into_iter().filter(|object| !object.is_local()) {
            let grave = object.listed(Area::Graveyard, ledger.epoch);
            ledger.log_effects(&[
                Effect::Record { key: &object.listed(Area::Unpublished, 0), edit: Edit::Delete },
                Effect::Record { key: &grave, edit: Edit::Put(b"") },
            ]);
        }
        if leaves_redis {
            ledger.log_record(&bookmark_key(), Some(b""));
        }
        Ok(())
    }

    pub fn position(&self) -> Position {
        let ledger = self.ledger.lock();
        let next_term = ledger.next_term.clone().filter(|_| ledger.role != Role::Replica);
        Position { lineage: ledger.lineage.clone(), next_term, last: ledger.unwritten.last }
    }

    pub fn last_frame(&self) -> u64 {
        self.ledger.lock().unwritten.last
    }

    /// The newest frame that a reply can depend on.
    pub fn visible_frame(&self) -> u64 {
        self.ledger.lock().visible
    }

    /// The newest frame that is in the log, and the newest that is synced.
    pub fn logged_frames(&self) -> [u64; 2] {
        [self.log.written(), self.log.synced()]
    }

    /// As RocksDB has it.
    pub fn bookmark(&self) -> Result<Option<Bookmark>> {
        Ok(self.engine.get(&bookmark_key(), Reach::Disk, metadata::decode)?.flatten())
    }

    pub(super) fn stored_lineage(engine: &super::Engine) -> Result<Lineage> {
        let stored = engine.get(&lineage_key(), Reach::Disk, metadata::decode)?;
        stored.unwrap_or(Some(Lineage::default())).ok_or_else(|| Error::damaged("history"))
    }

    /// Sends replicas a published message.
    pub fn relay(&self, is_sharded: bool, channel: &[u8], payload: &[u8]) {
        let mut ledger = self.ledger.lock();
        if ledger.role != Role::Replica && !self.durability.has_failed() {
            ledger.log_effects(&[Effect::Message { is_sharded, channel, payload }]);
        }
    }

    /// Says how many bytes of flushed log to keep for replicas.
    pub fn want_backlog(&self, bytes: u64) {
        let most = self.quota.limit().checked_sub(1).map_or(u64::MAX, |limit| limit / 16);
        self.log.want_backlog(bytes.min(most));
    }

    pub fn has_backlog(&self) -> bool {
        self.log.has_backlog()
    }

    /// The oldest frame that replicas can read, and the bytes from there on.
    pub fn backlog(&self) -> (u64, u64) {
        self.log.extent()
    }

    /// A place from which to read the frames after `sequence`, unless they are gone.
    pub fn cursor_after(&self, sequence: u64) -> Result<Option<Cursor>> {
        self.write_log()?;
        Ok(self.log.cursor(sequence + 1))
    }

    /// Appends some of the log, once it is as durable as replies need it to be.
    pub fn read_log(
        &self,
        cursor: &mut Cursor,
        output: &mut Vec<u8>,
        most: usize,
        patience: Duration,
    ) -> io::Result<()> {
        self.log.read(cursor, output, most, patience)?;
        self.secure_written().map_err(io::Error::other)
    }

    /// Does for all committed frames what a reply waits for.
    pub fn commit_log(&self) -> Result<()> {
        self.write_log()?;
        self.secure_written()
    }

    fn secure_written(&self) -> Result<()> {
        if self.is_durable(self.log.written()) { Ok(()) } else { self.sync_log() }
    }
}
