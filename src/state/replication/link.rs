//! A replica's link to its primary, as `INFO` and `ROLE` show it.

use std::time::Instant;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// It is about to try.
    #[default]
    Connect,
    Handshake,
    Sync,
    Connected,
    /// It met something that trying again would not cure.
    Stopped,
}

#[derive(Clone, Debug, Default)]
pub struct Link {
    pub stage: Stage,
    pub heard: Option<Instant>,
    /// When it was last connected, unless it is or has never been.
    pub lost: Option<Instant>,
    /// Why the last attempt ended. It has no control characters.
    pub error: Option<String>,
    /// The bytes of a full sync that have come, and how many there are if that is known.
    pub received: u64,
    pub total: Option<u64>,
    /// The last frame that a Cinnabar has said it has.
    pub newest_frame: Option<u64>,
    /// The offsets in a Redis's stream that are applied, and that have come.
    pub redis_offsets: Option<[u64; 2]>,
}
