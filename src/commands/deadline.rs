//! The four ways in which a client spells a deadline, and the options that carry one.

use super::{Args, Call, Class, lookup};
use crate::error::{Error, Result};
use crate::keyspace::{Key, Txn};
use crate::number::parse_integer;
use crate::types::expiry;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl Spelling {
    pub const OPTIONS: &[(&str, Self)] = &[
        ("EX", Self::Seconds),
        ("PX", Self::Milliseconds),
        ("EXAT", Self::UnixSeconds),
        ("PXAT", Self::UnixMilliseconds),
    ];

    /// The Unix millisecond that `amount` means, unless that overflows.
    pub fn read(self, amount: i64, now: u64) -> Option<i64> {
        amount.checked_mul(self.unit().into())?.checked_add_unsigned(self.origin(now))
    }

    /// The amount nearest to `deadline`, a Unix millisecond.
    pub fn write(self, deadline: u64, now: u64) -> i64 {
        let unit = u64::from(self.unit());
        ((deadline.saturating_sub(self.origin(now)) + unit / 2) / unit).cast_signed()
    }

    /// The least amount that is not before `deadline`, as Redis gives it for a field.
    pub fn write_rounding_up(self, deadline: u64, now: u64) -> i64 {
        deadline.saturating_sub(self.origin(now)).div_ceil(self.unit().into()).cast_signed()
    }

    fn unit(self) -> u32 {
        if matches!(self, Self::Seconds | Self::UnixSeconds) { 1000 } else { 1 }
    }

    fn origin(self, now: u64) -> u64 {
        if matches!(self, Self::Seconds | Self::Milliseconds) { now } else { 0 }
    }
}

/// An option that says what becomes of a key's deadline. Its amount is checked only by
/// [`resolve`](Self::resolve), since Redis reports other errors first.
#[derive(Debug, Clone, Copy)]
pub enum DeadlineOption<'a> {
    Keep,
    Persist,
    Set(Spelling, &'a [u8]),
}

/// What becomes of a key's deadline.
#[derive(Debug, Clone, Copy)]
pub enum DeadlineChange {
    Keep,
    To(Option<u64>),
}

impl<'a> DeadlineOption<'a> {
    pub const KEEPTTL: (&'static str, Self) = ("KEEPTTL", Self::Keep);
    pub const PERSIST: (&'static str, Self) = ("PERSIST", Self::Persist);

    /// Consumes `EX`, `PX`, `EXAT` or `PXAT` with its amount, or the command's `bare` option.
    /// Anything else is a syntax error, as is an option other than the `earlier` one.
    pub fn parse(args: &mut Args<'a>, bare: (&str, Self), earlier: Option<Self>) -> Result<Self> {
        let option = match args.choice(Spelling::OPTIONS) {
            Some(spelling) => Self::Set(spelling, args.bytes()?),
            None => args.choice(&[bare]).ok_or(Error::SYNTAX)?,
        };
        let agrees = earlier.is_none_or(|earlier| earlier.spelling() == option.spelling());
        if agrees { Ok(option) } else { Err(Error::SYNTAX) }
    }

    pub fn spelling(self) -> Option<Spelling> {
        if let Self::Set(spelling, _) = self { Some(spelling) } else { None }
    }

    #[inline]
    pub fn resolve(self, args: &Args, now: u64) -> Result<DeadlineChange> {
        match self {
            Self::Keep => Ok(DeadlineChange::Keep),
            Self::Persist => Ok(DeadlineChange::To(None)),
            Self::Set(spelling, amount) => {
                let amount = parse_integer(amount).ok_or(Error::NOT_INTEGER)?;
                let time = spelling.read(amount, now).filter(|_| amount > 0);
                let time = time.ok_or_else(|| invalid_time(args))?;
                Ok(DeadlineChange::To(Some(time.cast_unsigned())))
            }
        }
    }
}

impl DeadlineChange {
    #[inline]
    pub fn has_passed(self, txn: &Txn) -> bool {
        matches!(self, Self::To(Some(time)) if time <= txn.horizon())
    }

    /// The deadline that `key` is to have.
    #[inline]
    pub fn of(self, txn: &Txn, key: Key) -> Option<u64> {
        match self {
            Self::Keep => expiry::get(txn, key),
            Self::To(deadline) => deadline,
        }
    }

    /// Changes a key that exists.
    pub fn apply(self, call: &mut Call, key: Key) {
        let Self::To(deadline) = self else { return };
        if deadline.or(expiry::get(call.txn, key)).is_none() {
            return;
        }
        expiry::set(call.txn, key, deadline);
        let event = match deadline {
            None => "persist",
            Some(_) if call.txn.header(key).is_some() => "expire",
            Some(_) => "del",
        };
        call.notify(Class::Generic, event, key);
    }
}

#[cold]
pub fn invalid_time(args: &Args) -> Error {
    let name = lookup(args.request()).map_or("", |command| command.name());
    Error::reply(format!("ERR invalid expire time in '{name}' command"))
}
