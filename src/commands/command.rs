//! A command's declaration. Arity checks, `COMMAND`, `HELP` and `docs/commands.md` derive from it.
//!
//! ```text
//! Command::new("zscore", 3, zscore).read().fast().key(1)
//!     .syntax("key member")
//!     .summary("Returns a member's score."),
//! Command::container("object", &[
//!     Command::new("object|encoding", 3, encoding).read().key(2).syntax("key").summary("..."),
//!     Command::help("object|help"),
//! ]),
//! ```

use std::ops::Range;

use super::flags::{Flag, Flags};
use super::key_spec::{KeyFinder, KeySpec};
use super::{Call, Cost, KeyUse, help, observe};
use crate::error::{Error, Result};
use crate::resp::Request;
use crate::state::stats::Label;

pub type Handler = fn(&mut Call) -> Result<()>;

#[derive(Debug)]
pub struct Command {
    /// In lower case. A subcommand's is `container|subcommand`.
    label: Label,
    /// How many words of a request the name takes.
    name_words: u8,
    /// The number of words with the name: exact if positive, the least if negative.
    pub(super) arity: i8,
    pub(super) flags: Flags,
    handler: Handler,
    key_specs: [Option<KeySpec>; 2],
    /// By key specification.
    key_uses: &'static [KeyUse],
    varying_use: Option<fn(Request) -> KeyUse>,
    pub(super) subcommands: &'static [Command],
    /// The ACL categories that replace its family's.
    pub(super) categories: &'static [&'static str],
    pub(super) syntax: &'static str,
    pub(super) summary: &'static str,
    pub(super) cost: Option<Cost>,
    pub(super) difference: &'static str,
}

/// Declaring a command.
impl Command {
    pub const fn new(name: &'static str, arity: i8, handler: Handler) -> Self {
        let mut name_words = 1;
        let mut unread = name.as_bytes();
        while let [byte, rest @ ..] = unread {
            assert!(!byte.is_ascii_uppercase(), "command names are in lower case");
            name_words += (*byte == b'|') as u8;
            unread = rest;
        }
        Self {
            label: Label::new(name),
            name_words,
            arity,
            flags: Flags::NONE,
            handler,
            key_specs: [None; 2],
            key_uses: &[],
            varying_use: None,
            subcommands: &[],
            categories: &[],
            syntax: "",
            summary: "",
            cost: None,
            difference: "",
        }
    }

    /// A command that does nothing without a subcommand.
    pub const fn container(name: &'static str, subcommands: &'static [Self]) -> Self {
        Self::new(name, -2, |call| Err(call.args.wrong_arity())).subcommands(subcommands)
    }

    /// A container's `HELP`, which lists the syntax and summary of each subcommand.
    pub const fn help(name: &'static str) -> Self {
        Self::new(name, 2, help::help).loading().stale().summary("Lists the subcommands.")
    }

    pub const fn subcommands(self, subcommands: &'static [Self]) -> Self {
        Self { subcommands, ..self }
    }

    /// The arguments as Redis's manual writes them: `key [NX | XX] score member [score member ...]`.
    pub const fn syntax(self, syntax: &'static str) -> Self {
        Self { syntax, ..self }
    }

    pub const fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    /// Needed if the command uses data and is not `fast`, or costs otherwise than the fast
    /// commands of its group.
    pub const fn cost(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// How it differs from Redis's, in Markdown. Commands with the same text share a row.
    pub const fn differs(self, difference: &'static str) -> Self {
        Self { difference, ..self }
    }

    /// For a command, such as `SORT`, whose ACL categories are not its family's.
    pub const fn categories(self, categories: &'static [&'static str]) -> Self {
        Self { categories, ..self }
    }

    const fn flag(self, flag: Flag) -> Self {
        Self { flags: self.flags.with(flag), ..self }
    }

    /// Reads data and changes none.
    pub const fn read(self) -> Self {
        self.flag(Flag::ReadOnly)
    }

    /// Changes data, but adds none.
    pub const fn write(self) -> Self {
        self.flag(Flag::Write)
    }

    /// Changes data and may add some.
    pub const fn grows(self) -> Self {
        self.write().flag(Flag::DenyOom)
    }

    /// May take more memory, though it changes no data.
    pub const fn deny_oom(self) -> Self {
        self.flag(Flag::DenyOom)
    }

