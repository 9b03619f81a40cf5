//! Replacing strings whole: `SET` and its older and plural forms.

use smallvec::SmallVec;

use super::condition::Comparison;
use super::reply_value;
use crate::commands::deadline::{DeadlineChange, DeadlineOption, Spelling};
use crate::commands::{Args, Call, Class, Command, Cost, KeyUse};
use crate::error::{Error, Result};
use crate::keyspace::{Key, Txn};
use crate::resp::Request;
use crate::types::string::{Staged, StringValue};

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::new("set", -3, set).grows().key(1).cost(Cost::Parts).use_varies(key_use)
        .syntax("key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] \
            [GET] [EX seconds | PX milliseconds | EXAT unix-time-seconds | \
            PXAT unix-time-milliseconds | KEEPTTL]")
        .differs("With `GET` and a malformed digest, only the error is sent. Redis replies twice.")
        .summary("Makes a key hold a string, whatever it held before."),
    Command::new("setnx", 3, msetnx).grows().fast().key(1).uses(&[KeyUse::Create])
        .syntax("key value")
        .summary("Sets a string if the key is absent."),
    Command::new("setex", 4, |call| setex(call, Spelling::Seconds)).grows().key(1).cost(Cost::Parts)
        .uses(&[KeyUse::Replace])
        .syntax("key seconds value")
        .summary("Sets a string that expires after some seconds."),
    Command::new("psetex", 4, |call| setex(call, Spelling::Milliseconds)).grows().key(1)
        .uses(&[KeyUse::Replace])
        .syntax("key milliseconds value")
        .cost(Cost::Parts)
        .summary("Sets a string that expires after some milliseconds."),
    Command::new("getset", 3, getset).grows().fast().key(1)
        .syntax("key value")
        .summary("Sets a string and returns the one it replaces."),
    Command::new("mset", -3, mset).grows().keys(1, -1, 2).cost(Cost::Parts).uses(&[KeyUse::Replace])
        .syntax("key value [key value ...]")
        .summary("Sets several strings at once."),
    Command::new("msetnx", -3, msetnx).grows().keys(1, -1, 2).cost(Cost::Parts)
        .uses(&[KeyUse::Create])
        .syntax("key value [key value ...]")
        .summary("Sets several strings if all their keys are absent."),
    Command::new("msetex", -4, msetex).grows().numkeys_with_values(1).cost(Cost::Parts)
        .uses(&[KeyUse::Replace])
        .syntax("numkeys key value [key value ...] [NX | XX] [EX seconds | PX milliseconds | \
            EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]")
        .summary("Sets several strings with one deadline."),
];

const NO_DEADLINE: DeadlineChange = DeadlineChange::To(None);

#[derive(Default)]
struct Options<'a> {
    /// `XX` if true, `NX` if false.
    must_exist: Option<bool>,
    comparison: Option<(Comparison, &'a [u8])>,
    get: bool,
    deadline: Option<DeadlineOption<'a>>,
}

impl<'a> Options<'a> {
    /// Parses all remaining words. `GET` and comparisons apply only to a `single` key.
    #[inline]
    fn parse(args: &mut Args<'a>, single: bool) -> Result<Self> {
        let mut options = Self::default();
        while !args.is_empty() {
            options.parse_one(args, single)?;
        }
        Ok(options)
    }

    /// An option may be repeated, but not contradicted.
    fn parse_one(&mut self, args: &mut Args<'a>, single: bool) -> Result<()> {
        let mut conflicts = false;
        if let Some(must_exist) = args.choice(&[("NX", false), ("XX", true)]) {
            conflicts = self.must_exist.replace(must_exist) == Some(!must_exist);
        } else if single && args.accept("GET") {
            self.get = true;
        } else if single && let Some(comparison) = Comparison::accept(args) {
            let earlier = self.comparison.replace((comparison, args.bytes()?));
            conflicts = self.must_exist.is_some() || earlier.is_some_and(|it| it.0 != comparison);
        } else {
            let option = DeadlineOption::parse(args, DeadlineOption::KEEPTTL, self.deadline)?;
            self.deadline = Some(option);
        }
        if conflicts { Err(Error::SYNTAX) } else { Ok(()) }
    }

    #[inline]
    fn deadline(&self, call: &Call) -> Result<DeadlineChange> {
        self.deadline.map_or(Ok(NO_DEADLINE), |option| option.resolve(&call.args, call.txn.now()))
    }

    #[inline]
    fn lock(&self, txn: &mut Txn, name: &[u8]) -> Result<Key> {
        let looks = self.get || self.must_exist.is_some() || self.comparison.is_some();
        if looks { txn.lock(name) } else { txn.lock_to_replace(name) }
    }

