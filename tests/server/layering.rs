//! Imports in `src/` go down only, and each wrapped library is named by one layer.

use std::fs;
use std::path::Path;

/// From the top down. A layer may use those after it.
const LAYERS: [&str; 17] = [
    "main",
    "lib",
    "tools",
    "server",
    "cluster",
    "replication",
    "dispatch",
    "commands",
    "state",
    "scripting",
    "settings",
    "resp",
    "types",
    "keyspace",
    "check",
    "storage",
    "encoding",
];
/// Anything may use these, and they use only each other.
const BOTTOM: [&str; 8] =
    ["process", "courtesy", "error", "number", "pattern", "clock", "logging", "panics"];
const LIBRARY_OWNERS: [(&str, &str); 3] =
    [("mlua", "scripting"), ("rocksdb::", "storage"), ("bincode", "encoding")];

fn may_use(user: &str, used: &str) -> bool {
    let position = |name| LAYERS.iter().position(|&layer| layer == name);
    let below = position(user).is_some_and(|user| Some(user) < position(used));
    user == used || BOTTOM.contains(&used) || below && user != "resp"
}

/// The first name of each path that follows a prefix, as in `a::b` or `{a::b, c}`.
fn first_names(text: &str) -> Vec<&str> {
    fn name(text: &str) -> &str {
        let mut words = text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().unwrap_or_default()
    }
    if !text.starts_with('{') {
        return vec![name(text)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, mark) in text.match_indices(['{', '}', ',']) {
        depth += i32::from(mark == "{") - i32::from(mark == "}");
        match depth {
            0 => break,
            1 if mark != "}" => names.push(name(&text[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// What is wrong with a file, given its path within `src/`.
fn violations(path: &str, source: &str) -> Vec<String> {
    let module = path.trim_end_matches(".rs").trim_end_matches("/mod");
    let layer = module.split('/').next().unwrap();
    if !LAYERS.contains(&layer) && !BOTTOM.contains(&layer) {
        return vec![format!("{path} belongs to no layer")];
    }
    let is_code = |line: &&str| !line.trim_start().starts_with("//");
    let code = source.lines().filter(is_code).collect::<Vec<_>>().join("\n");
    let after = |prefix: &str| code.split(prefix).skip(1).flat_map(first_names).collect::<Vec<_>>();
    // Within an inline module `super` stops short of the root, so only layers' names count.
    let mut used = after(&"super::".repeat(module.split('/').count()));
    used.retain(|name| LAYERS.contains(name));
    used.extend(after("crate::"));
    // Types re-exported at the root are the error types.
    used.retain(|name| !["Error", "Result"].contains(name) && !may_use(layer, name));
    let foreign =
        LIBRARY_OWNERS.iter().filter(|(name, owner)| layer != *owner && code.contains(name));
    used.extend(foreign.map(|(name, _)| name));
    used.iter().map(|name| format!("{path} uses {name}")).collect()
}

fn check_tree(root: &Path, path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| check_tree(root, &entry.unwrap().path())).collect();
    }
    if path.extension() != Some("rs".as_ref()) {
        return Vec::new();
    }
    let name = path.strip_prefix(root).unwrap().to_string_lossy();
    violations(&name, &fs::read_to_string(path).unwrap())
}

#[test]
fn imports_go_down_only() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let found = check_tree(&root, &root);
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_kind_of_violation_is_seen() {
    for (path, source, used) in [
        ("types/list.rs", "use crate::resp::Reply;", "resp"),
        ("types/list.rs", "use crate::{\n error::{A, B},\n state,\n};", "state"),
        ("types/list.rs", "super::super::settings::get()", "settings"),
        ("resp/mod.rs", "use crate::storage::Log;", "storage"),
        ("clock.rs", "use crate::encoding;", "encoding"),
        ("keyspace/mod.rs", "use rocksdb::DB;", "rocksdb::"),
        ("storage/log.rs", "#[derive(bincode::Encode)]", "bincode"),
    ] {
        assert_eq!(violations(path, source), [format!("{path} uses {used}")]);
    }
}
