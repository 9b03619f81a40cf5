//! Random changes to a stream and to a plain model of it, which must agree.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;

use super::*;
use crate::keyspace::testing::Fixture;
use crate::keyspace::{Direction, Span};

const EVERYTHING: RangeInclusive<Id> = Id::ZERO..=Id::MAX;

#[derive(Default)]
struct Model {
    entries: BTreeMap<Id, Vec<u8>>,
    /// The owner of each pending entry, or nothing once it is released.
    pending: BTreeMap<Id, Vec<u8>>,
    last_delivered: Id,
}

/// Runs `act` on the one stream and its one group, which are made if need be.
fn run(fixture: &Fixture, act: impl FnOnce(&mut Group) -> Result<()>) {
    fixture.run(|txn| {
        let key = txn.lock(b"stream")?;
        let mut stream = match Stream::open(txn, key)? {
            Some(stream) => stream,
            None => Stream::create(txn, key),
        };
        stream.create_group(b"group", Id::ZERO, None)?;
        act(&mut stream.group(b"group")?.unwrap())
    });
}

fn field(value: &[u8]) -> impl Fields<'_> {
    [(&b"field"[..], value)].into_iter()
}

fn records(stream: &mut Stream, space: Space) -> u64 {
    stream.txn.count(stream.key, space, Span::ALL).unwrap()
}

fn some_id(random: &mut Rng, stream: &Stream) -> Id {
    Id::new(random.u64(stream.facts.first_id.time..=stream.facts.last_id.time), random.u64(..2))
}

fn change_entries(random: &mut Rng, stream: &mut Stream, model: &mut Model) -> Result<()> {
    let id = some_id(random, stream);
    match random.u8(..12) {
        0 => {
            let trim =
                Trim { threshold: Threshold::MinId(id), limit: None, references: References::Keep };
            let kept = model.entries.split_off(&id);
            assert_eq!(stream.trim(trim)?, model.entries.len() as u64);
            model.entries = kept;
        }
        1..5 => {
            // A run of deletions empties whole pages.
            let doomed = model.entries.range(id..).take(random.usize(..60));
            for id in Vec::from_iter(doomed.map(|(&id, _)| id)) {
                assert_eq!(stream.delete(id, References::Keep)?, Deletion::Deleted);
                assert_eq!(stream.delete(id, References::Keep)?, Deletion::Absent);
                model.entries.remove(&id);
            }
        }
        _ => {
            let size = [3, 40, 900, 5000][random.usize(..4)];
            for _ in 0..random.usize(..120) {
                let value = vec![random.u8(..); random.usize(..size)];
                let time = stream.facts.last_id.time + random.u64(..2);
                model.entries.insert(stream.append(NewId::AtTime(time), field(&value))?, value);
            }
        }
    }
    Ok(())
}

fn change_group(random: &mut Rng, group: &mut Group, model: &mut Model) -> Result<()> {
    let name = vec![random.u8(..3)];
    let (consumer, limit) = (group.admit(&name)?, random.usize(1..300));
    let chosen = model.pending.range(some_id(random, group.stream)..).take(limit);
    let ids = Vec::from_iter(chosen.map(|(&id, _)| id));
    let delivery = Delivery { consumer, limit };
    match random.u8(..8) {
        0 => {
            let owned = model.pending.extract_if(.., |_, owner| *owner == name).count();
            assert_eq!(group.delete_consumer(&name)?, owned as u64);
        }
        1 | 2 => {
            assert_eq!(group.acknowledge(&ids)?, ids.len());
            model.pending.retain(|id, _| !ids.contains(id));
        }
        3 => {
            assert_eq!(group.release(&ids, Release::Counted, false)?, ids.len());
            model.pending.extend(ids.iter().map(|&id| (id, Vec::new())));
        }
        4 => {
            let live = model.pending.keys().filter(|id| model.entries.contains_key(id)).count();
            let taken = group.read_idle(delivery, 0, |entry, _| {
                assert!(model.pending.insert(entry.id, name.clone()).is_some());
            })?;
            assert_eq!(taken, live.min(limit));
        }
        _ => {
            let new = model.entries.range(model.last_delivered.next().unwrap()..).take(limit);
            let (new, mut read) = (Vec::from_iter(new.map(|(&id, _)| id)), Vec::new());
            group.read_new(delivery, true, |entry| read.push(entry.id))?;
            assert_eq!(read, new);
            model.last_delivered = *new.last().unwrap_or(&model.last_delivered);
            model.pending.extend(new.iter().map(|&id| (id, name.clone())));
        }
    }
    Ok(())
}