    #[inline]
    fn allow(&self, txn: &mut Txn, key: Key) -> Result<bool> {
        let exists = txn.header(key).is_some();
        match self.comparison {
            _ if self.must_exist == Some(!exists) => Ok(false),
            None => Ok(true),
            Some((comparison, _)) if !exists => Ok(!comparison.wants_equal),
            Some((comparison, operand)) => {
                comparison.holds(&mut StringValue::open(txn, key)?, operand)
            }
        }
    }
}

fn set(call: &mut Call) -> Result<()> {
    let (key, value) = (call.args.bytes()?, call.args.bytes()?);
    let options = Options::parse(&mut call.args, true)?;
    set_one(call, key, value, &options)
}

fn setex(call: &mut Call, spelling: Spelling) -> Result<()> {
    let (key, amount, value) = (call.args.bytes()?, call.args.bytes()?, call.args.bytes()?);
    let deadline = Some(DeadlineOption::Set(spelling, amount));
    set_one(call, key, value, &Options { deadline, ..Options::default() })
}

fn getset(call: &mut Call) -> Result<()> {
    let (key, value) = (call.args.bytes()?, call.args.bytes()?);
    set_one(call, key, value, &Options { get: true, ..Options::default() })
}

#[inline]
fn set_one(call: &mut Call, name: &[u8], value: &[u8], options: &Options) -> Result<()> {
    let change = options.deadline(call)?;
    let key = options.lock(call.txn, name)?;
    if options.get {
        call.notify_miss(key);
        reply_value(call.reply, StringValue::open(call.txn, key)?)?;
    }
    let allowed = options.allow(call.txn, key)?;
    if allowed && change.has_passed(call.txn) {
        call.delete(key);
    } else if allowed {
        Staged::new(call.txn, value)?.publish(call.txn, key, change.of(call.txn, key));
        call.notify_stored(Class::String, "set", key);
        if let DeadlineChange::To(Some(_)) = change {
            call.notify(Class::Generic, "expire", key);
        }
    }
    match (options.get, allowed) {
        (true, _) => {}
        (false, true) => call.reply.ok(),
        (false, false) => call.reply.null(),
    }
    Ok(())
}

fn mset(call: &mut Call) -> Result<()> {
    let pairs = remaining_pairs(&mut call.args)?;
    set_all(call, pairs, &Options::default())?;
    call.reply.ok();
    Ok(())
}

fn msetnx(call: &mut Call) -> Result<()> {
    let pairs = remaining_pairs(&mut call.args)?;
    let done = set_all(call, pairs, &Options { must_exist: Some(false), ..Options::default() })?;
    call.reply.flag(done);
    Ok(())
}

fn msetex(call: &mut Call) -> Result<()> {
    const BAD_COUNT: Error = Error::fixed("ERR invalid numkeys value");
    const TOO_FEW: Error = Error::fixed("ERR wrong number of key-value pairs");

    let count = call.args.integer_in_or(1..=i32::MAX.into(), BAD_COUNT)?;
    let pairs = call.args.take(2 * count as usize).ok_or(TOO_FEW)?;
    let options = Options::parse(&mut call.args, false)?;
    let done = set_all(call, pairs, &options)?;
    call.reply.flag(done);
    Ok(())
}

fn remaining_pairs<'a>(args: &mut Args<'a>) -> Result<Request<'a>> {
    if args.len().is_multiple_of(2) { Ok(args.rest()) } else { Err(args.wrong_arity()) }
}

/// Sets every key, unless the options forbid any.
fn set_all(call: &mut Call, pairs: Request, options: &Options) -> Result<bool> {
    let change = options.deadline(call)?;
    let txn = &mut *call.txn;
    let mut keys = SmallVec::<Key, 16>::new();
    for (name, _) in pairs.pairs() {
        let key = options.lock(txn, name)?;
        if !options.allow(txn, key)? {
            return Ok(false);
        }
        keys.push(key);
    }
    let values = pairs.pairs().map(|(_, value)| Staged::new(txn, value));
    let values = values.collect::<Result<SmallVec<_, 16>>>()?;
    for (key, value) in keys.into_iter().zip(values) {
        value.publish(call.txn, key, change.of(call.txn, key));
        if let DeadlineChange::To(Some(_)) = change {
            call.notify_stored(Class::Generic, "expire", key);
        }
        call.notify_stored(Class::String, "set", key);
        if change.has_passed(call.txn) {
            call.notify(Class::Expired, "expired", key);
        }
    }
    Ok(true)
}

/// As in Redis, a condition on the old value does not count as reading it.
fn key_use(request: Request) -> KeyUse {
    match request.skip(3) {
        options if options.iter().any(|word| word.eq_ignore_ascii_case(b"GET")) => {
            KeyUse::ReadAndUpdate
        }
        options if Comparison::is_among(options) => KeyUse::Update,
        _ => KeyUse::Replace,
    }
}