    pub const fn pubsub(self) -> Self {
        self.flag(Flag::PubSub)
    }

    pub const fn fast(self) -> Self {
        self.flag(Flag::Fast)
    }

    pub const fn admin(self) -> Self {
        self.flag(Flag::Admin).dangerous()
    }

    /// Belongs to the ACL category `@dangerous`.
    pub const fn dangerous(self) -> Self {
        self.flag(Flag::Dangerous)
    }

    pub const fn noscript(self) -> Self {
        self.flag(Flag::NoScript)
    }

    pub const fn blocking(self) -> Self {
        self.flag(Flag::Blocking)
    }

    pub const fn loading(self) -> Self {
        self.flag(Flag::Loading)
    }

    pub const fn stale(self) -> Self {
        self.flag(Flag::Stale)
    }

    pub const fn no_auth(self) -> Self {
        self.flag(Flag::NoAuth)
    }

    pub const fn no_async_loading(self) -> Self {
        self.flag(Flag::NoAsyncLoading)
    }

    pub const fn no_multi(self) -> Self {
        self.flag(Flag::NoMulti)
    }

    pub const fn allow_busy(self) -> Self {
        self.flag(Flag::AllowBusy)
    }

    /// Runs other commands, which may write.
    pub const fn compound(self) -> Self {
        self.flag(Flag::Compound)
    }

    /// Runs at once after `MULTI`, where other commands are queued.
    pub const fn unqueued(self) -> Self {
        self.flag(Flag::Unqueued)
    }

    /// `MONITOR` shows it before it runs, not after.
    pub const fn skip_monitor(self) -> Self {
        self.flag(Flag::SkipMonitor)
    }

    /// It may be given no keys.
    pub const fn optional_keys(self) -> Self {
        self.flag(Flag::OptionalKeys)
    }

    pub const fn skip_slowlog(self) -> Self {
        self.flag(Flag::SkipSlowlog)
    }

    /// Word `index` is a key.
    pub const fn key(self, index: usize) -> Self {
        self.keys(index, index.cast_signed(), 1)
    }

    /// Every `step`th word from `first` to `last` is a key. A `last` of -1 is the last word.
    pub const fn keys(self, first: usize, last: isize, step: usize) -> Self {
        self.key_spec(KeySpec::Range { first, last, step })
    }

    /// Word `index` says how many keys follow it.
    pub const fn numkeys(self, index: usize) -> Self {
        self.key_spec(KeySpec::Counted { index, step: 1 }).flag(Flag::MovableKeys)
    }

    /// Word `index` says how many pairs of key and value follow it.
    pub const fn numkeys_with_values(self, index: usize) -> Self {
        self.key_spec(KeySpec::Counted { index, step: 2 }).flag(Flag::MovableKeys)
    }

    /// The first half of the words after `keyword` are keys. It is sought from word `from` on.
    pub const fn keys_after(self, keyword: &'static str, from: usize) -> Self {
        self.key_spec(KeySpec::HalfAfter { keyword, from }).flag(Flag::MovableKeys)
    }

    /// Word `index` is a key, unless an option names others instead. `find` gives their positions.
    pub const fn key_or_others(self, index: usize, find: fn(Request) -> Range<usize>) -> Self {
        self.key_spec(KeySpec::Usually { index, find }).flag(Flag::MovableKeys)
    }

    /// `find` gives the position of an optional key, such as the destination of `SORT`.
    pub const fn key_found_by(self, find: KeyFinder) -> Self {
        self.key_spec(KeySpec::Found(find)).flag(Flag::MovableKeys)
    }

    /// What it does with the keys of each specification. If this is not said, a reading command
    /// reads them, and any other reads and updates them.
    pub const fn uses(self, key_uses: &'static [KeyUse]) -> Self {
        Self { key_uses, ..self }
    }

    /// What it does with its key depends on its options.
    pub const fn use_varies(self, find: fn(Request) -> KeyUse) -> Self {
        Self { varying_use: Some(find), ..self }
    }

    const fn key_spec(self, spec: KeySpec) -> Self {
        let key_specs = match self.key_specs {
            [None, _] => [Some(spec), None],
            [first, None] => [first, Some(spec)],
            _ => panic!("a command has at most two key specifications"),
        };
        Self { key_specs, ..self }
    }
}

