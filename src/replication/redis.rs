//! Following a Redis or a Valkey: its snapshot, and then its commands.
//!
//! Each transaction logs its offset in Redis's stream with its changes, so the link resumes at the
//! right byte after any break.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::thread;
use std::time::Instant;

use super::link::{Link, refusal};
use super::message::damaged;
use super::wire::{Report, Wire, ask, read_line};
use crate::dispatch::{Import, ImportTally};
use crate::encoding::history::Bookmark;
use crate::encoding::rdb::Snapshot;
use crate::error::{Error, Result};
use crate::keyspace::{Replacement, Role};
use crate::resp::{OwnedRequest, Parser, Request};

const READ_BYTES: usize = 256 << 10;
/// Valkey sends field deadlines only to a replica that says it is at least this new.
const VALKEY_VERSION: &str = "9.1.0";

/// Redis's commands, as far as they have come.
#[derive(Default)]
struct Stream {
    input: Vec<u8>,
    parser: Parser,
    /// The commands since `MULTI`, and their length with it.
    queue: Option<(Vec<OwnedRequest>, u64)>,
}

impl Link {
    pub fn follow_redis(&mut self, wire: &mut BufReader<Wire>) -> Result<!> {
        let keyspace = self.follower.server.keyspace.clone();
        ask(wire, &["REPLCONF", "capa", "eof", "capa", "psync2"])?;
        ask(wire, &["REPLCONF", "version", VALKEY_VERSION])?;
        if self.bookmark.is_none() {
            keyspace.write_back()?;
            self.bookmark = keyspace.bookmark()?;
        }
        let known = self.bookmark.clone().filter(|_| !self.is_in_doubt);
        let (id, next) =
            known.as_ref().map_or(("?", -1), |it| (&it.id, it.offset.cast_signed() + 1));
        let reply = ask(wire, &["PSYNC", id, &next.to_string()])?;
        let mut early = None;
        let mut bookmark = match (&reply.split(' ').collect::<Vec<_>>()[..], known) {
            (["+CONTINUE"], Some(known)) => known,
            (["+CONTINUE", id], Some(known)) => Bookmark { id: id.to_string(), ..known },
            (["+FULLRESYNC", id, offset], _) if let Ok(offset) = offset.parse() => {
                let bookmark = Bookmark { id: id.to_string(), offset, database: 0 };
                early = Some(self.load(wire, &bookmark)?);
                bookmark
            }
            _ => return Err(refusal(&reply, "PSYNC")),
        };
        (self.bookmark, self.is_in_doubt) = (Some(bookmark.clone()), false);
        if keyspace.role() != Role::Migrating {
            self.follower.take_over(Role::Migrating)?;
        }
        self.announce_connected();

        let mut stream = Stream::default();
        let mut waiting =
            early.as_ref().map_or(Ok(0), |file| file.metadata().map(|it| it.len()))?;
        wire.get_mut().report = Report::Offset(bookmark.offset);
        wire.get_mut().acknowledge()?;
        loop {
            let offsets = [bookmark.offset, bookmark.offset + stream.unapplied() + waiting];
            self.report(|link| (link.redis_offsets, link.newest_frame) = (Some(offsets), None));
            match early.as_mut().filter(|_| waiting > 0) {
                Some(file) => {
                    waiting -= file.take(READ_BYTES as u64).read_to_end(&mut stream.input)? as u64
                }
                None => {
                    early = None;
                    stream.input.extend_from_slice(wire.fill_buf()?);
                    wire.consume(wire.buffer().len());
                }
            }
            let is_asked = self.apply(&mut stream, &mut bookmark);
            self.follower.rest();
            self.bookmark = Some(bookmark.clone());
            // A command that commits in slices may have been stopped between two.
            self.is_in_doubt = matches!(is_asked, Err(Error::Storage(_) | Error::Abort(_)));
            keyspace.commit_log()?;
            wire.get_mut().report = Report::Offset(bookmark.offset);
            if is_asked? { wire.get_mut().acknowledge() } else { wire.get_mut().tend() }?;
        }
    }

