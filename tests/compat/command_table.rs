//! Cinnabar has the commands that it claims to, and describes each as Redis does.

use std::collections::{BTreeMap, BTreeSet};

use crate::redis;
use crate::support::cinnabar;
use crate::support::client::{Client, Reply};

/// The groups of `COMMAND DOCS` that Cinnabar has whole, but for the [`absent`] commands.
const GROUPS: [&str; 10] = [
    "string",
    "generic",
    "hash",
    "list",
    "set",
    "sorted-set",
    "stream",
    "bitmap",
    "hyperloglog",
    "geo",
];

/// The commands that the manual says Cinnabar lacks. A container stands for its subcommands.
fn absent() -> BTreeSet<String> {
    let page = include_str!("../../docs/commands.md");
    let section = page.split("\n## ").find(|it| it.starts_with("Absent commands")).unwrap();
    let names = section.split('`').skip(1).step_by(2);
    names.map(|name| name.to_lowercase().replace(' ', "|")).collect()
}

pub struct Documented {
    /// In lower case, with `|` before a subcommand.
    pub name: String,
    pub options: Vec<String>,
}

/// The commands of [`GROUPS`] that Cinnabar must have, as Redis documents them.
pub fn documented(redis: &mut Client) -> Vec<Documented> {
    let mut found = Vec::new();
    collect_documented(&redis.run("COMMAND DOCS"), &mut found);
    assert!(found.len() > 100, "Redis documents only {} commands", found.len());
    found
}

fn collect_documented(commands: &Reply, found: &mut Vec<Documented>) {
    for [name, docs] in commands.items().as_chunks().0 {
        let (name, group) = (name.text(), docs.field("group").unwrap().text());
        // The differential test has no second server to give to `MIGRATE`, and the reply to `WAITAOF`
        // depends on when the last sync was.
        let is_exempt = matches!(&*name, "migrate" | "waitaof");
        if GROUPS.contains(&&*group) && !absent().contains(&name) && !is_exempt {
            found.push(Documented { name, options: tokens(docs) });
            docs.field("subcommands").inspect(|nested| collect_documented(nested, found));
        }
    }
}

fn tokens(argument: &Reply) -> Vec<String> {
    let nested = argument.field("arguments").map_or(&[][..], Reply::items);
    let own = argument.field("token").map(Reply::text);
    nested.iter().flat_map(tokens).chain(own).collect()
}

/// Each command's and subcommand's arity, flags, key positions and ACL categories.
fn table(port: u16) -> BTreeMap<String, String> {
    let mut rows = Client::connect(port).run("COMMAND").items().to_vec();
    let mut table = BTreeMap::new();
    while let Some(mut row) = rows.pop() {
        let [name, facts @ .., _tips, _key_specs, subcommands] = row.items_mut() else {
            panic!("a short row: {row}");
        };
        facts.iter_mut().for_each(|fact| fact.items_mut().sort());
        table.insert(name.text(), Reply::Array(facts.to_vec()).to_string());
        rows.extend_from_slice(subcommands.items());
    }
    table
}

#[test]
fn each_command_is_described_as_in_redis() {
    let (reference, server) = (redis(""), cinnabar(""));
    let expected = table(reference.port);
    let describe = |(name, actual): (String, String)| {
        let expected = expected.get(&name).map_or("no such command", String::as_str);
        (expected != actual).then(|| format!("{name}\n  expected {expected}\n  received {actual}"))
    };
    let is_extra = |name: &str| {
        name.starts_with("bf.")
            || name.starts_with("node")
            || matches!(name, "cl.throttle" | "compact")
    };
    let core = table(server.port).into_iter().filter(|(name, _)| !is_extra(name));
    let differences: Vec<_> = core.filter_map(describe).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn exactly_the_commands_listed_as_absent_are_missing() {
    let (reference, server) = (redis(""), cinnabar(""));
    let present = table(server.port);
    let stands_alone =
        |name: &str| name.split_once('|').is_none_or(|it| present.contains_key(it.0));
    let names = table(reference.port).into_keys().map(|name| name.to_lowercase());
    let missing: BTreeSet<_> =
        names.filter(|name| !present.contains_key(name) && stands_alone(name)).collect();
    let wrong: Vec<_> = missing.symmetric_difference(&absent()).cloned().collect();
    assert!(wrong.is_empty(), "docs/commands.md is wrong about the absence of {wrong:?}");
}
