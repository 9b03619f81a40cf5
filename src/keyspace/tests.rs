use std::ops::ControlFlow;

use super::testing::Fixture;
use super::*;
use crate::encoding::header::Kind;
use crate::encoding::keys::{self, Area, Space};
use crate::error::{Error, Obstacle};

const SPACE: Space = Space::Members;
const SOON: u64 = Fixture::START + 10;

/// Puts a member of a spread hash, making the hash if need be.
fn put(txn: &mut Txn, name: &str, member: &str, value: &str) -> Result<Key> {
    let key = txn.lock(name.as_bytes())?;
    if txn.header(key).is_none() {
        txn.create(key, Kind::Hash);
        txn.spread(key);
    }
    txn.put(key, SPACE, member.as_bytes(), value.as_bytes())?;
    Ok(key)
}

fn put_until(fixture: &Fixture, name: &str, deadline: u64) {
    fixture.run(|txn| put(txn, name, "a", "1").map(|key| txn.set_deadline(key, Some(deadline))));
}

fn contents(fixture: &Fixture, name: &str) -> String {
    fixture.run(|txn| {
        let (key, mut text) = (txn.lock(name.as_bytes())?, Vec::new());
        if txn.header(key).is_some() {
            txn.scan(key, SPACE, Span::ALL, Direction::Forward, 0, |member, value| {
                text.extend([member, b"=", value, b";"].concat());
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(String::from_utf8(text).unwrap())
    })
}

fn key_count(fixture: &Fixture) -> i64 {
    fixture.keyspace.census()[0].keys
}

/// The records that RocksDB holds in an area of the first database.
fn stored(fixture: &Fixture, area: Area) -> usize {
    let mut count = 0;
    let counted = |_: &[u8], _: &[u8]| {
        count += 1;
        Ok(())
    };
    fixture.keyspace.engine.each(&keys::area(1, area), b"", counted).unwrap();
    count
}

#[test]
fn an_undone_command_leaves_no_trace() {
    let fixture = Fixture::new();
    fixture.run(|txn| put(txn, "h", "a", "1").and(put(txn, "h", "b", "2")));
    fixture.chill();
    let outcome = fixture.try_run(|txn| {
        let key = put(txn, "h", "c", "3")?;
        txn.remove(key, SPACE, b"a")?;
        txn.splice(key, SPACE, b"b", 0..1, b"long")?;
        let other = txn.lock(b"other")?;
        txn.rename(key, other);
        Err::<(), _>(Error::Retry(Obstacle::Slow))
    });
    assert!(outcome.is_err());
    assert_eq!(contents(&fixture, "h"), "a=1;b=2;");
    fixture.run(|txn| put(txn, "h", "d", "4"));
    fixture.chill();
    assert_eq!(contents(&fixture, "h"), "a=1;b=2;d=4;");
    assert_eq!((key_count(&fixture), stored(&fixture, Area::Objects)), (1, 3));
}

#[test]
fn a_quick_command_is_refused_if_its_epoch_ends_under_it() {
    let fixture = Fixture::new();
    let mut txn = Txn::new(fixture.keyspace.clone());
    txn.enter(Reach::Memory).unwrap();
    let outcome = txn.run(0, |txn| put(txn, "h", "a", "1").and(fixture.keyspace.write_back()));
    assert_eq!(outcome, Err(Error::Retry(Obstacle::Stale)));
    assert_eq!((key_count(&fixture), contents(&fixture, "h")), (0, String::new()));
}

#[test]
fn a_held_key_is_busy_for_others() {
    let fixture = Fixture::new();
    let position = keys::position(fixture.keyspace.seed(), b"k");
    fixture.run(|txn| {
        assert_eq!(txn.lock(b"k"), txn.lock(b"k"));
        let other = fixture.try_run(|other| other.lock(b"k"));
        assert_eq!(other, Err(Error::Retry(Obstacle::Locked(position))));
        Ok(())
    });
    fixture.run(|txn| txn.lock(b"k"));
}

#[test]
fn expired_keys_are_counted_once_and_leave_the_disk() {
    let mut fixture = Fixture::new();
    for name in ["swept", "read", "replaced", "renewed"] {
        put_until(&fixture, name, SOON);
    }
    fixture.chill();
    put_until(&fixture, "renewed", SOON + 1000);
    put_until(&fixture, "never written back", SOON);
    fixture.set_time(SOON + 1);
    assert_eq!(contents(&fixture, "read"), "");
    assert_eq!(key_count(&fixture), 4);

    // Between a freeze and its sweep, then through a crash that loses the sweep.
    drop(fixture.keyspace.freeze());
    fixture.run(|txn| put(txn, "replaced", "b", "2"));
    assert_eq!(key_count(&fixture), 4);
    fixture = fixture.crash();
    assert_eq!(fixture.keyspace.census()[0], Census { keys: 2, expiring: 1, alarmed: 0 });

    fixture.keyspace.compact().unwrap();
    assert_eq!(contents(&fixture, "replaced"), "b=2;");
    let areas = [Area::Headers, Area::Objects, Area::Deadlines];
    assert_eq!(areas.map(|area| stored(&fixture, area)), [2, 2, 1]);
}

#[test]
fn a_deadline_set_after_the_clock_steps_back_is_kept_and_then_honoured() {
    let fixture = Fixture::new();
    fixture.set_time(SOON + 1000);
    fixture.chill();
    fixture.set_time(Fixture::START);
    put_until(&fixture, "late", SOON);
    fixture.keyspace.compact().unwrap();
    fixture.chill();
    assert_eq!(contents(&fixture, "late"), "a=1;");
    fixture.set_time(SOON + 1);
    let attend = |due: Due| fixture.try_run(|txn| txn.lock(due.name).map(drop));
    fixture.keyspace.each_due(0, attend).unwrap();
    assert_eq!(key_count(&fixture), 0);
}

#[test]
fn a_result_that_was_never_published_is_buried() {
    for crash in [false, true] {
        let mut fixture = Fixture::new();
        let mut txn = Txn::new(fixture.keyspace.clone());
        txn.enter(Reach::Disk).unwrap();
        let outcome = txn.run(0, |txn| {
            let key = txn.scratch();
            txn.create(key, Kind::Hash);
            txn.spread(key);
            txn.insert(key, SPACE, b"a", &vec![0; 1 << 20])?;
            txn.checkpoint()?;
            if crash {
                // With the log refusing it, the burial is left to recovery.
                txn.pretend_log_failed();
            }
            Err::<(), _>(Error::Storage("failed".into()))
        });
        assert!(outcome.is_err());
        drop(txn);
        fixture = fixture.crash();
        assert_eq!(stored(&fixture, Area::Objects), 1);
        fixture.keyspace.compact().unwrap();
        assert_eq!((key_count(&fixture), stored(&fixture, Area::Objects)), (0, 0));
    }
}

#[test]
fn a_listing_shows_each_key_once_wherever_it_is() {
    let fixture = Fixture::new();
    let name = |number: usize| format!("{}{number:03}", if number < 600 { "{tag}" } else { "" });
    for number in 0..900 {
        fixture.run(|txn| put(txn, &name(number), "a", "1"));
        if number % 400 == 399 {
            fixture.chill();
        }
    }
    for number in (0..900).step_by(3) {
        fixture.run(|txn| txn.lock(name(number).as_bytes()).map(|key| txn.delete(key)));
    }
    let (mut cursor, mut seen) = (None, Vec::new());
    while cursor != Some(0) {
        let note = |name: &[u8], _| seen.push(String::from_utf8(name.into()).unwrap());
        cursor = Some(fixture.run(|txn| txn.scan_keys(cursor.unwrap_or(0), 7, note)));
    }
    let mut expected: Vec<_> = (0..900).filter(|number| number % 3 > 0).map(name).collect();
    expected.sort();
    seen.sort();
    assert_eq!(seen, expected);
}

#[test]
fn the_account_of_memory_returns_to_zero() {
    let fixture = Fixture::new();
    for number in 0..2000 {
        fixture.run(|txn| put(txn, &(number % 50).to_string(), &number.to_string(), "value"));
        match number % 500 {
            100 => fixture.chill(),
            200 => fixture.keyspace.write_back().unwrap(),
            300..320 => drop(contents(&fixture, &number.to_string()[1..])),
            400..420 => fixture.run(|txn| {
                let (from, to) = (txn.lock(b"7")?, txn.lock((number % 50).to_string().as_bytes())?);
                txn.copy(from, to)
            }),
            _ => {}
        }
    }
    assert!(fixture.keyspace.budget.used() > 10_000);
    fixture.chill();
    assert_eq!(fixture.keyspace.budget.balance(), 0);
}

#[test]
fn a_long_command_evicts_its_own_records_and_not_other_keys() {
    let (fixture, value) = (Fixture::new(), "v".repeat(1000));
    let members = 2 * fixture.keyspace.budget.limit() / value.len();
    for first in (0..members).step_by(1000) {
        let mut numbers = first..members.min(first + 1000);
        fixture
            .run(|txn| numbers.try_for_each(|it| put(txn, "h", &it.to_string(), &value).map(drop)));
        fixture.chill();
    }
    let names = || (0..1000).map(|number| format!("small {number}"));
    names().for_each(|name| _ = fixture.run(|txn| put(txn, &name, "a", "1")));
    fixture.keyspace.write_back().unwrap();
    let seen = fixture.run(|txn| {
        let (key, mut seen) = (txn.lock(b"h")?, 0);
        let mut cursor = Some(Vec::new());
        while let Some(start) = cursor.take() {
            txn.scan(key, SPACE, Span::from(&start), Direction::Forward, 0, |member, _| {
                (seen, cursor) = (seen + 1, Some([member, b"\0"].concat()));
                Ok(ControlFlow::Break(()))
            })?;
            txn.spend(10)?;
            // As any other thread would.
            fixture.keyspace.make_room();
        }
        Ok(seen)
    });
    assert_eq!(seen, members);
    let is_cold =
        |name: &String| fixture.run(|txn| txn.lock(name.as_bytes()).map(|_| txn.went_cold));
    assert_eq!(names().filter(is_cold).count(), 0);
}

#[test]
fn only_data_beyond_one_level_is_compacted_with_zstandard() {
    // LZ4 finds no repeats in random digits, while Zstandard halves them.
    let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(1));
    let value: String = std::iter::repeat_with(|| random.digit(16)).take(3 << 20).collect();
    fixture.run(|txn| put(txn, "h", "a", &value));
    fixture.keyspace.settle().unwrap();
    let kilobytes_with = |disk| {
        fixture.keyspace.engine.fit(disk).unwrap();
        fixture.keyspace.compact().unwrap();
        fixture.keyspace.engine.disk() >> 10
    };
    assert!(kilobytes_with(0) > 2900);
    assert!(kilobytes_with(64 << 20) < 1800);
}

#[test]
fn a_long_transaction_lets_a_write_back_pass_and_stays_out_of_it() {
    let mut fixture = Fixture::new();
    fixture.run(|txn| put(txn, "h", "a", "1").and(put(txn, "h", "b", "2")));
    for (commits, expected) in [(false, "a=1;b=2;"), (true, "b=long;c=3;")] {
        let outcome = fixture.try_run(|txn| {
            let key = put(txn, "h", "c", "3")?;
            txn.remove(key, SPACE, b"a")?;
            txn.splice(key, SPACE, b"b", 0..1, b"long")?;
            std::thread::scope(|scope| {
                let write_back = scope.spawn(|| fixture.keyspace.write_back().unwrap());
                while !write_back.is_finished() {
                    txn.spend(1000).unwrap();
                }
            });
            if commits { Ok(()) } else { Err(Error::abort("no")) }
        });
        assert_eq!(outcome.is_ok(), commits);
        if commits {
            fixture.chill();
        }
        fixture = fixture.crash();
        assert_eq!(contents(&fixture, "h"), expected);
    }
}
