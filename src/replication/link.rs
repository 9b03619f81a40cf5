//! The replica's side of a link: connecting, the handshake, and trying again.

use std::io::{self, BufReader};
use std::thread;
use std::time::{Duration, Instant};

use super::wire::{Tls, Wire, ask};
use crate::dispatch::Follower;
use crate::encoding::FORMAT_VERSION;
use crate::encoding::history::Bookmark;
use crate::error::{Error, Result};
use crate::settings::Peer;
use crate::state::{self, Stage};

const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(1);

/// An [`Error::Reply`] from any of its steps stops it for good. After any other, it tries again.
pub(super) struct Link {
    pub follower: Follower,
    pub primary: Peer,
    pub tls: Option<Tls>,
    /// The data may not be what its place in history says, so only a full sync will do.
    pub is_in_doubt: bool,
    /// How far a Redis's stream is applied, once that has been read from the disk.
    pub bookmark: Option<Bookmark>,
}

impl Link {
    /// Returns when the link is stopped or no longer wanted.
    pub fn run(mut self) {
        let (mut rest, mut last_error) = (SHORTEST_REST, String::new());
        while self.follower.check_wanted().is_ok() {
            let started = Instant::now();
            let Err(error) = self.attempt();
            self.follower.rest();
            self.follower.release_keys();
            if self.follower.check_wanted().is_err() {
                return;
            }
            let text = error.to_string().replace(char::is_control, " ");
            let stage =
                if matches!(error, Error::Reply(_)) { Stage::Stopped } else { Stage::Connect };
            let mut was_connected = false;
            self.report(|link| {
                was_connected = link.stage == Stage::Connected;
                link.lost = was_connected.then(Instant::now).or(link.lost);
                (link.stage, link.error) = (stage, Some(text.clone()));
            });
            if stage == Stage::Stopped {
                return tracing::error!("stopped following {}: {text}", self.primary);
            } else if was_connected || text != last_error {
                tracing::warn!(
                    "the link to {} is down, and will be tried again: {text}",
                    self.primary
                );
            }
            if self.is_failing_over() {
                self.follower.alone(|server, _| server.abort_failover(&text)).ok();
            }
            rest = if started.elapsed() > LONGEST_REST {
                SHORTEST_REST
            } else {
                LONGEST_REST.min(2 * rest)
            };
            last_error = text;
            let until = Instant::now() + rest;
            while Instant::now() < until && self.follower.check_wanted().is_ok() {
                thread::sleep(SHORTEST_REST);
            }
        }
    }

    pub fn report(&self, change: impl FnOnce(&mut state::Link)) {
        self.follower.server.replication.report(self.follower.generation, change);
    }

    pub fn is_failing_over(&self) -> bool {
        self.follower.server.replication.read(|status| status.failover.is_some())
    }

    pub fn start_sync(&self, wire: &mut BufReader<Wire>, total: Option<u64>) {
        wire.get_mut().received = wire.buffer().len() as u64;
        self.report(|link| (link.stage, link.received, link.total) = (Stage::Sync, 0, total));
    }

    pub fn announce_connected(&self) {
        tracing::info!("in step with {}", self.primary);
        self.report(|link| {
            (link.stage, link.error, link.heard) = (Stage::Connected, None, Some(Instant::now()))
        });
    }

    fn attempt(&mut self) -> Result<!> {
        let server = self.follower.server.clone();
        let wire = &mut Wire::connect(
            &server,
            self.follower.generation,
            &self.primary,
            self.tls.as_ref(),
        )?;
        self.report(|link| link.stage = Stage::Handshake);
        let settings = server.replication.read(|status| status.settings.clone());
        if let Some(request) = settings.sign_in() {
            expect(ask(wire, &request)?, "AUTH")?;
        }
        if let Some(layout) = server.cluster.as_ref().map(|cluster| cluster.layout()) {
            // Another server may have the address now, and a full sync would take its data.
            let reply = ask(wire, &["NODE", "LEADS", layout.shard().map_or("", |it| &it.1.id)])?;
            (reply == ":1").ok_or_else(|| refusal(&reply, "NODE LEADS"))?;
        }
        let own_port =
            if self.tls.is_some() { server.settings.tls.port } else { server.settings.port };
        let port = Some(settings.announced_port).filter(|&port| port != 0).unwrap_or(own_port);
        // A cluster's primary knows its replicas by their addresses in the map.
        let own = server.cluster.as_ref().map(|it| it.address.peer(self.tls.is_some()));
        let Peer { host, port } = own.unwrap_or(Peer { host: settings.announced_host, port });
        expect(ask(wire, &["REPLCONF", "listening-port", &port.to_string()])?, "REPLCONF")?;
        if !host.is_empty() {
            expect(ask(wire, &["REPLCONF", "ip-address", &host])?, "REPLCONF")?;
        }
        let reply = ask(wire, &["REPLCONF", "cinnabar", &FORMAT_VERSION.to_string()])?;
        if reply.starts_with("-ERR Unrecognized REPLCONF option") {
            return self.follow_redis(wire);
        }
        expect(reply, "REPLCONF")?;
        self.follow_cinnabar(wire)
    }
}

pub(super) fn refusal(reply: &str, command: &str) -> Error {
    io::Error::other(format!("the primary answered {command} with {reply}")).into()
}

fn expect(reply: String, command: &str) -> Result<()> {
    reply.starts_with('+').ok_or_else(|| refusal(&reply, command))
}
