//! Commands that watch or hold up other clients, and a connection's own switches.

use std::time::Duration;

use super::flags::Flag;
use super::{Call, Command, lookup};
use crate::error::{Error, Result};
use crate::state::{Bar, Held, Unblock};

pub(super) fn monitor(call: &mut Call) -> Result<()> {
    if call.txn.is_atomic() {
        return Err(Error::fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if !std::mem::replace(&mut call.client.monitoring, true) {
        call.server.monitors.set(call.client.connection(), true);
        call.reply.ok();
    }
    Ok(())
}

pub(super) fn unblock(call: &mut Call) -> Result<()> {
    let (mut id, mut why) = (call.args, Unblock::Timeout);
    call.args.next();
    if call.args.len() > 1 {
        return Err(call.args.wrong_subcommand());
    } else if !call.args.is_empty() {
        let unknown = Error::fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
        why = call.args.choice(&[("TIMEOUT", why), ("ERROR", Unblock::Error)]).ok_or(unknown)?;
    }
    let target = call.server.clients.get(id.integer()?.cast_unsigned());
    if call.txn.is_atomic() {
        call.reply.flag(target.as_ref().is_some_and(|target| target.is_waiting()));
        call.defer(move |_, _| _ = target.map(|target| target.unblock(why)));
    } else {
        call.reply.flag(target.is_some_and(|target| target.unblock(why)));
    }
    Ok(())
}

pub(super) fn pause(call: &mut Call) -> Result<()> {
    let (mut timeout, mut held) = (call.args, Held::All);
    call.args.next();
    if call.args.len() > 1 {
        return Err(call.args.wrong_subcommand());
    } else if !call.args.is_empty() {
        let unknown = Error::fixed("ERR CLIENT PAUSE mode must be WRITE or ALL");
        held = call.args.choice(&[("WRITE", Held::Writes), ("ALL", held)]).ok_or(unknown)?;
    }
    let timeout =
        timeout.integer_or(Error::fixed("ERR timeout is not an integer or out of range"))?;
    timeout
        .checked_add_unsigned(call.txn.now())
        .ok_or(Error::fixed("ERR timeout is out of range"))?;
    let timeout = u64::try_from(timeout).or(Err(Error::fixed("ERR timeout is negative")))?;
    // No command that began before the pause may end after it.
    call.txn.require_solitude()?;
    call.defer(move |server, _| server.hold.extend(held, Duration::from_millis(timeout)));
    call.reply.ok();
    Ok(())
}

pub(super) fn unpause(call: &mut Call) -> Result<()> {
    call.defer(|server, _| server.hold.lift());
    call.reply.ok();
    Ok(())
}

impl Call<'_> {
    /// Whether `CLIENT PAUSE` or a change of role keeps a command from starting.
    #[inline]
    pub fn must_hold(&self, command: &Command) -> bool {
        let for_role = || self.server.replication.has(Bar::Held).then_some(Held::Writes);
        let Some(held) = self.server.hold.current().or_else(for_role) else { return false };
        let changes = |command: &Command| {
            command.may_write() && !command.flags.has(Flag::ReadOnly)
                || command.name().ends_with("publish")
        };
        let mut queued = self.client.queue.iter().flat_map(|queue| &queue.requests);
        match held {
            // A client that has its turn at a key keeps others out until it has taken it.
            _ if self.is_resumed() => false,
            Held::All => true,
            Held::Writes if command.name() != "exec" => changes(command),
            Held::Writes => queued.any(|words| lookup(words.request()).is_ok_and(changes)),
        }
    }
}

pub(super) fn no_evict(call: &mut Call) -> Result<()> {
    call.client.no_evict = switch(call)?;
    Ok(())
}

pub(super) fn no_touch(call: &mut Call) -> Result<()> {
    call.client.no_touch = switch(call)?;
    Ok(())
}

fn switch(call: &mut Call) -> Result<bool> {
    let on = call.args.choice(&[("ON", true), ("OFF", false)]).ok_or(Error::SYNTAX)?;
    call.reply.ok();
    Ok(on)
}
