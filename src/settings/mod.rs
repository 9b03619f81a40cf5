//! The server's settings.
//!
//! Each is declared once, in `declarations.rs`. The config file, `--name value`, `--help` and
//! `CONFIG` all derive from that. A later value replaces an earlier one, and the command line
//! comes after the file.

mod cluster;
mod command_line;
mod declarations;
mod events;
mod file;
mod foreign;
mod output_limits;
mod pem;
mod replace;
mod replication;
mod rewrite;
#[cfg(test)]
mod tests;
mod tls;
mod values;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};

pub use cluster::Cluster;
pub use command_line::{Invocation, from_command_line};
use declarations::Setting;
pub use events::{Class, Events};
pub use output_limits::{BufferLimit, OutputLimits};
pub use pem::PemFile;
pub use replace::replace_file;
pub use replication::{Peer, Replication};
pub use rewrite::UserLines;
use sysinfo::{Pid, Process, ProcessesToUpdate, System};
pub use tls::{ClientCertificates, Tls};
use tracing::level_filters::LevelFilter;

use crate::clock::Clock;
use crate::keyspace::{Fsync, Options, Policy, Thresholds};

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    // Network
    /// Never empty.
    pub bind: Vec<Address>,
    /// Zero is none.
    pub port: u16,
    pub unixsocket: Option<PathBuf>,
    /// Zero leaves the mode to the umask.
    pub unixsocketperm: u32,
    pub tls: Tls,
    pub io_threads: usize,
    pub maxclients: usize,
    /// These two are in seconds, and zero is never.
    pub timeout: u32,
    pub tcp_keepalive: u32,
    pub output_limits: OutputLimits,
    pub client_query_buffer_limit: usize,

    // Access
    /// Empty is none.
    pub requirepass: String,
    pub protected_mode: bool,
    /// The words after `user` in each such line.
    pub users: Vec<Vec<String>>,
    pub aclfile: Option<PathBuf>,
    pub new_users_have_all_channels: bool,
    pub acllog_max_len: usize,
    pub enable_debug_command: bool,

    // Disk
    pub dir: PathBuf,
    pub appendfsync: Fsync,
    pub backup_dir: Option<PathBuf>,
    pub backups_kept: usize,
    /// In bytes. Zero is no limit.
    pub maxdisk: u64,
    pub eviction: Policy,

    // Data
    /// The budget of the whole process, in bytes. Never zero.
    pub maxmemory: usize,
    pub packed_max_bytes: usize,
    pub keyspace_events: Events,
    pub thresholds: Thresholds,
    /// Redis's thresholds that have no counterpart.
    remembered: [u32; 4],

    pub replication: Replication,
    pub cluster: Cluster,

    // Monitoring
    pub loglevel: LevelFilter,
    pub logfile: Option<PathBuf>,
    pub slowlog: SlowlogSettings,
    /// In milliseconds. Zero is off.
    pub latency_threshold: u64,
    pub latency_tracking: bool,
    pub percentiles: Vec<f64>,
    /// Zero is off.
    pub metrics_port: u16,
    pub metrics_bind: IpAddr,

    /// The file that the others were read from.
    pub config_file: Option<PathBuf>,
    /// The settings that were given and mean nothing here.
    ignored: Vec<&'static str>,
    /// The names that a `redis.conf` gives to Redis's data.
    redis_files: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SlowlogSettings {
    /// In microseconds. Below zero is off.
    pub slower_than: i64,
    pub most_entries: usize,
    pub most_words: usize,
    pub longest_word: usize,
}

