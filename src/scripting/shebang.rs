//! The first line of a script or a library, such as `#!lua flags=no-writes`.

use crate::error::{Error, Result};
use crate::resp::OwnedRequest;

const NAMES: [&str; 5] =
    ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

/// What a script or a function declares of itself, a bit to each of [`NAMES`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Flags(u8);

impl Flags {
    pub(super) fn with(self, name: &[u8]) -> Option<Self> {
        let bit = NAMES.iter().position(|known| known.as_bytes() == name)?;
        Some(Self(self.0 | 1 << bit))
    }

    pub fn forbids_writes(self) -> bool {
        self.0 & 1 != 0
    }

    /// Whether it is refused while writes that grow data are.
    pub fn needs_room(self) -> bool {
        self.0 & 0b11 == 0
    }

    pub fn allows_stale(self) -> bool {
        self.0 & 0b100 != 0
    }

    pub fn forbids_cluster(self) -> bool {
        self.0 & 0b1000 != 0
    }

    pub fn allows_many_slots(self) -> bool {
        self.0 & 0b1_0000 != 0
    }

    pub fn names(self) -> Vec<&'static str> {
        (0..).zip(NAMES).filter(|(bit, _)| self.0 >> bit & 1 != 0).map(|(_, name)| name).collect()
    }
}

/// The source without a shebang. Its line break stays, so that lines keep their numbers.
pub(super) fn body(source: &[u8]) -> &[u8] {
    let end = source.starts_with(b"#!").then(|| memchr::memchr(b'\n', source)).flatten();
    &source[end.unwrap_or(0)..]
}

fn words(source: &[u8]) -> Option<OwnedRequest> {
    OwnedRequest::from_line(&source[..memchr::memchr(b'\n', source)?])
}

fn complaint(before: &str, word: &[u8]) -> Error {
    Error::reply([before.as_bytes(), word].concat())
}

/// A script's flags, if it has a shebang.
pub fn script_flags(source: &[u8]) -> Result<Option<Flags>> {
    if !source.starts_with(b"#!") {
        return Ok(None);
    } else if !source.contains(&b'\n') {
        return Err(Error::fixed("ERR Invalid script shebang"));
    }
    let words = words(source).ok_or(Error::fixed("ERR Invalid engine in script shebang"))?;
    let (words, mut flags) = (words.request(), Flags::default());
    if let Some(engine) = words.get(0).filter(|&engine| engine != b"#!lua") {
        return Err(complaint("ERR Unexpected engine in script shebang: ", engine));
    }
    for word in words.skip(1).iter() {
        let unknown = || complaint("ERR Unknown lua shebang option: ", word);
        let names = word.strip_prefix(b"flags=").ok_or_else(unknown)?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            let unknown = || complaint("ERR Unexpected flag in script shebang: ", name);
            flags = flags.with(name).ok_or_else(unknown)?;
        }
    }
    Ok(Some(flags))
}

pub(super) fn library_name(code: &[u8]) -> Result<String> {
    if !code.starts_with(b"#!") {
        return Err(Error::fixed("ERR Missing library metadata"));
    }
    let words = words(code).ok_or(Error::fixed("ERR Invalid library metadata"))?;
    let (words, mut name) = (words.request(), None);
    for word in words.skip(1).iter() {
        let named = word.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let (_, value) =
            named.ok_or_else(|| complaint("ERR Invalid metadata value given: ", word))?;
        if name.replace(value).is_some() {
            let text = "ERR Invalid metadata value, name argument was given multiple times";
            return Err(Error::fixed(text));
        }
    }
    let name = name.ok_or(Error::fixed("ERR Library name was not given"))?;
    let name = valid_name(name).map_err(Error::fixed)?;
    match words.get(0).and_then(|word| word.get(2..)).unwrap_or_default() {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok(name),
        engine => Err(Error::reply([b"ERR Engine '", engine, b"' not found"].concat())),
    }
}

/// The name of a library or a function.
pub(super) fn valid_name(name: &[u8]) -> Result<String, &'static str> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("ERR Library names can only contain letters, numbers, or underscores(_) \
            and must be at least one character long");
    }
    Ok(String::from_utf8_lossy(name).into())
}
