//! The settings of the TLS port.

use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientCertificates {
    Required,
    /// One that is offered must be valid.
    Optional,
    Unwanted,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tls {
    /// Zero is none.
    pub port: u16,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub ca_cert_file: Option<PathBuf>,
    pub ca_cert_dir: Option<PathBuf>,
    /// A replica reaches its primary by TLS.
    pub replication: bool,
    /// What it shows the primary, if not the server's certificate.
    pub client_cert_file: Option<PathBuf>,
    pub client_key_file: Option<PathBuf>,
    pub client_certificates: ClientCertificates,
    /// A client's certificate signs it in as the user that its common name names.
    pub names_user: bool,
    /// These three are lists, as they were written. An empty one allows all that there are.
    pub protocols: String,
    pub ciphers: String,
    pub ciphersuites: String,
    pub prefer_server_ciphers: bool,
    pub session_caching: bool,
    /// In seconds.
    pub handshake_timeout: u32,
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            port: 0,
            cert_file: None,
            key_file: None,
            ca_cert_file: None,
            ca_cert_dir: None,
            replication: false,
            client_cert_file: None,
            client_key_file: None,
            client_certificates: ClientCertificates::Required,
            names_user: false,
            protocols: String::new(),
            ciphers: String::new(),
            ciphersuites: String::new(),
            prefer_server_ciphers: false,
            session_caching: true,
            handshake_timeout: 10,
        }
    }
}
