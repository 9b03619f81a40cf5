//! The commands of replication, and what a server's role forbids.

mod bars;
mod handshake;
mod info;
mod role;
pub(super) mod wait;

pub use bars::check_bars;
pub(super) use bars::{check_scripted, is_declared_write};
pub(super) use handshake::COMMANDS as HANDSHAKE;
pub(super) use info::{section, syncs};
pub(super) use role::COMMANDS as ROLES;
