//! Finding keys without knowing their names.
//!
//! These commands lock no key, so a key that another client creates or deletes meanwhile may or
//! may not be seen.

use crate::commands::cluster::slot_of_pattern;
use crate::commands::scan_options::{self, ScanOptions};
use crate::commands::{Call, Command, Cost};
use crate::encoding::header::Kind;
use crate::encoding::keys::{self, HASH_BITS, Slots};
use crate::error::Result;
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
    let slots = call.client.listed_slots();
    loop {
        let batch = remaining.min(BATCH);
        cursor = call.txn.scan_slots(&slots, cursor, batch, |name, header, _| {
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
    let (pattern, slots) = (call.args.bytes()?, call.client.listed_slots());
    let (open, mut count) = (call.reply.open(), 0);
    let mut found = |name: &[u8]| {
        call.reply.bulk(name);
        count += 1;
    };
    if pattern.iter().any(|byte| b"*?[\\".contains(byte)) {
        // A hash tag at the start of the pattern spares the other slots.
        let tagged = slot_of_pattern(pattern).map(|slot| slot..slot + 1);
        let held = |it: &Slots| keys::is_among(it.start, &slots);
        let slots =
            tagged.map_or_else(|| slots.clone(), |it| Vec::from_iter(Some(it).filter(held)));
        call.txn.scan_slots(&slots, 0, usize::MAX, |name, _, _| {
            if pattern::matches(pattern, name) {
                found(name);
            }
        })?;
    } else if keys::is_among(keys::slot(pattern), &slots) {
        let key = call.txn.lock(pattern)?;
        call.txn.leave_untouched(key);
        call.txn.header(key).inspect(|_| found(pattern));
    }
    call.reply.close_array(open, count);
    Ok(())
}

fn randomkey(call: &mut Call) -> Result<()> {
    let (seed, has_many) =
        (call.txn.seed(), call.txn.census(call.txn.database()).keys > NEIGHBOURS as i64);
    let start = if has_many { fastrand::u64(..) } else { 0 };
    let mut names = following(call, start, NEIGHBOURS)?;
    // Hash tags can put all keys in a few slots, whose first keys would then be all that is found.
    if let Some(first) = names.first().map(|name| keys::position(seed, name))
        && has_many
        && first >> HASH_BITS != start >> HASH_BITS
    {
        names = following(call, first ^ fastrand::u64(..1 << HASH_BITS), NEIGHBOURS)?;
    }
    call.reply.optional_bulk(fastrand::choice(names));
    Ok(())
}

/// About `count` names from position `start` on, going round from the last key to the first.
fn following(call: &mut Call, start: u64, count: usize) -> Result<Vec<Vec<u8>>> {
    let (mut names, slots) = (Vec::new(), call.client.listed_slots());
    call.txn.scan_slots(&slots, start, count, |name, _, _| names.push(name.to_vec()))?;
    if start > 0 && names.len() < count {
        call.txn
            .scan_slots(&slots, 0, count - names.len(), |name, _, _| names.push(name.to_vec()))?;
    }
    Ok(names)
}
