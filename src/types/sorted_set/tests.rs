//! A sorted set against a sorted vector.

use fastrand::Rng;

use super::*;
use crate::encoding::score;
use crate::keyspace::testing::Fixture;

type Member = (f64, Vec<u8>);

struct Model {
    members: Vec<Member>,
    rng: Rng,
    /// How many different scores there are.
    scores: i32,
    /// What every member starts with.
    prefix: String,
}

impl Model {
    fn member(&mut self) -> Vec<u8> {
        format!("{}{}", self.prefix, self.rng.u32(..1500)).into_bytes()
    }

    fn score(&mut self) -> f64 {
        (self.rng.i32(0..self.scores) - self.scores / 2).into()
    }

    fn position(&self, member: &[u8]) -> Option<usize> {
        self.members.iter().position(|each| each.1 == member)
    }

    /// Some ranks, often at one end.
    fn ranks(&mut self, most: usize) -> Range<usize> {
        let length = self.members.len();
        let count = self.rng.usize(..=most.min(length));
        let start = [0, length - count, self.rng.usize(..=length - count)][self.rng.usize(..3)];
        start..start + count
    }

    fn change(&mut self, set: &mut SortedSet, grow: bool) -> Result<()> {
        let (member, score) = (self.member(), self.score());
        if self.rng.u8(..) < if grow { 2 } else { 30 } {
            let ranks = self.ranks(30);
            set.remove_ranks(ranks.start as u64..ranks.end as u64)?;
            self.members.drain(ranks);
            return Ok(());
        }
        let old = self.position(&member).map(|index| self.members.remove(index).0);
        assert_eq!(set.score(&member)?, old);
        if self.rng.u8(..4) == 0 {
            assert_eq!(set.remove(&member)?, old.is_some());
            return Ok(());
        }
        match old {
            Some(old) => set.rescore(&member, old, score)?,
            None => set.insert(&member, score)?,
        }
        let new = (score, member);
        self.members.insert(self.members.partition_point(|each| *each < new), new);
        Ok(())
    }

    fn check(&mut self, set: &mut SortedSet) -> Result<()> {
        assert_eq!(set.len(), self.members.len() as u64);
        assert_eq!(listed(set, 0..self.members.len(), Direction::Forward)?, self.members);
        if set.is_spread {
            let ends = [&self.members[0], &self.members[self.members.len() - 1]];
            let keys = ends.map(|(score, member)| score::key(*score, member));
            let extremes = keys.each_ref().map(|key| layout::abridge(key));
            assert_eq!(layout::extremes(set.txn.payload(set.key)), Some(extremes));
        }
        for _ in 0..10 {
            let ranks = self.ranks(40);
            for direction in [Direction::Forward, Direction::Backward] {
                assert_eq!(listed(set, ranks.clone(), direction)?, self.members[ranks.clone()]);
            }
            let member = self.member();
            let rank = self.position(&member).map(|rank| (rank as u64, self.members[rank].0));
            assert_eq!(set.rank(&member)?, rank);
            self.check_scores(set)?;
            if self.scores == 1 {
                self.check_members(set)?;
            }
        }
        Ok(())
    }

    fn check_scores(&mut self, set: &mut SortedSet) -> Result<()> {
        let (low, high) = (self.score(), self.score());
        let (min, max) = (ScoreBound::Inclusive(low), ScoreBound::Exclusive(high));
        let expected = self.selected(|(score, _)| (low..high).contains(score));
        assert_eq!(selected(set, Selection::Scores(min, max))?, expected);
        let mut scanned = Vec::new();
        set.scan_scores(min, max, Direction::Forward, collect(&mut scanned))?;
        assert_eq!(scanned, expected);
        Ok(())
    }

    fn check_members(&mut self, set: &mut SortedSet) -> Result<()> {
        let (low, high) = (self.member(), self.member());
        let selection = Selection::Members(LexBound::Exclusive(&low), LexBound::Inclusive(&high));
        let expected = self.selected(|(_, member)| low < *member && *member <= high);
        assert_eq!(selected(set, selection)?, expected);
        Ok(())
    }

