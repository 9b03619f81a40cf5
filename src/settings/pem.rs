//! A file of certificates or keys that a setting names. No error quotes a key.

use std::path::Path;
use std::{fmt, fs};

use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub struct PemFile<'a> {
    setting: &'static str,
    path: &'a Path,
    pub text: String,
}

impl<'a> PemFile<'a> {
    pub fn read(setting: &'static str, path: &'a Path) -> Result<Self, String> {
        let bytes = fs::read(path);
        let bytes =
            bytes.map_err(|error| format!("cannot read {setting} {}: {error}", path.display()))?;
        Ok(Self { setting, path, text: encoding_rs::UTF_8.decode(&bytes).0.into() })
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        match CertificateDer::pem_slice_iter(self.text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(all) if all.is_empty() => Err(format!("{self} holds no certificate in PEM form")),
            outcome => outcome.map_err(|_| self.damaged()),
        }
    }

    pub fn private_key(&self) -> Result<PrivateKeyDer<'static>, String> {
        PrivateKeyDer::from_pem_slice(self.text.as_bytes()).map_err(|error| match error {
            _ if self.text.contains("ENCRYPTED") => {
                format!("{self} is encrypted: decrypt it with `openssl pkey`")
            }
            pem::Error::NoItemsFound => format!("{self} holds no private key in PEM form"),
            _ => self.damaged(),
        })
    }

    pub fn add_to(&self, authorities: &mut RootCertStore) -> Result<(), String> {
        let outcome = self.certificates()?.into_iter().try_for_each(|it| authorities.add(it));
        outcome.map_err(|error| format!("{self} holds an unusable certificate: {error}"))
    }

    fn damaged(&self) -> String {
        format!("{self} is damaged: a PEM section is cut short or is not Base64")
    }
}

impl fmt::Display for PemFile<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.setting, self.path.display())
    }
}
