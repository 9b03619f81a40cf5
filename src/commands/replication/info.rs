//! What `INFO` says of replication. Sentinel reads it.

use std::time::Instant;

use crate::commands::info::Report;
use crate::settings::Peer;
use crate::state::{Replica, Server, Stage, Status};

const NO_ID: &str = "0000000000000000000000000000000000000000";

pub fn section(report: &mut Report, server: &Server) {
    let (status, position) = (server.replication.read(Status::clone), server.keyspace.position());
    match &status.settings.primary {
        None => report.field("role", "master"),
        Some(primary) => link(report, &status, primary, position.last),
    }
    report.field("connected_slaves", status.replicas.len());
    status.good_replicas().inspect(|count| report.field("min_slaves_good_slaves", count));
    for (index, Replica { address, acknowledged, heard, .. }) in status.replicas.iter().enumerate()
    {
        let (state, offset) = acknowledged.map_or(("send_bulk", 0), |[frame, _]| ("online", frame));
        let (Peer { host, port }, lag) = (address, heard.elapsed().as_secs());
        let facts = format!("ip={host},port={port},state={state},offset={offset},lag={lag}");
        report.field(&format!("slave{index}"), facts);
    }
    report.field(
        "master_failover_state",
        match (&status.failover, &status.settings.primary) {
            (None, _) => "no-failover",
            (Some(_), None) => "waiting-for-sync",
            (Some(_), Some(_)) => "failover-in-progress",
        },
    );
    let next = position.next_term.as_deref().map(|id| (id, position.last + 1));
    let mut terms =
        next.into_iter().chain(position.lineage.0.iter().rev().map(|it| (&*it.id, it.first)));
    let (newest, before) = (terms.next(), terms.next());
    report.field("master_replid", newest.map_or(NO_ID, |(id, _)| id));
    report.field("master_replid2", before.map_or(NO_ID, |(id, _)| id));
    report.field("master_repl_offset", position.last);
    report.field(
        "second_repl_offset",
        before.and(newest).map_or(-1, |(_, first)| first.cast_signed()),
    );
    let backlog = server.keyspace.has_backlog().then(|| server.keyspace.backlog());
    report.field("repl_backlog_active", u8::from(backlog.is_some()));
    report.field("repl_backlog_size", status.settings.backlog_bytes);
    report.field("repl_backlog_first_byte_offset", backlog.map_or(0, |(first, _)| first));
    report.field("repl_backlog_histlen", backlog.map_or(0, |(_, bytes)| bytes));
}

fn link(report: &mut Report, Status { link, settings, .. }: &Status, primary: &Peer, last: u64) {
    let seconds =
        |time: Option<Instant>| time.map_or(-1, |it| it.elapsed().as_secs().cast_signed());
    let is_up = link.stage == Stage::Connected;
    let [applied, read] = link.redis_offsets.unwrap_or([last; 2]);
    report.field("role", "slave");
    report.field("master_host", &primary.host);
    report.field("master_port", primary.port);
    report.field("master_link_status", if is_up { "up" } else { "down" });
    report.field("master_last_io_seconds_ago", seconds(link.heard.filter(|_| is_up)));
    report.field("master_sync_in_progress", u8::from(link.stage == Stage::Sync));
    report.field("slave_read_repl_offset", read);
    report.field("slave_repl_offset", applied);
    if link.stage == Stage::Sync {
        report.field("master_sync_total_bytes", link.total.map_or(-1, u64::cast_signed));
        report.field("master_sync_read_bytes", link.received);
        if let Some(total @ 1..) = link.total {
            report.field("master_sync_left_bytes", total.saturating_sub(link.received));
            report.field(
                "master_sync_perc",
                format!("{:.2}", 100.0 * link.received as f64 / total as f64),
            );
        }
        report.field("master_sync_last_io_seconds_ago", seconds(link.heard));
    }
    if is_up {
        report.field("slave_repl_lag", link.newest_frame.unwrap_or(read).saturating_sub(applied));
    } else {
        report.field("master_link_down_since_seconds", seconds(link.lost));
        report.field("master_link_stopped", u8::from(link.stage == Stage::Stopped));
        link.error.as_ref().inspect(|error| report.field("master_link_error", error));
    }
    report.field("slave_priority", settings.priority);
    report.field("slave_read_only", 1);
    report.field("replica_announced", u8::from(settings.is_announced));
}

pub fn syncs(report: &mut Report, server: &Server) {
    let names = ["sync_full", "sync_partial_ok", "sync_partial_err"];
    let counts = server.replication.read(|status| status.syncs);
    names.into_iter().zip(counts).for_each(|(name, count)| report.field(name, count));
}