/// An address to listen on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub ip: IpAddr,
    /// The server starts without it if the machine has no such address.
    pub optional: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            bind: vec![
                Address { ip: Ipv4Addr::LOCALHOST.into(), optional: false },
                Address { ip: Ipv6Addr::LOCALHOST.into(), optional: true },
            ],
            port: 6379,
            unixsocket: None,
            unixsocketperm: 0,
            tls: Tls::default(),
            io_threads: (crate::process::cores() / 2).max(1),
            maxclients: 10_000,
            timeout: 0,
            tcp_keepalive: 300,
            output_limits: OutputLimits::default(),
            client_query_buffer_limit: crate::resp::MAX_REQUEST_BYTES,

            requirepass: String::new(),
            protected_mode: true,
            users: Vec::new(),
            aclfile: None,
            new_users_have_all_channels: false,
            acllog_max_len: 128,
            enable_debug_command: false,

            dir: "./cinnabar-data".into(),
            appendfsync: Fsync::EverySecond,
            backup_dir: None,
            backups_kept: 7,
            maxdisk: 0,
            eviction: Policy::NoEviction,

            maxmemory: default_maxmemory(),
            packed_max_bytes: 8192,
            keyspace_events: Events::default(),
            thresholds: Thresholds::default(),
            remembered: declarations::REMEMBERED,

            replication: Replication::default(),
            cluster: Cluster::default(),

            loglevel: LevelFilter::INFO,
            logfile: None,
            slowlog: SlowlogSettings {
                slower_than: 10_000,
                most_entries: 128,
                most_words: 32,
                longest_word: 128,
            },
            latency_threshold: 0,
            latency_tracking: true,
            percentiles: vec![50.0, 99.0, 99.9],
            metrics_port: 0,
            metrics_bind: Ipv4Addr::LOCALHOST.into(),

            config_file: None,
            ignored: Vec::new(),
            redis_files: Vec::new(),
        }
    }
}

impl Settings {
    /// For reading a copy of a server's data.
    pub fn for_copy(directory: &Path, maxmemory: usize) -> Self {
        Self {
            dir: directory.into(),
            maxmemory,
            io_threads: 1,
            appendfsync: Fsync::No,
            ..Self::default()
        }
    }

    pub fn keyspace_options(&self) -> Options {
        Options {
            memory: self.maxmemory,
            fsync: self.appendfsync,
            packed_limit: self.packed_max_bytes,
            clock: Clock::System,
            // A node writes nothing until it knows its role.
            is_replica: self.replication.primary.is_some() || self.cluster.is_enabled(),
        }
    }

    /// Every setting's name and value, as `CONFIG GET` shows them.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, String)> {
        declarations::all().flat_map(|it| it.names().map(|name| (name, (it.show)(self))))
    }

    /// Whether this is the name of a setting, Cinnabar's or Redis's.
    pub fn has(name: &str) -> bool {
        find(name).is_some() || foreign::find(name).is_some()
    }

    /// Whether the value of this setting must be kept out of logs.
    pub fn is_secret(name: &[u8]) -> bool {
        let name = String::from_utf8_lossy(name);
        find(&name).map_or_else(|| foreign::is_secret(&name), |setting| setting.is_secret)
    }

    /// Changes a setting of a running server. After an error, discard `self`.
    pub fn change(&mut self, name: &str, text: &str) -> Result<(), String> {
        find(name).ok_or("Cinnabar has no counterpart of this setting")?.change(self, text)
    }

    /// Takes a setting from the command line, or from a file that is included this deeply.
    fn set(&mut self, name: &str, values: &[&str], depth: usize) -> Result<(), String> {
        match (find(name), foreign::find(name)) {
            (Some(setting), _) => setting.apply(self, values),
            (None, Some(name)) => self.pass_over(name, values),
            _ if name.eq_ignore_ascii_case("include") => self.include(values, depth),
            // It is no setting: each line adds to the others, and `CONFIG` does not show it.
            _ if name.eq_ignore_ascii_case("user") => {
                self.users.push(values.iter().map(ToString::to_string).collect());
                Ok(())
            }
            _ => Err(foreign::unknown(name)),
        }
    }

    /// Notes that the setting has no effect, if it was given a value other than its only one.
    fn ignore_if(&mut self, differs: bool, name: &'static str) {
        self.ignored.extend(differs.then_some(name));
    }
}

fn find(name: &str) -> Option<&'static Setting> {
    declarations::all().find(|setting| setting.is_called(name))
}

const LEAST_MAXMEMORY: usize = 1 << 20;
/// The machine's memory, where the system does not tell.
const ASSUMED_MEMORY: u64 = 1 << 30;

fn default_maxmemory() -> usize {
    let quarter = usable_memory().unwrap_or(ASSUMED_MEMORY) / 4;
    usize::try_from(quarter).unwrap_or(usize::MAX).max(LEAST_MAXMEMORY)
}

/// The machine's memory, or the limit on this process's control group if that is less.
fn usable_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, Pid::from_u32(std::process::id()));
    system.refresh_memory();
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    let limits = system.process(pid).and_then(Process::cgroup_limits);
    Some(limits.map_or(system.total_memory(), |limits| limits.total_memory))
        .filter(|&bytes| bytes > 0)
}
