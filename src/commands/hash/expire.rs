//! Setting, reading and removing the deadlines of a hash's fields.

use super::fields::{self, Access, Options};
use crate::commands::deadline::DeadlineChange;
use crate::commands::deadline::Spelling::{
    self, Milliseconds, Seconds, UnixMilliseconds, UnixSeconds,
};
use crate::commands::{Call, Class, Command, KeyUse};
use crate::encoding::header::Kind;
use crate::error::Result;
use crate::keyspace::Key;
use crate::resp::Request;
use crate::types::members::Members;

const FIELDS: &str = "key FIELDS numfields field [field ...]";

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::new("hexpire", -6, |call| expire(call, Seconds)).write().fast().key(1)
        .uses(&[KeyUse::Update])
        .syntax("key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]")
        .summary("Makes fields expire after some seconds."),
    Command::new("hpexpire", -6, |call| expire(call, Milliseconds)).write().fast().key(1)
        .uses(&[KeyUse::Update])
        .syntax("key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]")
        .summary("Makes fields expire after some milliseconds."),
    Command::new("hexpireat", -6, |call| expire(call, UnixSeconds)).write().fast().key(1)
        .uses(&[KeyUse::Update])
        .syntax("key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]")
        .summary("Makes fields expire at a Unix time in seconds."),
    Command::new("hpexpireat", -6, |call| expire(call, UnixMilliseconds)).write().fast().key(1)
        .uses(&[KeyUse::Update])
        .syntax("key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]")
        .summary("Makes fields expire at a Unix time in milliseconds."),
    Command::new("httl", -5, |call| ttl(call, Seconds)).read().fast().key(1)
        .syntax(FIELDS)
        .summary("Returns the seconds until fields expire."),
    Command::new("hpttl", -5, |call| ttl(call, Milliseconds)).read().fast().key(1)
        .syntax(FIELDS)
        .summary("Returns the milliseconds until fields expire."),
    Command::new("hexpiretime", -5, |call| ttl(call, UnixSeconds)).read().fast().key(1)
        .syntax(FIELDS)
        .summary("Returns the deadlines of fields as Unix times in seconds."),
    Command::new("hpexpiretime", -5, |call| ttl(call, UnixMilliseconds)).read().fast().key(1)
        .syntax(FIELDS)
        .summary("Returns the deadlines of fields as Unix times in milliseconds."),
    Command::new("hpersist", -5, hpersist).write().fast().key(1).uses(&[KeyUse::Update])
        .syntax(FIELDS)
        .summary("Removes the deadlines of fields."),
    Command::new("hgetdel", -5, hgetdel).write().fast().key(1).uses(&[KeyUse::Take])
        .syntax(FIELDS)
        .summary("Returns the values of fields, and removes the fields."),
    Command::new("hgetex", -5, hgetex).write().fast().key(1)
        .syntax("key [EX seconds | PX milliseconds | EXAT unix-time-seconds \
            | PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]")
        .summary("Returns the values of fields, and may change their deadlines."),
    Command::new("hsetex", -6, hsetex).grows().fast().key(1).uses(&[KeyUse::Update])
        .syntax("key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds \
            | PXAT unix-time-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]")
        .summary("Sets fields of a hash and their deadlines."),
];

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;

/// What a command does to each field that it applies to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Persist,
    Expire(u64),
    Delete,
}

impl Fate {
    fn of(deadline: u64, horizon: u64) -> Self {
        if deadline <= horizon { Self::Delete } else { Self::Expire(deadline) }
    }

    /// Returns whether a field, which must exist if it is to expire, has changed.
    fn apply(self, hash: &mut Members, field: &[u8]) -> Result<bool> {
        match self {
            Self::Persist => hash.persist(field),
            Self::Expire(deadline) => hash.set_deadline(field, deadline).map(|()| true),
            Self::Delete => hash.remove(field),
        }
    }

    fn announce(self, call: &mut Call, key: Key) {
        let event = match self {
            Self::Persist => "hpersist",
            Self::Expire(_) => "hexpire",
            Self::Delete => "hdel",
        };
        call.notify_removal(Class::Hash, event, key);
    }
}

