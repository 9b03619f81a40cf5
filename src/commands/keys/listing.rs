//! Finding keys without knowing their names.
//!
//! These commands lock no key, so a key that another client creates or deletes meanwhile may or
//! may not be seen.

use crate::commands::scan_options::{self, ScanOptions};
use crate::commands::{Call, Command, Cost};
use crate::encoding::header::Kind;
use crate::encoding::keys::{self, HASH_BITS};
use crate::error::Result;
use crate::keyspace::Txn;
use crate::pattern;

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::new("scan", -2, scan).read().cost(Cost::Keys)
        .syntax("cursor [MATCH pattern] [COUNT count] [TYPE type]")
        .summary("Returns some key names and a cursor for the next ones."),
    Command::new("keys", 2, keys).read().dangerous().cost(Cost::Keys)
        .syntax("pattern")
        .differs("It is not a snapshot: it may miss a key that is created meanwhile.")
        .summary("Returns every key name that matches a pattern."),
    Command::new("randomkey", 1, randomkey).read().cost(Cost::Keys)
        .summary("Returns the name of a random key."),
];

/// How many keys are asked of the keyspace at a time.
const BATCH: usize = 1024;
/// A page of `SCAN` waits in memory for its cursor, and ends early once it is this large.
const PAGE_BYTES: usize = 8 << 20;
/// `RANDOMKEY` picks among this many neighbours, which evens out the gaps between keys.
const NEIGHBOURS: usize = 16;

fn scan(call: &mut Call) -> Result<()> {
    let mut cursor = scan_options::cursor(&mut call.args)?;
    let mut kind_name = None;
    let options = ScanOptions::parse(&mut call.args, |args| {
        args.accept_with("TYPE", 1) && {
            kind_name = args.next();
            true
        }
    })?;
    let is_wanted = |kind: Kind| {
        kind_name.is_none_or(|name: &[u8]| name.eq_ignore_ascii_case(kind.name().as_bytes()))
    };
    let (mut names, mut bytes, mut remaining) = (Vec::new(), 0, options.count);
    loop {
        let batch = remaining.min(BATCH);
        cursor = call.txn.scan_keys(cursor, batch, |name, header| {
            if is_wanted(header.kind) && options.matches(name) {
                bytes += name.len() + size_of::<Vec<u8>>();
                names.push(name.to_vec());
            }
        })?;
        remaining -= batch;
        if cursor == 0 || remaining == 0 || bytes >= PAGE_BYTES {
            break;
        }
    }
    call.reply.array(2);
    call.reply.bulk_integer(cursor);
    call.reply.array(names.len());
    names.iter().for_each(|name| call.reply.bulk(name));
    Ok(())
}

fn keys(call: &mut Call) -> Result<()> {
    let pattern = call.args.bytes()?;
    let (open, mut count) = (call.reply.open(), 0);
    let mut found = |name: &[u8]| {
        call.reply.bulk(name);
        count += 1;
    };
    if pattern.iter().any(|byte| b"*?[\\".contains(byte)) {
        for_each_match(call.txn, pattern, found)?;
    } else {
        let key = call.txn.lock(pattern)?;
        call.txn.leave_untouched(key);
        call.txn.header(key).inspect(|_| found(pattern));
    }
    call.reply.close_array(open, count);
    Ok(())
}

fn for_each_match(txn: &mut Txn, pattern: &[u8], mut found: impl FnMut(&[u8])) -> Result<()> {
    let mut cursor = 0;
    loop {
        cursor = txn.scan_keys(cursor, BATCH, |name, _| {
            if pattern::matches(pattern, name) {
                found(name);
            }
        })?;
        if cursor == 0 {
            return Ok(());
        }
    }
}

fn randomkey(call: &mut Call) -> Result<()> {
    let (seed, has_many) =
        (call.txn.seed(), call.txn.census(call.txn.database()).keys > NEIGHBOURS as i64);
    let start = if has_many { fastrand::u64(..) } else { 0 };
    let mut names = following(call.txn, start, NEIGHBOURS)?;
    // Hash tags can put all keys in a few slots, whose first keys would then be all that is found.
    if let Some(first) = names.first().map(|name| keys::position(seed, name))
        && has_many
        && first >> HASH_BITS != start >> HASH_BITS
    {
        names = following(call.txn, first ^ fastrand::u64(..1 << HASH_BITS), NEIGHBOURS)?;
    }
    call.reply.optional_bulk(fastrand::choice(names));
    Ok(())
}

/// About `count` names from position `start` on, going round from the last key to the first.
fn following(txn: &mut Txn, start: u64, count: usize) -> Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    txn.scan_keys(start, count, |name, _| names.push(name.to_vec()))?;
    if start > 0 && names.len() < count {
        txn.scan_keys(0, count - names.len(), |name, _| names.push(name.to_vec()))?;
    }
    Ok(names)
}
