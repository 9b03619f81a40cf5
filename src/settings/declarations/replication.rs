//! Following a primary, and feeding replicas.

use super::Setting;
use crate::settings::values::{YES_OR_NO, choice, host, keep, name_of, number, require, size};
use crate::settings::{Peer, Settings};

const LARGEST: u32 = i32::MAX as u32;

pub(super) const SETTINGS: &[Setting] = &[
    Setting::new("replicaof", read_primary, |settings| {
        // In a cluster the map says whom to follow, so no config file may.
        let primary = settings.replication.primary.as_ref();
        primary
            .filter(|_| !settings.cluster.is_enabled())
            .map_or_default(|it| format!("{} {}", it.host, it.port))
    })
    .alias("slaveof")
    .help("HOST PORT", "The Cinnabar, Redis or Valkey to follow")
    .several(),
    Setting::new(
        "masteruser",
        |settings, text| keep(text, &mut settings.replication.user),
        |settings| settings.replication.user.clone(),
    )
    .help("NAME", "The user to sign in to the primary as")
    .live()
    .secret(),
    Setting::new(
        "masterauth",
        |settings, text| keep(text, &mut settings.replication.password),
        |settings| settings.replication.password.clone(),
    )
    .help("PASSWORD", "The password to sign in to the primary with")
    .live()
    .secret(),
    Setting::new(
        "replica-serve-stale-data",
        |settings, text| {
            choice(text, YES_OR_NO).map(|it| settings.replication.serves_stale_data = it)
        },
        |settings| name_of(settings.replication.serves_stale_data, YES_OR_NO),
    )
    .alias("slave-serve-stale-data")
    .help("yes|no", "Whether a replica answers reads while its link is down")
    .live(),
    Setting::new(
        "replica-read-only",
        |settings, text| {
            choice(text, YES_OR_NO).map(|it| settings.ignore_if(!it, "replica-read-only"))
        },
        |_| "yes".into(),
    )
    .alias("slave-read-only"),
    Setting::new(
        "replica-priority",
        |settings, text| number(text, 0..=LARGEST).map(|it| settings.replication.priority = it),
        |settings| settings.replication.priority.to_string(),
    )
    .alias("slave-priority")
    .help("NUMBER", "Sentinel promotes the replica with the lowest; 0 is never")
    .live(),
    Setting::new(
        "replica-announced",
        |settings, text| choice(text, YES_OR_NO).map(|it| settings.replication.is_announced = it),
        |settings| name_of(settings.replication.is_announced, YES_OR_NO),
    )
    .help("yes|no", "Whether Sentinel tells clients of this replica")
    .live(),
    Setting::new(
        "replica-announce-ip",
        |settings, text| host(text, &mut settings.replication.announced_host),
        |settings| settings.replication.announced_host.clone(),
    )
    .alias("slave-announce-ip")
    .help("HOST", "Where others reach this replica, if not where the primary sees it")
    .live(),
    Setting::new(
        "replica-announce-port",
        |settings, text| {
            number(text, 0..=u16::MAX).map(|it| settings.replication.announced_port = it)
        },
        |settings| settings.replication.announced_port.to_string(),
    )
    .alias("slave-announce-port")
    .help("NUMBER", "The same for its port; 0 is the one that it listens on")
    .live(),
    Setting::new(
        "repl-timeout",
        |settings, text| number(text, 2..=LARGEST).map(|it| settings.replication.timeout = it),
        |settings| settings.replication.timeout.to_string(),
    )
    .help("SECONDS", "The silence after which either side gives a link up")
    .live(),
    Setting::new(
        "repl-backlog-size",
        |settings, text| {
            settings.replication.backlog_bytes = size(text)? as u64;
            require(settings.replication.backlog_bytes > 0, "expected more than 0")
        },
        |settings| settings.replication.backlog_bytes.to_string(),
    )
    .help("SIZE", "How much log is kept on disk for replicas that fall behind")
    .live(),
    Setting::new(
        "repl-backlog-ttl",
        |settings, text| {
            number(text, 0..=LARGEST).map(|it| settings.replication.backlog_lifetime = it)
        },
        |settings| settings.replication.backlog_lifetime.to_string(),
    )
    .help("SECONDS", "How long a primary without replicas keeps that log; 0 is for ever")
    .live(),
    Setting::new(
        "min-replicas-to-write",
        |settings, text| {
            number(text, 0..=LARGEST).map(|it| settings.replication.least_replicas = it)
        },
        |settings| settings.replication.least_replicas.to_string(),
    )
    .alias("min-slaves-to-write")
    .help("NUMBER", "A primary refuses writes while it has fewer replicas")
    .live(),
    Setting::new(
        "min-replicas-max-lag",
        |settings, text| number(text, 0..=LARGEST).map(|it| settings.replication.most_lag = it),
        |settings| settings.replication.most_lag.to_string(),
    )
    .alias("min-slaves-max-lag")
    .help("SECONDS", "The silence after which a replica no longer counts; 0 lifts the rule")
    .live(),
];

fn read_primary(settings: &mut Settings, text: &str) -> Result<(), String> {
    settings.replication.primary = match text.split_once(' ') {
        _ if text.is_empty() || text.eq_ignore_ascii_case("no one") => None,
        Some((host, port)) if Peer::is_host(host.as_bytes()) => {
            Some(Peer { host: host.into(), port: number(port, 0..=u16::MAX)? })
        }
        _ => return Err("expected a host and a port, with a space between them".into()),
    };
    Ok(())
}