fn expire(call: &mut Call, spelling: Spelling) -> Result<()> {
    let (key, now, horizon) = (call.key()?, call.txn.now(), call.txn.horizon());
    let mut hash = Members::open(call.txn, key, Kind::Hash)?;
    let deadline = fields::deadline(&mut call.args, spelling, now)?;
    let (condition, fields) = fields::with_condition(&mut call.args)?;
    let (fate, mut changed) = (Fate::of(deadline, horizon), false);
    call.reply.array(fields.len());
    for field in fields.iter() {
        call.reply.integer(match hash.deadline(field)? {
            None => NO_FIELD,
            Some(old) if !condition.allows(old, deadline) => 0,
            Some(_) => {
                changed |= fate.apply(&mut hash, field)?;
                if fate == Fate::Delete { 2 } else { 1 }
            }
        });
    }
    if changed {
        fate.announce(call, key);
    }
    Ok(())
}

fn ttl(call: &mut Call, spelling: Spelling) -> Result<()> {
    let (key, now) = (call.key()?, call.txn.now());
    let mut hash = Members::open(call.txn, key, Kind::Hash)?;
    let fields = fields::list(&mut call.args)?;
    call.reply.array(fields.len());
    for field in fields.iter() {
        call.reply.integer(match hash.deadline(field)? {
            None => NO_FIELD,
            Some(None) => NO_DEADLINE,
            Some(Some(deadline)) => spelling.write_rounding_up(deadline, now),
        });
    }
    Ok(())
}

fn hpersist(call: &mut Call) -> Result<()> {
    let key = call.key()?;
    let mut hash = Members::open(call.txn, key, Kind::Hash)?;
    let (fields, mut changed) = (fields::list(&mut call.args)?, false);
    call.reply.array(fields.len());
    for field in fields.iter() {
        if hash.persist(field)? {
            changed = true;
            call.reply.integer(1);
        } else {
            call.reply.integer(if hash.contains(field)? { NO_DEADLINE } else { NO_FIELD });
        }
    }
    if changed {
        Fate::Persist.announce(call, key);
    }
    Ok(())
}

fn hgetdel(call: &mut Call) -> Result<()> {
    get(call, |call| Ok((fields::list(&mut call.args)?, Some(Fate::Delete))))
}

fn hgetex(call: &mut Call) -> Result<()> {
    get(call, |call| {
        let now = call.txn.now();
        let options = Options::parse(&mut call.args, Access::Get, now)?;
        let Some(DeadlineChange::To(deadline)) = options.deadline else {
            return Ok((options.fields, None));
        };
        Ok((
            options.fields,
            Some(deadline.map_or(Fate::Persist, |time| Fate::of(time, call.txn.horizon()))),
        ))
    })
}

/// Replies with the values of the fields that `parse` gives, and then deals each its fate.
fn get<'a>(
    call: &mut Call<'a>,
    parse: impl FnOnce(&mut Call<'a>) -> Result<(Request<'a>, Option<Fate>)>,
) -> Result<()> {
    let key = call.key()?;
    call.txn.header_of(key, Kind::Hash)?;
    let ((fields, fate), mut changed) = (parse(call)?, false);
    let mut hash = Members::open(call.txn, key, Kind::Hash)?;
    call.reply.array(fields.len());
    for field in fields.iter() {
        let value = hash.get(field)?;
        call.reply.optional_bulk(value);
        if let Some(fate) = fate.filter(|_| value.is_some()) {
            changed |= fate.apply(&mut hash, field)?;
        }
    }
    fate.filter(|_| changed).inspect(|fate| fate.announce(call, key));
    Ok(())
}

fn hsetex(call: &mut Call) -> Result<()> {
    let (key, now) = (call.key()?, call.txn.now());
    let Options { deadline, must_exist, fields } =
        Options::parse(&mut call.args, Access::Set, now)?;
    let mut hash = Members::open(call.txn, key, Kind::Hash)?;
    if let Some(must_exist) = must_exist {
        for (field, _) in fields.pairs() {
            if hash.contains(field)? != must_exist {
                call.reply.flag(false);
                return Ok(());
            }
        }
    }
    match deadline {
        None => hash.insert_all(fields.pairs())?,
        Some(_) => hash.update_all(fields.pairs())?,
    };
    call.notify(Class::Hash, "hset", key);
    if let Some(DeadlineChange::To(Some(deadline))) = deadline {
        let (fate, mut hash) =
            (Fate::of(deadline, call.txn.horizon()), Members::open(call.txn, key, Kind::Hash)?);
        fields.pairs().try_for_each(|(field, _)| fate.apply(&mut hash, field).map(drop))?;
        fate.announce(call, key);
    }
    call.reply.flag(true);
    Ok(())
}
