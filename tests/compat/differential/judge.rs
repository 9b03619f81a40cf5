//! Runs one command on both servers. Most replies must simply match. Where Redis leaves the outcome
//! open, the subject's is checked for validity, and both servers are brought to one state again.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{slice, thread};

use super::generator::FIRST_ID;
use super::pair::{CLOCK_SLACK, Pair, drop_sign_of_zero};
use crate::support::client::{Client, Reply, Request, words};
use crate::support::normalize::{keep_shape, mentions, name, scans_pairs};

/// Returns Redis's reply if it is one that a seed repeats.
pub fn run(pair: &mut Pair, request: &Request) -> Option<Reply> {
    match name(request).as_str() {
        "DBSIZE" => return Some(count_keys(pair, request)),
        _ if request.len() == 1 && name(request) != "RANDOMKEY" => {
            return Some(pair.expect_same(request));
        }
        "XREADGROUP" | "XCLAIM" | "XAUTOCLAIM" => return Some(deliver(pair, request)),
        _ if may_block(request) => return Some(pair.transact(slice::from_ref(request))),
        "SCAN" | "HSCAN" | "SSCAN" | "ZSCAN" => scan(pair, request),
        "SRANDMEMBER" => pick(pair, request, "SMEMBERS @").map(drop),
        "HRANDFIELD" => pick(pair, request, "HGETALL @").map(drop),
        "ZRANDMEMBER" => pick(pair, request, "ZRANGE @ 0 -1 WITHSCORES").map(drop),
        "RANDOMKEY" => pick(pair, request, "KEYS *").map(drop),
        "DUMP" => dump(pair, request),
        "SPOP" => pop(pair, request),
        "SORT" | "SORT_RO" if sort_is_open(&mut pair.redis, request) => sort(pair, request),
        "SET" if is_answered_twice(request) => None,
        "LSET" if is_lset_beyond_32_bits(request) => None,
        "LCS" if is_too_long_for_lcs(&mut pair.redis, request) => None,
        _ if is_lex_range_over_mixed_scores(&mut pair.redis, request) => None,
        "XADD" | "XTRIM" => return add_or_trim(pair, request),
        _ => return Some(pair.expect_same(request)),
    };
    None
}

/// Such a command runs in a transaction, where it cannot wait.
pub fn may_block(request: &Request) -> bool {
    let name = name(request);
    name == "WAIT"
        || mentions(request, "BLOCK")
        || ["BL", "BR", "BZ"].iter().any(|it| name.starts_with(it))
}

/// Whether a command needs no judging, and so may be one of several in a transaction.
pub fn is_plain(request: &Request) -> bool {
    let judged = "DBSIZE DUMP SCAN RAND SPOP SORT LCS LEX XADD XTRIM XREADGROUP CLAIM";
    !judged.split(' ').any(|part| name(request).contains(part))
        && !mentions(request, "BYLEX")
        && !is_answered_twice(request)
        && !is_lset_beyond_32_bits(request)
}

/// A command in which `@` stands for a key.
pub fn about(key: &[u8], command: &str) -> Request {
    let fill = |word| if word == b"@" { key.to_vec() } else { word };
    words(command).into_iter().map(fill).collect()
}

/// The strings in a reply, in order.
fn strings(reply: &Reply) -> Vec<Vec<u8>> {
    match reply {
        Reply::Bulk(_) | Reply::Double(_) => vec![reply.bytes().to_vec()],
        _ => reply.items().iter().flat_map(strings).collect(),
    }
}

fn shape(reply: &Reply) -> Reply {
    let mut shape = reply.clone();
    keep_shape(&mut shape);
    shape
}

/// Redis counts a key that was given a past deadline until something looks at it, as a scan does.
fn count_keys(pair: &mut Pair, request: &Request) -> Reply {
    pair.ask_both(&words("SCAN 0 COUNT 1000000"));
    pair.expect_same(request)
}

/// Pages are free, so whole iterations are compared. Any other cursor means nothing.
fn scan(pair: &mut Pair, request: &Request) -> Option<()> {
    let (expected, actual) = pair.ask_both(request)?;
    let at = if name(request) == "SCAN" { 1 } else { 2 };
    if request[at] == b"0" {
        let expected = finish_scan(request, at, expected, |next| pair.redis.call(next));
        let actual = finish_scan(request, at, actual, |next| pair.ask(next));
        pair.compare(expected, actual);
    }
    Some(())
}

fn finish_scan(
    request: &Request,
    cursor_at: usize,
    mut reply: Reply,
    mut call: impl FnMut(&Request) -> Reply,
) -> Reply {
    let width = 1 + usize::from(scans_pairs(&name(request), request));
    let (mut request, mut found) = (request.clone(), BTreeSet::new());
    for _ in 0..100_000 {
        let [Reply::Bulk(cursor), Reply::Array(page)] = reply.items() else { return reply };
        found.extend(page.chunks(width).map(<[_]>::to_vec));
        if cursor == b"0" {
            let all = Reply::Array(found.into_iter().flatten().collect());
            return Reply::Array(vec![Reply::Bulk(cursor.clone()), all]);
        }
        request[cursor_at] = cursor.clone();
        reply = call(&request);
    }
    Reply::Error("(the scan does not end)".into())
}

