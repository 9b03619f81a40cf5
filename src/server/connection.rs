//! One client's socket: read, serve a batch, wait for the log, send.
//!
//! A client may send any amount before it reads, so a full socket does not stop its requests
//! from being served for long. What it leaves unread waits in a file, up to a limit.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::task::{spawn_blocking, yield_now};
use tokio::time::{sleep, sleep_until, timeout};

use super::admission::{Arrival, admit};
use super::feeding;
use super::stream::Stream;
use crate::dispatch::{Pause, Place, Session};
use crate::replication::Feed;
use crate::settings::BufferLimit;
use crate::state::acl::Standing;
use crate::state::{self, Overrun, Server};

const READ_SIZE: usize = 16 << 10;
/// With more than this unsent, serving waits for the client for as long as it keeps reading.
const BACKLOG: u64 = 512 << 10;
/// How long a client may read nothing before it is taken to be sending first.
const BACKLOG_PATIENCE: Duration = Duration::from_millis(50);
/// With more than this unsent, nothing more is served.
const MOST_UNSENT: u64 = 1 << 30;
/// How long a client that is at that limit, or closing, may read nothing before it is cut off.
const LAST_PATIENCE: Duration = Duration::from_secs(5);
/// Limits on unread output apply above this, as Redis's do not count its first buffer.
const UNCOUNTED_OUTPUT: u64 = 16 << 10;
/// What a client that has yet to authenticate may leave unread.
const STRANGER_OUTPUT: u64 = 64 << 10;

pub(super) async fn serve(server: Arc<Server>, arrival: Arrival) -> io::Result<()> {
    let Some((client, stream)) = admit(&server, arrival).await? else { return Ok(()) };
    let shared = client.connection().clone();
    let session = Box::new(Session::new(server.clone(), client));
    let (stalled, overrun) = (false, Overrun::default());
    let connection = Connection { stream, server, shared: shared.clone(), stalled, overrun };
    tokio::select! {
        biased;
        () = shared.killed() => Ok(()),
        ended = connection.converse(session) => {
            ended.inspect_err(|error| tracing::debug!("closing client {}: {error}", shared.id))
        }
    }
}

struct Connection {
    stream: Stream,
    server: Arc<Server>,
    shared: Arc<state::Connection>,
    /// The client has read nothing since serving last gave up waiting for it.
    stalled: bool,
    overrun: Overrun,
}

/// What a connection with nothing to serve waits for.
enum Event {
    Readable,
    Attention,
    Due,
    Writable,
}

/// Lends the session to a worker thread.
async fn on_worker<T: Send + 'static>(
    mut session: Box<Session>,
    work: impl FnOnce(&mut Session) -> T + Send + 'static,
) -> io::Result<(T, Box<Session>)> {
    Ok(spawn_blocking(move || (work(&mut session), session)).await?)
}

impl Connection {
    async fn converse(mut self, mut session: Box<Session>) -> io::Result<()> {
        let (mut pause, mut place) = (Pause::Input, Place::EventThread);
        loop {
            if !matches!(pause, Pause::Move(_)) {
                self.wait_for_log(std::mem::take(&mut session.depends_on)).await?;
                session = self.send_backlog(session).await?;
            }
            let mut ticket = None;
            // After a wait, a command is tried again where it was.
            match pause {
                Pause::Input => {
                    let open;
                    (open, session) = self.receive(session).await?;
                    if !open || (session.client.waiting.is_some() && self.has_gone(&mut session)) {
                        session.client.waiting = None;
                        return self.close(session).await;
                    }
                    place = Place::EventThread;
                }
                Pause::Turn => {
                    yield_now().await;
                    place = Place::EventThread;
                }
                Pause::Move(elsewhere) => place = elsewhere,
                Pause::Key(position) => {
                    let priority = session.client.waiting.is_some();
                    ticket = self.server.keyspace.unlocked(position, priority).await;
                }
                Pause::Moment => sleep(Duration::from_millis(1)).await,
                Pause::Held => {
                    sleep(Duration::from_millis(10)).await;
                    place = Place::EventThread;
                }
                Pause::Close => return self.close(session).await,
            }
            (pause, session) = match place {
                Place::EventThread => (session.serve(place, ticket), session),
                _ => on_worker(session, move |session| session.serve(place, ticket)).await?,
            };
        }
    }

    /// If the log fails, the outcome of the batch is unknown, and only closing can say so.
    async fn wait_for_log(&self, sequence: u64) -> io::Result<()> {
        let keyspace = &self.server.keyspace;
        if keyspace.is_durable(sequence) {
            return Ok(());
        }
        // The thread's other connections go first, so that one write serves them all.
        yield_now().await;
        keyspace.make_durable(sequence).await.map_err(io::Error::other)
    }

