//! One client's requests, replies and transaction. It moves between threads as a whole.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Instant;

use super::http::{is_http, refuse_http};
use super::lookahead::Lookahead;
use super::transact;
use crate::commands::{self, Args, Call};
use crate::error::{Error, Obstacle};
use crate::keyspace::{Pressure, Reach, Room, Ticket, Txn};
use crate::resp::{Parser, ProtocolError, Reply};
use crate::state::acl::Standing;
use crate::state::stats::{Counters, Event};
use crate::state::{Client, Server, Unblock, Waiting, Wake};

/// A batch ends once it has made this much output.
const BATCH_OUTPUT: u64 = 256 << 10;

/// Where a batch of commands runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    EventThread,
    /// A thread that may read files and take its time.
    Worker,
    /// The same, with no other command running anywhere.
    Alone,
}

/// Why a batch ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Every whole request has been served, or the client is waiting for a key.
    Input,
    /// Others should have a turn, and the replies so far should be sent.
    Turn,
    /// The next command must run elsewhere.
    Move(Place),
    /// The next command needs the key at this position, which is locked.
    Key(u64),
    /// Write-back is behind, or a command is running alone. Try again in a moment.
    Moment,
    /// `CLIENT PAUSE` is in force, or a role or a slot is changing hands.
    Held,
    Close,
}

pub struct Session {
    /// Requests not yet served start at `served`.
    input: Vec<u8>,
    served: usize,
    parser: Parser,
    pub reply: Reply,
    pub client: Client,
    /// The replies so far depend on the log up to this frame.
    pub depends_on: u64,
    /// The next request has been counted already.
    retrying: bool,
    /// The last batch ended in a pause for write-back's sake.
    rested: bool,
    txn: Txn,
    server: Arc<Server>,
}

impl Session {
    pub fn new(server: Arc<Server>, client: Client) -> Self {
        let mut txn = Txn::new(server.keyspace.clone());
        txn.runs_errands = true;
        Self {
            input: Vec::new(),
            served: 0,
            parser: Parser::new(),
            reply: Reply::new(server.keyspace.staging()),
            client,
            depends_on: 0,
            retrying: false,
            rested: false,
            txn,
            server,
        }
    }

    /// The buffer to append received bytes to.
    pub fn input(&mut self) -> &mut Vec<u8> {
        &mut self.input
    }

    /// Serves requests until there is a reason to pause.
    pub fn serve(&mut self, place: Place, ticket: Option<Ticket>) -> Pause {
        let pressure = match place {
            Place::EventThread => self.txn.enter(Reach::Memory),
            Place::Worker => self.txn.enter(Reach::Disk),
            Place::Alone => self.txn.enter_alone(),
        };
        let Some(pressure) = pressure else { return self.serve_kill() };
        self.txn.ticket = ticket;
        let may_write = place == Place::Alone
            || pressure < if self.rested { Pressure::Full } else { Pressure::High };
        self.parser.most_bytes = self.server.limits.request_bytes();
        let (served, pending) = (self.served, self.reply.pending());
        let most_output = pending + BATCH_OUTPUT;
        self.client.meter.resume(&self.server.stats);
        let (mut lookahead, start) = (Lookahead::default(), self.reply.mark());
        if let Some(cluster) = &self.server.cluster {
            self.client.admit(&self.server, cluster);
        }
        let mut pause = loop {
            if self.txn.has_errand() {
                self.txn.run_errand();
            }
            self.deliver_mail();
            if let Break(pause) = self.serve_one(may_write, &mut lookahead) {
                if !self.txn.has_errand() {
                    break pause;
                }
                self.client.meter.resume(&self.server.stats);
            } else if self.client.closing {
                break Pause::Close;
            } else if self.served == self.input.len() {
                break Pause::Input;
            } else if place == Place::Alone
                || self.txn.is_overdue()
                || self.reply.pending() > most_output
            {
                break Pause::Turn;
            }
        };
        if self.client.admission.take().is_some_and(|it| it.was_used)
            && self.server.cluster.as_ref().is_some_and(|it| !it.is_open())
        {
            // Another node may have taken over meanwhile, so nothing of the batch can be vouched for.
            self.reply.truncate(start);
            pause = Pause::Close;
        }
        if pause != Pause::Close {
            self.deliver_mail();
        }
        let counters = Counters::here();
        counters.add(Event::InputBytes, (self.served - served) as u64);
        counters.add(Event::OutputBytes, self.reply.pending().saturating_sub(pending));
        self.depends_on = self.depends_on.max(self.txn.leave());
        self.rested = pause == Pause::Moment || (self.rested && matches!(pause, Pause::Move(_)));
        self.client.publish(self.reply.protocol());
        if pause == Pause::Input && self.served > 0 {
            // An idle client keeps no buffer.
            self.input = self.input[std::mem::take(&mut self.served)..].to_vec();
        }
        pause
    }