/// The reply has the shape of Redis's, and is drawn from what `listing` gives.
fn pick(pair: &mut Pair, request: &Request, listing: &str) -> Option<(Reply, Reply)> {
    let mut all = pair.redis.call(&about(request.get(1).unwrap_or(&request[0]), listing));
    let (expected, mut actual) = pair.ask_both(request)?;
    pair.require(shape(&expected) == shape(&actual), &format!("the like of {expected}"), &actual);
    if name(request) == "ZRANDMEMBER" {
        [&mut all, &mut actual].into_iter().for_each(drop_sign_of_zero);
    }
    let (all, picked) = (strings(&all), strings(&actual));
    let stride = 1 + usize::from(name(request).starts_with(['H', 'Z']));
    let width = if request.len() == 4 { stride } else { 1 };
    let all: BTreeSet<_> = all.chunks(stride).map(|entry| &entry[..width]).collect();
    let distinct: BTreeSet<_> = picked.chunks(width).collect();
    pair.require(distinct.is_subset(&all), "only what exists", &actual);
    let may_repeat = request.get(2).is_some_and(|count| count.starts_with(b"-"));
    pair.require(may_repeat || distinct.len() * width == picked.len(), "no repeats", &actual);
    Some((expected, actual))
}

/// Afterwards the popped members are put back, and the least ones are removed instead.
fn pop(pair: &mut Pair, request: &Request) -> Option<()> {
    let on_key = |command, members: &[Vec<u8>]| [&about(&request[1], command), members].concat();
    let mut members = strings(&pair.redis.call(&on_key("SMEMBERS @", &[])));
    members.sort();
    let (expected, actual) = pick(pair, request, "SMEMBERS @")?;
    let count = strings(&expected).len();
    if (1..members.len()).contains(&count) {
        pair.redis.call(&on_key("SADD @", &strings(&expected)));
        let restored = pair.ask(&on_key("SADD @", &strings(&actual)));
        pair.compare(Reply::Integer(count as i64), restored);
        pair.expect_same(&on_key("SREM @", &members[..count]));
    }
    Some(())
}

/// The bytes are free, so each server restores the other's, and the copies are compared.
fn dump(pair: &mut Pair, request: &Request) -> Option<()> {
    let (expected, actual) = pair.ask_both(request)?;
    if expected.is_null() || actual.is_null() {
        pair.compare(expected, actual);
        return None;
    }
    let restore = |payload: Reply| {
        [words("RESTORE restored 0"), vec![payload.bytes().into()], words("REPLACE")].concat()
    };
    let (expected, actual) = (pair.redis.call(&restore(actual)), pair.ask(&restore(expected)));
    pair.compare(expected, actual);
    let read = match &*pair.expect_same(&words("TYPE restored")).text() {
        "hash" => "HGETALL restored",
        "list" => "LRANGE restored 0 -1",
        "set" => "SMEMBERS restored",
        "zset" => "ZRANGE restored 0 -1 WITHSCORES",
        "stream" => "XINFO STREAM restored FULL",
        _ => "GET restored",
    };
    pair.expect_same(&words(read));
    pair.expect_same(&words("DEL restored"));
    Some(())
}

/// Alphabetic weights may tie, and a set that is not sorted comes in any order.
fn sort_is_open(redis: &mut Client, request: &Request) -> bool {
    let is_by = |option: &&[Vec<u8>; 2]| option[0].eq_ignore_ascii_case(b"BY");
    let mut patterns = request.array_windows().filter(is_by);
    if patterns.any(|[_, pattern]| !pattern.contains(&b'*')) {
        return redis.call(&about(&request[1], "TYPE @")).text() == "set"
            && !mentions(request, "STORE");
    }
    mentions(request, "BY") && mentions(request, "ALPHA")
}

fn sort(pair: &mut Pair, request: &Request) -> Option<()> {
    if !mentions(request, "LIMIT") && !mentions(request, "STORE") {
        let (mut expected, mut actual) = pair.ask_both(request)?;
        expected.items_mut().sort();
        actual.items_mut().sort();
        pair.compare(expected, actual);
    }
    Some(())
}

/// Redis 8.8 sends the old value for `GET` and then also refuses a digest of the wrong length.
fn is_answered_twice(request: &Request) -> bool {
    let mut digests = ["IFDEQ", "IFDNE"].into_iter().filter_map(|option| after(request, option));
    mentions(request, "GET") && digests.any(|digest| digest.len() != 16)
}

/// Redis 8.8 cuts such an index short in a long list, and not in a short one.
fn is_lset_beyond_32_bits(request: &Request) -> bool {
    let index = request.get(2).and_then(|it| str::from_utf8(it).ok()?.parse::<i64>().ok());
    name(request) == "LSET" && index.is_some_and(|index| i32::try_from(index).is_err())
}

