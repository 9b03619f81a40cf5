//! What the server knows besides its data: its settings, its clients and its statistics.
//!
//! Running a command writes nothing that other threads share. A client counts for itself and
//! publishes once per batch of commands, and totals are summed when someone asks.

pub mod acl;
mod backups;
mod channels;
mod chore;
mod client;
pub mod cluster;
mod endpoint;
mod hold;
mod interests;
mod limits;
mod mailbox;
mod memory;
mod migration;
mod monitors;
mod registry;
mod replication;
mod scripting;
mod server;
pub mod stats;
mod subscriptions;
mod tracking;
mod waiting;
mod watch;

pub use backups::Backups;
pub use channels::{Channels, Name, Scope};
pub use chore::Chore;
pub use client::{Client, Profile, Queue, ReplyMode};
pub use endpoint::Endpoint;
pub use hold::{Held, Hold};
use interests::Interests;
pub use limits::{Limits, Overrun};
pub use mailbox::{Mail, Mailbox};
pub use memory::Memory;
pub use migration::Migration;
pub use monitors::Monitors;
pub use registry::{Activity, Connection, Part, Registry, Totals};
pub use replication::{
    Bar, Demand, Failover, Handshake, Link, Replica, Replication, Stage, Status,
};
pub use scripting::{Scripting, Staged};
pub use server::Server;
pub use subscriptions::Subscriptions;
pub use tracking::{Trackers, Tracking, TrackingMode, TrackingOptions};
pub use waiting::{Block, Quorum, Unblock, Waiting, Wake};
pub use watch::Watch;
