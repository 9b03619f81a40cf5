//! Applying what a primary sends: a Cinnabar's frames, or a Redis's commands.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::internal::{finish_intents, load_libraries};
use super::transact;
use crate::commands::{self, Args, Call, LIBRARIES_KEY};
use crate::encoding::frame::{Edit, Effect};
use crate::encoding::history::Bookmark;
use crate::encoding::keys::{self, Area, SYSTEM};
use crate::encoding::metadata::{self, Intent};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::{Pressure, Reach, Replacement, Role, Txn};
use crate::resp::{OwnedRequest, Reply, Request};
use crate::state::{Client, Scope, Server};

/// The server follows another now, or none, or is stopping.
pub const DISMISSED: Error =
    Error::Abort(std::borrow::Cow::Borrowed(b"the link is no longer wanted"));

/// It may act only while the server's generation is its own.
pub struct Follower {
    pub server: Arc<Server>,
    pub generation: u64,
    txn: Txn,
    in_pass: bool,
    client: Client,
    reply: Reply,
    /// The bulk changes that are under way, and the positions that clients are kept from for them.
    intents: Vec<(Box<[u8]>, u64)>,
}

impl Follower {
    pub fn new(server: Arc<Server>, generation: u64) -> Self {
        let (mut txn, reply) =
            (Txn::new(server.keyspace.clone()), Reply::new(server.keyspace.staging()));
        txn.is_migration = true;
        Self {
            server,
            generation,
            txn,
            in_pass: false,
            client: Client::internal(),
            reply,
            intents: Vec::new(),
        }
    }

    pub fn check_wanted(&self) -> Result<()> {
        (self.server.replication.generation() == self.generation).ok_or(DISMISSED)
    }

    /// Lets others have their turn. Call it before waiting for anything.
    pub fn rest(&mut self) {
        self.in_pass = false;
        self.txn.leave();
    }

    fn enter(&mut self, alone: bool) -> Result<()> {
        let mut most = Pressure::Due;
        while !self.in_pass {
            let pressure = if alone { self.txn.enter_alone() } else { self.txn.enter(Reach::Disk) };
            self.check_wanted().inspect_err(|_| self.rest())?;
            let has_room = |it| alone || (it <= most && self.server.keyspace.is_writable());
            self.in_pass = pressure.is_some_and(has_room);
            if !self.in_pass {
                self.rest();
                thread::sleep(Duration::from_millis(1));
                most = Pressure::High;
            }
        }
        Ok(())
    }

