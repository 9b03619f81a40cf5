//! Running commands: look up, run in a transaction, commit or undo, and say what to wait for.
//!
//! Nothing here waits or touches a socket. A [`Session`] serves the requests in its input until
//! something stops it, and tells its caller what with a [`Pause`].

mod eviction;
mod export;
mod follower;
mod http;
mod import;
mod internal;
mod lookahead;
mod session;

pub use eviction::Evictor;
pub use export::{Contents, ExportTally, export};
pub use follower::{DISMISSED, Follower};
pub use import::{Import, ImportTally};
pub use internal::{Alarms, discard, finish_intents, load_libraries};
pub use session::{Pause, Place, Session};

use crate::commands::Call;
use crate::error::{Error, Result};
use crate::keyspace::Txn;
use crate::panics;
use crate::state::{Client, Server, Waiting};

/// Runs a command in a transaction of its own, and then does or undoes what it asked for
/// outside the keyspace.
#[inline]
fn transact(call: &mut Call, command: impl FnOnce(&mut Call) -> Result<()>) -> Result<()> {
    let before = (call.client.database, call.client.reply_mode, call.reply.protocol());
    let lookups = call.client.lookups;
    call.txn.priority = call.is_resumed();
    call.txn.begin(call.client.database);
    let outcome = panics::contain(|| command(call)).flatten();
    let Call { reply, client, server, txn, .. } = call;
    let mut outcome = txn.finish(outcome);
    if let Ok(()) | Err(Error::Reply(_)) = outcome {
        panics::vital(|| server.conclude(txn, client));
    } else {
        (client.database, client.reply_mode, client.block) = (before.0, before.1, None);
        reply.set_protocol(before.2);
        client.in_script = false;
        client.effects.clear();
        client.deferred_bytes = 0;
        client.subscriptions.undo();
        client.tracking.undo();
        if let Some(rollback) = client.rollback.take() {
            server.acl.roll_back(client.connection(), *rollback);
        }
        client.scripting.undo(matches!(outcome, Err(Error::Retry(_))));
        client.migration.undo();
        client.lookups = lookups;
        outcome = catch_up(server, client, txn).and(outcome);
    }
    if !matches!(outcome, Err(Error::Retry(_))) {
        Waiting::update(server, client);
        client.migration.end_command();
        if client.queue.as_ref().is_some_and(|queue| queue.executed) {
            client.end_transaction();
        }
    }
    txn.release();
    outcome
}

/// Removes the expired fields that were too many for a command that was undone, so that it can
/// run again.
#[cold]
fn catch_up(server: &Server, client: &mut Client, txn: &mut Txn) -> Result<()> {
    let Some(key) = txn.take_overdue() else { return Ok(()) };
    txn.release();
    txn.begin(key.database);
    let outcome = txn.lock(&key.name).map(drop);
    txn.finish(outcome).inspect(|()| server.conclude(txn, client))
}
