//! The settings of Redis 6 to 8.8 that Cinnabar does not have, and what a file that has one gets.
//!
//! Most tune machinery that is not here. Those are passed over, and named in the log. One that
//! guards access or data stops the start, unless its value asks for nothing.

use std::path::Path;

use super::{Settings, declarations};

/// Separated by white space.
const WITHOUT_EFFECT: &str = "
    active-defrag-cycle-max active-defrag-cycle-min active-defrag-ignore-bytes
    active-defrag-max-scan-fields active-defrag-threshold-lower active-defrag-threshold-upper
    active-expire-effort activedefrag activerehashing dynamic-hz hz jemalloc-bg-thread disable-thp
    lazyfree-lazy-eviction lazyfree-lazy-expire lazyfree-lazy-server-del lazyfree-lazy-user-del
    lazyfree-lazy-user-flush lfu-decay-time lfu-log-factor maxmemory-clients
    maxmemory-eviction-tenacity maxmemory-samples tracking-table-max-keys key-memory-histograms
    lookahead io-threads-do-reads max-new-connections-per-cycle max-new-tls-connections-per-cycle
    vset-force-single-threaded-execution busy-reply-threshold lua-time-limit lua-replicate-commands
    hash-max-zipmap-entries hash-max-zipmap-value list-max-ziplist-entries list-max-ziplist-value

    always-show-logo crash-log-enabled crash-memcheck-enabled hide-user-data-from-log
    ignore-warnings locale-collate oom-score-adj oom-score-adj-values pidfile proc-title-template
    set-proc-title supervised syslog-enabled syslog-facility syslog-ident shutdown-on-sigint
    shutdown-on-sigterm shutdown-timeout tcp-backlog bind-source-addr gopher-enabled
    aof-rewrite-cpulist aof_rewrite_cpulist bgsave-cpulist bgsave_cpulist bio-cpulist bio_cpulist
    server-cpulist server_cpulist enable-module-command enable-protected-configs

    aof-load-corrupt-tail-max-size aof-load-truncated aof-rewrite-incremental-fsync
    aof-timestamp-enabled aof-use-rdb-preamble auto-aof-rewrite-min-size auto-aof-rewrite-percentage
    no-appendfsync-on-rewrite rdb-del-sync-files rdb-save-incremental-fsync rdbchecksum
    rdbcompression sanitize-dump-payload stop-writes-on-bgsave-error

    propagation-error-behavior repl-disable-tcp-nodelay repl-diskless-load repl-diskless-sync
    repl-diskless-sync-delay repl-diskless-sync-max-replicas repl-ping-replica-period
    repl-ping-slave-period replica-full-sync-buffer-limit replica-ignore-disk-write-errors
    replica-ignore-maxmemory replica-lazy-flush

    slave-ignore-maxmemory slave-lazy-flush

    cluster-allow-pubsubshard-when-down cluster-allow-reads-when-down
    cluster-allow-replica-migration cluster-announce-bus-port cluster-announce-hostname
    cluster-announce-human-nodename cluster-compatibility-sample-ratio cluster-config-file
    cluster-link-sendbuf-limit cluster-migration-barrier cluster-node-timeout cluster-port
    cluster-preferred-endpoint-type cluster-replica-no-failover cluster-replica-validity-factor
    cluster-require-full-coverage cluster-slave-no-failover cluster-slave-validity-factor
    cluster-slot-migration-handoff-max-lag-bytes cluster-slot-migration-write-pause-timeout
    cluster-slot-stats-enabled

    tls-client-key-file-pass tls-cluster tls-dh-params-file tls-session-cache-size
    tls-session-cache-timeout";

/// These say where Redis keeps its data, so they help to find it.
const DATA_FILES: [&str; 3] = ["dbfilename", "appendfilename", "appenddirname"];

/// Names, the values that ask for nothing, and why any other cannot be passed over.
const GUARDS: &[(&str, &[&str], &str)] = &[
    ("rename-command", &[], "the command would keep its name; deny it with an ACL rule instead"),
    ("sentinel", &[], "Cinnabar cannot be a Sentinel"),
    ("loadmodule", &[], "modules cannot be loaded; Bloom filters and CL.THROTTLE are built in"),
    ("socket-mark-id", &["0"], "sockets are not marked, so firewall rules would not match"),
];

fn guards() -> impl Iterator<Item = (&'static str, &'static [&'static str], &'static str)> {
    GUARDS.iter().flat_map(|&(names, idle, why)| names.split(' ').map(move |it| (it, idle, why)))
}

fn names() -> impl Iterator<Item = &'static str> {
    WITHOUT_EFFECT.split_whitespace().chain(DATA_FILES).chain(guards().map(|guard| guard.0))
}

/// The name in its usual spelling, if it is one of these settings.
pub(super) fn find(name: &str) -> Option<&'static str> {
    names().find(|it| name.eq_ignore_ascii_case(it))
}

pub(super) fn is_secret(name: &str) -> bool {
    find(name).is_some_and(|name| name.ends_with("-pass"))
}

/// The error for a name that is no one's setting.
pub(super) fn unknown(name: &str) -> String {
    let (known, typed) = (declarations::all().flat_map(|it| it.names()), name.to_lowercase());
    let distances = known.chain(names()).map(|it| (strsim::osa_distance(it, &typed), it));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((..=2, nearest)) => format!("unknown setting '{name}' (did you mean {nearest}?)"),
        _ => format!("unknown setting '{name}' (see --help)"),
    }
}

impl Settings {
    pub(super) fn pass_over(&mut self, name: &'static str, values: &[&str]) -> Result<(), String> {
        let text = values.join(" ");
        if let Some((_, idle, why)) = guards().find(|guard| guard.0 == name)
            && !idle.iter().any(|it| text.eq_ignore_ascii_case(it))
        {
            return Err(format!("{name} cannot be honoured: {why}"));
        } else if values.is_empty() {
            return Err(format!("{name} needs a value"));
        } else if DATA_FILES.contains(&name) && !text.is_empty() {
            self.redis_files.push(text);
        }
        self.ignored.push(name);
        Ok(())
    }

    /// The settings that were given and mean nothing here, each once.
    pub fn without_effect(&self) -> Vec<&'static str> {
        let mut names = self.ignored.clone();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Fails if `dir` has Redis's data. Starting empty beside it would look like its loss.
    pub fn check_for_redis_data(&self) -> Result<(), String> {
        let usual = ["dump.rdb", "appendonly.aof", "appendonlydir"];
        let names = self.redis_files.iter().map(String::as_str).chain(usual);
        let found = names.map(|name| self.dir.join(name)).find(|path| path.exists());
        found.as_deref().map(Path::display).map_or(Ok(()), |path| {
            Err(format!(
                "{path} is Redis's data, which the server does not load. Save it with Redis as an \
                 RDB file and run 'cinnabar import FILE' with these settings, or choose another dir"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_one_meaning() {
        let mut all: Vec<_> =
            declarations::all().flat_map(|it| it.names()).chain(names()).collect();
        all.sort_unstable();
        let repeated: Vec<_> = all.array_windows().filter(|[a, b]| a == b).collect();
        assert!(repeated.is_empty(), "{repeated:?}");
    }
}
