//! Seeded random commands go to Cinnabar and to Redis, and the replies must match.
//! `tests/README.md` says how to repeat and narrow down a failure.

mod churn;
mod episode;
mod generator;
mod grammar;
mod judge;
mod pair;

use std::collections::BTreeSet;

pub use churn::churn;
use episode::Episode;
use grammar::Grammar;
pub use pair::respell_scores;

use crate::command_table::{Documented, documented};
use crate::redis;
use crate::support::client::Client;
use crate::support::process::Server;
use crate::support::{cinnabar, variable};

/// Members per collection, and steps at that size: a handful, on both sides of the limit of packing,
/// and enough for counted trees to split and merge.
const SIZES: [(usize, usize); 3] = [(6, 4000), (200, 2000), (6000, 900)];

fn run_episodes(label: &str, redis: &Server, upsets: bool, start: impl Fn() -> Server) {
    let grammar = &Grammar::load();
    let wanted: Option<String> = variable("FAMILY");
    let is_wanted = |name| wanted.as_deref().is_none_or(|wanted| wanted == name);
    let families: Vec<_> = grammar.families.iter().filter(|it| is_wanted(it.name)).collect();
    assert!(!families.is_empty(), "there is no family {wanted:?}");
    let sizes = variable("SIZE").map_or(SIZES.to_vec(), |size| {
        vec![SIZES.into_iter().find(|known| known.0 == size).unwrap_or((size, 1000))]
    });
    let mut failures = 0;
    for family in families {
        for &(size, steps) in &sizes {
            let (steps, subject) = (variable("STEPS").unwrap_or(steps), &mut start());
            // Events are compared in lockstep, which only the smallest size has time for.
            let events = upsets && size == SIZES[0].0;
            let mut episode =
                Episode { grammar, family, size, steps, label, redis, subject, upsets, events };
            if let Some(report) = episode.run() {
                println!("{report}");
                failures += 1;
            }
        }
    }
    assert!(failures == 0, "the servers differed in {failures} episodes");
}

fn reference() -> Server {
    redis("--locale-collate C")
}

#[test]
fn packed() {
    run_episodes("packed", &reference(), true, || cinnabar("--maxmemory 2mb"));
}

#[test]
fn spread() {
    run_episodes("spread", &reference(), true, || cinnabar("--maxmemory 2mb --packed-max-bytes 0"));
}

/// Shows that nothing compared depends on timing, on chance, or on how Redis lays data out.
#[test]
fn redis_agrees_with_a_redis_that_packs_nothing() {
    let options = "--locale-collate C --hash-max-listpack-entries 0 --set-max-intset-entries 0 \
        --set-max-listpack-entries 0 --zset-max-listpack-entries 0 --list-max-listpack-size 2 \
        --stream-node-max-entries 3";
    let server = reference();
    run_episodes("redis", &server, false, || redis(options));
    if ["FAMILY", "SIZE", "STEPS"].iter().all(|name| variable::<String>(name).is_none()) {
        assert_each_command_often_succeeded(&mut Client::connect(server.port));
    }
}

/// A template that is always refused would test nothing.
fn assert_each_command_often_succeeded(redis: &mut Client) {
    let statistics = redis.run("INFO commandstats").text();
    let successes = |name: &str| {
        let line = statistics.lines().find(|line| line.starts_with(&format!("cmdstat_{name}:")))?;
        let figure = |label| line.split_once(label)?.1.split(',').next()?.parse::<u64>().ok();
        Some(figure(":calls=")? - figure(",failed_calls=")?)
    };
    let mut names: Vec<_> = documented(redis).into_iter().map(|command| command.name).collect();
    // These need a subcommand, or an eviction policy.
    names.retain(|name| !["object", "xgroup", "xinfo", "object|freq"].contains(&&**name));
    names.retain(|name| successes(name) < Some(5));
    assert!(names.is_empty(), "these hardly ever succeeded: {names:?}");
}

#[test]
fn the_grammar_has_every_documented_command_and_option() {
    let server = reference();
    let lines = grammar::SOURCE.lines().filter(|line| !line.starts_with(['#', '$']));
    let templates: Vec<_> = lines.map(words_reached).collect();
    let mut missing = Vec::new();
    for Documented { name, options } in documented(&mut Client::connect(server.port)) {
        let name = name.to_uppercase();
        let is_about = |words: &&BTreeSet<&str>| name.split('|').all(|part| words.contains(part));
        let known: BTreeSet<_> = templates.iter().filter(is_about).flatten().copied().collect();
        // A blocking form of XREAD is an option, not a command.
        let wanted = name.split('|').chain(options.iter().map(String::as_str));
        let absent = wanted.filter(|&word| word != "BLOCK" && !known.contains(word));
        missing.extend(absent.map(|word| format!("{name}: {word}")));
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

/// The words in a line of the grammar and in the rules that it uses.
fn words_reached(line: &str) -> BTreeSet<&str> {
    let mut words = BTreeSet::new();
    for word in line.split([' ', '|', '(', ')', '[', ']', '{', '}']) {
        let define = |rule: &'static str| rule.strip_prefix(word)?.strip_prefix(" = ");
        if words.insert(word) && word.starts_with('$') {
            words.extend(grammar::SOURCE.lines().filter_map(define).flat_map(words_reached));
        }
    }
    words
}
