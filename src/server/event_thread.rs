//! A thread that serves its share of the connections, with its own pool of workers.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::mpsc;

use super::admission::Arrival;
use super::connection;
use crate::scripting::STACK_BYTES;
use crate::state::Server;

/// Enough to keep a solid-state disk's queue full.
const WORKERS: usize = 32;
/// At shutdown, the time that replies already made are given to leave.
const FAREWELL: Duration = Duration::from_millis(20);

pub(super) struct EventThread {
    arrivals: mpsc::UnboundedSender<Arrival>,
    thread: JoinHandle<()>,
}

impl EventThread {
    pub fn start(server: Arc<Server>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(WORKERS)
            .thread_name("worker")
            .thread_stack_size(STACK_BYTES)
            .build()?;
        let (arrivals, mut queue) = mpsc::unbounded_channel();
        let thread = std::thread::Builder::new().name("event".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn(move || {
            crate::courtesy::exempt();
            let serving = async {
                while let Some(arrival) = queue.recv().await {
                    tokio::spawn(connection::serve(server.clone(), arrival));
                }
                tokio::time::sleep(FAREWELL).await;
            };
            crate::panics::vital(|| runtime.block_on(serving));
            // Dropping the runtime closes its connections and waits for its workers.
        })?;
        Ok(Self { arrivals, thread })
    }

    pub fn adopt(&self, arrival: Arrival) {
        // The thread ends only when this sender is dropped.
        self.arrivals.send(arrival).ok();
    }

    /// Returns once no command is running.
    pub fn stop_all(threads: Vec<Self>) {
        let stopping: Vec<_> = threads.into_iter().map(|each| each.thread).collect();
        stopping.into_iter().for_each(|thread| drop(thread.join()));
    }
}
