//! Values of every type, to and from the [RDB format](crate::encoding::rdb).

use std::ops::ControlFlow::Continue;

use super::bloom::{self, Filter};
use super::bulk::{Site, Value};
use super::list::{self, End, List};
use super::members::{self, Members};
use super::sorted_set::{self, SortedSet};
use super::stream::{self, Stream};
use super::string::{self, StringValue};
use crate::encoding::header::Kind;
use crate::encoding::rdb::{Element, Input, Output, Tag, module};
use crate::error::{Error, Result};
use crate::keyspace::{Direction, Key, Txn};

pub enum Loaded {
    Value(Value),
    /// A collection without members, which no key can hold.
    Empty,
    /// A hash of which every field has expired.
    Expired,
}

/// Builds the value that follows `tag`. If it is malformed or unsupported, that is an
/// [`Error::Reply`] which names the cause.
pub fn load(input: &mut Input, tag: Tag, site: &mut dyn Site) -> Result<Loaded> {
    let mut absence = Loaded::Empty;
    let value = match tag.kind() {
        Some(Kind::String) => Some(string::build(input, site)?),
        Some(Kind::List) => {
            let mut list = list::Builder::new(site);
            input.elements(tag, &mut |element| list.push(element.member))?;
            list.finish()?
        }
        Some(Kind::SortedSet) => {
            let mut set = sorted_set::Builder::new(site);
            input.elements(tag, &mut |element| set.add(element.member, element.score))?;
            set.finish()?
        }
        Some(kind @ (Kind::Hash | Kind::Set)) => {
            let (now, mut members) = (site.rules().horizon(), members::Builder::new(site, kind));
            input.elements(tag, &mut |Element { member, value, deadline, .. }| {
                if deadline.is_none_or(|time| time >= now) {
                    return members.add(member, value, deadline);
                }
                absence = Loaded::Expired;
                Ok(())
            })?;
            members.finish()?
        }
        Some(Kind::Stream) => Some(stream::build(input, tag, site)?),
        _ if tag == Tag::MODULE => match input.number()? {
            module::BLOOM => Some(bloom::build(input, site)?),
            id => {
                let name = module::name(id);
                return Err(Error::reply(format!("the module type {name} is unsupported")));
            }
        },
        _ => return Err(Error::reply(format!("type {} is unsupported", tag.0))),
    };
    Ok(value.map_or(absence, Loaded::Value))
}

/// The tag that [`save`] needs. `None` if the key is absent.
pub fn tag(txn: &mut Txn, key: Key) -> Result<Option<Tag>> {
    let Some(header) = txn.header(key) else { return Ok(None) };
    Ok(Some(match header.kind {
        Kind::String => Tag::STRING,
        Kind::List => Tag::LIST,
        Kind::Set => Tag::SET,
        Kind::SortedSet => Tag::SORTED_SET,
        Kind::Hash if header.alarm.is_some() => Tag::EXPIRING_HASH,
        Kind::Hash => Tag::HASH,
        Kind::Stream => return Stream::open(txn, key)?.map(|mut it| it.tag()).transpose(),
        Kind::Bloom => Tag::MODULE,
    }))
}

/// Writes what follows the value's tag.
pub fn save(txn: &mut Txn, key: Key, tag: Tag, output: &mut Output) -> Result<()> {
    match tag.kind() {
        Some(Kind::String) => {
            let mut string = StringValue::open(txn, key)?;
            output.number(string.length() as u64);
            string.read(0..string.length(), |piece| output.raw(piece))?;
        }
        Some(Kind::List) => {
            let mut list = List::open(txn, key)?;
            output.number(list.len());
            list.for_each(0..list.len(), End::Left, |element| output.string(element))?;
        }
        Some(Kind::SortedSet) => {
            let mut set = SortedSet::open(txn, key)?;
            output.number(set.len());
            // Redis loads a skip list fastest from the highest score down.
            set.scan(0..set.len(), Direction::Backward, |member, score| {
                output.string(member);
                output.raw(&score.to_le_bytes());
                Continue(())
            })?;
        }
        Some(Kind::Hash) if tag == Tag::EXPIRING_HASH => save_expiring_hash(txn, key, output)?,
        Some(kind @ (Kind::Hash | Kind::Set)) => {
            let mut members = Members::open(txn, key, kind)?;
            output.number(members.len());
            members.for_each(|member: &[u8], value: &[u8]| {
                output.string(member);
                if kind == Kind::Hash {
                    output.string(value);
                }
                Ok(Continue(()))
            })?;
        }
        Some(Kind::Stream) => {
            Stream::open(txn, key)?.ok_or(Error::NO_SUCH_KEY)?.write(tag, output)?
        }
        _ => Filter::open(txn, key)?.ok_or(Error::NO_SUCH_KEY)?.write(output)?,
    }
    output.check()
}

fn save_expiring_hash(txn: &mut Txn, key: Key, output: &mut Output) -> Result<()> {
    let earliest = txn.timetable(key).ok_or_else(|| Error::damaged("hash"))?.earliest;
    let mut hash = Members::open(txn, key, Kind::Hash)?;
    output.time(Some(earliest));
    output.number(hash.len());
    hash.for_each_with_deadline(|field, value, deadline| {
        output.number(deadline.map_or(0, |time| time.saturating_sub(earliest) + 1));
        output.string(field);
        output.string(value);
    })
}