    /// Sends what the socket takes without waiting.
    async fn send(&mut self, mut session: Box<Session>) -> io::Result<Box<Session>> {
        self.check_backlog(&session)?;
        while session.reply.pending() > 0 {
            if session.reply.needs_refill() {
                (_, session) = on_worker(session, |session| session.reply.refill()).await?;
                continue;
            }
            match self.stream.try_write(session.reply.chunk()) {
                Ok(sent) => session.reply.consume(sent),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
            self.stalled = false;
        }
        self.stream.try_flush()?;
        self.check_backlog(&session)?;
        self.shared.mailbox.set_unsent(session.reply.pending());
        if session.reply.pending() > STRANGER_OUTPUT && self.shared.identity.is(Standing::Stranger)
        {
            return Err(io::Error::other(
                "it has not authenticated, and does not read its replies",
            ));
        }
        match session.reply.failed() {
            Some(error) => Err(io::Error::other(format!("cannot hold its reply: {error}"))),
            None => Ok(session),
        }
    }

    /// Applies `client-output-buffer-limit` to replies. Mail is checked as it is posted.
    #[inline]
    fn check_backlog(&mut self, session: &Session) -> io::Result<()> {
        let unsent = session.reply.pending();
        if unsent <= UNCOUNTED_OUTPUT {
            self.overrun = Overrun::default();
        } else if self.overrun.is_past(self.output_limit(session), unsent as usize, unsent as usize)
        {
            self.shared.cut_off();
            return Err(ErrorKind::QuotaExceeded.into());
        }
        Ok(())
    }

    fn output_limit(&self, session: &Session) -> BufferLimit {
        match session.client.subscriptions.is_empty() {
            true => self.server.limits.output(),
            false => self.server.channels.limit(),
        }
    }

    /// Sends until little is left, or until the client turns out not to be reading.
    async fn send_backlog(&mut self, mut session: Box<Session>) -> io::Result<Box<Session>> {
        loop {
            session = self.send(session).await?;
            let unsent = session.reply.pending();
            // A waiting client must be free to take its turn, since others are kept out for it.
            if unsent > MOST_UNSENT && session.client.waiting.is_none() {
                timeout(LAST_PATIENCE, self.stream.writable()).await??;
            } else if unsent <= BACKLOG || self.stalled || session.client.waiting.is_some() {
                return Ok(session);
            } else {
                self.stalled = timeout(BACKLOG_PATIENCE, self.stream.writable()).await.is_err();
            }
        }
    }

    /// Waits for more input or for anything else that the session must see to, sending meanwhile.
    /// Returns false at the end of the input.
    async fn receive(&mut self, mut session: Box<Session>) -> io::Result<(bool, Box<Session>)> {
        loop {
            let (due, idle) = (self.next_due(&session), self.idle_deadline(&session));
            let unsent = session.reply.pending() > 0 || self.stream.holds_output();
            match self.next_event(due.into_iter().chain(idle).min(), unsent).await? {
                Event::Readable => {}
                Event::Attention => {
                    if session.client.waiting.is_none() {
                        // A steady flow of mail must not keep the thread from its other clients.
                        yield_now().await;
                    }
                    return Ok((true, session));
                }
                Event::Due if idle.is_some_and(|time| time <= Instant::now()) => {
                    return Err(io::Error::other("it has been idle for too long"));
                }
                Event::Due => return Ok((true, session)),
                Event::Writable => {
                    session = self.send(session).await?;
                    continue;
                }
            }
            // The buffer is taken only when there is something to put in it, and it grows only
            // with the bytes that arrive, whatever length they declare.
            let input = session.input();
            input.reserve(READ_SIZE);
            tokio::select! {
                biased;
                received = self.stream.read(input) => return Ok((received? > 0, session)),
                // The socket only seemed readable.
                () = std::future::ready(()) => {}
            }
            if session.input().is_empty() {
                session.input().shrink_to_fit();
            }
            yield_now().await;
        }
    }

    /// When the session must be served, or its backlog checked, even if nothing happens.
    #[inline]
    fn next_due(&self, session: &Session) -> Option<Instant> {
        let overdue = self.overrun.since().map(|since| since + self.output_limit(session).patience);
        session.next_due().into_iter().chain(overdue).min()
    }

    /// When `timeout` closes the connection. A client that waits for others is not idle.
    #[inline]
    fn idle_deadline(&self, Session { client, .. }: &Session) -> Option<Instant> {
        let time = self.server.limits.idle_time()?;
        let waits =
            client.waiting.is_some() || !client.subscriptions.is_empty() || client.monitoring;
        (!waits).then(|| Instant::now() + time)
    }

    #[inline]
    async fn next_event(&mut self, due: Option<Instant>, unsent: bool) -> io::Result<Event> {
        let mut attention = pin!(self.shared.attention.notified());
        let mut alarm = pin!(due.map(|time| sleep_until(time.into())));
        poll_fn(|context| {
            Poll::Ready(Ok(if self.stream.poll_read_ready(context)?.is_ready() {
                Event::Readable
            } else if attention.as_mut().poll(context).is_ready() {
                Event::Attention
            } else if alarm.as_mut().as_pin_mut().is_some_and(|it| it.poll(context).is_ready()) {
                Event::Due
            } else if unsent && self.stream.poll_write_ready(context)?.is_ready() {
                Event::Writable
            } else {
                return Poll::Pending;
            }))
        })
        .await
    }

    /// Asks the system itself whether a waiting client has closed its end, since the runtime may
    /// not have heard yet, and a client that has gone must take no element.
    fn has_gone(&mut self, session: &mut Session) -> bool {
        let input = session.input();
        while input.len() <= self.server.limits.request_bytes() {
            match self.stream.read_now(input) {
                Ok(1..) => {}
                outcome => return !outcome.is_err_and(|it| it.kind() == ErrorKind::WouldBlock),
            }
        }
        true
    }

    /// Sends the last replies. A client that has asked to be fed is then fed.
    async fn close(mut self, mut session: Box<Session>) -> io::Result<()> {
        while session.reply.pending() > 0 {
            timeout(LAST_PATIENCE, self.stream.writable()).await??;
            session = self.send(session).await?;
        }
        if let Some(handshake) = session.client.handshake.take_if(|it| it.demand.is_some()) {
            let feed = Feed::start(self.server, &self.shared, *handshake)?;
            // Boxed, so that other connections do not carry room for it.
            return Box::pin(feeding::pump(self.stream, feed)).await;
        }
        timeout(LAST_PATIENCE, self.stream.finish()).await?
    }
}
