//! Reaching etcd, and being reached by the rest of a cluster.

use ureq::http::Uri;

use super::Setting;
use crate::settings::Settings;
use crate::settings::values::{
    YES_OR_NO, choice, host, keep, name_of, number, optional_path, require, show_path,
};

pub(super) const SETTINGS: &[Setting] = &[
    Setting::new("cluster-etcd", read_urls, |settings| settings.cluster.etcd.join(","))
        .help("URL[,URL]", "The etcd that makes this server a node of a cluster")
        .secret(),
    Setting::new("cluster-enabled", read_switch, |Settings { cluster, .. }| {
        name_of(cluster.is_wanted || cluster.is_enabled(), YES_OR_NO)
    })
    .help("yes|no", "Not needed: yes demands cluster-etcd, and no takes an earlier one back"),
    Setting::new(
        "cluster-etcd-prefix",
        |settings, text| keep(text.trim_end_matches('/'), &mut settings.cluster.prefix),
        |settings| settings.cluster.prefix.clone(),
    )
    .help("TEXT", "What the cluster's keys start with, so that clusters can share an etcd"),
    Setting::new(
        "cluster-etcd-user",
        |settings, text| keep(text, &mut settings.cluster.user),
        |settings| settings.cluster.user.clone(),
    )
    .help("NAME", "The user to sign in to etcd as")
    .secret(),
    Setting::new(
        "cluster-etcd-password",
        |settings, text| keep(text, &mut settings.cluster.password),
        |settings| settings.cluster.password.clone(),
    )
    .help("PASSWORD", "That user's password")
    .secret(),
    Setting::new(
        "cluster-etcd-ca-cert-file",
        |settings, text| optional_path(text, &mut settings.cluster.ca_cert_file),
        |settings| show_path(&settings.cluster.ca_cert_file),
    )
    .help("PATH", "The authorities that vouch for an etcd at an https URL"),
    Setting::new(
        "cluster-etcd-cert-file",
        |settings, text| optional_path(text, &mut settings.cluster.cert_file),
        |settings| show_path(&settings.cluster.cert_file),
    )
    .help("PATH", "The certificate to show etcd"),
    Setting::new(
        "cluster-etcd-key-file",
        |settings, text| optional_path(text, &mut settings.cluster.key_file),
        |settings| show_path(&settings.cluster.key_file),
    )
    .help("PATH", "That certificate's private key"),
    Setting::new(
        "cluster-announce-ip",
        |settings, text| host(text, &mut settings.cluster.announced_host),
        |settings| settings.cluster.announced_host.clone(),
    )
    .help("HOST", "Where clients and nodes reach this node, if not at the first address of bind"),
    Setting::new(
        "cluster-announce-port",
        |settings, text| number(text, 0..=u16::MAX).map(|it| settings.cluster.announced_port = it),
        |settings| settings.cluster.announced_port.to_string(),
    )
    .help("NUMBER", "The same for its port; 0 is the one that it listens on"),
    Setting::new(
        "cluster-announce-tls-port",
        |settings, text| {
            number(text, 0..=u16::MAX).map(|it| settings.cluster.announced_tls_port = it)
        },
        |settings| settings.cluster.announced_tls_port.to_string(),
    )
    .help("NUMBER", "The same for its TLS port"),
];

/// The setting counts as a secret, so that a URL with a password in it is not quoted.
fn read_urls(settings: &mut Settings, text: &str) -> Result<(), String> {
    let read = |url: &str| {
        require(!url.contains('@'), "a password belongs in cluster-etcd-password")?;
        let uri = url.to_lowercase().parse::<Uri>().ok().filter(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.path_and_query().is_none_or(|it| it == "/")
        });
        let uri =
            uri.ok_or("expected URLs such as http://10.0.0.5:2379, with commas between them")?;
        Ok(uri.to_string().trim_end_matches('/').to_owned())
    };
    let urls = text.split(',').map(str::trim).filter(|url| !url.is_empty());
    settings.cluster.etcd = urls.map(read).collect::<Result<_, String>>()?;
    Ok(())
}

fn read_switch(Settings { cluster, .. }: &mut Settings, text: &str) -> Result<(), String> {
    cluster.is_wanted = choice(text, YES_OR_NO)?;
    cluster.etcd.retain(|_| cluster.is_wanted);
    Ok(())
}