/// Its time is quadratic.
fn is_too_long_for_lcs(redis: &mut Client, request: &Request) -> bool {
    let mut lengths = request[1..].iter().map(|key| redis.call(&about(key, "STRLEN @")));
    lengths.any(|length| matches!(length, Reply::Integer(2000..)))
}

/// Redis leaves the result unspecified.
fn is_lex_range_over_mixed_scores(redis: &mut Client, request: &Request) -> bool {
    if !name(request).contains("LEX") && !mentions(request, "BYLEX")
        || !name(request).starts_with('Z')
    {
        return false;
    }
    let source = if name(request) == "ZRANGESTORE" { 2 } else { 1 };
    let mut score = |end| strings(&redis.call(&about(&request[source], end))).pop();
    score("ZRANGE @ 0 0 WITHSCORES") != score("ZRANGE @ -1 -1 WITHSCORES")
}

fn add_or_trim(pair: &mut Pair, request: &Request) -> Option<Reply> {
    let trim = approximate_trim(request);
    if trim.is_none() && !mentions(request, "*") {
        return Some(pair.expect_same(request));
    }
    let length = about(&request[1], "XLEN @");
    let before = pair.redis.call(&length);
    let (expected, actual) = pair.ask_both(request)?;
    match (&expected, &actual, milliseconds(&expected).zip(milliseconds(&actual))) {
        (.., Some((wanted @ ..FIRST_ID, got))) if mentions(request, "*") => {
            pair.require(wanted.abs_diff(got) < CLOCK_SLACK, "an id from the clock", &actual);
            pair.expect_same(&about(&request[1], "DEL @"));
            return None;
        }
        (Reply::Integer(_), Reply::Integer(removed), _) if trim.is_some() => {
            let limit = after(request, "LIMIT").and_then(number).filter(|&limit| limit > 0);
            pair.require(*removed as u64 <= limit.unwrap_or(u64::MAX), "at most LIMIT", &actual);
            let left = pair.ask(&length);
            pair.compare(Reply::Integer(before.integer() - removed), left);
        }
        _ => pair.compare(expected.clone(), actual),
    }
    if let Some(exact) = trim {
        // Whichever server removed more than an exact trim would is shorter after one.
        pair.ask_both(&exact);
        pair.expect_same(&length);
    }
    Some(expected)
}

/// For a command that trims with `~`, the `XTRIM` that does so exactly.
fn approximate_trim(request: &Request) -> Option<Request> {
    let [strategy, _, threshold] = request.array_windows().find(|[_, sign, _]| sign == b"~")?;
    let policy = ["DELREF", "ACKED"].into_iter().find(|policy| mentions(request, policy));
    let mut exact = about(&request[1], "XTRIM @");
    exact.extend([strategy.clone(), threshold.clone()]);
    exact.extend(policy.map(Vec::from));
    Some(exact)
}

fn after<'a>(request: &'a Request, option: &str) -> Option<&'a [u8]> {
    let is_option = |[word, _]: &&[Vec<u8>; 2]| word.eq_ignore_ascii_case(option.as_bytes());
    request.array_windows().rfind(is_option).map(|[_, value]| &value[..])
}

fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn milliseconds(id: &Reply) -> Option<u64> {
    let Reply::Bulk(id) = id else { return None };
    number(id.split(|&byte| byte == b'-').next()?)
}

/// `CLAIM` goes by time of delivery, so no two deliveries may share a millisecond on either server.
fn deliver(pair: &mut Pair, request: &Request) -> Reply {
    let reply = match may_block(request) {
        true => pair.transact(slice::from_ref(request)),
        false => pair.expect_same(request),
    };
    pair.settle();
    thread::sleep(Duration::from_millis(1));
    reply
}

/// Compares all that the selected database holds.
pub fn audit(pair: &mut Pair) {
    let mut keys = strings(&pair.expect_same(&words("KEYS *")));
    keys.sort();
    for key in keys {
        let reads: &[&str] = match &*pair.expect_same(&about(&key, "TYPE @")).text() {
            "string" => &["GET @", "STRLEN @"],
            "hash" => {
                let fields = strings(&pair.redis.call(&about(&key, "HKEYS @")));
                let command = about(&key, &format!("HPEXPIRETIME @ FIELDS {}", fields.len()));
                pair.expect_same(&[command, fields].concat());
                &["HGETALL @", "HLEN @"]
            }
            "list" => &["LRANGE @ 0 -1", "LLEN @"],
            "set" => &["SMEMBERS @", "SCARD @"],
            "zset" => &["ZRANGE @ 0 -1 WITHSCORES", "ZCARD @"],
            "stream" => &["XINFO STREAM @ FULL COUNT 0"],
            other => panic!("the audit cannot read a {other}"),
        };
        for read in reads.iter().chain(&["PEXPIRETIME @"]) {
            pair.expect_same(&about(&key, read));
        }
    }
    count_keys(pair, &words("DBSIZE"));
}
