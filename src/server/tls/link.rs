//! TLS as a replica speaks it to its primary.

use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::{PemFile, algorithms, authorities};
use crate::replication;
use crate::settings::Tls;

/// `None` unless `tls-replication` is on. A fault in the files is found now.
pub fn for_replication(settings: &Tls) -> Result<Option<replication::Tls>, String> {
    if !settings.replication {
        return Ok(None);
    }
    configuration(settings)?;
    let settings = settings.clone();
    Ok(Some(Arc::new(move || configuration(&settings))))
}

fn configuration(settings: &Tls) -> Result<ClientConfig, String> {
    let ((provider, versions), authorities) = (algorithms(settings)?, authorities(settings)?);
    (!authorities.is_empty()).ok_or("tls-replication needs tls-ca-cert-file or tls-ca-cert-dir")?;
    let verifier = Verifier { authorities, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .map_err(|error| format!("tls-protocols: {error}"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let (names, paths) = match settings.client_cert_file {
        Some(_) => (
            ["tls-client-cert-file", "tls-client-key-file"],
            [&settings.client_cert_file, &settings.client_key_file],
        ),
        None => (["tls-cert-file", "tls-key-file"], [&settings.cert_file, &settings.key_file]),
    };
    let (certificate, key) = match paths {
        [None, _] => return Ok(builder.with_no_client_auth()),
        [Some(_), None] => return Err(format!("{} needs {}", names[0], names[1])),
        [Some(certificate), Some(key)] => {
            (PemFile::read(names[0], certificate)?, PemFile::read(names[1], key)?)
        }
    };
    let outcome = builder.with_client_auth_cert(certificate.certificates()?, key.private_key()?);
    outcome.map_err(|error| format!("{certificate} and {key} cannot be used: {error}"))
}

/// As in Redis, any certificate from the authorities will do, whatever host it names: Sentinel
/// points replicas at bare addresses.
#[derive(Debug)]
struct Verifier {
    authorities: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let own = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(
            &own,
            &self.authorities,
            chain,
            now,
            self.algorithms.all,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
