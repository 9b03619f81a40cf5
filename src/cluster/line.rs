//! A connection to another node, as a client. It signs in as a replica would.

use std::io::{self, BufReader, Write};
use std::time::Duration;

use super::Node;
use crate::replication::{Socket, dial, read_line, secure};
use crate::resp::encode_request;
use crate::state::cluster::Address;

pub(super) struct Line {
    socket: BufReader<Box<dyn Socket>>,
    /// Encoded requests.
    pub unsent: Vec<u8>,
}

impl Line {
    /// Each step may take as long as `patience`.
    pub fn open(node: &Node, address: &Address, patience: Duration) -> io::Result<Self> {
        let peer = address.peer(node.tls.is_some());
        let socket = secure(dial(&peer, patience, patience)?, &peer, node.tls.as_ref())?;
        let mut line = Self { socket: BufReader::new(socket), unsent: Vec::new() };
        let settings = node.server.replication.read(|status| status.settings.clone());
        settings.sign_in().map(|request| line.require(&request)).transpose()?;
        Ok(line)
    }

    /// Sends what is unsent, and returns the first line of the next reply. The only other that it
    /// can read is the one line of a string.
    pub fn reply(&mut self) -> io::Result<String> {
        if !self.unsent.is_empty() {
            self.socket.get_mut().write_all(&self.unsent)?;
            self.socket.get_mut().flush()?;
            self.unsent.clear();
            self.unsent.shrink_to(1 << 20);
        }
        let line = read_line(&mut self.socket)?;
        if line.starts_with('$') { read_line(&mut self.socket) } else { Ok(line) }
    }

    pub fn ask(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<String> {
        encode_request(words.iter().map(AsRef::as_ref), &mut self.unsent);
        self.reply()
    }

    /// Like [`Self::ask`], but an error reply is an error.
    pub fn require(&mut self, words: &[&str]) -> io::Result<String> {
        accepted(self.ask(words)?)
    }
}

pub(super) fn accepted(reply: String) -> io::Result<String> {
    match reply.strip_prefix('-') {
        Some(error) => Err(io::Error::other(format!("it answers {error}"))),
        None => Ok(reply),
    }
}
