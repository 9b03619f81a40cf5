//! etcd's API, through its JSON gateway, which needs no generated code.
//!
//! Bytes travel as base64 and 64-bit numbers as strings, and a field that is zero is left out.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_rustls::rustls::crypto::ring;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::encoding::keys::prefix_end;
use crate::settings::{self, PemFile};

/// For one endpoint. Two must fit within a lease.
const PATIENCE: Duration = Duration::from_secs(1);
const SIGN_IN: &str = "auth/authenticate";
/// etcd checks a password with bcrypt, which is slow on a busy machine.
const SIGN_IN_PATIENCE: Duration = Duration::from_secs(10);
/// A watch is made anew this often, since a lost connection looks like a quiet one.
const WATCH_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The request had no effect.
    #[error("etcd refuses: {0}")]
    Refused(String),
    /// It may have had one, or may yet.
    #[error("no answer from etcd at {0}")]
    Silent(String),
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.to_string()
    }
}

pub struct Entry {
    /// What follows the prefix that was asked for.
    pub name: String,
    pub value: Vec<u8>,
    pub revision: String,
    pub lease: String,
}

/// What a transaction requires of a key. One that is absent has the revision "0".
pub enum Guard<'a> {
    Revision(&'a str, &'a str),
    Lease(&'a str, &'a str),
}

pub struct Etcd {
    agent: Agent,
    urls: Vec<String>,
    /// The one that answered last.
    current: AtomicUsize,
    login: Option<Value>,
    token: Mutex<Option<String>>,
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn all_under(prefix: &str) -> Value {
    json!({"key": encode(prefix), "range_end": encode(prefix_end(prefix.as_bytes()))})
}

fn tls(settings: &settings::Cluster) -> Result<TlsConfig, String> {
    let certificates = |file: &PemFile| {
        let all = file.certificates()?;
        Ok::<Vec<_>, String>(all.iter().map(|it| Certificate::from_der(it).to_owned()).collect())
    };
    let authorities = match &settings.ca_cert_file {
        Some(path) => certificates(&PemFile::read("cluster-etcd-ca-cert-file", path)?)?,
        None if settings.etcd.iter().all(|url| url.starts_with("http:")) => Vec::new(),
        None => return Err("an https URL needs cluster-etcd-ca-cert-file".into()),
    };
    let own = match (&settings.cert_file, &settings.key_file) {
        (None, None) => None,
        (Some(chain), Some(key)) => {
            let chain = certificates(&PemFile::read("cluster-etcd-cert-file", chain)?)?;
            let file = PemFile::read("cluster-etcd-key-file", key)?;
            file.private_key()?;
            let key =
                PrivateKey::from_pem(file.text.as_bytes()).map_err(|it| format!("{file}: {it}"))?;
            Some(ClientCert::new_with_certs(&chain, key))
        }
        _ => return Err("cluster-etcd-cert-file and cluster-etcd-key-file go together".into()),
    };
    #[expect(deprecated, reason = "it is the provider of the server's own TLS")]
    let provider = Arc::new(ring::default_provider());
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&authorities))
        .client_cert(own)
        .build())
}

impl Etcd {
    pub fn new(settings: &settings::Cluster) -> Result<Self, String> {
        let login = match (&*settings.user, &*settings.password) {
            ("", "") => None,
            ("", _) => return Err("cluster-etcd-password needs cluster-etcd-user".into()),
            (name, password) => Some(json!({"name": name, "password": password})),
        };
        let config =
            Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent = config.tls_config(tls(settings)?).build().into();
        Ok(Self {
            agent,
            urls: settings.etcd.clone(),
            current: 0.into(),
            login,
            token: Mutex::default(),
        })
    }

