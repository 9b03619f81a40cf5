//! A replica's connection to its primary.
//!
//! Reading waits in short spells. Between them it tells the primary how far the replica has come,
//! and notices a silent primary or that the link is no longer wanted.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::resp::encode_request;
use crate::settings::Peer;
use crate::state::{Client, Endpoint, Part, Server};

const SPELL: Duration = Duration::from_millis(50);
const CONNECTING: Duration = Duration::from_secs(5);
const BETWEEN_REPORTS: Duration = Duration::from_millis(500);
const LONGEST_LINE: u64 = 4096;

/// Reads the certificates, which may have been renewed since the last connection.
pub type Tls = Arc<dyn Fn() -> Result<ClientConfig, String> + Send + Sync>;

pub trait Socket: Read + Write + Send {}
impl<T: Read + Write + Send> Socket for T {}

/// Connecting and each write may take as long as `patience`, and each read as long as `spell`.
pub fn dial(peer: &Peer, patience: Duration, spell: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in (&*peer.host, peer.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, patience));
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(spell))?;
    stream.set_write_timeout(Some(patience)).map(|()| stream)
}

pub fn secure(stream: TcpStream, peer: &Peer, tls: Option<&Tls>) -> io::Result<Box<dyn Socket>> {
    let Some(configure) = tls else { return Ok(Box::new(stream)) };
    let name = ServerName::try_from(peer.host.clone()).map_err(io::Error::other)?;
    let connection = ClientConnection::new(configure().map_err(io::Error::other)?.into(), name);
    Ok(Box::new(StreamOwned::new(connection.map_err(io::Error::other)?, stream)))
}

/// What the primary is told.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Report {
    Nothing,
    Alive,
    /// The frames in the log.
    Frames,
    /// The bytes of Redis's stream whose effects are in the log.
    Offset(u64),
}

pub(super) struct Wire {
    socket: Box<dyn Socket>,
    server: Arc<Server>,
    generation: u64,
    /// Shows in `CLIENT LIST`, and can be killed.
    client: Client,
    pub report: Report,
    /// When the last report went, and the frames that it gave.
    reported: (Instant, [u64; 2]),
    heard: Instant,
    /// The bytes that have come, and when `INFO` was last told.
    pub received: u64,
    shown: Instant,
    pub is_broken: bool,
}

impl Wire {
    pub fn connect(
        server: &Arc<Server>,
        generation: u64,
        primary: &Peer,
        tls: Option<&Tls>,
    ) -> io::Result<BufReader<Self>> {
        let stream = dial(primary, CONNECTING, SPELL)?;
        let [peer, local] = [stream.peer_addr()?, stream.local_addr()?].map(Endpoint::Tcp);
        let client = server.connect(peer, local, usize::MAX).ok_or(ErrorKind::QuotaExceeded)?;
        client.connection().part.get_or_init(|| Part::Primary);
        let socket = secure(stream, primary, tls)?;
        let (server, now, report) = (server.clone(), Instant::now(), Report::Nothing);
        let wire = Self {
            socket,
            server,
            generation,
            client,
            report,
            reported: (now, [0; 2]),
            heard: now,
            received: 0,
            shown: now,
            is_broken: false,
        };
        Ok(BufReader::with_capacity(64 << 10, wire))
    }

    pub fn send(&mut self, words: &[&str]) -> io::Result<()> {
        let mut request = Vec::new();
        encode_request(words.iter().map(|word| word.as_bytes()), &mut request);
        self.write(&request)
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        // The first write also makes TLS's handshake, which reads.
        while !bytes.is_empty() {
            bytes = &bytes[self.patiently(|socket| socket.write(bytes))?..];
        }
        self.patiently(|socket| socket.flush())
    }

    fn patiently<T>(
        &mut self,
        mut attempt: impl FnMut(&mut dyn Socket) -> io::Result<T>,
    ) -> io::Result<T> {
        let started = Instant::now();
        loop {
            match attempt(&mut *self.socket) {
                Err(error) if is_pause(&error) => self.check(started)?,
                outcome => return outcome,
            }
        }
    }

    fn check(&self, silent_since: Instant) -> io::Result<()> {
        let replication = &self.server.replication;
        if replication.generation() != self.generation || self.client.connection().is_killed() {
            return Err(io::Error::other("the link was closed"));
        }
        let timeout = replication.read(|status| status.settings.timeout);
        let complaint = || io::Error::other(format!("the primary has been silent for {timeout} s"));
        (silent_since.elapsed().as_secs() < timeout.into()).ok_or_else(complaint)
    }

    /// Sends the report now.
    pub fn acknowledge(&mut self) -> io::Result<()> {
        let frames = self.server.keyspace.logged_frames();
        self.reported = (Instant::now(), frames);
        let [written, synced] = frames.map(|frame| frame.to_string());
        match self.report {
            Report::Nothing => Ok(()),
            Report::Alive => self.write(b"\n"),
            Report::Frames => self.send(&["REPLCONF", "ACK", &written, "FACK", &synced]),
            Report::Offset(offset) => self.send(&["REPLCONF", "ACK", &offset.to_string()]),
        }
    }

    /// Sends the report if it is due, and keeps `INFO` up to date.
    pub fn tend(&mut self) -> io::Result<()> {
        let has_news = self.report == Report::Frames
            && self.server.keyspace.logged_frames() != self.reported.1;
        if has_news || self.reported.0.elapsed() > BETWEEN_REPORTS {
            self.acknowledge()?;
        }
        if self.shown.elapsed() > SPELL {
            self.shown = Instant::now();
            let (heard, received) = (Some(self.heard), self.received);
            self.server
                .replication
                .report(self.generation, |link| (link.heard, link.received) = (heard, received));
        }
        Ok(())
    }

    /// Reads for one spell at most. `None` if nothing came.
    pub fn poll(&mut self, buffer: &mut [u8], silent_since: Instant) -> io::Result<Option<usize>> {
        self.check(silent_since)?;
        self.tend()?;
        match self.socket.read(buffer) {
            Err(error) if is_pause(&error) => Ok(None),
            Ok(0) => Err(io::Error::other("the primary closed the connection")),
            outcome => {
                self.heard = Instant::now();
                outcome.inspect(|&count| self.received += count as u64).map(Some)
            }
        }
    }
}

fn is_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

/// It has no end but an error.
impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        loop {
            if let Some(count) =
                self.poll(buffer, started).inspect_err(|_| self.is_broken = true)?
            {
                return Ok(count);
            }
        }
    }
}

/// The next line that is not empty, without its end.
pub fn read_line(input: &mut impl BufRead) -> io::Result<String> {
    let mut bytes = Vec::new();
    while bytes.trim_ascii().is_empty() {
        bytes.clear();
        let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)?;
        (length > 0).ok_or_else(|| io::Error::other("it closed the connection"))?;
    }
    Ok(String::from_utf8_lossy(bytes.trim_ascii()).into())
}

/// Sends a command, and returns the line that answers it.
pub(super) fn ask(wire: &mut BufReader<Wire>, words: &[&str]) -> io::Result<String> {
    wire.get_mut().send(words)?;
    read_line(wire)
}
