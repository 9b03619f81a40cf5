//! Every setting, by topic: its name, how it is read and shown, its help, and when it may change.
//!
//! A new setting takes a field of `Settings`, a declaration in its topic's file and a paragraph
//! in `config/cinnabar.conf`. If it is `live`, its user either reads `Server::current_settings`
//! or is told by `Server::reconfigure`.

mod access;
mod cluster;
mod data;
mod disk;
mod monitoring;
mod network;
mod packing;
mod replication;
mod tls;

pub(super) use packing::REMEMBERED;

use super::Settings;

const TOPICS: &[&[Setting]] = &[
    network::SETTINGS,
    tls::SETTINGS,
    access::SETTINGS,
    disk::SETTINGS,
    data::SETTINGS,
    packing::SETTINGS,
    replication::SETTINGS,
    cluster::SETTINGS,
    monitoring::SETTINGS,
];

pub(super) fn all() -> impl Iterator<Item = &'static Setting> {
    TOPICS.iter().copied().flatten()
}

/// Stores a value, or says what was expected instead.
type Read = fn(&mut Settings, &str) -> Result<(), String>;
/// The value, as `Read` would take it back.
type Show = fn(&Settings) -> String;

pub(super) struct Setting {
    pub name: &'static str,
    /// Another name that Redis knows it by.
    pub alias: Option<&'static str>,
    /// What `--help` shows for the value.
    pub usage: &'static str,
    /// `None` for a Redis setting that has one possible value here.
    pub summary: Option<&'static str>,
    /// Whether its value is several words.
    pub is_several: bool,
    pub is_live: bool,
    pub is_secret: bool,
    read: Read,
    pub show: Show,
}

impl Setting {
    const fn new(name: &'static str, read: Read, show: Show) -> Self {
        Self {
            name,
            alias: None,
            usage: "VALUE",
            summary: None,
            is_several: false,
            is_live: false,
            is_secret: false,
            read,
            show,
        }
    }

    /// A `usage` that ends with `...` takes several words.
    const fn help(self, usage: &'static str, summary: &'static str) -> Self {
        let is_several = matches!(usage.as_bytes(), [.., b'.', b'.', b'.']);
        Self { usage, summary: Some(summary), is_several, ..self }
    }

    const fn several(self) -> Self {
        Self { is_several: true, ..self }
    }

    /// `CONFIG SET` may change it. No setting that names a path to write to is live.
    const fn live(self) -> Self {
        Self { is_live: true, ..self }
    }

    /// Its value appears in no message.
    const fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.alias)
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.names().any(|it| name.eq_ignore_ascii_case(it))
    }

    /// Reads a value from `CONFIG SET`. Any setting may be given the value that it has.
    pub fn change(&self, settings: &mut Settings, text: &str) -> Result<(), String> {
        let state = |settings: &Settings| ((self.show)(settings), settings.ignored.len());
        let before = state(settings);
        let outcome = (self.read)(settings, text);
        if self.is_live || (outcome.is_ok() && state(settings) == before) {
            return outcome;
        }
        Err("can't set immutable config".into())
    }

    /// Reads a value from the config file or the command line.
    pub fn apply(&self, settings: &mut Settings, values: &[&str]) -> Result<(), String> {
        let (name, text) = (self.name, values.join(" "));
        let outcome = match values.len() {
            0 => return Err(format!("{name} needs a value")),
            2.. if values[1].starts_with('#') && !self.is_several => {
                Err("a comment must have a line to itself".into())
            }
            2.. if !self.is_several => Err("expected one value".into()),
            _ => (self.read)(settings, &text),
        };
        outcome.map_err(|cause| match self.is_secret {
            true => format!("invalid {name}: {cause}"),
            false => format!("invalid {name} '{text}': {cause}"),
        })
    }
}