    /// Repeats `work` until nothing is in its way. It gets each busy key before any other client.
    fn persist<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (mut alone, mut reserved) = (false, Vec::new());
        let outcome = loop {
            match self.enter(alone).and_then(|()| work(self)) {
                Err(Error::Retry(obstacle)) => {
                    self.rest();
                    alone |= obstacle == Obstacle::Shared;
                    if let Obstacle::Locked(position) = obstacle {
                        if !reserved.contains(&position) {
                            self.server.keyspace.reserve(position);
                            reserved.push(position);
                        }
                        thread::sleep(Duration::from_micros(50));
                    }
                }
                outcome => break outcome,
            }
        };
        reserved.into_iter().for_each(|position| self.server.keyspace.unreserve(position));
        if alone || outcome.is_err() || self.txn.is_overdue() {
            self.rest();
        }
        outcome
    }

    /// Does `work` while no command is running.
    pub fn alone<T>(&mut self, work: impl FnOnce(&Server, &mut Txn) -> Result<T>) -> Result<T> {
        self.rest();
        self.enter(true)?;
        let outcome = work(&self.server, &mut self.txn);
        self.rest();
        outcome
    }

    /// Makes the server the writer of its own log, and finishes what the last writer left undone.
    pub fn take_over(&mut self, role: Role) -> Result<()> {
        self.rest();
        self.server.keyspace.write_back()?;
        self.alone(|server, _| server.keyspace.step_up(role))?;
        finish_intents(&self.server)
    }

    pub fn step_down(&mut self) -> Result<()> {
        if self.server.keyspace.role() == Role::Replica {
            return Ok(());
        }
        self.alone(|server, _| {
            server.keyspace.step_down();
            Ok(())
        })
    }

    pub fn replace_data(&mut self, replacement: Replacement) -> Result<()> {
        // Clients wait for the rest, so this is done first.
        self.server.keyspace.settle()?;
        self.release_keys();
        let old_files = self.alone(|server, txn| {
            let old_files = txn.replace_data(replacement)?;
            server.forget_data();
            Ok(old_files)
        })?;
        load_libraries(&self.server)?;
        drop(old_files);
        Ok(())
    }

    /// Applies the frame after the last. Returns whether that took the disk.
    pub fn mirror(&mut self, frame: &[u8]) -> Result<bool> {
        let mut noted = Vec::new();
        self.persist(|this| {
            this.txn.priority = true;
            this.txn.begin(0);
            let outcome = this.txn.mirror(frame, |effect| noted.push(effect));
            let outcome = this.txn.finish(outcome);
            if outcome.is_ok() {
                this.server.conclude(&this.txn, &mut this.client);
                noted.iter().for_each(|effect| this.follow_intent(effect));
            }
            this.txn.release();
            outcome
        })?;
        for effect in noted {
            match effect {
                Effect::Message { is_sharded, channel, payload } => {
                    let scope = if is_sharded { Scope::Shard } else { Scope::Channel };
                    self.server.channels.publish(scope, channel, payload);
                }
                Effect::Key { name: LIBRARIES_KEY, .. } => {
                    self.rest();
                    load_libraries(&self.server)?;
                }
                _ => {}
            }
        }
        Ok(std::mem::take(&mut self.txn.went_cold))
    }

    /// A bulk change comes in slices, and its key is kept from clients until the last.
    fn follow_intent(&mut self, effect: &Effect) {
        let (Effect::Record { key, edit }, keyspace) = (*effect, &self.server.keyspace) else {
            return;
        };
        if !key.starts_with(&keys::area(SYSTEM, Area::Intents)) {
            return;
        } else if edit == Edit::Delete {
            let ended = self.intents.extract_if(.., |(intent, _)| **intent == *key);
            return ended.for_each(|(_, position)| keyspace.unreserve(position));
        }
        let intent: Option<Intent> = edit.value().and_then(metadata::decode);
        let words: OwnedRequest = intent.iter().flat_map(|it| &it.command).collect();
        let names =
            commands::lookup(words.request()).map_or_default(|it| it.key_names(words.request()));
        for position in names.into_iter().map(|name| keyspace.place(name).position) {
            keyspace.reserve(position);
            self.intents.push((key.into(), position));
        }
    }

    /// Lets clients have the keys of bulk changes, whose ends may not come for a long time.
    pub fn release_keys(&mut self) {
        self.intents.drain(..).for_each(|(_, position)| self.server.keyspace.unreserve(position));
    }

    /// Runs a Redis's commands as one transaction, which takes its stream to `bookmark`. An
    /// [`Error::Reply`] names a command that cannot be applied, and then none has been.
    pub fn run(&mut self, requests: &[Request], bookmark: &mut Bookmark) -> Result<()> {
        let (mut culprit, selected) = (None, bookmark.database);
        let outcome = self.persist(|Self { server, txn, client, reply, .. }| {
            (client.database, bookmark.database) = (selected, selected);
            let start = reply.mark();
            client.meter.resume(&server.stats);
            let call = &mut Call { args: Args::new(requests[0]), reply, client, server, txn };
            let outcome = transact(call, |call| {
                call.txn.priority = true;
                call.txn.bookmark = metadata::encode(bookmark);
                for &request in requests {
                    culprit = request.get(0);
                    let outcome = commands::lookup(request).and_then(|command| match requests {
                        [_] => command.run(call),
                        _ => call.nested(command, request),
                    });
                    // What a command changed before it failed must not stay.
                    outcome.map_err(|it| {
                        if let Error::Reply(text) = it { Error::Abort(text) } else { it }
                    })?;
                }
                if bookmark.database != call.client.database {
                    bookmark.database = call.client.database;
                    call.txn.bookmark = metadata::encode(bookmark);
                }
                Ok(())
            });
            client.meter.finish(&server.stats);
            reply.truncate(start);
            outcome
        });
        match outcome {
            Err(Error::Abort(text))
                if !text.starts_with(b"MISCONF") && self.check_wanted().is_ok() =>
            {
                let (name, text) =
                    (keys::quoted(culprit.unwrap_or_default()), String::from_utf8_lossy(&text));
                // The rest of such an error quotes the command's arguments.
                let cause = text.split(", with args").next().unwrap_or_default();
                Err(Error::reply(format!("cannot apply the command {name}: {cause}")))
            }
            outcome => outcome,
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.release_keys();
    }
}