    /// While another command runs alone, serves the next request only if it kills a script.
    #[cold]
    fn serve_kill(&mut self) -> Pause {
        let (input, mut parser) = (&self.input[self.served..], Parser::new());
        let (input, start) = (&input[..input.len().min(64)], self.reply.mark());
        if self.client.queue.is_none()
            && let Ok(Some(length)) = parser.parse(input)
            && commands::kill_from_outside(
                &self.server,
                &self.client,
                parser.request(input),
                &mut self.reply,
            )
        {
            if !self.client.takes_reply() {
                self.reply.truncate(start);
            }
            self.served += length;
            self.parser.reset();
        }
        Pause::Moment
    }

    /// Mail is posted after its commit, so the end of this pass makes the reply depend on that.
    #[inline]
    fn deliver_mail(&mut self) {
        let subscribed = !self.client.subscriptions.is_empty();
        self.client.connection().mailbox.deliver(&mut self.reply, subscribed);
    }

    #[inline]
    fn serve_one(&mut self, may_write: bool, lookahead: &mut Lookahead) -> ControlFlow<Pause> {
        let input = &self.input[self.served..];
        let mut parsed = self.parser.parse(input);
        if self.client.identity().is(Standing::Stranger) {
            parsed = self.parser.check_unauthenticated().and(parsed);
        }
        let length = match parsed {
            Ok(Some(length)) => length,
            Ok(None) => return Break(Pause::Input),
            Err(ProtocolError::Http) => return Break(refuse_http(&self.client)),
            Err(error) => {
                self.reply.error(format!("ERR {error}"));
                return Break(Pause::Close);
            }
        };
        self.txn.expected = (length < input.len())
            .then(|| lookahead.key_at(&self.input, self.served, &self.server.keyspace))
            .flatten();
        if !self.parser.request(input).is_empty() {
            let start = self.reply.mark();
            match self.client.waiting.as_ref().map(Waiting::poll) {
                None | Some(Wake::Again) => self.execute(may_write)?,
                Some(Wake::NotYet) => {}
                Some(Wake::Unblocked(why)) => self.give_up_waiting(why),
            }
            if self.client.waiting.is_some() {
                return Break(Pause::Input);
            } else if !self.client.takes_reply() {
                self.reply.truncate(start);
            }
        }
        self.served += length;
        self.parser.reset();
        Continue(())
    }

    /// When a waiting session must be served even if nothing happens.
    pub fn next_due(&self) -> Option<Instant> {
        self.client.waiting.as_ref()?.next_due()
    }

    fn give_up_waiting(&mut self, why: Unblock) {
        self.retrying = false;
        if let Some(waiting) = self.client.waiting.take() {
            waiting.give_up(why, &mut self.reply, &self.server);
        }
    }

