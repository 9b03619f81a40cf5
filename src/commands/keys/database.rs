//! Counting, emptying and swapping databases. Each takes constant time.

use std::ops::RangeInclusive;

use crate::commands::{Args, Call, Command, Cost};
use crate::encoding::metadata::DATABASES;
use crate::error::{Error, Result};

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::new("dbsize", 1, dbsize).read().fast().cost(Cost::Nothing)
        .summary("Returns the number of keys in the selected database."),
    Command::new("flushdb", -1, flushdb).write().dangerous().cost(Cost::Header)
        .syntax("[ASYNC | SYNC]")
        .summary("Deletes every key of the selected database."),
    Command::new("flushall", -1, flushall).write().dangerous().cost(Cost::Header)
        .syntax("[ASYNC | SYNC]")
        .summary("Deletes every key of every database."),
    Command::new("swapdb", 3, swapdb).write().fast().dangerous().cost(Cost::Header)
        .syntax("index1 index2")
        .summary("Exchanges the contents of two databases."),
];

/// Redis first reads an index as a C `int`, and has another error for what is not one.
const C_INT: RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

/// Reads the index of a database.
pub fn index(args: &mut Args) -> Result<u8> {
    existing(args.integer_in(C_INT)?)
}

fn existing(index: i64) -> Result<u8> {
    let index = u8::try_from(index).ok().filter(|&index| usize::from(index) < DATABASES);
    index.ok_or(Error::fixed("ERR DB index is out of range"))
}

fn dbsize(call: &mut Call) -> Result<()> {
    call.reply.count(call.txn.census(call.txn.database()).keys as usize);
    Ok(())
}

fn flushdb(call: &mut Call) -> Result<()> {
    flush(call, [call.txn.database()])
}

fn flushall(call: &mut Call) -> Result<()> {
    flush(call, 0..DATABASES as u8)
}

/// `SYNC` and `ASYNC` act alike: the keys are gone at once, and their space comes back later.
fn flush(call: &mut Call, databases: impl IntoIterator<Item = u8>) -> Result<()> {
    call.args.choice(&[("SYNC", ()), ("ASYNC", ())]);
    call.args.end()?;
    for database in databases {
        call.txn.flush_database(database)?;
    }
    call.reply.ok();
    Ok(())
}

fn swapdb(call: &mut Call) -> Result<()> {
    call.require_standalone("ERR SWAPDB is not allowed in cluster mode")?;
    let first = call.args.integer_in_or(C_INT, Error::fixed("ERR invalid first DB index"))?;
    let second = call.args.integer_in_or(C_INT, Error::fixed("ERR invalid second DB index"))?;
    call.txn.swap_databases(existing(first)?, existing(second)?)?;
    call.reply.ok();
    Ok(())
}
