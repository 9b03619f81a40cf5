//! `XADD`, `XTRIM`, which shares its options, and the commands that steer later additions.

use super::{id, write_number};
use crate::commands::{Args, Call, Class, Command, Cost, KeyUse};
use crate::encoding::stream::Idempotence;
use crate::error::{Error, Result};
use crate::keyspace::{Packing, Txn};
use crate::types::stream::{Id, NewId, References, Stream, Threshold, Trim, content_token};

const MOST_IDEMPOTENCE_SECONDS: i64 = Idempotence::MOST_SECONDS.cast_signed();
const MOST_IDEMPOTENCE_TOKENS: i64 = Idempotence::MOST_TOKENS.cast_signed();

pub(super) const XADD: Command = Command::new("xadd", -5, xadd)
    .grows()
    .fast()
    .key(1)
    .uses(&[KeyUse::Update])
    .syntax(
        "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO pid | IDMP pid iid] \
         [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field value ...]",
    )
    .summary("Appends an entry to a stream, and optionally trims it.");

#[inline]
fn xadd(call: &mut Call) -> Result<()> {
    let name = call.args.bytes()?;
    let addition = Addition::parse(&mut call.args, call.txn)?;
    let fields = call.args.rest().pairs();
    let key = call.txn.lock(name)?;
    let mut stream = match Stream::open(call.txn, key)? {
        Some(stream) => stream,
        None if addition.creates => Stream::create(call.txn, key),
        None => {
            call.reply.null();
            return Ok(());
        }
    };
    let (id, is_new) = match addition.producer {
        None => (stream.append(addition.id, fields)?, true),
        Some((producer, Some(token))) => {
            stream.append_once(producer, token, addition.id, fields)?
        }
        Some((producer, None)) => {
            stream.append_once(producer, &content_token(fields.clone()), addition.id, fields)?
        }
    };
    let trimmed = addition.trim.filter(|_| is_new).map_or(Ok(0), |trim| stream.trim(trim))?;
    if is_new {
        call.notify(Class::Stream, "xadd", key);
    }
    if trimmed > 0 {
        call.notify(Class::Stream, "xtrim", key);
    }
    call.txn.signal(key);
    call.reply.bulk(id.text());
    Ok(())
}

pub(super) const XTRIM: Command = Command::new("xtrim", -4, xtrim)
    .cost(Cost::Range)
    .write()
    .key(1)
    .uses(&[KeyUse::Delete])
    .syntax("key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]")
    .summary("Deletes a stream's oldest entries.");

fn xtrim(call: &mut Call) -> Result<()> {
    let key = call.key()?;
    let mut options = TrimOptions::default();
    while options.accept(&mut call.args)? {}
    call.args.end()?;
    if options.threshold.is_none() && options.limit.is_none_or(|limit| limit == 0) {
        return Err(syntax("XTRIM must be called with a trimming strategy"));
    }
    let deleted = match (options.finish(call.txn)?, Stream::open(call.txn, key)?) {
        (Some(trim), Some(mut stream)) => stream.trim(trim)?,
        _ => 0,
    };
    if deleted > 0 {
        call.notify(Class::Stream, "xtrim", key);
    }
    write_number(call.reply, deleted);
    Ok(())
}

pub(super) const XSETID: Command = Command::new("xsetid", -3, xsetid)
    .grows()
    .fast()
    .key(1)
    .uses(&[KeyUse::Update])
    .syntax("key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]")
    .summary("Sets a stream's last id, and what it records of its history.");

fn xsetid(call: &mut Call) -> Result<()> {
    let (key, last) = (call.key()?, id::exact(call.args.bytes()?)?);
    let (mut added, mut max_deleted) = (None, Id::ZERO);
    while !call.args.is_empty() {
        if call.args.accept("ENTRIESADDED") {
            added = Some(not_negative(&mut call.args, "ERR entries_added must be positive")?);
        } else if call.args.accept("MAXDELETEDID") {
            max_deleted = id::exact(call.args.bytes()?)?;
            if last < max_deleted {
                return Err(Error::fixed(
                    "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id",
                ));
            }
        } else {
            return Err(Error::SYNTAX);
        }
    }
    Stream::open(call.txn, key)?.ok_or(Error::NO_SUCH_KEY)?.set_last_id(
        last,
        added,
        max_deleted,
    )?;
    call.notify(Class::Stream, "xsetid", key);
    call.reply.ok();
    Ok(())
}

pub(super) const XCFGSET: Command = Command::new("xcfgset", -2, xcfgset)
    .write()
    .fast()
    .key(1)
    .uses(&[KeyUse::Update])
    .syntax("key [IDMP-DURATION idmp-duration] [IDMP-MAXSIZE idmp-maxsize]")
    .summary("Sets how long and how many idempotent ids a stream remembers.");

fn xcfgset(call: &mut Call) -> Result<()> {
    let key = call.key()?;
    let mut stream = Stream::open(call.txn, key)?.ok_or(Error::NO_SUCH_KEY)?;
    if call.args.is_empty() {
        return Err(Error::fixed("ERR At least one parameter must be specified"));
    }
    let (mut seconds, mut capacity) = (None, None);
    while !call.args.is_empty() {
        let (setting, name, most, unit) = if call.args.accept_with("IDMP-DURATION", 1) {
            (&mut seconds, "IDMP-DURATION", MOST_IDEMPOTENCE_SECONDS, "seconds")
        } else if call.args.accept_with("IDMP-MAXSIZE", 1) {
            (&mut capacity, "IDMP-MAXSIZE", MOST_IDEMPOTENCE_TOKENS, "entries")
        } else {
            return Err(Error::SYNTAX);
        };
        if setting.is_some() {
            return Err(Error::reply(format!("ERR {name} specified multiple times")));
        }
        let value = call.args.integer()?;
        if !(1..=most).contains(&value) {
            return Err(Error::reply(format!("ERR {name} must be between 1 and {most} {unit}")));
        }
        *setting = Some(value.cast_unsigned());
    }
    stream.configure_idempotence(seconds, capacity);
    call.reply.ok();
    Ok(())
}

