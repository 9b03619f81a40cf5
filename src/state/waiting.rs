//! A client's wait in a blocking command.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Client, Connection, Interests, Server};
use crate::encoding::header::Kind;
use crate::keyspace::KeyName;
use crate::resp::{OwnedRequest, Reply};

/// What a command that found nothing wants to wait for.
#[derive(Default)]
pub struct Block {
    /// The command must hold them all.
    pub keys: Vec<KeyName>,
    /// What a key must hold for the command to run again. `None` is for any signal.
    pub kind: Option<Kind>,
    /// Counted from the first time that it blocks. `None` is for ever.
    pub timeout: Option<Duration>,
    /// It also runs again after this long.
    pub recheck: Option<Duration>,
    /// What to run again, if not the same words: `$` must keep its first meaning.
    pub request: Option<OwnedRequest>,
    pub quorum: Option<Quorum>,
}

/// A wait for replicas, which ends in a count of them even if time runs out.
#[derive(Clone, Copy)]
pub struct Quorum {
    pub frame: u64,
    /// The command runs again once there are more acknowledgements than this.
    pub seen: u64,
    pub answer: fn(&mut Reply, &Server, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unblock {
    Timeout,
    Error,
    RoleChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    NotYet,
    /// Run the command again.
    Again,
    Unblocked(Unblock),
}

/// The side of a wait that other clients change.
#[derive(Default)]
pub(super) struct WaitState {
    waiting: bool,
    called: bool,
    unblocked: Option<Unblock>,
}

impl Connection {
    pub fn is_waiting(&self) -> bool {
        self.wait.lock().waiting
    }

    /// Ends the client's wait. False if it is not waiting.
    pub fn unblock(&self, why: Unblock) -> bool {
        let mut wait = self.wait.lock();
        let ended = wait.waiting && wait.unblocked.is_none();
        if ended {
            wait.unblocked = Some(why);
            self.attention.notify_one();
        }
        ended
    }

    /// Says that it has the turn at some key.
    pub(super) fn call(&self) {
        self.wait.lock().called = true;
        self.attention.notify_one();
    }
}

/// A place in the queues of some keys. Dropping it gives up the place and any turn.
pub struct Waiting {
    ticket: u64,
    keys: Vec<KeyName>,
    deadline: Option<Instant>,
    recheck: Option<Instant>,
    request: Option<Arc<OwnedRequest>>,
    quorum: Option<Quorum>,
    connection: Arc<Connection>,
    interests: Arc<Interests>,
}

fn after(time: Option<Duration>) -> Option<Instant> {
    Instant::now().checked_add(time?)
}

impl Waiting {
    /// Starts, continues or ends a client's wait, as the command that it just ran asks. The
    /// command must still hold its keys.
    #[inline]
    pub fn update(server: &Server, client: &mut Client) {
        let quorum = client.block.as_ref().and_then(|block| block.quorum);
        match (client.block.take(), &mut client.waiting) {
            (None, None) => {}
            (None, Some(_)) => client.waiting = None,
            (Some(block), Some(waiting)) => waiting.go_on(&block),
            (Some(block), None) => {
                client.waiting = Some(Self::start(server, client.connection().clone(), block));
            }
        }
        quorum.inspect(|quorum| server.replication.enlist(client.connection(), quorum.seen));
    }

    fn start(server: &Server, connection: Arc<Connection>, block: Block) -> Self {
        let Block { keys, kind, timeout, recheck, request, quorum } = block;
        let (interests, ticket) = (server.interests.clone(), server.interests.ticket());
        *connection.wait.lock() = WaitState { waiting: true, ..WaitState::default() };
        for key in &keys {
            interests.edit(key, |interest| interest.join(ticket, kind, connection.clone()));
        }
        let (deadline, recheck, request) = (after(timeout), after(recheck), request.map(Arc::new));
        Self { ticket, keys, deadline, recheck, request, quorum, connection, interests }
    }

    fn go_on(&mut self, block: &Block) {
        self.recheck = after(block.recheck);
        self.connection.wait.lock().called = false;
        for key in &self.keys {
            self.interests.edit(key, |it| it.pass(self.ticket, &self.interests.keyspace));
        }
    }

    pub fn poll(&self) -> Wake {
        let (wait, now) = (self.connection.wait.lock(), Instant::now());
        match wait.unblocked {
            Some(why) => Wake::Unblocked(why),
            None if wait.called || self.recheck.is_some_and(|time| time <= now) => Wake::Again,
            None if self.deadline.is_some_and(|it| it <= now) => Wake::Unblocked(Unblock::Timeout),
            None => Wake::NotYet,
        }
    }

    /// When to poll even if no one calls.
    pub fn next_due(&self) -> Option<Instant> {
        self.deadline.into_iter().chain(self.recheck).min()
    }

    /// Whether another client has the turn at one of the keys, given by its place among them.
    pub fn is_behind_another(&self, index: usize) -> bool {
        let turn = self.interests.edit(&self.keys[index], |interest| interest.turn());
        turn.is_some_and(|ticket| ticket != self.ticket)
    }

    /// Ends the wait with the reply that `why` calls for.
    pub fn give_up(self, why: Unblock, reply: &mut Reply, server: &Server) {
        match why {
            Unblock::Timeout if let Some(it) = self.quorum => (it.answer)(reply, server, it.frame),
            Unblock::Timeout => reply.null_array(),
            Unblock::RoleChange => reply.error(
                "UNBLOCKED force unblock from blocking operation, instance state changed \
                 (master -> replica?)",
            ),
            Unblock::Error => reply.error("UNBLOCKED client unblocked via CLIENT UNBLOCK"),
        }
    }

    /// The frame that replicas are to have.
    pub fn frame(&self) -> Option<u64> {
        self.quorum.map(|quorum| quorum.frame)
    }

    pub fn request(&self) -> Option<Arc<OwnedRequest>> {
        self.request.clone()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        for key in &self.keys {
            self.interests.edit(key, |it| it.leave(self.ticket, &self.interests.keyspace));
        }
        *self.connection.wait.lock() = WaitState::default();
    }
}
