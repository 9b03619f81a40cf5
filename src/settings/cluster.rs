//! The settings of cluster mode.

use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cluster {
    /// etcd's URLs, without a final slash. A server that has none stands alone.
    pub etcd: Vec<String>,
    /// `cluster-enabled yes` was given.
    pub is_wanted: bool,
    /// What the cluster's keys in etcd start with, without a final slash.
    pub prefix: String,
    /// These three are empty if they are not set.
    pub user: String,
    pub password: String,
    pub announced_host: String,
    pub ca_cert_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// Zero is the port that it listens on.
    pub announced_port: u16,
    pub announced_tls_port: u16,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            etcd: Vec::new(),
            is_wanted: false,
            prefix: "/cinnabar".into(),
            user: String::new(),
            password: String::new(),
            announced_host: String::new(),
            ca_cert_file: None,
            cert_file: None,
            key_file: None,
            announced_port: 0,
            announced_tls_port: 0,
        }
    }
}

impl Cluster {
    pub fn is_enabled(&self) -> bool {
        !self.etcd.is_empty()
    }
}
