//! Giving a value another name or another database. Its deadline goes with it.

use super::database;
use crate::commands::{Call, Class, Command, Cost, KeyUse};
use crate::error::{Error, Result};
use crate::keyspace::{Arrival, Key, Txn};

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::new("rename", 3, rename).write().key(1).key(2).cost(Cost::Header)
        .uses(&[KeyUse::Take, KeyUse::Replace])
        .syntax("key newkey")
        .summary("Renames a key, replacing any key of the new name."),
    Command::new("renamenx", 3, renamenx).write().fast().key(1).key(2)
        .uses(&[KeyUse::Take, KeyUse::Create])
        .syntax("key newkey")
        .summary("Renames a key if the new name is free."),
    Command::new("copy", -3, copy).grows().key(1).key(2).cost(Cost::Whole)
        .uses(&[KeyUse::Read, KeyUse::Replace])
        .syntax("source destination [DB destination-db] [REPLACE]")
        .summary("Copies a key's value to another key."),
    Command::new("move", 3, move_key).write().fast().key(1).cost(Cost::Whole)
        .syntax("key db")
        .differs("A spread value is copied, so the time grows with its size.")
        .summary("Moves a key to another database if its name is free there."),
];

fn rename(call: &mut Call) -> Result<()> {
    let (from, to) = keys_to_rename(call)?;
    if from != to {
        transfer(call, from, to);
    }
    call.reply.ok();
    Ok(())
}

fn transfer(call: &mut Call, from: Key, to: Key) {
    call.txn.rename(from, to);
    announce(call, &[("rename_from", from), ("rename_to", to)], to);
}

/// Redis counts the destination as new even if it was replaced, and says so last if it was.
pub(super) fn announce(call: &mut Call, events: &[(&'static str, Key)], to: Key) {
    let replaced = call.txn.take_arrival(to).filter(|&arrival| arrival != Arrival::New);
    call.notify_arrival(Some(Arrival::New), to);
    events.iter().for_each(|&(event, key)| call.notify(Class::Generic, event, key));
    call.notify_arrival(replaced, to);
}

fn renamenx(call: &mut Call) -> Result<()> {
    let (from, to) = keys_to_rename(call)?;
    let is_free = call.txn.header(to).is_none();
    if is_free {
        transfer(call, from, to);
    }
    call.reply.flag(is_free);
    Ok(())
}

fn keys_to_rename(call: &mut Call) -> Result<(Key, Key)> {
    let (from, to) = (call.key()?, call.key()?);
    call.txn.header(from).ok_or(Error::NO_SUCH_KEY)?;
    Ok((from, to))
}

fn copy(call: &mut Call) -> Result<()> {
    let (from, name) = (call.key()?, call.args.bytes()?);
    let (mut database, mut replace) = (call.txn.database(), false);
    while !call.args.is_empty() {
        if call.args.accept("REPLACE") {
            replace = true;
        } else if call.args.accept("DB") {
            database = database::index(&mut call.args)?;
            if database != 0 {
                call.require_standalone("ERR DB index is out of range")?;
            }
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let to = call.txn.lock_in(database, name)?;
    let copied = try_copy(call.txn, from, to, replace)?;
    call.notify_miss(from);
    if copied {
        announce(call, &[("copy_to", to)], to);
    }
    call.reply.flag(copied);
    Ok(())
}

/// The records of a large value carry their database in their keys, so they are copied.
fn move_key(call: &mut Call) -> Result<()> {
    call.require_standalone("ERR MOVE is not allowed in cluster mode")?;
    let (name, database) = (call.args.bytes()?, database::index(&mut call.args)?);
    let (from, to) = (call.txn.lock(name)?, call.txn.lock_in(database, name)?);
    let moved = try_copy(call.txn, from, to, false)? && call.txn.delete(from);
    if moved {
        announce(call, &[("move_from", from), ("move_to", to)], to);
    }
    call.reply.flag(moved);
    Ok(())
}

fn try_copy(txn: &mut Txn, from: Key, to: Key, replace: bool) -> Result<bool> {
    if from == to {
        return Err(Error::fixed("ERR source and destination objects are the same"));
    }
    let allowed = txn.header(from).is_some() && (replace || txn.header(to).is_none());
    if allowed {
        txn.copy(from, to)?;
    }
    Ok(allowed)
}
