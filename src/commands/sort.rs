//! `SORT` and `SORT_RO`.

use std::ops::Range;

use super::{Args, Call, Class, Command, Cost, KeyUse};
use crate::commands::cluster::slot_of_pattern;
use crate::encoding::keys;
use crate::error::{Error, Result};
use crate::resp::Request;
use crate::types::sort::{Pattern, Sort};

const TYPES: &[&str] = &["set", "sortedset", "list"];

const DIFFERENCE: &str = "`ALPHA` compares bytes, as the C locale does. Outside a transaction or \
    script, `BY` and `GET` read only their first 4,096 keys as one snapshot.";

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::new("sort", -2, |call| sort(call, true)).grows().dangerous().categories(TYPES)
        .key(1).key_found_by(destination_position).uses(&[KeyUse::Read, KeyUse::Replace])
        .syntax("key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] \
            [ASC | DESC] [ALPHA] [STORE destination]")
        .cost(Cost::Whole)
        .differs(DIFFERENCE)
        .summary("Sorts a list, set or sorted set, and returns or stores the result."),
    // The keys that patterns name are not among the words of the request.
    Command::new("sort_ro", -2, |call| sort(call, false)).read().dangerous().categories(TYPES)
        .key(1).key_found_by(|_| None)
        .syntax("key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] \
            [ASC | DESC] [ALPHA]")
        .cost(Cost::Whole)
        .differs(DIFFERENCE)
        .summary("Returns the elements of a list, set or sorted set in sorted order."),
];

fn sort(call: &mut Call, may_store: bool) -> Result<()> {
    let key = call.key()?;
    let (sort, destination) = parse(call, may_store)?;
    // `SORT_RO` is a reading command, whose misses are reported for it.
    if may_store {
        call.notify_miss(key);
    }
    if let Some(name) = destination {
        let destination = call.txn.lock(name)?;
        let existed = call.txn.header(destination).is_some();
        call.reply.count(sort.store(call.txn, key, destination)? as usize);
        call.notify_result(Class::List, "sortstore", destination, existed);
        return Ok(());
    }
    let (open, mut count) = (call.reply.open(), 0);
    sort.for_each(call.txn, key, |value| {
        call.reply.optional_bulk(value);
        count += 1;
    })?;
    call.reply.close_array(open, count);
    Ok(())
}

/// The sort that the options describe, and the name under which to store it.
fn parse<'a>(call: &Call<'a>, may_store: bool) -> Result<(Sort<'a>, Option<&'a [u8]>)> {
    // A pattern can name any key.
    let may_read_any_key = call.may_read_any_key();
    let slot = call.server.cluster.as_ref().and(call.args.request().get(1)).map(keys::slot);
    let permit = |option, pattern: &[u8]| {
        let cause = if pattern != b"#" && slot.is_some() && slot != slot_of_pattern(pattern) {
            "in Cluster mode when keys formed by the pattern may be in different slots"
        } else if may_read_any_key {
            return Ok(());
        } else {
            "due to insufficient ACL permissions"
        };
        Err(Error::reply(format!("ERR {option} option of SORT denied {cause}.")))
    };
    let mut args = call.args;
    let (mut sort, mut destination) = (Sort::default(), None);
    while !args.is_empty() {
        if let Some(descending) = args.choice(&[("ASC", false), ("DESC", true)]) {
            sort.descending = descending;
        } else if args.accept("ALPHA") {
            sort.alphabetic = true;
        } else if args.accept_with("LIMIT", 2) {
            sort.window = window(args.integer()?, args.integer()?);
        } else if args.accept("BY") {
            // One pattern that names no key turns sorting off, whatever follows it.
            let text = args.bytes()?;
            let pattern = Pattern::parse(text);
            let names_keys = matches!(pattern, Pattern::Key { .. });
            if names_keys {
                permit("BY", text)?;
            }
            sort.by = sort.by.and(names_keys.then_some(pattern));
        } else if args.accept("GET") {
            let text = args.bytes()?;
            sort.get.push(Pattern::parse(text));
            permit("GET", text)?;
        } else if may_store && args.accept("STORE") {
            destination = Some(args.bytes()?);
        } else {
            return Err(Error::SYNTAX);
        }
    }
    Ok((sort, destination))
}

/// A negative offset means none, and a negative count means all.
fn window(offset: i64, count: i64) -> Range<u64> {
    let start = offset.max(0).cast_unsigned();
    start..u64::try_from(count).map_or(u64::MAX, |count| start + count)
}

/// Finds the last `STORE` without checking the other options.
fn destination_position(request: Request) -> Option<usize> {
    let (mut args, mut position) = (Args::new(request), None);
    args.next();
    while !args.is_empty() {
        let skipped = if args.accept_with("STORE", 1) {
            position = Some(request.len() - args.len());
            1
        } else {
            args.choice(&[("LIMIT", 2), ("BY", 1), ("GET", 1)]).unwrap_or(1)
        };
        if args.take(skipped).is_none() {
            break;
        }
    }
    position
}
