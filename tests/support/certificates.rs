//! Certificates for TLS, made on the spot.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};

pub type Credentials = (rcgen::Certificate, KeyPair);

pub struct Authority(pub CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn issue(&self, name: &str) -> Credentials {
        self.sign(name, DnType::CommonName)
    }

    /// It has no common name, which etcd's gateway would refuse.
    pub fn issue_unnamed(&self, host: &str) -> Credentials {
        self.sign(host, DnType::OrganizationName)
    }

    fn sign(&self, name: &str, field: DnType) -> Credentials {
        let (mut parameters, key) =
            (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        parameters.distinguished_name = DistinguishedName::new();
        parameters.distinguished_name.push(field, name);
        (parameters.signed_by(&key, &self.0).unwrap(), key)
    }
}
