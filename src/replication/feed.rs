//! The primary's side of a link. A thread reads the disk, and the connection sends what it makes.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, Receiver, Sender};

use super::message::{Kind, LARGEST_BODY, message};
use super::{files, snapshot};
use crate::error::Result;
use crate::keyspace::Cursor;
use crate::number::parse_integer;
use crate::resp::Parser;
use crate::settings::Peer;
use crate::state::{Connection, Demand, Endpoint, Handshake, Part, Replica, Server};

/// A replica's acknowledgements are far shorter.
const LONGEST_REQUEST: usize = 1024;

/// Where the thread puts whole messages. It waits while the connection has two unsent.
pub(super) struct Outlet(Sender<Vec<u8>>);

impl Outlet {
    pub fn send(&self, bytes: Vec<u8>) -> io::Result<()> {
        self.0.blocking_send(bytes).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// The connection's end. Dropping it ends the thread.
pub struct Feed {
    server: Arc<Server>,
    id: u64,
    is_replica: bool,
    output: Receiver<Vec<u8>>,
    /// The thread has made something.
    has_begun: bool,
    active: Instant,
}

impl Feed {
    pub fn start(
        server: Arc<Server>,
        connection: &Connection,
        handshake: Handshake,
    ) -> io::Result<Self> {
        let (sender, output) = mpsc::channel(2);
        let (id, is_replica) =
            (connection.id, matches!(handshake.demand, Some(Demand::Log { .. })));
        connection.part.get_or_init(|| Part::Replica);
        let seen_at = match &connection.peer {
            Endpoint::Tcp(address) => address.ip().to_canonical().to_string(),
            Endpoint::Unix(_) => "localhost".into(),
        };
        let address = Peer { host: handshake.host.unwrap_or(seen_at), port: handshake.port };
        let name = address.to_string();
        if is_replica {
            // From here on the log is kept.
            let replica = Replica { id, address, acknowledged: None, heard: Instant::now() };
            server.replication.change(|status| status.replicas.push(replica));
        }
        let feed = Self {
            server: server.clone(),
            id,
            is_replica,
            output,
            has_begun: false,
            active: Instant::now(),
        };
        super::detach(&feed.server, "feed", move || {
            let outlet = Outlet(sender);
            let outcome = match handshake.demand {
                Some(Demand::Log { term, last }) => send_log(&server, &outlet, &name, &term, last),
                _ => snapshot::send(&server, &outlet, handshake.wants_only_functions),
            };
            match outcome {
                Err(_) if outlet.0.is_closed() => tracing::info!("{name} is no longer fed"),
                Err(error) => tracing::warn!("cannot go on feeding {name}: {error}"),
                Ok(()) => tracing::info!("sent a snapshot to {name}"),
            }
        })?;
        Ok(feed)
    }

    /// The next bytes to send, once the last are sent. `None` at the end.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        let bytes = self.output.recv().await;
        self.has_begun = true;
        if !self.is_replica {
            self.active = Instant::now();
        }
        bytes
    }

    /// What shows the other side that this one is alive, while there is nothing to send.
    pub fn heartbeat(&mut self) -> io::Result<Vec<u8>> {
        if self.is_replica && self.has_begun {
            return message(Kind::Log, |_| Ok(self.server.keyspace.last_frame()));
        }
        self.active = Instant::now();
        Ok(if self.has_begun { Vec::new() } else { b"\n".into() })
    }

    /// Fails if the other side has been silent, or has read nothing, for too long.
    pub fn check_alive(&self) -> io::Result<()> {
        let timeout = self.server.replication.read(|status| status.settings.timeout);
        (self.active.elapsed().as_secs() < timeout.into()).ok_or(io::ErrorKind::TimedOut.into())
    }

    /// Takes the whole requests out of `input`. Each is `REPLCONF ACK frame FACK frame`, or empty.
    pub fn hear(&mut self, input: &mut Vec<u8>) -> io::Result<()> {
        let (mut parser, mut used, mut frames) = (Parser::new(), 0, None);
        while let Some(length) = parser.parse(&input[used..]).map_err(io::Error::other)? {
            let request = parser.request(&input[used..]);
            let number = |index| u64::try_from(parse_integer(request.get(index)?)?).ok();
            frames = number(2).zip(number(4)).map(<[u64; 2]>::from).or(frames);
            used += length;
            parser.reset();
        }
        input.drain(..used);
        self.active = Instant::now();
        self.server.replication.acknowledge(self.id, frames);
        (input.len() <= LONGEST_REQUEST).ok_or(io::ErrorKind::InvalidData.into())
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.server.replication.change(|status| status.replicas.retain(|it| it.id != self.id));
    }
}

fn send_log(server: &Server, outlet: &Outlet, name: &str, term: &[u8], last: u64) -> Result<()> {
    let (keyspace, mut cursor) = (&server.keyspace, open(server, outlet, name, term, last)?);
    while !outlet.0.is_closed() {
        let mut is_empty = true;
        let bytes = message(Kind::Log, |body| {
            let start = body.len();
            keyspace.read_log(&mut cursor, body, LARGEST_BODY, Duration::from_millis(100))?;
            is_empty = body.len() == start;
            Ok(keyspace.logged_frames()[0])
        })?;
        if !is_empty {
            outlet.send(bytes)?;
        }
    }
    Err(io::Error::from(io::ErrorKind::BrokenPipe).into())
}

/// Answers `PSYNC`, with a full sync if need be, and returns where the log goes on.
fn open(server: &Server, outlet: &Outlet, name: &str, term: &[u8], last: u64) -> Result<Cursor> {
    let (keyspace, position) = (&server.keyspace, server.keyspace.position());
    let count = |kind: usize| server.replication.change(|status| status.syncs[kind] += 1);
    if position.lineage.end_of(term, position.last).is_some_and(|end| last <= end)
        && let Some(cursor) = keyspace.cursor_after(last)?
    {
        tracing::info!("{name} resumes after frame {last}");
        count(1);
        outlet.send(b"+CONTINUE\r\n".into())?;
        return Ok(cursor);
    }
    tracing::info!("{name} needs a full sync");
    count(0);
    if term != b"?" {
        count(2);
    }
    outlet.send(b"+FULLRESYNC\r\n".into())?;
    let (checkpoint, sequence) = keyspace.checkpoint()?;
    let cursor = keyspace.cursor_after(sequence)?;
    let cursor = cursor.ok_or_else(|| io::Error::other("the log has outrun repl-backlog-size"))?;
    files::send(&checkpoint.files(), outlet)?;
    Ok(cursor)
}
