//! The command line.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use lexopt::{Arg, Error, Parser, ValueExt};

use crate::servers::Kind;
use crate::suites::{SUITES, Suite};
use crate::template::Scale;

const HELP: &str = "\
Options
  --only NAME,...     only these workloads, in the suites that have them
  --servers NAME,...  where servers are compared, only these of cinnabar, kvrocks, redis
  --seconds N         length of each timed run (docs/performance.md has the defaults)
  --keys N            keys or members where the data fits in memory (1000000)
  --value-size N      bytes in each of their values (100)
  --clients N         connections (50)
  --pipeline N        operations in flight on each (32)
  --memory MB         each server's memory (1024; showcase 2048; memory, cold and giant 128)
  --data MB           data in those three (ten times --memory), expiry (400), replica (2048)
  --cinnabar PATH     the binary to measure (the one just built)
  --dir PATH          where the servers keep their data (target/tmp)
  --charts PATH       a directory in which to draw each suite's ratios (none)";

pub const MEGABYTE: u64 = 1 << 20;

/// What is `None` has a default that depends on the suite.
#[derive(Clone)]
pub struct Options {
    pub suites: Vec<&'static Suite>,
    pub only: Option<Vec<&'static str>>,
    pub servers: Vec<Kind>,
    pub duration: Option<Duration>,
    pub keys: u64,
    pub value_size: usize,
    pub clients: usize,
    pub pipeline: usize,
    /// Whether servers sync before each reply.
    pub always: bool,
    pub memory_megabytes: Option<u64>,
    pub data_megabytes: Option<u64>,
    pub cinnabar: PathBuf,
    pub directory: PathBuf,
    pub charts: Option<PathBuf>,
}

impl Options {
    pub fn from_arguments() -> Result<Self, Error> {
        let mut options = Self {
            suites: Vec::new(),
            only: None,
            servers: Kind::ALL.into(),
            duration: None,
            keys: 1_000_000,
            value_size: 100,
            clients: 50,
            pipeline: 32,
            always: false,
            memory_megabytes: None,
            data_megabytes: None,
            cinnabar: env!("CARGO_BIN_EXE_cinnabar").into(),
            directory: env!("CARGO_TARGET_TMPDIR").into(),
            charts: None,
        };
        options.parse(&mut Parser::from_env())?;
        if options.suites.is_empty() {
            options.suites = SUITES.iter().filter(|suite| suite.name != "showcase").collect();
        }
        if let Some(only) = &options.only {
            let has = |suite: &Suite, name| (suite.workloads)().contains(name);
            options.suites.retain(|suite| only.iter().any(|name| has(suite, name)));
            if let Some(name) = only.iter().find(|it| !options.suites.iter().any(|s| has(s, it))) {
                return Err(format!("{name:?} is in none of the chosen suites").into());
            }
        }
        Ok(options)
    }

    fn parse(&mut self, parser: &mut Parser) -> Result<(), Error> {
        let servers = Kind::ALL.map(|kind| (kind.name(), kind));
        let suites: Vec<_> = SUITES.iter().map(|suite| (suite.name, suite)).collect();
        let workloads = SUITES.iter().flat_map(|suite| (suite.workloads)());
        let workloads: BTreeSet<_> = workloads.map(|name| (name, name)).collect();
        let workloads = Vec::from_iter(workloads);
        while let Some(argument) = parser.next()? {
            match argument {
                Arg::Value(name) => self.suites.push(choose(&name.string()?, &suites)?),
                Arg::Long("only") => self.only = Some(choose_many(parser, &workloads)?),
                Arg::Long("servers") => self.servers = choose_many(parser, &servers)?,
                Arg::Long("seconds") => self.duration = Some(Duration::from_secs(count(parser)?)),
                Arg::Long("keys") => self.keys = count(parser)?,
                Arg::Long("value-size") => self.value_size = count(parser)? as usize,
                Arg::Long("clients") => self.clients = count(parser)? as usize,
                Arg::Long("pipeline") => self.pipeline = count(parser)? as usize,
                Arg::Long("memory") => self.memory_megabytes = Some(count(parser)?),
                Arg::Long("data") => self.data_megabytes = Some(count(parser)?),
                Arg::Long("cinnabar") => self.cinnabar = parser.value()?.into(),
                Arg::Long("dir") => self.directory = parser.value()?.into(),
                Arg::Long("charts") => self.charts = Some(parser.value()?.into()),
                // Cargo passes this to every benchmark.
                Arg::Long("bench") => {}
                Arg::Long("help") | Arg::Short('h') => {
                    print_help();
                    std::process::exit(0);
                }
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(())
    }

    /// The chosen servers, with Cinnabar first.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        Kind::ALL.into_iter().filter(|kind| self.servers.contains(kind))
    }

    pub fn wants(&self, workload: &str) -> bool {
        self.only.as_ref().is_none_or(|names| names.contains(&workload))
    }

    pub fn scale(&self) -> Scale {
        Scale { keys: self.keys, value_size: self.value_size }
    }

    /// Each server's memory in the suites whose data is meant to fit.
    pub fn ample_megabytes(&self) -> u64 {
        self.memory_megabytes.unwrap_or(1024)
    }

    /// The memory and the data, in the suites whose data is meant not to fit.
    pub fn scarce_megabytes(&self) -> (u64, u64) {
        let memory = self.memory_megabytes.unwrap_or(128);
        (memory, self.data_megabytes.unwrap_or(10 * memory))
    }
}

fn print_help() {
    println!(
        "Usage: make bench ARGS=\"[SUITE]... [OPTION]...\"\n\nSuites (default: all but showcase)"
    );
    for Suite { name, about, workloads, .. } in SUITES {
        println!("  {name:<11}{about}");
        workloads().chunks(9).for_each(|names| println!("{:15}{}", "", names.join(" ")));
    }
    println!("\n{HELP}");
}

fn count(parser: &mut Parser) -> Result<u64, Error> {
    match parser.value()?.parse()? {
        count @ 1..=1_000_000_000 => Ok(count),
        count => Err(format!("{count} is not between 1 and a billion").into()),
    }
}

fn choose<T: Copy>(name: &str, choices: &[(&str, T)]) -> Result<T, Error> {
    let found = choices.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(known, _)| known).collect();
        format!("{name:?} is none of {}", names.join(", ")).into()
    })
}

fn choose_many<T: Copy>(parser: &mut Parser, choices: &[(&str, T)]) -> Result<Vec<T>, Error> {
    let names = parser.value()?.string()?;
    names.split(',').map(|name| choose(name, choices)).collect()
}