/// Using a command.
impl Command {
    /// Runs the handler from the first argument, wherever an earlier run left the cursor.
    #[inline]
    pub fn run(&self, call: &mut Call) -> Result<()> {
        if call.is_observed() { observe::run(self, call) } else { self.run_unobserved(call) }
    }

    #[inline]
    pub(super) fn run_unobserved(&self, call: &mut Call) -> Result<()> {
        call.args.seek(self.name_words.into());
        call.txn.lookups = [0; 2];
        let outcome = (self.handler)(call);
        if self.flags.has(Flag::ReadOnly) {
            let [misses, hits] = std::mem::take(&mut call.txn.lookups);
            call.client.lookups[0] += misses;
            call.client.lookups[1] += hits;
        }
        outcome
    }

    #[inline]
    pub fn name(&self) -> &'static str {
        self.label.name
    }

    #[inline]
    pub(super) fn label(&self) -> Label {
        self.label
    }

    /// The name without its container's.
    pub(super) fn own_name(&self) -> &'static str {
        self.name().split_once('|').map_or(self.name(), |(_, own)| own)
    }

    #[inline]
    pub fn is_write(&self) -> bool {
        self.flags.has(Flag::Write)
    }

    #[inline]
    pub fn may_write(&self) -> bool {
        self.is_write() || self.flags.has(Flag::Compound)
    }

    /// Whether it runs other commands, which may write.
    pub fn may_nest(&self) -> bool {
        self.flags.has(Flag::Compound) && !self.flags.has(Flag::ReadOnly)
    }

    #[inline]
    pub fn is_queued(&self) -> bool {
        !self.flags.has(Flag::Unqueued)
    }

    pub fn has_keys(&self) -> bool {
        self.key_specs[0].is_some()
    }

    /// The position of its key, if it always has exactly one.
    #[inline]
    pub(super) fn sole_key(&self) -> Option<usize> {
        match self.key_specs {
            [Some(KeySpec::Range { first, last, .. }), None] if first.cast_signed() == last => {
                Some(first)
            }
            _ => None,
        }
    }

    pub(super) fn key_specs(&self) -> impl Iterator<Item = KeySpec> {
        self.key_specs.into_iter().flatten()
    }

    /// The most that it may do with the keys of a specification.
    pub(super) fn key_use(&self, spec: usize) -> KeyUse {
        let only_reads = self.flags.has(Flag::ReadOnly);
        let usual = if only_reads { KeyUse::Read } else { KeyUse::ReadAndUpdate };
        self.key_uses.get(spec).copied().unwrap_or(usual)
    }

    pub(super) fn has_varying_use(&self) -> bool {
        self.varying_use.is_some()
    }

    /// The position and use of each key that can be found in `request`.
    pub(super) fn keys_in(&self, request: Request) -> impl Iterator<Item = (usize, KeyUse)> {
        self.key_specs().enumerate().flat_map(move |(index, spec)| {
            let used = self.varying_use.map_or_else(|| self.key_use(index), |find| find(request));
            spec.positions(request).into_iter().flatten().map(move |position| (position, used))
        })
    }

    /// The positions of the keys in `request`, or `None` if it is malformed.
    pub fn key_positions(&self, request: Request) -> Option<Vec<usize>> {
        let mut positions = Vec::new();
        for spec in self.key_specs() {
            positions.extend(spec.positions(request)?);
        }
        Some(positions)
    }

    pub fn key_names<'a>(&self, request: Request<'a>) -> Vec<&'a [u8]> {
        let positions = self.key_positions(request).unwrap_or_default();
        positions.into_iter().filter_map(|position| request.get(position)).collect()
    }

    pub(super) fn subcommand(&self, name: &[u8]) -> Option<&'static Self> {
        self.subcommands.iter().find(|each| name.eq_ignore_ascii_case(each.own_name().as_bytes()))
    }

    #[inline]
    pub(super) fn accepts(&self, words: usize) -> bool {
        let arity = usize::from(self.arity.unsigned_abs());
        words == arity || (self.arity < 0 && words > arity)
    }

    #[cold]
    pub(super) fn wrong_arity(&self) -> Error {
        Error::reply(format!("ERR wrong number of arguments for '{}' command", self.name()))
    }
}
