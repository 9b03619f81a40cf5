//! The settings of replication.

use std::fmt::{self, Display};

/// A server that this one follows or feeds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub host: String,
    pub port: u16,
}

impl Peer {
    /// Whether this can be a host's name or address. It goes into `INFO`, whose marks it must lack.
    pub fn is_host(text: &[u8]) -> bool {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte);
        (1..256).contains(&text.len()) && text.iter().all(is_plain)
    }
}

impl Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Replication {
    pub primary: Option<Peer>,
    /// These three are empty if they are not set.
    pub user: String,
    pub password: String,
    pub announced_host: String,
    /// Zero is the port that it listens on.
    pub announced_port: u16,
    /// These two are only shown, for Sentinel.
    pub is_announced: bool,
    pub priority: u32,
    pub serves_stale_data: bool,
    pub backlog_bytes: u64,
    /// These three are in seconds.
    pub backlog_lifetime: u32,
    pub timeout: u32,
    pub most_lag: u32,
    pub least_replicas: u32,
}

impl Replication {
    /// The request that signs in to another server, if one is needed.
    pub fn sign_in(&self) -> Option<Vec<&str>> {
        let words =
            ["AUTH", &self.user, &self.password].into_iter().filter(|word| !word.is_empty());
        (!self.password.is_empty()).then(|| words.collect())
    }
}

impl Default for Replication {
    fn default() -> Self {
        Self {
            primary: None,
            user: String::new(),
            password: String::new(),
            announced_host: String::new(),
            announced_port: 0,
            is_announced: true,
            priority: 100,
            serves_stale_data: true,
            backlog_bytes: 1 << 30,
            backlog_lifetime: 3600,
            timeout: 60,
            most_lag: 10,
            least_replicas: 0,
        }
    }
}