    fn post(
        &self,
        url: &str,
        path: &str,
        body: &Value,
        token: Option<&str>,
    ) -> Result<Body, Fault> {
        let patience = match path {
            "watch" => WATCH_TIME,
            SIGN_IN => SIGN_IN_PATIENCE,
            _ => PATIENCE,
        };
        let request = self.agent.post(format!("{url}/v3/{path}"));
        let mut request = request.config().timeout_global(Some(patience)).build();
        if let Some(token) = token {
            request = request.header("Authorization", token);
        }
        let response =
            request.send(body.to_string()).map_err(|it| Fault::Silent(format!("{url} ({it})")))?;
        let (status, body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        let reply = parse(url, body).unwrap_or_default();
        let cause = reply["message"].as_str().map_or_else(|| status.to_string(), str::to_owned);
        // etcd says 408 or 5xx when it does not know what became of a request.
        Err(match status.as_u16() {
            408 | 499.. => Fault::Silent(format!("{url} ({cause})")),
            _ => Fault::Refused(cause),
        })
    }

    /// Signs in first if there is no token, or if the one there is may have expired.
    fn post_as_user(&self, url: &str, path: &str, body: &Value) -> Result<Body, Fault> {
        let Some(login) = &self.login else { return self.post(url, path, body, None) };
        let known = self.token.lock().clone();
        match known.map(|token| self.post(url, path, body, Some(&token))) {
            None | Some(Err(Fault::Refused(_))) => {}
            Some(outcome) => return outcome,
        }
        let reply = parse(url, self.post(url, SIGN_IN, login, None)?)?;
        *self.token.lock() = Some(text(&reply["token"]).into());
        self.post(url, path, body, Some(text(&reply["token"])))
    }

    /// Tries each endpoint until one answers.
    fn open<T>(
        &self,
        path: &str,
        body: &Value,
        read: impl Fn(&str, Body) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (first, mut silent) = (self.current.load(Ordering::Relaxed), Vec::new());
        for index in (first..self.urls.len()).chain(0..first) {
            let url = &self.urls[index];
            match self.post_as_user(url, path, body).and_then(|body| read(url, body)) {
                Err(Fault::Silent(cause)) => silent.push(cause),
                Err(Fault::Refused(cause)) if !silent.is_empty() => {
                    silent.push(format!("{url} ({cause})"))
                }
                outcome => {
                    if index != first {
                        self.current.store(index, Ordering::Relaxed);
                    }
                    return outcome;
                }
            }
        }
        Err(Fault::Silent(silent.join(", ")))
    }

    fn call(&self, path: &str, body: &Value) -> Result<Value, Fault> {
        self.open(path, body, parse)
    }

    /// The read is linearizable: it shows every change that was made before it began.
    pub fn list(&self, prefix: &str) -> Result<Vec<Entry>, Fault> {
        let decode = |value| BASE64_STANDARD.decode(text(value)).unwrap_or_default();
        let reply = self.call("kv/range", &all_under(prefix))?;
        let entries = reply["kvs"].as_array().into_iter().flatten().map(|entry| Entry {
            name: String::from_utf8_lossy(
                decode(&entry["key"]).get(prefix.len()..).unwrap_or_default(),
            )
            .into(),
            value: decode(&entry["value"]),
            revision: text(&entry["mod_revision"]).into(),
            lease: text(&entry["lease"]).into(),
        });
        Ok(entries.collect())
    }

    /// Returns false if a guard does not hold. That may be because another endpoint has done it.
    pub fn put(
        &self,
        key: &str,
        value: &[u8],
        lease: Option<&str>,
        guards: &[Guard],
    ) -> Result<bool, Fault> {
        let compare = guards.iter().map(|guard| match guard {
            Guard::Revision(key, it) => {
                json!({"key": encode(key), "target": "MOD", "mod_revision": it})
            }
            Guard::Lease(key, it) => json!({"key": encode(key), "target": "LEASE", "lease": it}),
        });
        let put =
            json!({"key": encode(key), "value": encode(value), "lease": lease.unwrap_or("0")});
        let body =
            json!({"compare": compare.collect::<Vec<_>>(), "success": [{"request_put": put}]});
        Ok(self.call("kv/txn", &body)?["succeeded"] == true)
    }

    pub fn grant(&self, lifetime: Duration) -> Result<String, Fault> {
        Ok(text(&self.call("lease/grant", &json!({"TTL": lifetime.as_secs()}))?["ID"]).into())
    }

    pub fn renew(&self, lease: &str) -> Result<(), Fault> {
        self.call("lease/keepalive", &json!({"ID": lease})).map(drop)
    }

    /// Calls `notify` when the watch is in place and after each change, for a few seconds.
    pub fn watch(&self, prefix: &str, notify: impl Fn()) -> Result<(), Fault> {
        self.open("watch", &json!({"create_request": all_under(prefix)}), |_, body| {
            BufReader::new(body.into_reader())
                .split(b'\n')
                .map_while(Result::ok)
                .for_each(|_| notify());
            Ok(())
        })
    }
}

fn parse(url: &str, mut body: Body) -> Result<Value, Fault> {
    let silent = |cause: &dyn std::fmt::Display| Fault::Silent(format!("{url} ({cause})"));
    let bytes = body.read_to_vec().map_err(|error| silent(&error))?;
    serde_json::from_slice(&bytes).map_err(|_| silent(&"the reply is not etcd's"))
}