/// What `XADD` is told before the fields.
struct Addition<'a> {
    id: NewId,
    creates: bool,
    /// A producer, and its token unless that is to be derived from the fields.
    producer: Option<(&'a [u8], Option<&'a [u8]>)>,
    trim: Option<Trim>,
}

impl<'a> Addition<'a> {
    #[inline]
    fn parse(args: &mut Args<'a>, txn: &Txn) -> Result<Self> {
        let mut addition = Self { id: NewId::Automatic, creates: true, producer: None, trim: None };
        let mut trim = TrimOptions::default();
        // No option starts with `*` or a digit, so the usual request tries none of them.
        while args.peek().is_some_and(|word| word.first().is_some_and(u8::is_ascii_alphabetic))
            && (trim.accept(args)? || addition.accept(args)?)
        {}
        addition.id = args.next().map_or(Ok(NewId::Automatic), id::new)?;
        if addition.producer.is_some() && addition.id != NewId::Automatic && !txn.is_migration {
            return Err(syntax("IDMP/IDMPAUTO can be used only with auto-generated IDs"));
        }
        addition.trim = trim.finish(txn)?;
        if args.is_empty() || !args.len().is_multiple_of(2) {
            return Err(args.wrong_arity());
        }
        if addition.id == NewId::Exactly(Id::ZERO) {
            return Err(Error::fixed("ERR The ID specified in XADD must be greater than 0-0"));
        }
        Ok(addition)
    }

    /// Reads one option, if one is next.
    fn accept(&mut self, args: &mut Args<'a>) -> Result<bool> {
        let (option, producer, token) = if args.accept("NOMKSTREAM") {
            self.creates = false;
            return Ok(true);
        } else if args.accept_with("IDMPAUTO", 1) {
            ("IDMPAUTO", args.bytes()?, None)
        } else if args.accept_with("IDMP", 2) {
            ("IDMP", args.bytes()?, args.next())
        } else {
            return Ok(false);
        };
        if self.producer.replace((producer, token)).is_some() {
            return Err(syntax("IDMP/IDMPAUTO specified multiple times"));
        }
        if producer.is_empty() {
            return Err(syntax(&format!("{option} requires a non-empty producer ID")));
        }
        if token.is_some_and(<[u8]>::is_empty) {
            return Err(syntax("IDMP requires a non-empty idempotent ID"));
        }
        Ok(true)
    }
}

#[derive(Default)]
struct TrimOptions {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<u64>,
    references: Option<References>,
}

impl TrimOptions {
    /// Reads one option, if one is next.
    fn accept(&mut self, args: &mut Args) -> Result<bool> {
        if args.accept_with("MAXLEN", 1) {
            self.accept_precision(args)?;
            let length = not_negative(args, "ERR The MAXLEN argument must be >= 0.")?;
            self.threshold = Some(Threshold::MaxLength(length));
        } else if args.accept_with("MINID", 1) {
            self.accept_precision(args)?;
            self.threshold = Some(Threshold::MinId(id::exact(args.bytes()?)?));
        } else if args.accept_with("LIMIT", 1) {
            self.limit = Some(not_negative(args, "ERR The LIMIT argument must be >= 0.")?);
        } else if self.references.is_none()
            && let Some(references) = args.choice(&References::OPTIONS)
        {
            self.references = Some(references);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn accept_precision(&mut self, args: &mut Args) -> Result<()> {
        if self.threshold.is_some() {
            return Err(syntax("MAXLEN and MINID options at the same time are not compatible"));
        }
        self.approximate =
            args.len() > 1 && args.choice(&[("~", true), ("=", false)]) == Some(true);
        Ok(())
    }

    #[inline]
    fn finish(self, txn: &Txn) -> Result<Option<Trim>> {
        let limit = match self.limit {
            // Redis sends its replicas an exact threshold, and leaves the limit in.
            _ if txn.is_migration => None,
            Some(1..) if self.threshold.is_none() => {
                return Err(syntax("LIMIT cannot be used without specifying a trimming strategy"));
            }
            Some(_) if !self.approximate => {
                return Err(syntax("LIMIT cannot be used without the special ~ option"));
            }
            Some(0) => Some(i64::MAX.cast_unsigned()),
            limit => self.approximate.then(|| limit.unwrap_or_else(|| default_limit(txn))),
        };
        let references = self.references.unwrap_or_default();
        Ok(self.threshold.map(|threshold| Trim { threshold, limit, references }))
    }
}

fn not_negative(args: &mut Args, complaint: &'static str) -> Result<u64> {
    args.integer()?.try_into().or(Err(Error::fixed(complaint)))
}

#[cold]
fn syntax(reason: &str) -> Error {
    Error::reply(format!("ERR syntax error, {reason}"))
}

/// The most entries that an approximate trim deletes, unless `LIMIT` says otherwise.
fn default_limit(txn: &Txn) -> u64 {
    match txn.most(Packing::StreamEntries) {
        0 => 10_000,
        entries => (100 * entries).min(1_000_000),
    }
}
