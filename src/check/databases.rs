//! Headers, their counts and indexes, and that every record belongs to something.

use super::collections::Value;
use super::{Checker, Tally, agree, fault, require};
use crate::encoding::header::{Header, Remains};
use crate::encoding::keys::{self, Area, DatabaseId, Object, ObjectId, SYSTEM, split_number};
use crate::encoding::metadata::{self, Census, Intent};
use crate::error::{Error, Result};
use crate::storage::Reach;

const OF_ANY: [Area; 5] =
    [Area::Alarms, Area::Headers, Area::Objects, Area::Deadlines, Area::LateDeadlines];
const OF_SYSTEM: [Area; 5] =
    [Area::Graveyard, Area::Intents, Area::Metadata, Area::Replication, Area::Unpublished];

/// What the records of one database add up to.
#[derive(Default)]
struct Totals {
    census: Census,
    /// The keys that should be in an index of deadlines.
    indexed: u64,
    /// The objects that something names and that have records.
    owned: Tally,
}

impl Checker<'_> {
    /// Returns how many keys there are.
    pub(super) fn databases(self) -> Result<u64> {
        self.faults.note(|| "records".into(), self.strays());
        let intents = self.engine.each(&keys::area(SYSTEM, Area::Intents), b"", |_, value| {
            metadata::decode::<Intent>(value).map(drop).ok_or_else(|| Error::damaged("intent"))
        });
        self.faults.note(|| "intents".into(), intents);
        self.database("the server's own keys", SYSTEM)?;
        let mut keys = 0;
        for (index, database) in self.metadata.databases.iter().enumerate() {
            let name = format!("database {index}");
            let (counted, found) = (database.census, self.database(&name, database.id)?);
            for (what, counted, found) in [
                ("keys", counted.keys, found.keys),
                ("keys with deadlines", counted.expiring, found.expiring),
                ("keys with alarms", counted.alarmed, found.alarmed),
            ] {
                self.faults.note(|| name.clone(), agree(what, counted as u64, found as u64));
            }
            keys += found.keys as u64;
        }
        Ok(keys)
    }

    /// Visits the objects and databases that wait to be deleted or published.
    fn each_listed(self, mut visit: impl FnMut(Object) -> Result<()>) -> Result<()> {
        [Area::Graveyard, Area::Unpublished].into_iter().try_for_each(|area| {
            self.engine.each(&keys::area(SYSTEM, area), b"", |listing, _| {
                visit(Object::from_listing(listing).ok_or_else(|| Error::damaged("object list"))?)
            })
        })
    }

    fn strays(self) -> Result<()> {
        self.each_branch(b"", keys::AREA_PREFIX, |branch| {
            let (id, tag) = branch.split_first_chunk().ok_or_else(|| Error::damaged("key"))?;
            let id = DatabaseId::from_be_bytes(*id);
            let mut areas = OF_ANY.iter().chain(OF_SYSTEM.iter().filter(|_| id == SYSTEM));
            require(areas.any(|&area| tag == [area as u8]), "some are of no known kind")?;
            let mut is_known = id == SYSTEM || self.metadata.databases.iter().any(|it| it.id == id);
            if !is_known {
                self.each_listed(|object| {
                    is_known |= object == Object::whole(id);
                    Ok(())
                })?;
            }
            require(is_known, "some belong to no database")
        })
    }

    fn database(self, name: &str, id: DatabaseId) -> Result<Census> {
        let (mut totals, faults) = (Totals::default(), self.faults.count.get());
        self.engine.each(&keys::area(id, Area::Headers), b"", |suffix, value| {
            let key = suffix.get(8..).unwrap_or_default();
            let subject =
                || format!("{name}, key \"{}\"", key[..key.len().min(200)].escape_ascii());
            self.faults.note(subject, self.key(id, suffix, value, &mut totals));
            Ok(())
        })?;
        let keys_are_sound = self.faults.count.get() == faults;
        self.faults.note(|| name.into(), self.deadlines(id, &mut totals));
        // A damaged key would be reported again here.
        if keys_are_sound {
            self.faults.note(|| name.into(), self.orphans(id, &mut totals));
        }
        Ok(totals.census)
    }

    fn key(self, id: DatabaseId, suffix: &[u8], value: &[u8], totals: &mut Totals) -> Result<()> {
        let (position, name) = split_number(suffix).ok_or_else(|| Error::damaged("key"))?;
        let (header, payload) = Header::decode(value).ok_or_else(|| Error::damaged("header"))?;
        // Behind the watermark only the index speaks for a key.
        if header.swept_after().is_some_and(|time| time < self.metadata.watermark) {
            return Ok(());
        }
        let [expiring, alarmed] = [header.deadline.is_some(), header.alarm.is_some()];
        totals
            .census
            .add(Census { keys: 1, expiring: expiring.into(), alarmed: alarmed.into() }, 1);
        totals.indexed += u64::from(expiring);
        require(position == keys::position(self.metadata.seed, name), "it is in the wrong place")?;
        let entry = |area, time| {
            self.engine.get(&keys::numbered(id, area, time, name), Reach::Disk, Remains::decode)
        };
        if let Some(deadline) = header.deadline {
            let area = if deadline.late { Area::LateDeadlines } else { Area::Deadlines };
            let remains = entry(area, deadline.time)?.flatten();
            let fits =
                remains.is_some_and(|it| (it.object, it.has_alarm) == (header.object, alarmed));
            require(fits, "the index of deadlines lacks it or misdescribes it")?;
        }
        // The reverse need not hold: an alarm may outlive its key until it rings.
        if let Some(time) = header.alarm {
            require(entry(Area::Alarms, time)?.is_some(), "the index of alarms lacks it")?;
        }
        header.object.map_or(Ok(()), |object| self.own(id, object, totals))?;
        Value { checker: self, database: id, header, payload }.check()
    }

    fn own(self, database: DatabaseId, id: ObjectId, totals: &mut Totals) -> Result<()> {
        let was_given =
            (1..self.metadata.next_object).contains(&id) || Object { database, id }.is_local();
        require(was_given, "its object's id was never given")?;
        if self.first(&Object { database, id }.prefix(), b"")?.is_some() {
            totals.owned.add(&id.to_be_bytes(), b"");
        }
        Ok(())
    }

    fn deadlines(self, id: DatabaseId, totals: &mut Totals) -> Result<()> {
        let mut entries = 0;
        for (area, start) in [(Area::Deadlines, self.metadata.swept), (Area::LateDeadlines, 0)] {
            self.engine.each(&keys::area(id, area), &start.to_be_bytes(), |suffix, value| {
                let entry = split_number(suffix).zip(Remains::decode(value));
                let ((time, _), remains) = entry.ok_or_else(|| Error::damaged("deadline"))?;
                if area == Area::LateDeadlines || time >= self.metadata.watermark {
                    entries += 1;
                    return Ok(());
                }
                // The sweeper has yet to subtract it and to bury its object.
                totals.census.add(Census::of_expiring(remains.has_alarm), 1);
                remains.object.map_or(Ok(()), |object| self.own(id, object, totals))
            })?;
        }
        let indexed = totals.indexed;
        let complaint = format!("{indexed} keys have deadlines, but their index has {entries}");
        require(entries == indexed, &complaint)
    }

    fn orphans(self, id: DatabaseId, totals: &mut Totals) -> Result<()> {
        self.each_listed(|object| match object.database == id {
            true if object.is_whole() => Err(fault("it is in the graveyard")),
            true => self.own(id, object.id, totals),
            false => Ok(()),
        })?;
        let mut stored = Tally::default();
        self.each_branch(&keys::area(id, Area::Objects), size_of::<ObjectId>(), |object| {
            stored.add(object, b"");
            Ok(())
        })?;
        let (found, owned) = (stored.count, totals.owned.count);
        let complaint = "some objects have no owner, or more than one";
        require(stored == totals.owned, &format!("{complaint} ({found} stored, {owned} owned)"))
    }
}