fn check_entries(random: &mut Rng, stream: &mut Stream, model: &Model) -> Result<()> {
    assert_eq!(stream.length, model.entries.len() as u64);
    assert_eq!(stream.facts.first_id, model.entries.keys().next().copied().unwrap_or_default());
    assert_eq!(records(stream, Space::Entries), stream.facts.pages);
    let (one, other) = (some_id(random, stream), some_id(random, stream));
    for (ids, limit) in
        [(EVERYTHING, usize::MAX), (one.min(other)..=one.max(other), random.usize(..200))]
    {
        let expected = model.entries.range(ids.clone()).map(|(&id, value)| (id, value.clone()));
        let mut read = |direction| {
            let mut read = Vec::new();
            stream.range(ids.clone(), direction, limit, |entry| {
                read.extend(entry.fields().map(|(_, value)| (entry.id, value.to_vec())));
            })?;
            Result::<_>::Ok(read.into_iter())
        };
        assert!(read(Direction::Forward)?.eq(expected.clone().take(limit)));
        assert!(read(Direction::Backward)?.eq(expected.rev().take(limit)));
    }
    Ok(())
}

fn check_group(group: &mut Group, model: &Model) -> Result<()> {
    let mut pending = BTreeMap::new();
    group.each_pending(None, EVERYTHING, usize::MAX, |group, id, entry| {
        Ok(pending.insert(id, group.owner_name(entry.owner)?.to_vec()).is_none())
    })?;
    assert_eq!(pending, model.pending);
    let owned_by = |name: &[u8]| pending.values().filter(|owner| *owner == name).count() as u64;
    assert_eq!(
        (group.record.pending, group.record.released),
        (pending.len() as u64, owned_by(b""))
    );
    assert_eq!(records(group.stream, Space::Delivered), group.record.pending);
    group.each_consumer(|group, name, consumer| {
        let listed =
            group
                .each_pending(Some(consumer.number), EVERYTHING, usize::MAX, |_, _, _| Ok(true))?;
        assert_eq!((consumer.pending, listed as u64), (owned_by(name), owned_by(name)));
        Ok(())
    })
}

#[test]
fn a_stream_agrees_with_its_model_and_a_destroyed_group_leaves_nothing() {
    let (fixture, mut random, mut model) = (Fixture::new(), Rng::with_seed(1), Model::default());
    for step in 0..200 {
        run(&fixture, |group| change_entries(&mut random, group.stream, &mut model));
        run(&fixture, |group| change_group(&mut random, group, &mut model));
        if step % 25 == 0 {
            fixture.chill();
        }
        run(&fixture, |group| check_entries(&mut random, group.stream, &model));
        run(&fixture, |group| check_group(group, &model));
    }
    assert!(!model.pending.is_empty());
    run(&fixture, |group| {
        group.stream.group(b"group")?.unwrap().destroy()?;
        for space in Space::ALL.into_iter().filter(|&space| space != Space::Entries) {
            assert_eq!(records(group.stream, space), 0, "{space:?}");
        }
        Ok(())
    });
}

#[test]
fn forgotten_producers_make_way_for_new_ones() {
    run(&Fixture::new(), |group| {
        let stream = &mut *group.stream;
        for round in 0..40 {
            stream.configure_idempotence(None, Some(round + 1));
            for producer in 0..25 {
                let name = [round as u8, producer];
                let (id, is_new) =
                    stream.append_once(&name, b"token", NewId::Automatic, field(b""))?;
                assert!(is_new);
                assert_eq!(
                    stream.append_once(&name, b"token", NewId::Automatic, field(b""))?,
                    (id, false)
                );
            }
        }
        assert_eq!(stream.tracked()?.producers, 25);
        for space in [Space::Producers, Space::Receipts, Space::Tokens] {
            assert!(records(stream, space) < 150, "{space:?}");
        }
        Ok(())
    });
}

#[test]
fn a_token_expires_and_can_be_used_again() {
    let fixture = Fixture::new();
    let append_at = |elapsed, token: &[u8], is_new, tracked| {
        fixture.set_time(Fixture::START + elapsed);
        run(&fixture, |group| {
            assert_eq!(
                group.stream.append_once(b"producer", token, NewId::Automatic, field(b""))?.1,
                is_new
            );
            assert_eq!(group.stream.tracked()?.tokens, tracked);
            Ok(())
        });
    };
    append_at(0, b"early", true, 1);
    append_at(50_000, b"late", true, 2);
    append_at(99_999, b"early", false, 2);
    append_at(100_000, b"late", false, 1);
    append_at(100_000, b"early", true, 2);
    append_at(150_000, b"early", false, 1);
}
