//! The server's side of the Redis protocol: requests in, RESP2 or RESP3 replies out.
//!
//! Nothing here touches a socket. A connection feeds its input buffer to a [`Parser`], and
//! sends what accumulates in its [`Reply`].

mod inline;
mod output;
mod parser;
mod reply;
mod request;
mod spill;

pub use output::Mark;
pub use parser::{MAX_BULK_BYTES, MAX_REQUEST_BYTES, Parser, ProtocolError};
pub use reply::{Open, Protocol, Reply};
pub use request::{OwnedRequest, Request, encode_request};
