//! `INFO`. A field that Redis also has keeps Redis's name and format, so that tools can read it.

mod figures;

use std::fmt::Display;
use std::path::Path;

use super::server::unix_time;
use super::{Call, REDIS_VERSION, replication};
use crate::encoding::metadata::Census;
use crate::error::Result;
use crate::process::Usage;
use crate::scripting::Scripts;
use crate::state::acl::Reason;
use crate::state::stats::Event;
use crate::state::{Connection, Scope, Server};

type Section = fn(&mut Report, &Server);

const SECTIONS: &[(&str, Section)] = &[
    ("Server", identity),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", statistics),
    ("Replication", replication::section),
    ("CPU", processor),
    ("Modules", |_, _| {}),
    ("Commandstats", figures::commands),
    ("Errorstats", figures::errors),
    ("Latencystats", figures::latencies),
    ("Storage", figures::storage),
    ("Cluster", |report, server| {
        report.field("cluster_enabled", u8::from(server.cluster.is_some()))
    }),
    ("Keyspace", databases),
];

/// Those that `INFO` leaves out unless it is asked for them.
const LONG_SECTIONS: [&str; 2] = ["Commandstats", "Latencystats"];

pub(super) fn info(call: &mut Call) -> Result<()> {
    call.client.publish(call.reply.protocol());
    let words = call.args.rest();
    let asks_for = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (all, usual) =
        (asks_for("all") || asks_for("everything"), words.is_empty() || asks_for("default"));
    let is_wanted = |title| all || asks_for(title) || (usual && !LONG_SECTIONS.contains(&title));
    let sections = SECTIONS.iter().filter(|(title, _)| is_wanted(title));
    let texts = sections.map(|(title, section)| {
        let mut report = Report(format!("# {title}\r\n"));
        section(&mut report, call.server);
        report.0
    });
    call.reply.verbatim(texts.collect::<Vec<_>>().join("\r\n"));
    Ok(())
}

/// The text of one section.
pub(super) struct Report(String);

impl Report {
    pub fn field(&mut self, name: &str, value: impl Display) {
        self.0 += &format!("{name}:{value}\r\n");
    }

    /// A number of bytes, then the same for people to read.
    fn size(&mut self, name: &str, bytes: u64) {
        self.field(name, bytes);
        self.field(&format!("{name}_human"), human_size(bytes));
    }
}

pub(super) fn human_size(bytes: u64) -> String {
    match bytes.checked_ilog(1024) {
        None | Some(0) => format!("{bytes}B"),
        Some(power) => {
            let unit = char::from(b"BKMGTPE"[power as usize]);
            format!("{:.2}{unit}", bytes as f64 / 1024u64.pow(power) as f64)
        }
    }
}

fn identity(report: &mut Report, server: &Server) {
    let (system, settings) = (rustix::system::uname(), &server.settings);
    let system = [system.sysname(), system.release(), system.machine()];
    let uptime = server.started.elapsed().as_secs();
    report.field("redis_version", REDIS_VERSION);
    report.field("server_name", env!("CARGO_PKG_NAME"));
    report.field("cinnabar_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", server.mode());
    report.field("os", system.map(|part| part.to_string_lossy()).join(" "));
    report.field("arch_bits", usize::BITS);
    report.field("process_id", std::process::id());
    report.field("run_id", &server.run_id);
    report.field("tcp_port", settings.port);
    report.field("server_time_usec", unix_time().as_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / (24 * 60 * 60));
    report.field("io_threads_active", u8::from(settings.io_threads > 1));
    report.field("executable", std::env::current_exe().unwrap_or_default().display());
    report.field("config_file", settings.config_file.as_deref().unwrap_or(Path::new("")).display());
}

fn clients(report: &mut Report, server: &Server) {
    let connections = server.clients.connections();
    let count = |holds: fn(&Connection) -> bool| connections.iter().filter(|it| holds(it)).count();
    report.field("connected_clients", connections.len());
    report.field("maxclients", server.current_settings().maxclients);
    report.field("blocked_clients", count(Connection::is_waiting));
    report.field("tracking_clients", server.trackers.counts().0);
    report.field("pubsub_clients", count(|it| it.activity().is_subscriber()));
    report.field("watching_clients", count(|it| it.activity().watched > 0));
}

/// `maxmemory` bounds the whole process, so the whole process is what counts as used.
fn memory(report: &mut Report, server: &Server) {
    let data = server.keyspace.statistics();
    let memory = server.memory(&data);
    let percent = |part, whole: u64| format!("{:.2}%", 100.0 * part as f64 / whole.max(1) as f64);
    report.size("used_memory", memory.resident);
    report.size("used_memory_rss", memory.resident);
    report.size("used_memory_peak", memory.peak);
    report.field("used_memory_dataset", data.hot_tier);
    report.field("used_memory_dataset_perc", percent(data.hot_tier, memory.resident));
    report.field("used_memory_overhead", memory.resident.saturating_sub(data.hot_tier));
    report.field("used_memory_peak_perc", percent(memory.resident, memory.peak));
    scripts(report, &server.scripts);
    report.size("maxmemory", memory.budget);
    report.field("maxmemory_policy", server.current_settings().eviction_name());
    report.size("hot_tier", data.hot_tier);
    report.size("hot_tier_limit", data.hot_tier_limit);
    report.size("hot_tier_dirty", data.dirty);
    report.size("rocksdb_memory", data.engine.block_cache + data.engine.memtables);
}

