//! The subcommands, which work on a data directory while no server uses it, or on a cluster.
//!
//! Each is declared once, beside its code, and named in [`TOOLS`]. All are called alike:
//! `cinnabar NAME OPERAND... [config-file] [--switch]... [--name value]...`.

mod backups;
mod check;
mod cluster;
mod export;
mod import;
mod progress;

use std::ffi::OsString;
use std::path::PathBuf;

use crate::server;
use crate::settings::{self, Invocation, Settings};

#[rustfmt::skip]
const TOOLS: &[Tool] = &[
    backups::LIST,
    backups::RESTORE,
    check::CHECK,
    import::TOOL,
    export::TOOL,
    cluster::CREATE,
    cluster::REBALANCE,
    cluster::REMOVE,
    cluster::STATUS,
];

pub struct Tool {
    pub name: &'static str,
    /// What `--help` calls the paths that must follow the name.
    pub operands: &'static [&'static str],
    /// Its own options, each with its dashes, any value's name after a space, and what it does.
    pub switches: &'static [(&'static str, &'static str)],
    pub summary: &'static str,
    /// What `--help` says after the summary, in lines of at most 80 columns.
    pub details: &'static str,
    /// An error is a message for the operator.
    pub run: fn(Request) -> Result<(), String>,
}

/// What a tool was called with.
pub struct Request {
    /// As many as the tool declares.
    pub operands: Vec<PathBuf>,
    pub switches: Vec<&'static str>,
    /// Of the options that take one.
    pub values: Vec<(&'static str, String)>,
    pub settings: Settings,
}

/// Does what the arguments after the program's name ask for. Returns any text to print.
pub fn run(arguments: Vec<OsString>) -> Result<Option<String>, String> {
    if let Some((tool, rest)) = TOOLS.iter().find_map(|it| Some((it, it.after_name(&arguments)?))) {
        return tool.call(rest);
    } else if arguments.first().is_some_and(|word| word == "cluster") && !asks_for_help(&arguments)
    {
        return Err("create, rebalance, remove or status must follow 'cluster' (see --help)".into());
    }
    match settings::from_command_line(&arguments)? {
        Invocation::Run(settings) => server::run(*settings).map(|()| None),
        Invocation::Print(text) if asks_for_help(&arguments) => Ok(Some(text + &listing())),
        Invocation::Print(text) => Ok(Some(text)),
    }
}

fn asks_for_help(arguments: &[OsString]) -> bool {
    arguments.iter().any(|word| word == "--help" || word == "-h")
}

fn listing() -> String {
    let lines = TOOLS.iter().map(|it| format!("\n  {}\n      {}", it.call_form(), it.summary));
    format!("\n\nSubcommands, each with its own --help:{}", lines.collect::<String>())
}

/// Removes `--name value` or `--name=value`.
fn take_value(words: &mut Vec<OsString>, name: &str) -> Result<Option<String>, String> {
    let names_it = |word: &OsString| word.to_string_lossy().split('=').next() == Some(name);
    let Some(index) = words.iter().position(names_it) else { return Ok(None) };
    match words.remove(index).to_string_lossy().split_once('=') {
        Some((_, value)) => Ok(Some(value.into())),
        None if index < words.len() => Ok(Some(words.remove(index).to_string_lossy().into())),
        None => Err(format!("{name} needs a value")),
    }
}

impl Tool {
    fn after_name<'a>(&self, arguments: &'a [OsString]) -> Option<&'a [OsString]> {
        let (name, rest) = arguments.split_at_checked(self.name.split(' ').count())?;
        name.iter().eq(self.name.split(' ')).then_some(rest)
    }

    fn is_for_cluster(&self) -> bool {
        self.name.starts_with("cluster ")
    }

    /// `--etcd` is short for `--cluster-etcd`, and so on.
    fn spell_out(&self, word: &OsString) -> OsString {
        let rest = word
            .to_str()
            .and_then(|it| it.strip_prefix("--etcd"))
            .filter(|_| self.is_for_cluster());
        rest.map_or_else(|| word.clone(), |rest| format!("--cluster-etcd{rest}").into())
    }

    fn call(&self, arguments: &[OsString]) -> Result<Option<String>, String> {
        if asks_for_help(arguments) {
            return Ok(Some(self.help()));
        }
        let mut words: Vec<_> = arguments.iter().map(|word| self.spell_out(word)).collect();
        let (mut switches, mut values) = (Vec::new(), Vec::new());
        for &(usage, _) in self.switches {
            let Some((name, _)) = usage.split_once(' ') else {
                switches.extend(words.extract_if(.., |word| word == usage).last().map(|_| usage));
                continue;
            };
            if let Some(value) = take_value(&mut words, name)? {
                values.push((name, value));
            }
        }
        let given = words.iter().take_while(|word| !word.as_encoded_bytes().starts_with(b"--"));
        if let Some(missing) = self.operands.get(given.count()) {
            return Err(format!("{missing} must follow '{0}' (see {0} --help)", self.name));
        }
        let operands = words.drain(..self.operands.len()).map(PathBuf::from).collect();
        match settings::from_command_line(words)? {
            Invocation::Run(settings) => {
                (self.run)(Request { operands, switches, values, settings: *settings })
                    .map(|()| None)
            }
            Invocation::Print(text) => Ok(Some(text)),
        }
    }

    fn call_form(&self) -> String {
        [&["cinnabar", self.name], self.operands].concat().join(" ")
    }

    fn help(&self) -> String {
        let (mut usage, mut explained) = (self.call_form() + " [config-file]", String::new());
        for (name, effect) in self.switches {
            usage += &format!(" [{name}]");
            explained += &format!("  {name}\n      {effect}\n");
        }
        let settings = match self.is_for_cluster() {
            true => {
                "--etcd URL[,URL], --etcd-user NAME, and the others that start with cluster-etcd"
            }
            false => "--dir PATH, --maxmemory BYTES",
        };
        format!(
            "{}\n\nUsage: {usage} [--name value]...\n\n{}\n\nOptions:\n{explained}  \
             {settings}\n      \
             The server's settings, which override the config file (see cinnabar --help)",
            self.summary, self.details
        )
    }
}
