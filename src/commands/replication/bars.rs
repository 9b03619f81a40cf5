//! Which requests are refused for the sake of replication.

use crate::commands::flags::Flag;
use crate::commands::room::declared_flags;
use crate::commands::{Call, Command, lookup};
use crate::error::{Error, Result};
use crate::resp::Request;
use crate::state::{Bar, Server};

const READ_ONLY: Error = Error::fixed("READONLY You can't write against a read only replica.");
const NO_REPLICAS: Error = Error::fixed("NOREPLICAS Not enough good replicas to write.");
const STALE: Error = Error::fixed(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);

/// For a client's request. One that is to be held passes, and is checked again afterwards.
#[cold]
pub fn check_bars(call: &Call, command: &Command) -> Result<()> {
    if call.must_hold(command) {
        return Ok(());
    } else if command.name() != "exec" {
        return check(call.server, command, call.args.request());
    }
    let mut queued = call.client.queue.iter().flat_map(|queue| &queue.requests);
    queued.try_for_each(|it| check(call.server, lookup(it.request())?, it.request()))
}

/// A script that declares no flags is not known to write until it does.
pub fn is_declared_write(server: &Server, command: &Command, request: Request) -> bool {
    let flags = || declared_flags(server, command, request);
    command.is_write() || (command.may_nest() && flags().is_some_and(|it| !it.forbids_writes()))
}

fn check(server: &Server, command: &Command, request: Request) -> Result<()> {
    let (bars, writes) = (&server.replication, is_declared_write(server, command, request));
    let is_script = command.flags.has(Flag::SkipMonitor);
    let allows_stale = || match is_script {
        true => declared_flags(server, command, request).is_some_and(|it| it.allows_stale()),
        false => command.flags.has(Flag::Stale),
    };
    if writes && bars.has(Bar::TooFewReplicas) {
        Err(NO_REPLICAS)
    } else if writes && bars.has(Bar::ReadOnly) {
        Err(READ_ONLY)
    } else {
        (!bars.has(Bar::Stale) || allows_stale()).ok_or(STALE)
    }
}

/// For a command in a script. One that `is_admitted` is not stopped half way.
#[cold]
pub fn check_scripted(call: &Call, command: &Command, is_admitted: bool) -> Result<()> {
    let bars = &call.server.replication;
    if call.txn.is_migration {
        Ok(())
    } else if command.is_write() && call.txn.is_read_only() {
        Err(READ_ONLY)
    } else if command.is_write() && !is_admitted && bars.has(Bar::TooFewReplicas) {
        Err(NO_REPLICAS)
    } else {
        let error = Error::fixed("ERR Can not execute the command on a stale replica");
        (command.flags.has(Flag::Stale) || !bars.has(Bar::Stale)).ok_or(error)
    }
}
