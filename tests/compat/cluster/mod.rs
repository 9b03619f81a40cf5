//! Cluster mode, with a real etcd.

mod clients;
mod failover;
mod moves;
mod protocol;
mod set_up;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::support::cluster::Cluster;
use crate::support::program;

/// A cluster of so many nodes, made with these options of `cluster create`.
fn created(nodes: usize, options: &str) -> Cluster {
    let mut cluster = Cluster::new(program(), "--maxmemory 64mb");
    cluster.add(nodes);
    cluster.admin(&format!("create {options}"));
    cluster
}

/// Repeats `step` on another thread for as long as `work` takes.
fn meanwhile<T>(mut step: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    struct Raise<'a>(&'a AtomicBool);
    impl Drop for Raise<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _raise = Raise(&is_over);
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                step();
            }
        });
        work()
    })
}
