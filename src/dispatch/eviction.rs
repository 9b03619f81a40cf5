//! Deleting the keys that `maxdisk` has no room for, as commands that clients hear of.

use std::sync::Arc;
use std::time::Duration;

use super::internal::{lock_for_upkeep, run};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::{Reclaimer, Victim};
use crate::resp::Request;
use crate::settings::Class;
use crate::state::Server;

pub struct Evictor {
    server: Arc<Server>,
    reclaimer: Reclaimer,
}

impl Evictor {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, reclaimer: Reclaimer::default() }
    }

    /// One round of the thread that does so.
    pub fn attend(&mut self) -> Result<()> {
        let server = &*self.server;
        let pause = if server.keyspace.quota.limit() == 0 { 100 } else { 10 };
        std::thread::park_timeout(Duration::from_millis(pause));
        self.reclaimer.attend(&server.keyspace, |victim| evict(server, victim))
    }
}

/// Returns whether the key was deleted. One that is in use is spared.
fn evict(server: &Server, victim: Victim) -> Result<bool> {
    while !server.is_shutting_down() {
        let mut is_gone = false;
        let outcome = run(server, victim.database, Request::default(), |call| {
            // No key may change during `CLIENT PAUSE`.
            if server.hold.current().is_some() {
                return Err(Error::Retry(Obstacle::Shared));
            }
            if call.txn.is_read_only() {
                return Ok(());
            }
            let key = lock_for_upkeep(call, victim.name)?;
            let header = call.txn.header(key);
            if header.is_some_and(|it| it.deadline.is_some() || !victim.must_expire) {
                is_gone = call.txn.delete(key);
                call.notify(Class::Evicted, "evicted", key);
            }
            Ok(())
        });
        match outcome {
            Err(Error::Retry(Obstacle::Shared)) => std::thread::sleep(Duration::from_millis(1)),
            Err(Error::Retry(_)) => break,
            outcome => return outcome.map(|()| is_gone),
        }
    }
    Ok(false)
}