    /// Runs or queues the request that the parser holds, unless it has to pause.
    #[inline]
    fn execute(&mut self, may_write: bool) -> ControlFlow<Pause> {
        let Self { reply, client, server, txn, .. } = self;
        let restated = client.waiting.as_ref().and_then(Waiting::request);
        let request = restated.as_ref().map_or_else(
            || self.parser.request(&self.input[self.served..]),
            |restated| restated.request(),
        );
        let start = reply.mark();
        let call = &mut Call { args: Args::new(request), reply, client, server, txn };
        let (was_resumed, mut ran) = (call.is_resumed(), None);
        // Rights, routes and roles may change while a command waits.
        let mut turn_away = |call: &mut Call, error| {
            (self.retrying, call.client.waiting) = (false, None);
            commands::refuse(call, error)
        };
        let outcome = match commands::lookup(request) {
            Err(_) if is_http(request) => return Break(refuse_http(call.client)),
            Err(error) => Err(commands::refuse(call, error)),
            Ok(command) if let Err(error) = call.authorize(command) => Err(turn_away(call, error)),
            Ok(command)
                if call.is_in_subscribed_mode()
                    && let Err(error) = commands::check_subscribed_mode(command) =>
            {
                Err(error)
            }
            Ok(command)
                if call.client.admission.is_some()
                    && let Err(error) = commands::route(call, command) =>
            {
                if let Error::Retry(_) = error {
                    return Break(Pause::Held);
                }
                // A client follows a redirection of `EXEC` only if it comes as it is.
                turn_away(call, error.clone());
                Err(error)
            }
            Ok(command)
                if call.server.replication.has_bars()
                    && let Err(error) = commands::check_bars(call, command) =>
            {
                Err(turn_away(call, error))
            }
            Ok(command)
                if !call.server.keyspace.quota.is(Room::Enough)
                    && commands::needs_room(call, command) =>
            {
                if !call.server.keyspace.quota.is(Room::None) {
                    return Break(Pause::Moment);
                }
                self.retrying = false;
                Err(commands::refuse(call, commands::NO_ROOM))
            }
            // Nothing but the wait slows down a script that declares no flags.
            Ok(command) if call.server.keyspace.quota.is(Room::Coming) && command.may_nest() => {
                return Break(Pause::Moment);
            }
            Ok(command) if call.must_hold(command) => return Break(Pause::Held),
            Ok(command) if call.client.queue.is_some() && command.is_queued() => {
                commands::enqueue(call, command)
            }
            // `DBSIZE`, `FLUSHDB` and the like would get at a reserved key without locking it.
            Ok(command)
                if let Some(position) = call.client.offered.take_if(|_| !command.has_keys()) =>
            {
                return Break(Pause::Key(position));
            }
            Ok(command) if command.may_write() && !may_write => return Break(Pause::Moment),
            Ok(command) => {
                if !std::mem::take(&mut self.retrying) && !was_resumed {
                    call.client.note(command.name());
                }
                ran = Some(command);
                transact(call, |call| command.run(call))
            }
        };
        match ran {
            Some(command) => call.account(command, &outcome, was_resumed),
            None => call.account_unrun(&outcome),
        }
        let Err(error) = outcome else { return Continue(()) };
        reply.truncate(start);
        match error {
            Error::Reply(text) | Error::Abort(text) => {
                Counters::here().add_error(&text);
                reply.error(text);
            }
            Error::Storage(text) => {
                tracing::error!("a command failed: {text}");
                Counters::here().add_error(b"IOERR");
                reply.error(format!("IOERR {text}"));
            }
            Error::Retry(obstacle) => {
                self.retrying = true;
                return Break(match obstacle {
                    Obstacle::Slow => Pause::Move(Place::Worker),
                    Obstacle::Shared => Pause::Move(Place::Alone),
                    Obstacle::Locked(position) => Pause::Key(position),
                    Obstacle::Stale => Pause::Turn,
                });
            }
        }
        Continue(())
    }
}
