//! Black-box tests of the server binary. They need no other server.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod backups;
mod bad_input;
mod blocking;
mod check;
mod concurrency;
mod configuration;
mod connections;
mod crash;
#[cfg(target_os = "linux")]
mod disk_faults;
mod docs;
mod expiry;
mod field_expiry;
mod fixture;
mod large_data;
mod layering;
mod lifecycle;
mod maxdisk;
mod messaging;
mod model;
mod monitoring;
mod operating;
mod panics;
#[cfg(target_os = "linux")]
mod power_loss;
mod random_picks;
mod replication;
mod scripting;
mod special_types;
mod tls;
mod transactions;
mod transcripts;
mod writers;

/// Random letters and digits, which LZ4 cannot shrink and zstd only by a quarter.
fn noise(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphanumeric()).collect()
}