    fn selected(&self, keep: impl Fn(&&Member) -> bool) -> Vec<Member> {
        self.members.iter().filter(keep).cloned().collect()
    }
}

fn collect(members: &mut Vec<Member>) -> impl Visitor {
    |member: &[u8], score| {
        members.push((score, member.to_vec()));
        ControlFlow::Continue(())
    }
}

/// The members that have `ranks`, lowest first, whichever way they were scanned.
fn listed(set: &mut SortedSet, ranks: Range<usize>, direction: Direction) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    set.scan(ranks.start as u64..ranks.end as u64, direction, collect(&mut members))?;
    if matches!(direction, Direction::Backward) {
        members.reverse();
    }
    Ok(members)
}

fn selected(set: &mut SortedSet, selection: Selection) -> Result<Vec<Member>> {
    let ranks = set.ranks(selection, Direction::Forward)?;
    listed(set, ranks.start as usize..ranks.end as usize, Direction::Forward)
}

fn with_set(fixture: &Fixture, mut test: impl FnMut(&mut SortedSet) -> Result<()>) {
    fixture.run(|txn| {
        let key = txn.lock(b"set")?;
        test(&mut SortedSet::open(txn, key)?)
    });
}

fn matches_a_vector(scores: i32, prefix: &str) {
    let fixture = Fixture::new();
    let rng = Rng::with_seed(scores as u64);
    let mut model = Model { members: Vec::new(), rng, scores, prefix: prefix.into() };
    for round in 0..60 {
        with_set(&fixture, |set| (0..60).try_for_each(|_| model.change(set, round < 35)));
        if round % 7 == 0 {
            fixture.chill();
        }
        with_set(&fixture, |set| model.check(set));
    }
}

#[test]
fn mostly_distinct_scores_match_a_vector() {
    matches_a_vector(5000, "");
}

#[test]
fn equal_scores_match_a_vector() {
    matches_a_vector(1, "m");
}

#[test]
fn members_that_differ_only_past_the_extremes_match_a_vector() {
    matches_a_vector(3, &"m".repeat(layout::EXTREME_BYTES));
}

#[test]
fn members_added_in_order_fill_their_leaves() {
    for step in [1.0, -1.0] {
        with_set(&Fixture::new(), |set| {
            for number in 0..1000u32 {
                set.insert(&number.to_be_bytes(), step * f64::from(number))?;
            }
            let tree = set.spread().tree();
            for rank in 200..800 {
                assert_eq!(tree.by_rank(set.txn, rank)?.count, spread::LEAF_MEMBERS);
            }
            Ok(())
        });
    }
}

#[test]
fn a_leaf_on_disk_is_split_late_and_one_in_memory_at_once() {
    let fixture = Fixture::new();
    let insert =
        |set: &mut SortedSet, number: u32| set.insert(&number.to_be_bytes(), number.into());
    let middle_leaf = |set: &mut SortedSet| {
        let place = score::key(100_000.0, &100_000u32.to_be_bytes());
        Ok(set.spread().tree().by_key(set.txn, &place)?.count)
    };
    with_set(&fixture, |set| (0..200).try_for_each(|number| insert(set, number * 1000)));
    let mut largest = 0;
    for number in 100_001..100_100 {
        fixture.chill();
        with_set(&fixture, |set| {
            insert(set, number)?;
            middle_leaf(set).map(|count| largest = largest.max(count))
        });
    }
    assert_eq!(largest, spread::COLD_LEAF_MEMBERS);
    with_set(&fixture, |set| {
        assert_eq!(listed(set, 0..299, Direction::Forward)?.len(), 299);
        let before = middle_leaf(set)?;
        set.remove(&100_000u32.to_be_bytes())?;
        insert(set, 100_000)?;
        middle_leaf(set).map(|count| assert_eq!(count, before / 2))
    });
}
