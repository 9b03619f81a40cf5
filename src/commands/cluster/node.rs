//! What nodes ask of each other. Each reply is one line.
//!
//! The commands that bring slots name an attempt, and are refused unless that is the one in this
//! node's map. So nothing from an attempt that was given up can mix with a later one.

use std::time::{Duration, Instant};

use super::cluster;
use crate::commands::{Call, Command, Cost};
use crate::encoding::keys::{self, Slots, Space};
use crate::error::{Error, Result};
use crate::state::cluster::Layout;
use crate::state::{Scope, Server, Status};

#[rustfmt::skip]
pub(super) const SUBCOMMANDS: &[Command] = &[
    internal(Command::new("node|clear", 4, clear)).write().cost(Cost::Keys)
        .syntax("attempt cursor")
        .summary("Deletes some of what an earlier attempt left in the slots that are arriving."),
    internal(Command::new("node|deliver", 4, deliver))
        .syntax("channel message")
        .summary("Gives this node's subscribers a message that was published on another."),
    internal(Command::new("node|graft", -6, graft)).grows().cost(Cost::Parts)
        .syntax("attempt name header <NEW | MORE> [edit member value [edit member value ...]]")
        .summary("Stores records of a key that is arriving."),
    Command::help("node|help"),
    internal(Command::new("node|leads", 3, leads))
        .syntax("shard-id")
        .summary("Says whether this node is that shard's primary."),
    internal(Command::new("node|promise", 4, promise))
        .syntax("primary-id epoch")
        .summary("Says that this replica will not take over in the next three seconds."),
    internal(Command::new("node|seal", 3, seal))
        .syntax("attempt")
        .summary("Waits until what has arrived is on the disk and on the replicas."),
];

const NOT_READY: Error = Error::fixed("TRYAGAIN This node is not ready for that attempt");
const REPLICA_PATIENCE: Duration = Duration::from_secs(1);

const fn internal(command: Command) -> Command {
    command.admin().noscript().no_multi().loading().stale().skip_slowlog()
}

/// The slots of the attempt that the next argument names.
fn arriving(call: &mut Call) -> Result<Slots> {
    cluster(call.server)?;
    let attempt = call.args.count()?;
    let layout =
        call.client.admission.as_ref().map(|it| &it.view.layout).filter(|it| it.is_primary);
    let transfer =
        layout.and_then(|it| it.arrival()).filter(|it| it.attempt == attempt && attempt > 0);
    transfer.map(|it| it.slots.clone()).ok_or(NOT_READY)
}

fn clear(call: &mut Call) -> Result<()> {
    let (slots, cursor) = (arriving(call)?, call.args.integer()?.cast_unsigned());
    cluster(call.server)?.is_quiet().ok_or(NOT_READY)?;
    call.reply.integer(call.txn.discard(slots, cursor)?.cast_signed());
    Ok(())
}

/// An edit is a space's tag, then `+` to put the record or `-` to delete it. Replies 0 if there is
/// no object to add more to.
fn graft(call: &mut Call) -> Result<()> {
    let (slots, name, header) = (arriving(call)?, call.args.bytes()?, call.args.bytes()?);
    let is_new = call.args.choice(&[("NEW", true), ("MORE", false)]).ok_or(Error::SYNTAX)?;
    (slots.contains(&keys::slot(name)) && call.args.len().is_multiple_of(3))
        .ok_or(Error::SYNTAX)?;
    call.txn.spend(call.args.len())?;
    let key = call.txn.lock_untouched(name)?;
    let is_known = call.txn.graft(key, header, is_new)?;
    while is_known && let Some(edit) = call.args.next() {
        let (member, value) = (call.args.bytes()?, call.args.bytes()?);
        match (edit.first().copied().and_then(Space::from_tag), edit) {
            (Some(space), [_, b'+']) => call.txn.put(key, space, member, value)?,
            (Some(space), [_, b'-']) => call.txn.remove(key, space, member)?,
            _ => return Err(Error::abort("ERR syntax error")),
        };
    }
    call.reply.flag(is_known);
    Ok(())
}

fn seal(call: &mut Call) -> Result<()> {
    arriving(call)?;
    let (server, cluster) = (call.server, cluster(call.server)?);
    call.txn.aside(|| secure(server, &cluster.layout()))??;
    cluster.expect_arrival();
    call.reply.ok();
    Ok(())
}

/// The source deletes its copy, so no crash or failover here may lose what has come.
fn secure(server: &Server, layout: &Layout) -> Result<()> {
    let (frame, started) = (server.keyspace.last_frame(), Instant::now());
    server.keyspace.sync_log()?;
    let is_behind = |status: &Status| {
        layout.shard().iter().flat_map(|(_, shard)| &shard.replicas).any(|member| {
            let known = status.frame_of(&member.address.peer(server.settings.tls.replication));
            known.map_or(member.is_synced, |known| known < frame)
        })
    };
    while server.replication.read(is_behind) {
        (started.elapsed() < REPLICA_PATIENCE)
            .ok_or(Error::fixed("TRYAGAIN A replica is behind"))?;
        std::thread::sleep(Duration::from_micros(500));
    }
    Ok(())
}

fn leads(call: &mut Call) -> Result<()> {
    let (layout, id) = (cluster(call.server)?.layout(), call.args.bytes()?);
    call.reply.flag(layout.is_primary && layout.shard().is_some_and(|it| it.1.id.as_bytes() == id));
    Ok(())
}

/// A replica waits that long after the first view in which its primary has no lease.
fn promise(call: &mut Call) -> Result<()> {
    let (layout, id, epoch) =
        (cluster(call.server)?.layout(), call.args.bytes()?, call.args.count()?);
    call.reply.flag(layout.shard().is_some_and(|(_, shard)| {
        (shard.primary.id.as_bytes(), shard.epoch) == (id, epoch)
            && layout.live.contains(&shard.primary.id)
    }));
    Ok(())
}

fn deliver(call: &mut Call) -> Result<()> {
    cluster(call.server)?;
    let (channel, payload, channels) =
        (call.args.bytes()?, call.args.bytes()?, &call.server.channels);
    call.txn
        .spend(channels.count(Scope::Pattern) + channels.subscribers(Scope::Channel, channel))?;
    call.reply.count(channels.publish(Scope::Channel, channel, payload));
    Ok(())
}
