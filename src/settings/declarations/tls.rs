//! The TLS port.

use super::Setting;
use crate::settings::ClientCertificates::{self, Optional, Required, Unwanted};
use crate::settings::values::{
    YES_OR_NO, choice, keep, name_of, number, optional_path, require, show_path,
};

const CERTIFICATES: &[(&str, ClientCertificates)] =
    &[("yes", Required), ("no", Unwanted), ("optional", Optional)];
const USER_FIELDS: &[(&str, bool)] = &[("CN", true), ("off", false)];

pub(super) const SETTINGS: &[Setting] = &[
    Setting::new(
        "tls-port",
        |settings, text| number(text, 0..=u16::MAX).map(|it| settings.tls.port = it),
        |settings| settings.tls.port.to_string(),
    )
    .help("NUMBER", "TCP port for TLS; 0 is none"),
    Setting::new(
        "tls-cert-file",
        |settings, text| optional_path(text, &mut settings.tls.cert_file),
        |settings| show_path(&settings.tls.cert_file),
    )
    .help("PATH", "The server's certificate and its chain, in PEM"),
    Setting::new(
        "tls-key-file",
        |settings, text| optional_path(text, &mut settings.tls.key_file),
        |settings| show_path(&settings.tls.key_file),
    )
    .help("PATH", "The server's private key, in PEM"),
    Setting::new(
        "tls-ca-cert-file",
        |settings, text| optional_path(text, &mut settings.tls.ca_cert_file),
        |settings| show_path(&settings.tls.ca_cert_file),
    )
    .help("PATH", "The authorities that sign clients' certificates, in PEM"),
    Setting::new(
        "tls-ca-cert-dir",
        |settings, text| optional_path(text, &mut settings.tls.ca_cert_dir),
        |settings| show_path(&settings.tls.ca_cert_dir),
    )
    .help("PATH", "Directory of more such files"),
    Setting::new(
        "tls-auth-clients",
        |settings, text| choice(text, CERTIFICATES).map(|it| settings.tls.client_certificates = it),
        |settings| name_of(settings.tls.client_certificates, CERTIFICATES),
    )
    .help("yes|no|optional", "Whether a client must show a certificate"),
    Setting::new(
        "tls-auth-clients-user",
        |settings, text| choice(text, USER_FIELDS).map(|it| settings.tls.names_user = it),
        |settings| name_of(settings.tls.names_user, USER_FIELDS),
    )
    .help("CN|off", "Whether a certificate's common name signs its client in as that user"),
    Setting::new(
        "tls-replication",
        |settings, text| choice(text, YES_OR_NO).map(|it| settings.tls.replication = it),
        |settings| name_of(settings.tls.replication, YES_OR_NO),
    )
    .help("yes|no", "Whether a replica reaches its primary by TLS"),
    Setting::new(
        "tls-client-cert-file",
        |settings, text| optional_path(text, &mut settings.tls.client_cert_file),
        |settings| show_path(&settings.tls.client_cert_file),
    )
    .help("PATH", "The certificate that a replica shows, if not tls-cert-file"),
    Setting::new(
        "tls-client-key-file",
        |settings, text| optional_path(text, &mut settings.tls.client_key_file),
        |settings| show_path(&settings.tls.client_key_file),
    )
    .help("PATH", "Its private key"),
    Setting::new(
        "tls-protocols",
        |settings, text| keep(text, &mut settings.tls.protocols),
        |settings| settings.tls.protocols.clone(),
    )
    .help("VERSION...", "TLSv1.2, TLSv1.3 or, if empty, both"),
    Setting::new(
        "tls-ciphers",
        |settings, text| keep(text, &mut settings.tls.ciphers),
        |settings| settings.tls.ciphers.clone(),
    )
    .help("NAMES", "The cipher suites of TLS 1.2, joined by colons; empty is all"),
    Setting::new(
        "tls-ciphersuites",
        |settings, text| keep(text, &mut settings.tls.ciphersuites),
        |settings| settings.tls.ciphersuites.clone(),
    )
    .help("NAMES", "The cipher suites of TLS 1.3, joined by colons; empty is all"),
    Setting::new(
        "tls-prefer-server-ciphers",
        |settings, text| choice(text, YES_OR_NO).map(|it| settings.tls.prefer_server_ciphers = it),
        |settings| name_of(settings.tls.prefer_server_ciphers, YES_OR_NO),
    )
    .help("yes|no", "Whether the server's order of cipher suites decides"),
    Setting::new(
        "tls-session-caching",
        |settings, text| choice(text, YES_OR_NO).map(|it| settings.tls.session_caching = it),
        |settings| name_of(settings.tls.session_caching, YES_OR_NO),
    )
    .help("yes|no", "Whether clients may resume TLS sessions"),
    Setting::new(
        "tls-handshake-timeout",
        |settings, text| number(text, 1..=3600).map(|it| settings.tls.handshake_timeout = it),
        |settings| settings.tls.handshake_timeout.to_string(),
    )
    .help("SECONDS", "How long a handshake may take"),
    Setting::new(
        "tls-key-file-pass",
        |_, text| require(text.is_empty(), "the key must not be encrypted"),
        |_| String::new(),
    )
    .secret(),
];
