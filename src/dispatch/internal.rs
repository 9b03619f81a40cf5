//! The commands that the server runs for itself.

use std::sync::Arc;
use std::time::Duration;

use super::transact;
use crate::commands::{self, Args, Call};
use crate::encoding::keys::{self, Slots};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::{Key, Pressure, Reach, Role, Txn};
use crate::resp::{OwnedRequest, Reply, Request};
use crate::scripting::Libraries;
use crate::state::{Client, Server};

const BUSY: Error = Error::Retry(Obstacle::Shared);

/// Runs a command on this thread, for no client, and drops its reply.
pub(super) fn run(
    server: &Server,
    database: u8,
    request: Request,
    command: impl FnOnce(&mut Call) -> Result<()>,
) -> Result<()> {
    let (client, txn) = (&mut Client::internal(), &mut Txn::new(server.keyspace.clone()));
    let reply = &mut Reply::new(server.keyspace.staging());
    client.database = database;
    if txn.enter(Reach::Disk).ok_or(BUSY)? == Pressure::Full {
        return Err(BUSY);
    }
    transact(&mut Call { args: Args::new(request), reply, client, server, txn }, command)
}

/// Like [`run`], but waits out whatever is in the way.
fn run_patiently(
    server: &Server,
    database: u8,
    request: Request,
    mut command: impl FnMut(&mut Call) -> Result<()>,
) -> Result<()> {
    loop {
        match run(server, database, request, &mut command) {
            Err(Error::Retry(_)) => std::thread::sleep(Duration::from_millis(1)),
            outcome => return outcome,
        }
    }
}

/// Finishes the bulk changes that a crash or a failover interrupted. No client may be writing.
pub fn finish_intents(server: &Server) -> Result<()> {
    let role = server.keyspace.role();
    if role == Role::Replica {
        return Ok(());
    }
    for (number, intent) in server.keyspace.intents()? {
        let words: OwnedRequest = intent.command.iter().collect();
        let command = commands::lookup(words.request())?;
        tracing::info!("finishing an interrupted {}", command.name());
        let outcome = run_patiently(server, intent.database, words.request(), |call| {
            call.txn.is_migration = role == Role::Migrating;
            if call.txn.is_read_only() {
                return Ok(());
            }
            // An attempt that is undone must not end the intent, so the keys come first.
            for name in command.key_names(words.request()) {
                call.txn.lock(name)?;
            }
            call.txn.resume(number);
            command.run(call)
        });
        match outcome {
            // The key may have expired since, which leaves nothing to do.
            Ok(()) | Err(Error::Reply(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Deletes some of the keys in `slots` from `cursor` on. Returns the next cursor, or 0.
pub fn discard(server: &Server, slots: &Slots, cursor: u64) -> Result<u64> {
    let mut next = 0;
    let outcome = run_patiently(server, 0, Request::default(), |call| {
        (!call.txn.is_read_only()).ok_or(Error::fixed("this node is giving up its role"))?;
        call.txn.discard(slots.clone(), cursor).map(|cursor| next = cursor)
    });
    outcome.map(|()| next)
}

/// Locks a key for upkeep. A key of another shard's slot may be half copied: it counts as busy while
/// it is arriving, and is otherwise deleted.
pub(super) fn lock_for_upkeep(call: &mut Call, name: &[u8]) -> Result<Key> {
    call.client.admission = call.server.cluster.as_ref().map(|cluster| cluster.admit());
    match call.client.admission.as_ref().map(|it| (&it.view.layout, keys::slot(name))) {
        Some((layout, slot)) if layout.is_foreign(slot) => {
            call.txn.lock_untouched(name).inspect(|&key| _ = call.txn.delete(key))
        }
        Some((layout, slot)) if !layout.is_primary || !layout.holds(slot) => {
            Err(Error::Retry(Obstacle::Stale))
        }
        _ => call.txn.lock(name),
    }
}

/// Reads the function libraries.
pub fn load_libraries(server: &Server) -> Result<()> {
    run_patiently(server, 0, Request::default(), commands::load_libraries)
}

/// Adds a library to a set that is not the server's, if the server would accept it.
pub(super) fn check_library(server: &Server, libraries: &mut Libraries, code: &[u8]) -> Result<()> {
    run_patiently(server, 0, Request::default(), |call| {
        commands::add_library(call, libraries, code)
    })
}

/// Expires what the sweeper cannot: parts of values, and deadlines set behind it.
pub struct Alarms {
    server: Arc<Server>,
    /// Every alarm before this time has been seen to.
    from: u64,
}

impl Alarms {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, from: 0 }
    }

    /// One round of the thread that does so.
    pub fn attend(&mut self) -> Result<()> {
        std::thread::park_timeout(Duration::from_millis(50));
        let mut earliest_busy = u64::MAX;
        let until = self.server.keyspace.each_due(self.from, |due| {
            let outcome = run(&self.server, due.database, Request::default(), |call| {
                // Locking a key deletes what has expired of it.
                let key = lock_for_upkeep(call, due.name)?;
                due.alarm.inspect(|&time| call.txn.dismiss_alarm(key, time));
                Ok(())
            });
            let Err(Error::Retry(_)) = outcome else { return outcome };
            earliest_busy = earliest_busy.min(due.alarm.unwrap_or(u64::MAX));
            Ok(())
        })?;
        self.from = until.min(earliest_busy);
        Ok(())
    }
}
