//! Sockets, threads, start and shutdown.
//!
//! The main thread accepts connections and deals them out to event threads. An event thread
//! serves many connections and never waits for the disk: a batch that must goes to one of that
//! thread's workers.

mod admission;
mod connection;
mod event_thread;
mod feeding;
mod listener;
mod monitoring;
mod stream;
mod supervisor;
mod tls;
mod upkeep;

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::{self, Node};
use crate::error::Error;
use crate::keyspace::{Background, Keyspace, Policy};
use crate::replication::{self, Steward};
use crate::settings::Settings;
use crate::state::Server;
use crate::state::acl::Acl;
use crate::{commands, dispatch, logging, panics};
use event_thread::EventThread;
use listener::Listeners;
use tls::Acceptor;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

/// Serves until a signal or `SHUTDOWN`. An error is a message for the operator.
pub fn run(settings: Settings) -> Result<(), String> {
    logging::start(settings.loglevel, settings.logfile.as_deref())?;
    let tls = Acceptor::load(&settings.tls)?;
    let link_tls = tls::for_replication(&settings.tls)?;
    review(&settings)?;
    let membership = cluster::prepare(&settings)?;
    let (mut server, mut background) = open(settings)?;
    let join = |(store, address)| Node::join(&mut server, store, address, link_tls.clone());
    let node = membership.map(join).transpose()?;
    resume(&server, &mut background)?;
    let unusable = |error| unusable(&server.settings, error);
    let mut alarms = dispatch::Alarms::new(server.clone());
    background.repeat("alarms", move |_| alarms.attend()).map_err(unusable)?;
    upkeep::start(&server, &mut background).map_err(unusable)?;
    let mut steward = Steward::new(server.clone(), link_tls);
    background.repeat("steward", move |_| steward.attend()).map_err(unusable)?;
    let sampled = server.clone();
    let sample = move |_: &_| {
        std::thread::park_timeout(SAMPLE_INTERVAL);
        sampled.stats.sample();
        Ok(())
    };
    background.repeat("rates", sample).map_err(unusable)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime
        .and_then(|runtime| runtime.block_on(serve(&server, tls, node)))
        .map_err(|error| error.to_string())?;
    replication::await_threads(&server);
    let backed_up = server.backups.finish();
    background.stop().map_err(|error| format!("stopped with writes still in the log: {error}"))?;
    tracing::info!("stopped");
    backed_up.map_err(|error| error.to_string().replacen("ERR ", "the data is safe, but ", 1))
}

/// Speaks up where a `redis.conf` would not do what it did for Redis.
fn review(settings: &Settings) -> Result<(), String> {
    if let names @ [_, ..] = &settings.without_effect()[..] {
        tracing::warn!("these settings have no effect in Cinnabar: {}", names.join(" "));
    }
    if settings.maxdisk == 0 && settings.eviction != Policy::NoEviction {
        tracing::warn!("maxmemory-policy evicts nothing until maxdisk is set");
    }
    if Keyspace::exists(&settings.dir) { Ok(()) } else { settings.check_for_redis_data() }
}

/// Opens the data directory. Nothing runs in the background yet.
pub fn open(settings: Settings) -> Result<(Arc<Server>, Background), String> {
    panics::install_hook();
    admission::raise_file_limit(settings.maxclients);
    let acl = Acl::new(&settings, commands::acl_catalog())?;
    let opened = Keyspace::open(&settings.dir, settings.keyspace_options());
    let (keyspace, background) = opened.map_err(|error| unusable(&settings, error))?;
    Ok((Arc::new(Server::new(settings, keyspace, acl)), background))
}

/// Starts the background work, and finishes what the last run left undone.
pub fn resume(server: &Arc<Server>, background: &mut Background) -> Result<(), String> {
    server.follow_sweeper();
    (background.start())
        .and_then(|()| dispatch::finish_intents(server))
        .and_then(|()| dispatch::load_libraries(server))
        .map_err(|error| unusable(&server.settings, error))
}

fn unusable(settings: &Settings, error: Error) -> String {
    format!("cannot use the data directory {}: {error}", settings.dir.display())
}

async fn serve(
    server: &Arc<Server>,
    tls: Option<Arc<Acceptor>>,
    node: Option<Arc<Node>>,
) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut listeners = Listeners::bind(&server.settings, tls)?;
    let monitoring = monitoring::start(server)?;
    let threads = (0..server.settings.io_threads).map(|_| EventThread::start(server.clone()));
    let threads = threads.collect::<io::Result<Vec<_>>>()?;
    tracing::info!(
        "Cinnabar {} is ready to accept connections on {listeners}, with its data in {}",
        env!("CARGO_PKG_VERSION"),
        server.settings.dir.display()
    );
    node.as_ref().map(Node::start).transpose()?;
    supervisor::announce_ready();
    for thread in threads.iter().cycle() {
        tokio::select! {
            arrival = listeners.accept() => thread.adopt(arrival),
            _ = hangup.recv() => listeners.renew_certificates(&server.settings),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = server.shutdown_requested() => break,
        }
    }
    tracing::info!("shutting down");
    // Scripts that are still running must hear of a signal too.
    server.request_shutdown();
    drop(listeners);
    if let Err(error) = replication::wind_down(server) {
        tracing::warn!("cannot give replicas the last writes: {error}");
    }
    EventThread::stop_all(threads);
    monitoring.map(JoinHandle::join);
    Ok(())
}
