//! TLS: its settings and files made into rustls's configuration, and the handshake.
//!
//! An error is a message for the operator, which names the setting and never quotes a key.

mod link;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

pub(super) use link::for_replication;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::crypto::ring::{self, cipher_suite as suite};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{
    Error, RootCertStore, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion,
};
use tokio_rustls::server::TlsStream;
use x509_cert::der::Decode;

use crate::settings::{ClientCertificates, PemFile, Tls};

/// By OpenSSL's names, which Redis's settings use.
const SUITES_OF_1_3: [(&str, &SupportedCipherSuite); 3] = [
    ("TLS_AES_256_GCM_SHA384", &suite::TLS13_AES_256_GCM_SHA384),
    ("TLS_AES_128_GCM_SHA256", &suite::TLS13_AES_128_GCM_SHA256),
    ("TLS_CHACHA20_POLY1305_SHA256", &suite::TLS13_CHACHA20_POLY1305_SHA256),
];
const SUITES_OF_1_2: [(&str, &SupportedCipherSuite); 6] = [
    ("ECDHE-ECDSA-AES256-GCM-SHA384", &suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-ECDSA-AES128-GCM-SHA256", &suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", &suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-RSA-AES256-GCM-SHA384", &suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-RSA-AES128-GCM-SHA256", &suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-RSA-CHACHA20-POLY1305", &suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
];

pub(super) struct Acceptor {
    acceptor: TlsAcceptor,
    patience: Duration,
    names_user: bool,
}

impl Acceptor {
    /// `None` if there is no TLS port.
    pub fn load(settings: &Tls) -> Result<Option<Arc<Self>>, String> {
        if settings.port == 0 {
            return Ok(None);
        }
        let acceptor = Arc::new(configuration(settings)?).into();
        let patience = Duration::from_secs(settings.handshake_timeout.into());
        Ok(Some(Arc::new(Self { acceptor, patience, names_user: settings.names_user })))
    }

    /// Returns the user that the client's certificate names too, if certificates are to name one.
    pub async fn accept(
        &self,
        socket: TcpStream,
    ) -> io::Result<(TlsStream<TcpStream>, Option<Vec<u8>>)> {
        let stream = tokio::time::timeout(self.patience, self.acceptor.accept(socket)).await??;
        let chain = stream.get_ref().1.peer_certificates().filter(|_| self.names_user);
        let name = chain.and_then(|chain| common_name(chain.first()?));
        Ok((stream, name))
    }
}

fn common_name(certificate: &CertificateDer) -> Option<Vec<u8>> {
    let certificate = x509_cert::Certificate::from_der(certificate).ok()?;
    let name = certificate.tbs_certificate().subject().common_name().ok()??;
    Some(name.value().as_bytes().into())
}

fn algorithms(
    settings: &Tls,
) -> Result<(Arc<CryptoProvider>, Vec<&'static SupportedProtocolVersion>), String> {
    let suites = [
        pick("tls-ciphersuites", &settings.ciphersuites, &SUITES_OF_1_3)?,
        pick("tls-ciphers", &settings.ciphers, &SUITES_OF_1_2)?,
    ];
    let cipher_suites = suites.into_iter().flatten().copied().collect();
    #[expect(
        deprecated,
        reason = "ring is light to build, and lacks only post-quantum key exchange"
    )]
    let provider = Arc::new(CryptoProvider { cipher_suites, ..ring::default_provider() });
    let versions = [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)];
    Ok((provider, pick("tls-protocols", &settings.protocols, &versions)?))
}

fn configuration(settings: &Tls) -> Result<ServerConfig, String> {
    let (provider, versions) = algorithms(settings)?;
    let certificate = required("tls-cert-file", &settings.cert_file)?;
    let key = required("tls-key-file", &settings.key_file)?;
    let (chain, private_key) = (certificate.certificates()?, key.private_key()?);
    let mut configuration = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)
        .map_err(|error| format!("tls-protocols: {error}"))?
        .with_client_cert_verifier(verifier(settings, provider)?)
        .with_single_cert(chain, private_key)
        .map_err(|error| match error {
            Error::InconsistentKeys(_) => {
                format!("{key} is not the key of the first certificate in {certificate}")
            }
            Error::InvalidCertificate(_) => {
                format!("{certificate} holds no usable X.509 v3 certificate: {error}")
            }
            _ => format!("{key} holds no usable key: {error}"),
        })?;
    configuration.ignore_client_order = settings.prefer_server_ciphers;
    if !settings.session_caching {
        configuration.session_storage = Arc::new(NoServerSessionStorage {});
        configuration.send_tls13_tickets = 0;
    }
    Ok(configuration)
}

/// What a list names, in its order. An empty one names everything.
fn pick<T: Copy>(setting: &str, list: &str, known: &[(&str, T)]) -> Result<Vec<T>, String> {
    if list.trim().is_empty() {
        return Ok(known.iter().map(|&(_, value)| value).collect());
    }
    let find = |name: &str| {
        let found = known.iter().find(|(each, _)| name.eq_ignore_ascii_case(each));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = known.iter().map(|&(name, _)| name).collect();
            format!("invalid {setting}: '{name}' is not one of {}", names.join(", "))
        })
    };
    list.split([':', ' ']).filter(|name| !name.is_empty()).map(find).collect()
}

fn verifier(
    settings: &Tls,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, String> {
    if settings.client_certificates == ClientCertificates::Unwanted {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let authorities = authorities(settings)?;
    if authorities.is_empty() {
        return Err(
            "tls-auth-clients needs an authority: set tls-ca-cert-file, or tls-ca-cert-dir \
            after `openssl rehash`, or else tls-auth-clients no"
                .into(),
        );
    }
    let mut builder = WebPkiClientVerifier::builder_with_provider(authorities.into(), provider);
    if settings.client_certificates == ClientCertificates::Optional {
        builder = builder.allow_unauthenticated();
    }
    builder.build().map_err(|error| format!("tls-auth-clients: {error}"))
}

fn authorities(settings: &Tls) -> Result<RootCertStore, String> {
    let mut authorities = RootCertStore::empty();
    if let Some(path) = &settings.ca_cert_file {
        PemFile::read("tls-ca-cert-file", path)?.add_to(&mut authorities)?;
    }
    if let Some(directory) = &settings.ca_cert_dir {
        let unreadable =
            |error| format!("cannot read tls-ca-cert-dir {}: {error}", directory.display());
        for entry in fs::read_dir(directory).map_err(unreadable)? {
            let path = entry.map_err(unreadable)?.path();
            if is_hashed_name(&path) {
                PemFile::read("tls-ca-cert-dir", &path)?.add_to(&mut authorities)?;
            }
        }
    }
    Ok(authorities)
}

/// Such as `5ed36f99.0`. Redis trusts no other file in the directory, so neither may we.
fn is_hashed_name(path: &Path) -> bool {
    let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    parts.is_some_and(|(hash, number)| {
        hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok() && number.parse::<u8>().is_ok()
    })
}

fn required<'a>(setting: &'static str, path: &'a Option<PathBuf>) -> Result<PemFile<'a>, String> {
    PemFile::read(setting, path.as_ref().ok_or_else(|| format!("tls-port needs {setting}"))?)
}
