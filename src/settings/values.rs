//! The spellings of settings' values. An error says what was expected instead.

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use super::{Address, Peer};

pub(super) const YES_OR_NO: &[(&str, bool)] = &[("yes", true), ("no", false)];
const UNITS: [(&str, usize); 8] = [
    ("", 1),
    ("b", 1),
    ("k", 1000),
    ("kb", 1 << 10),
    ("m", 1_000_000),
    ("mb", 1 << 20),
    ("g", 1_000_000_000),
    ("gb", 1 << 30),
];

/// A number of bytes, with one of Redis's units or none.
pub(super) fn size(text: &str) -> Result<usize, String> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = choice(&text[digits.len()..], &UNITS).ok();
    let bytes = unit.and_then(|unit| unit.checked_mul(digits.parse().ok()?));
    bytes.ok_or_else(|| "expected a whole number of bytes, kb, mb or gb, such as 256mb".into())
}

pub(super) fn number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, String>
where
    T: FromStr + PartialOrd + Display,
{
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
}

pub(super) fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| text.eq_ignore_ascii_case(name));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("expected one of {}", names.join(", "))
    })
}

pub(super) fn name_of<T: PartialEq>(value: T, choices: &[(&str, T)]) -> String {
    choices.iter().filter(|(_, each)| *each == value).map(|&(name, _)| name).collect()
}

pub(super) fn require(condition: bool, reason: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(reason.into()) }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ip = match text.strip_prefix('-').unwrap_or(text) {
            "*" => Ipv4Addr::UNSPECIFIED.into(),
            "::*" => Ipv6Addr::UNSPECIFIED.into(),
            host if host.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
            host => host.parse().map_err(|_| format!("'{host}' is not an IP address"))?,
        };
        Ok(Self { ip, optional: text.starts_with('-') })
    }
}

impl Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", if self.optional { "-" } else { "" }, self.ip)
    }
}

/// An empty path is none.
pub(super) fn optional_path(text: &str, path: &mut Option<PathBuf>) -> Result<(), String> {
    *path = (!text.is_empty()).then(|| text.into());
    Ok(())
}

pub(super) fn show_path(path: &Option<PathBuf>) -> String {
    path.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
}

pub(super) fn keep(text: &str, value: &mut String) -> Result<(), String> {
    text.clone_into(value);
    Ok(())
}

/// An empty host is none.
pub(super) fn host(text: &str, value: &mut String) -> Result<(), String> {
    require(text.is_empty() || Peer::is_host(text.as_bytes()), "expected a host")?;
    keep(text, value)
}