/// Scripts and functions share their interpreters, which count as the scripts'.
fn scripts(report: &mut Report, scripts: &Scripts) {
    let (interpreters, libraries) = (scripts.interpreter_bytes(), scripts.libraries.read().clone());
    let cache = scripts.cache.lock();
    report.size("used_memory_lua", interpreters as u64);
    report.field("used_memory_vm_eval", interpreters);
    report.field("used_memory_scripts_eval", cache.bytes);
    report.field("number_of_cached_scripts", cache.count());
    report.field("number_of_functions", libraries.function_count());
    report.field("number_of_libraries", libraries.iter().len());
    report.field("used_memory_vm_functions", 0);
    report.size("used_memory_vm_total", interpreters as u64);
    report.field("used_memory_functions", libraries.bytes);
    report.size("used_memory_scripts", (cache.bytes + libraries.bytes) as u64);
}

fn persistence(report: &mut Report, server: &Server) {
    let data = server.keyspace.statistics();
    // No client is accepted until recovery is over.
    report.field("loading", 0);
    backups(report, server);
    report.field("aof_enabled", 1);
    report.field("aof_rewrite_in_progress", 0);
    report.field("aof_last_write_status", if data.is_writable { "ok" } else { "err" });
    report.field("aof_current_size", data.log);
    report.field("write_backs", data.write_backs);
    report.size("rocksdb_disk", data.rocksdb_disk);
    report.size("used_disk", server.keyspace.disk_used());
    report.size("maxdisk", server.keyspace.quota.limit());
    report.field("compact_in_progress", u8::from(server.compactions.is_busy()));
}

fn backups(report: &mut Report, server: &Server) {
    let chore = &server.backups.chore;
    // In this order, a backup that is seen to be over is seen with its outcome.
    let (is_busy, progress, newest) = (chore.is_busy(), chore.progress(), server.backups.newest());
    let seconds = |time: Option<std::time::Duration>| time.map_or(-1, |it| it.as_secs() as i64);
    let has_failed = matches!(progress.last, Some((Err(_), _)));
    report.field("rdb_changes_since_last_save", server.keyspace.changes() - newest.changes);
    report.field("rdb_bgsave_in_progress", u8::from(is_busy));
    report.field("rdb_last_save_time", newest.time);
    report.field("rdb_last_bgsave_status", if has_failed { "err" } else { "ok" });
    report.field("rdb_last_bgsave_time_sec", seconds(progress.last.map(|(_, took)| took)));
    report.field("rdb_current_bgsave_time_sec", seconds(progress.started.map(|it| it.elapsed())));
    report.field("rdb_saves", progress.successes);
}

fn statistics(report: &mut Report, server: &Server) {
    let (totals, events, rates) = (server.totals(), server.stats.events(), server.stats.rates());
    let kilobytes = |event| format!("{:.2}", rates[event] / 1024.0);
    report.field("total_connections_received", totals.accepted);
    report.field("total_commands_processed", events[Event::Commands]);
    report.field("instantaneous_ops_per_sec", rates[Event::Commands].round());
    report.field("total_net_input_bytes", events[Event::InputBytes]);
    report.field("total_net_output_bytes", events[Event::OutputBytes]);
    report.field("instantaneous_input_kbps", kilobytes(Event::InputBytes));
    report.field("instantaneous_output_kbps", kilobytes(Event::OutputBytes));
    report.field("total_error_replies", events[Event::Errors]);
    report.field("rejected_connections", totals.rejected);
    replication::syncs(report, server);
    report.field("expired_keys", totals.expired);
    report.field("evicted_keys", totals.evicted);
    report.field("evicted_scripts", server.scripts.cache.lock().evicted);
    report.field("keyspace_hits", totals.hits);
    report.field("keyspace_misses", totals.misses);
    report.field("pubsub_channels", server.channels.count(Scope::Channel));
    report.field("pubsub_patterns", server.channels.count(Scope::Pattern));
    report.field("pubsubshard_channels", server.channels.count(Scope::Shard));
    report.field("tracking_total_keys", server.trackers.counts().1);
    Reason::ALL.into_iter().for_each(|(it, name)| report.field(name, server.acl.log.total(it)));
}

fn processor(report: &mut Report, _: &Server) {
    let usage = Usage::measure();
    report.field("used_cpu_sys", format!("{:.6}", usage.system_time.as_secs_f64()));
    report.field("used_cpu_user", format!("{:.6}", usage.user_time.as_secs_f64()));
}

fn databases(report: &mut Report, server: &Server) {
    for (index, census) in server.keyspace.census().into_iter().enumerate() {
        let Census { keys, expiring, alarmed } = census;
        if keys > 0 {
            // Parsers expect `avg_ttl`, and Redis too shows 0 when it has no estimate.
            let counts = format!("keys={keys},expires={expiring},avg_ttl=0,subexpiry={alarmed}");
            report.field(&format!("db{index}"), counts);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_in_redis() {
        let sizes = [0, 1023, 1024, 850_744, 25_273_532_416, u64::MAX].map(human_size);
        assert_eq!(sizes, ["0B", "1023B", "1.00K", "830.80K", "23.54G", "16.00E"]);
    }
}
