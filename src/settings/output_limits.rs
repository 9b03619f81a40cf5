//! The value of `client-output-buffer-limit`.

use std::fmt::{self, Display};
use std::time::Duration;

use super::values::{number, size};

/// How far a client may fall behind, in bytes. Zero is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BufferLimit {
    pub hard: usize,
    /// It may stay above this for `patience`.
    pub soft: usize,
    pub patience: Duration,
}

impl BufferLimit {
    pub const NONE: Self = Self { hard: 0, soft: 0, patience: Duration::ZERO };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: BufferLimit,
    /// Replicas read the log from the disk, so they have no buffer and any limit holds.
    replica: BufferLimit,
    pub subscriber: BufferLimit,
}

impl Default for OutputLimits {
    fn default() -> Self {
        let limit = |hard, soft| BufferLimit { hard, soft, patience: Duration::from_secs(60) };
        let (replica, subscriber) = (limit(256 << 20, 64 << 20), limit(32 << 20, 8 << 20));
        Self { normal: BufferLimit::NONE, replica, subscriber }
    }
}

impl OutputLimits {
    /// Reads groups of a class, two sizes and a number of seconds.
    pub(super) fn read(&mut self, text: &str) -> Result<(), String> {
        let words: Vec<_> = text.split_whitespace().collect();
        let (groups @ [_, ..], []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_str() {
                "normal" => &mut self.normal,
                "replica" | "slave" => &mut self.replica,
                "pubsub" => &mut self.subscriber,
                _ => {
                    return Err(
                        "Invalid client class specified in buffer limit configuration.".into()
                    );
                }
            };
            let patience = Duration::from_secs(number(seconds, 0..=u32::MAX)?.into());
            *limit = BufferLimit { hard: size(hard)?, soft: size(soft)?, patience };
        }
        Ok(())
    }
}

impl Display for BufferLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {} {}", self.hard, self.soft, self.patience.as_secs())
    }
}

impl Display for OutputLimits {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { normal, replica, subscriber } = self;
        write!(formatter, "normal {normal} slave {replica} pubsub {subscriber}")
    }
}
