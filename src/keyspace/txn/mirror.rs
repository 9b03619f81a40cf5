//! Applying a primary's frame to the hot tier, as one transaction.
//!
//! A frame edits records and knows nothing of types, and so does this. All that can fail comes
//! first: locking keys, working out their headers, and reading the records that are patched. The
//! edits then need no undoing.
//!
//! Changed records must hang from a slot until they are written back. An object that no key names
//! yet, such as a large `ZUNIONSTORE` on its way, is *parked* under a system key that is absent.

use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::commit::Update;
use super::locks::Purpose;
use super::{Key, Loan, Payload, Standing, Txn};
use crate::encoding::bytes::reopen;
use crate::encoding::frame::{Edit, Effect, effects};
use crate::encoding::history::lineage_key;
use crate::encoding::keys::{self, Area, DatabaseId, Object, ObjectId, SYSTEM, Space};
use crate::encoding::metadata::{self, Census};
use crate::error::{Error, Result};
use crate::keyspace::Epoch;
use crate::keyspace::body::Body;
use crate::keyspace::record::Record;

/// What a frame will do, once nothing can stop it.
#[derive(Default)]
struct Plan {
    updates: SmallVec<Update, 2>,
    /// The body that each member effect is for.
    targets: SmallVec<(usize, Space), 8>,
    /// Parking keys, with their objects and whether those are still unpublished afterwards.
    parked: Vec<(Key, ObjectId, bool)>,
    edits_members: bool,
}

fn damaged() -> Error {
    Error::damaged("frame from the primary")
}

impl Txn {
    /// Commits the frame after the last, and leaves its keys locked. `note` is shown the effects
    /// that may matter outside the keyspace. After an [`Error::Retry`], nothing has changed.
    pub fn mirror<'f>(&mut self, frame: &'f [u8], mut note: impl FnMut(Effect<'f>)) -> Result<()> {
        let mut plan = Plan::default();
        self.plan_headers(frame, &mut plan)?;
        if plan.edits_members {
            self.plan_members(frame, &mut plan)?;
        }
        self.plan_owners(&mut plan)?;

        self.prepare();
        let (mut targets, mut watermark, mut lineage) = (plan.targets.into_iter(), None, None);
        let mut outcome = Ok(());
        for effect in effects(frame).flatten() {
            match effect {
                Effect::Member { member, edit, .. } => {
                    let done = targets
                        .next()
                        .and_then(|(body, space)| self.edit_member(body, space, member, edit));
                    outcome = outcome.and(done.ok_or_else(damaged));
                }
                Effect::Allocated(id) => {
                    _ = self.keyspace.next_object.fetch_max(id + 1, Ordering::Relaxed)
                }
                Effect::Watermark(time) => watermark = Some(time),
                Effect::Databases(ids) => self.adopt_arrangement(ids),
                Effect::Record { key, edit } => {
                    // The reaper goes by this server's epochs.
                    match Object::listed_in(Area::Graveyard, key) {
                        Some(dead) => {
                            self.loose.push(&dead.listed(Area::Graveyard, self.epoch), edit.value())
                        }
                        None => self.loose.push(key, edit.value()),
                    }
                    if *key == *lineage_key() {
                        lineage = edit.value().and_then(metadata::decode);
                    }
                    note(effect);
                }
                Effect::Key { database: SYSTEM, .. } | Effect::Message { .. } => note(effect),
                Effect::Key { .. } | Effect::Object(_) | Effect::Census(_) | Effect::Header(_) => {}
            }
        }
        self.publish(&mut plan.updates, |ledger, _| {
            ledger.unwritten.push(frame);
            ledger.logged += frame.len();
            (ledger.visible, ledger.commits) = (ledger.unwritten.last, ledger.commits + 1);
            ledger.metadata.watermark = watermark.unwrap_or(ledger.metadata.watermark);
            if let Some(lineage) = lineage {
                ledger.lineage = lineage;
            }
            Ok(())
        })?;
        self.start_frame();
        outcome
    }