    /// Replaces the data with the snapshot. Returns the commands that came while that was stored.
    fn load(&mut self, wire: &mut BufReader<Wire>, bookmark: &Bookmark) -> Result<File> {
        tracing::info!("loading the snapshot of {}", self.primary);
        self.follower.step_down()?;
        self.start_sync(wire, None);
        let heading = read_line(wire)?;
        let mark = heading.strip_prefix("$EOF:").unwrap_or_default();
        let total = heading.strip_prefix('$').and_then(|length| length.parse().ok());
        (total.is_some() || mark.len() == 40).ok_or_else(|| refusal(&heading, "PSYNC"))?;
        self.start_sync(wire, total);
        wire.get_mut().report = Report::Alive;

        let (server, tally) = (self.follower.server.clone(), ImportTally::default());
        let mut import = Import::new(&server, Some(bookmark), &tally)?;
        let mut snapshot = Snapshot::new(wire);
        let (outcome, length) = (import.read(&mut snapshot), snapshot.input.offset());
        match outcome {
            Err(error) if wire.get_ref().is_broken => {
                return Err(Error::Storage(error.to_string().into()));
            }
            outcome => outcome?,
        }
        let mut end = vec![0; mark.len()];
        wire.read_exact(&mut end)?;
        (end == mark.as_bytes() && total.is_none_or(|it| it == length))
            .ok_or_else(|| damaged("snapshot"))?;
        for name in &import.modules {
            tracing::warn!("leaving out what the module {name} keeps outside of keys");
        }

        // Redis gives up on a replica that leaves its commands unread for long.
        wire.get_mut().report = Report::Offset(0);
        let mut early = tempfile::tempfile_in(server.keyspace.staging())?;
        let loader = import.into_loader()?;
        let replacement = thread::scope(|scope| -> Result<Replacement> {
            let storing = scope.spawn(|| loader.finish(|_| ()));
            early.write_all(wire.buffer())?;
            wire.consume(wire.buffer().len());
            let mut buffer = vec![0; READ_BYTES];
            // If the link breaks, the snapshot is still good, and the next attempt resumes from it.
            while !storing.is_finished()
                && let Ok(count) = wire.get_mut().poll(&mut buffer, Instant::now())
            {
                early.write_all(&buffer[..count.unwrap_or(0)])?;
            }
            storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        self.follower.replace_data(replacement)?;
        tracing::info!("loaded {} keys", tally.keys.get());
        early.rewind()?;
        Ok(early)
    }

    /// Runs the whole commands in the input. Returns whether Redis asked how far they have come.
    fn apply(&mut self, stream: &mut Stream, bookmark: &mut Bookmark) -> Result<bool> {
        let Stream { input, parser, queue } = stream;
        let (mut used, mut is_asked) = (0, false);
        let unreadable = |error| Error::reply(format!("cannot read a command: {error}"));
        while let Some(length) = parser.parse(&input[used..]).map_err(unreadable)? {
            let (request, step) = (parser.request(&input[used..]), length as u64);
            let is = |name: &str| {
                request.get(0).is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
            };
            match queue {
                None if is("multi") => *queue = Some((Vec::new(), step)),
                // Redis 6 sends an `EXEC` alone for a transaction that had nothing to pass on.
                None if request.is_empty() || is("ping") || is("replconf") || is("exec") => {
                    is_asked |= is("replconf");
                    bookmark.offset += step;
                }
                None => self.run_all(&[request], step, bookmark)?,
                Some((requests, queued)) if is("exec") => {
                    let requests: Vec<_> = requests.iter().map(OwnedRequest::request).collect();
                    self.run_all(&requests, *queued + step, bookmark)?;
                    *queue = None;
                }
                Some((requests, queued)) => {
                    requests.push(request.iter().collect());
                    *queued += step;
                }
            }
            used += length;
            parser.reset();
        }
        input.drain(..used);
        input.shrink_to(2 * input.len() + 2 * READ_BYTES);
        Ok(is_asked)
    }

    /// The commands take `length` bytes of the stream.
    fn run_all(
        &mut self,
        requests: &[Request],
        length: u64,
        bookmark: &mut Bookmark,
    ) -> Result<()> {
        let before = (bookmark.offset, bookmark.database);
        bookmark.offset += length;
        if requests.is_empty() {
            return Ok(());
        }
        self.follower
            .run(requests, bookmark)
            .inspect_err(|_| (bookmark.offset, bookmark.database) = before)
    }
}

impl Stream {
    fn unapplied(&self) -> u64 {
        self.input.len() as u64 + self.queue.as_ref().map_or(0, |(_, length)| *length)
    }
}
