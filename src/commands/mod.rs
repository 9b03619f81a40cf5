//! The commands: one module a family, each command declared once, beside its handler.
//!
//! A handler reads its arguments, calls a type and writes a reply. It never commits or touches
//! a socket. It may be undone and run again (see [`Error::Retry`](crate::error::Error::Retry)),
//! so it changes the client or the server only after its last use of the transaction.

mod account;
mod acl;
mod args;
mod bitmap;
mod blocking;
mod bloom;
mod call;
mod catalog;
mod client;
mod cluster;
mod command;
mod config;
mod connection;
mod control;
mod cost;
mod deadline;
mod debug;
mod flags;
mod geo;
mod hash;
mod help;
mod hyperloglog;
mod info;
mod key_spec;
mod key_use;
mod keys;
mod latency;
mod list;
mod lolwut;
mod members;
mod memory;
mod notify;
mod observe;
mod pubsub;
mod redaction;
mod replication;
mod room;
mod scan_options;
mod scripting;
mod server;
mod set;
mod slowlog;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod table;
mod throttle;
mod tracking;
mod transaction;
mod upkeep;

pub use acl::record as record_denial;
pub use args::Args;
pub use call::Call;
pub use catalog::{acl_catalog, reference};
pub use cluster::route;
pub use command::Command;
pub use cost::Cost;
pub use key_use::KeyUse;
pub use pubsub::check_subscribed_mode;
pub use replication::check_bars;
pub use room::{NO_ROOM, needs_room};
pub use scripting::{LIBRARIES_KEY, add_library, kill_from_outside, load_libraries};
pub use table::lookup;
pub use transaction::{enqueue, refuse};

use crate::scripting::REDIS_VERSION;
use crate::settings::Class;
use table::Family;

/// Every family: its group in `COMMAND DOCS`, its ACL category and its commands.
const FAMILIES: &[Family] = &[
    Family::new("generic", Some("keyspace"), keys::basic::COMMANDS),
    Family::new("generic", Some("keyspace"), keys::dump::COMMANDS),
    Family::new("generic", Some("keyspace"), keys::expire::COMMANDS),
    Family::new("generic", Some("keyspace"), keys::listing::COMMANDS),
    Family::new("generic", Some("keyspace"), keys::migrate::COMMANDS),
    Family::new("generic", Some("keyspace"), keys::transfer::COMMANDS),
    Family::new("generic", Some("keyspace"), keys::object::OBJECT),
    Family::new("generic", None, sort::COMMANDS),
    Family::new("generic", Some("connection"), replication::wait::COMMANDS),
    Family::new("server", Some("keyspace"), keys::database::COMMANDS),
    Family::new("string", Some("string"), string::bounded_counter::COMMANDS),
    Family::new("string", Some("string"), string::counter::COMMANDS),
    Family::new("string", Some("string"), string::get::COMMANDS),
    Family::new("string", Some("string"), string::lcs::COMMANDS),
    Family::new("string", Some("string"), string::range::COMMANDS),
    Family::new("string", Some("string"), string::set::COMMANDS),
    Family::new("bitmap", Some("bitmap"), bitmap::COMMANDS),
    Family::new("hyperloglog", Some("hyperloglog"), hyperloglog::COMMANDS),
    Family::new("geo", Some("geo"), geo::COMMANDS),
    Family::new("geo", Some("geo"), geo::search::COMMANDS),
    Family::new("module", Some("bloom"), bloom::COMMANDS),
    Family::new("module", None, throttle::COMMANDS),
    Family::new("connection", Some("connection"), connection::COMMANDS),
    Family::new("cluster", None, cluster::COMMANDS),
    Family::new("transactions", Some("transaction"), transaction::COMMANDS),
    Family::new("scripting", Some("scripting"), scripting::SCRIPTS),
    Family::new("scripting", Some("scripting"), scripting::FUNCTIONS),
    Family::new("pubsub", None, pubsub::COMMANDS),
    Family::new("hash", Some("hash"), hash::COMMANDS),
    Family::new("hash", Some("hash"), hash::expire::COMMANDS),
    Family::new("list", Some("list"), list::COMMANDS),
    Family::new("server", Some("connection"), catalog::COMMANDS),
    Family::new("server", None, server::COMMANDS),
    Family::new("server", None, upkeep::COMMANDS),
    Family::new("server", None, replication::HANDSHAKE),
    Family::new("server", None, replication::ROLES),
    Family::new("set", Some("set"), set::COMMANDS),
    Family::new("stream", Some("stream"), stream::COMMANDS),
    Family::new("sorted-set", Some("sortedset"), sorted_set::add::COMMANDS),
    Family::new("sorted-set", Some("sortedset"), sorted_set::algebra::COMMANDS),
    Family::new("sorted-set", Some("sortedset"), sorted_set::member::COMMANDS),
    Family::new("sorted-set", Some("sortedset"), sorted_set::pop::COMMANDS),
    Family::new("sorted-set", Some("sortedset"), sorted_set::range::COMMANDS),
];
