//! What the operating system has charged to this process.

use std::sync::OnceLock;
use std::time::Duration;

/// Set by the program, which chooses the allocator.
pub static ALLOCATOR: OnceLock<Allocator> = OnceLock::new();

pub struct Allocator {
    /// Gives free pages back to the system now.
    pub purge: fn(),
    /// The allocator's account of itself.
    pub report: fn() -> String,
}

/// The unit of `ru_maxrss`.
const PEAK_UNIT: u64 = if cfg!(target_vendor = "apple") { 1 } else { 1024 };

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
    pub user_time: Duration,
    pub system_time: Duration,
}

impl Usage {
    pub fn measure() -> Self {
        let mut usage = libc::rusage::default();
        // SAFETY: the pointer is to a whole `rusage`, and is not kept after the call.
        unsafe { libc::getrusage(libc::RUSAGE_SELF, &raw mut usage) };
        let resident_bytes = resident_size().unwrap_or_default() as u64;
        Self {
            resident_bytes,
            peak_resident_bytes: resident_bytes.max(usage.ru_maxrss as u64 * PEAK_UNIT),
            user_time: duration(usage.ru_utime),
            system_time: duration(usage.ru_stime),
        }
    }
}

/// Gives the allocator's free pages back to the system now.
pub fn purge() {
    ALLOCATOR.get().inspect(|allocator| (allocator.purge)());
}

/// How many threads can run at once.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// The bytes of this process that are in RAM, where the system tells.
pub fn resident_size() -> Option<usize> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(statm.split(' ').nth(1)?.parse::<usize>().ok()? * rustix::param::page_size())
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}
