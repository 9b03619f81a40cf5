//! How each server is configured, and what Linux reports about a process.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::fs::{Advice, fadvise};

use crate::client::Client;
use crate::options::Options;
use crate::process::Server;

const NO_ARCHIVE: &str = "--rocksdb.wal_ttl_seconds 0 --rocksdb.wal_size_limit_mb 0";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Cinnabar,
    Kvrocks,
    Redis,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Cinnabar, Self::Kvrocks, Self::Redis];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cinnabar => "Cinnabar",
            Self::Kvrocks => "Kvrocks",
            Self::Redis => "Redis",
        }
    }

    /// Starts the server on an empty directory, with that much memory.
    pub fn start(self, options: &Options, megabytes: u64) -> Server {
        self.start_with(options, &self.settings(megabytes, options.always))
    }

    /// Kvrocks feeds replicas from its log's archive, so that has the size of Cinnabar's backlog.
    pub fn start_for_replication(self, options: &Options) -> Server {
        let archive = "--rocksdb.wal_ttl_seconds 3600 --rocksdb.wal_size_limit_mb 1024";
        let settings = self.settings(options.ample_megabytes(), false);
        self.start_with(options, &settings.replace(NO_ARCHIVE, archive))
    }

    pub fn start_with(self, options: &Options, settings: &str) -> Server {
        let mut arguments: Vec<_> = settings.split_whitespace().collect();
        arguments.extend(["--bind", "127.0.0.1"]);
        if self == Self::Redis {
            arguments.extend(["--save", ""]);
        }
        Server::started(self.program(options), &arguments)
    }

    fn program(self, options: &Options) -> &Path {
        match self {
            Self::Cinnabar => &options.cinnabar,
            Self::Kvrocks => Path::new("kvrocks"),
            Self::Redis => Path::new("redis-server"),
        }
    }

    pub fn settings(self, megabytes: u64, always: bool) -> String {
        let (policy, sync) = if always { ("always", "yes") } else { ("everysec", "no") };
        let budget = format!("--maxmemory {megabytes}mb --appendfsync {policy}");
        match self {
            Self::Cinnabar => budget + " --enable-debug-command yes",
            Self::Redis => budget + " --appendonly yes",
            // Write buffers are sized per column family; the cap on the log is what bounds their
            // sum. The log's archive serves only replicas, so it is off.
            Self::Kvrocks => format!(
                "--workers {cores} --rocksdb.compression lz4 --rocksdb.write_options.sync {sync}
                 --rocksdb.block_cache_size {half} --rocksdb.max_total_wal_size {half}
                 --rocksdb.write_buffer_size {buffer} --rocksdb.max_write_buffer_number 4
                 {NO_ARCHIVE}",
                cores = cores(),
                half = megabytes / 2,
                buffer = megabytes.div_ceil(16),
            ),
        }
    }
}

pub fn cores() -> usize {
    thread::available_parallelism().expect("the core count").get()
}

pub fn print_versions(options: &Options) {
    for kind in &options.servers {
        let program = kind.program(options);
        let output = Command::new(program).arg("--version").output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
        println!("{}", String::from_utf8_lossy(&output.stdout).trim());
    }
    println!("{} cores, data in {}", cores(), options.directory.display());
}

/// Cinnabar's count of write-backs. The other servers have none.
pub fn write_backs(server: &Server) -> Option<u64> {
    Client::connect(server.port).info("write_backs")?.parse().ok()
}

/// The most memory that the process has had resident, in megabytes.
pub fn peak_megabytes(server: &Server) -> f64 {
    number_after("VmHWM:", &process_file(server.pid(), "status")).expect("VmHWM") as f64 / 1024.0
}

/// The bytes that the process has had the disk read so far.
pub fn bytes_read(server: &Server) -> u64 {
    number_after("read_bytes:", &process_file(server.pid(), "io")).expect("read_bytes")
}

/// Bytes allocated under a directory.
pub fn disk_use(directory: &Path) -> u64 {
    let sizes = files(directory).into_iter().flat_map(fs::metadata);
    sizes.map(|metadata| metadata.blocks() * 512).sum()
}

/// Disk use once the server has nearly stopped working.
pub fn settled_disk_use(server: &Server) -> u64 {
    loop {
        let before = processor_time(server.pid());
        thread::sleep(Duration::from_secs(6));
        if processor_time(server.pid()) - before < Duration::from_millis(1200) {
            return disk_use(&server.directory());
        }
    }
}

/// Only for the files under a directory.
pub fn drop_page_cache(directory: &Path) {
    for file in files(directory).iter().flat_map(fs::File::open) {
        fadvise(file, 0, None, Advice::DontNeed).expect("drop the page cache");
    }
}

/// The server may delete any of them at any time.
fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// User and system time of all the process's threads so far.
pub fn processor_time(pid: u32) -> Duration {
    let stat = process_file(pid, "stat");
    let (_, after_name) = stat.rsplit_once(") ").expect("a process name");
    let times = after_name.split(' ').skip(11).take(2);
    let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().expect("ticks")).sum();
    Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32
}

fn process_file(pid: u32, name: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{name}")).expect("read /proc")
}

fn number_after(label: &str, text: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}
