//! The names that rules may use. The commands are declared a layer up, which fills this in.

/// Redis's, in its order, and then those of the modules whose commands are built in.
#[rustfmt::skip]
pub const CATEGORIES: &[&str] = &[
    "keyspace", "read", "write", "set", "sortedset", "list", "hash", "string", "array", "bitmap",
    "hyperloglog", "geo", "stream", "pubsub", "admin", "fast", "slow", "blocking", "dangerous",
    "connection", "transaction", "scripting", "bloom",
];

/// The commands of Redis that this server lacks. A rule may name them, so that an ACL file from
/// Redis loads, and it grants nothing.
#[rustfmt::skip]
const ABSENT: &[&str] = &[
    "arcount", "ardel", "ardelrange", "arget", "argetrange", "argrep", "arinfo", "arinsert",
    "arlastitems", "arlen", "armget", "armset", "arnext", "arop", "arring", "arscan", "arseek",
    "arset", "bgrewriteaof", "cluster|addslots", "cluster|addslotsrange", "cluster|bumpepoch",
    "cluster|count-failure-reports", "cluster|delslots", "cluster|delslotsrange",
    "cluster|flushslots", "cluster|forget", "cluster|links", "cluster|meet", "cluster|migration",
    "cluster|replicate", "cluster|reset", "cluster|saveconfig", "cluster|set-config-epoch",
    "cluster|setslot", "cluster|slot-stats", "cluster|syncslots", "hotkeys", "module", "pfselftest",
    "restore-asking", "trimslots", "vadd", "vcard", "vdim", "vemb", "vgetattr", "vinfo",
    "vismember", "vlinks", "vrandmember", "vrange", "vrem", "vsetattr", "vsim", "xidmprecord",
];

pub struct CommandFacts {
    /// A subcommand's is `container|subcommand`.
    pub name: &'static str,
    pub categories: Vec<&'static str>,
}

/// Every command and subcommand.
pub struct Catalog(pub Vec<CommandFacts>);

impl Catalog {
    pub fn category(name: &[u8]) -> Option<&'static str> {
        CATEGORIES.iter().copied().find(|it| name.eq_ignore_ascii_case(it.as_bytes()))
    }

    pub fn members(&self, category: &str) -> impl Iterator<Item = &'static str> {
        self.0.iter().filter(move |it| it.categories.contains(&category)).map(|it| it.name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|command| command.name)
    }

    /// `name` must be in lower case.
    pub(super) fn find(&self, name: &[u8]) -> Option<&'static str> {
        self.names().find(|each| each.as_bytes() == name)
    }

    /// A command, and its subcommands if it has any.
    pub(super) fn family(&self, command: &str) -> impl Iterator<Item = &'static str> {
        self.names().filter(move |name| is_within(name.as_bytes(), command.as_bytes()))
    }

    pub(super) fn is_absent(name: &[u8]) -> bool {
        ABSENT.iter().any(|absent| is_within(name, absent.as_bytes()))
    }
}

/// Whether `name` is `whole`, or `whole|part`.
pub(super) fn is_within(name: &[u8], whole: &[u8]) -> bool {
    matches!(name.strip_prefix(whole), Some([] | [b'|', ..]))
}