    fn plan_headers(&mut self, frame: &[u8], plan: &mut Plan) -> Result<()> {
        let (mut subject, mut locked) = ((SYSTEM, &b""[..]), None);
        for effect in effects(frame) {
            match effect.ok_or_else(damaged)? {
                Effect::Key { database, name } => (subject, locked) = ((database, name), None),
                Effect::Member { .. } if locked.is_none() => {
                    locked = Some(self.lock_as_stored(subject, true)?);
                    plan.edits_members = true;
                }
                Effect::Header(edit) => {
                    let reads = matches!(edit, Edit::Patch { .. });
                    let key = locked.map_or_else(|| self.lock_as_stored(subject, reads), Ok)?;
                    locked = Some(key);
                    let earlier = plan.updates.pop_if(|update| update.key == key);
                    let old = earlier.as_ref().map_or(&self.held[key.0].record, |it| &it.record);
                    let record = edited(old, edit, &mut self.spare).ok_or_else(damaged)?;
                    self.held[key.0].changed = true;
                    plan.updates.push(Update { key, record, census: Census::default() });
                }
                Effect::Census(census) => {
                    plan.updates.last_mut().ok_or_else(damaged)?.census = census
                }
                Effect::Databases(_) => self.require_solitude()?,
                Effect::Record { key, edit }
                    if let Some(object) = Object::listed_in(Area::Unpublished, key) =>
                {
                    let index = self.park(object.id, plan)?;
                    plan.parked[index].2 = edit != Edit::Delete;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Nothing of it expires. Unless it `reads`, a key that is not in memory gets a stand-in.
    fn lock_as_stored(
        &mut self,
        (database, name): (DatabaseId, &[u8]),
        reads: bool,
    ) -> Result<Key> {
        let purpose = if reads { Purpose::Patch } else { Purpose::Overwrite };
        let key = self.acquire(purpose, database, name)?;
        let index = (0..).zip(self.databases).find(|(_, id)| *id == database);
        self.held[key.0].index = index.map_or(0, |(index, _)| index);
        Ok(key)
    }

    /// Returns the object's place among the parked.
    fn park(&mut self, id: ObjectId, plan: &mut Plan) -> Result<usize> {
        if let Some(index) = plan.parked.iter().rposition(|(_, parked, _)| *parked == id) {
            return Ok(index);
        }
        let key =
            self.lock_as_stored((SYSTEM, &keys::join(&[b"parked", &id.to_be_bytes()])), true)?;
        plan.parked.push((key, id, true));
        Ok(plan.parked.len() - 1)
    }

    fn plan_members(&mut self, frame: &[u8], plan: &mut Plan) -> Result<()> {
        let (mut object, mut newest, mut target) = (Object::whole(SYSTEM), 0, None);
        let mut patched = SmallVec::<_, 8>::new();
        for effect in effects(frame).flatten() {
            match effect {
                Effect::Key { database, .. } => object.database = database,
                Effect::Object(id) => (object.id, target) = (id, None),
                Effect::Allocated(id) => newest = id,
                Effect::Member { space, member, edit } => {
                    let body = match target {
                        Some(body) => body,
                        None => *target.insert(self.body_for(object, object.id == newest, plan)?),
                    };
                    let space = Space::from_tag(space).ok_or_else(damaged)?;
                    plan.targets.push((body, space));
                    patched.extend(
                        matches!(edit, Edit::Patch { .. }).then_some((body, space, member)),
                    );
                }
                _ => {}
            }
        }
        // Last, because locking a key may evict records.
        patched
            .into_iter()
            .try_for_each(|(body, space, member)| self.make_known(body, space, member))
    }

    fn loan_of(&self, id: ObjectId) -> Option<usize> {
        self.bodies.iter().rposition(|loan| loan.body.object.id == id)
    }

    fn body_for(&mut self, object: Object, is_new: bool, plan: &mut Plan) -> Result<usize> {
        if !is_new && self.loan_of(object.id).is_none() {
            self.park(object.id, plan)?;
        }
        let index = self.loan_of(object.id).unwrap_or_else(|| {
            let body = Body::new(object, if is_new { Epoch::MAX } else { 0 });
            self.growth += body.memory() as isize;
            self.bodies.push(Loan::new(body, Standing::New));
            self.bodies.len() - 1
        });
        self.bodies[index].standing = Standing::New;
        Ok(index)
    }

    /// Gives each body to the key that will name it. Those that are edited stand as new so far.
    fn plan_owners(&mut self, plan: &mut Plan) -> Result<()> {
        for (index, held) in self.held.iter().enumerate().filter(|(_, it)| !it.changed) {
            let is_edited = held.body.is_some_and(|it| self.bodies[it].standing == Standing::New);
            if is_edited && !held.record.is_absent() {
                let record = held.record.clone();
                plan.updates.push(Update { key: Key(index), record, census: Census::default() });
            }
        }
        let mut owned = SmallVec::<ObjectId, 4>::new();
        for Update { key, record, .. } in &plan.updates {
            let header = match record.is_absent() {
                true => None,
                false => Some(record.decode().ok_or_else(damaged)?.0),
            };
            let id = header.and_then(|header| header.object);
            let kept =
                self.held[key.0].body.filter(|&it| Some(self.bodies[it].body.object.id) == id);
            let body = kept.or_else(|| self.loan_of(id?));
            owned.extend(id.filter(|_| !plan.parked.is_empty()));
            let held = &mut self.held[key.0];
            (held.header, held.body, held.payload) = (header, body, Payload::Committed(0));
            (held.replaced, held.arrived) = (true, true);
        }
        for &(key, id, stays) in &plan.parked {
            self.held[key.0].body = self.loan_of(id).filter(|_| stays && !owned.contains(&id));
            let record = self.held[key.0].record.clone();
            plan.updates.push(Update { key, record, census: Census::default() });
        }
        Ok(())
    }

    fn edit_member(&mut self, body: usize, space: Space, member: &[u8], edit: Edit) -> Option<()> {
        let body = &mut self.bodies[body].body;
        body.changed = Some(self.epoch);
        let map = body.map(space);
        let place = map.locate(member);
        let size = map.value(place).map(<[u8]>::len);
        match edit {
            Edit::Put(value) => map.put(
                place,
                member,
                value,
                map.knows(place, member) && size.is_none(),
                self.epoch,
            ),
            Edit::Delete => map.remove(place, member, size.unwrap_or(0), self.epoch),
            Edit::Patch { offset, removed, bytes } => {
                let end = offset.checked_add(removed).filter(|&end| Some(end) <= size)?;
                map.splice(place, offset..end, bytes, self.epoch);
            }
        }
        Some(())
    }

    fn adopt_arrangement(&mut self, ids: [DatabaseId; metadata::DATABASES]) {
        self.arrangement.get_or_insert(self.databases);
        for (index, (old, new)) in self.databases.iter().zip(ids).enumerate() {
            self.rearranged |= u16::from(*old != new) << index;
        }
        self.databases = ids;
    }
}

fn edited(old: &Record, edit: Edit, spare: &mut Vec<Vec<u8>>) -> Option<Record> {
    let (name, mut bytes) = (old.name(), spare.pop().unwrap_or_default());
    bytes.extend_from_slice(name);
    match edit {
        Edit::Put(value) => bytes.extend_from_slice(value),
        Edit::Delete => {}
        Edit::Patch { offset, removed, bytes: new } => {
            let end = offset.checked_add(removed).filter(|&end| end <= old.value().len())?;
            bytes.extend_from_slice(old.value());
            reopen(&mut bytes, name.len() + offset..name.len() + end, new.len())
                .copy_from_slice(new);
        }
    }
    let record = Record::new(old.database(), name.len(), &bytes);
    super::keys::recycle(spare, bytes);
    Some(record)
}
