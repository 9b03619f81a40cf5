//! The thread that acts on a change of role: it starts links, completes promotions, and moves a
//! `FAILOVER` on.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::link::Link;
use super::wire::Tls;
use crate::dispatch::{DISMISSED, Follower};
use crate::error::Result;
use crate::keyspace::Role;
use crate::state::{Server, Status};

const TICK: Duration = Duration::from_millis(100);
/// How long a server that is stopping waits for its replicas.
const FAREWELL: Duration = Duration::from_secs(10);

pub struct Steward {
    server: Arc<Server>,
    tls: Option<Tls>,
    /// The generation that it has started a link for.
    linked: u64,
}

impl Steward {
    pub fn new(server: Arc<Server>, tls: Option<Tls>) -> Self {
        server.replication.changed.raise();
        Self { server, tls, linked: 0 }
    }

    /// One round of the thread.
    pub fn attend(&mut self) -> Result<()> {
        let replication = &self.server.replication;
        replication.changed.wait(TICK);
        let (generation, status) =
            replication.change(|status| (replication.generation(), status.clone()));
        match self.act(generation, status) {
            Err(error) if error == DISMISSED => Ok(()),
            outcome => outcome,
        }
    }

    fn act(&mut self, generation: u64, status: Status) -> Result<()> {
        let follower = || Follower::new(self.server.clone(), generation);
        match status.settings.primary {
            _ if status.is_closing => {}
            Some(primary) if self.linked != generation => {
                let link = Link {
                    follower: follower(),
                    primary,
                    tls: self.tls.clone(),
                    is_in_doubt: false,
                    bookmark: None,
                };
                super::detach(&self.server, "link", || link.run())?;
                self.linked = generation;
            }
            None if status.is_taking_over => {
                follower().take_over(Role::Primary)?;
                let replication = &self.server.replication;
                replication.change(|status| {
                    status.is_taking_over &= replication.generation() != generation
                });
            }
            None if status.failover.is_some() => {
                self.server.keyspace.commit_log()?;
                follower().alone(|server, _| advance_failover(server))?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// Follows a replica that has everything, which the link then tells to take over.
fn advance_failover(server: &Server) -> Result<()> {
    let (status, last) = (server.replication.read(Status::clone), server.keyspace.last_frame());
    let Some(failover) = status.failover else { return Ok(()) };
    let level = status
        .replicas
        .into_iter()
        .filter(|it| it.acknowledged.is_some_and(|[frame, _]| frame == last));
    let mut candidates = level.map(|replica| replica.address);
    let is_late = failover.deadline.is_some_and(|deadline| deadline <= Instant::now());
    match candidates.find(|address| failover.target.as_ref().is_none_or(|it| it == address)) {
        Some(successor) => server.follow(Some(successor)),
        None if is_late && failover.is_forced => server.follow(failover.target),
        None if is_late => server.abort_failover("no replica caught up in time"),
        None => Ok(()),
    }
}

/// Ends the link and all writing, and gives replicas time to take the rest of the log.
pub fn wind_down(server: &Arc<Server>) -> Result<()> {
    let replication = &server.replication;
    if !replication.has_replicas()
        && server.keyspace.role() == Role::Primary
        && !replication.has_bars()
    {
        return Ok(());
    }
    let close = |server: &Server, _: &mut _| {
        server.keyspace.step_down();
        server.replication.change(|status| status.is_closing = true);
        server.replication.next_generation();
        Ok(())
    };
    while Follower::new(server.clone(), replication.generation()).alone(close).is_err() {}
    server.keyspace.commit_log()?;
    let (started, last) = (Instant::now(), server.keyspace.last_frame());
    let is_behind = |status: &Status| {
        status.replicas.iter().any(|it| it.acknowledged.is_some_and(|[frame, _]| frame < last))
    };
    while replication.read(is_behind) {
        if started.elapsed() > FAREWELL {
            tracing::warn!("stopping although a replica lacks some writes");
            break;
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
