//! The commands of cluster mode, and the routing of all others.

mod node;
mod routing;
mod topology;

use std::sync::atomic::Ordering;

pub use routing::route;
pub(super) use routing::{admit_script, route_scripted, slot_of_pattern};

use super::{Call, Command, Cost};
use crate::encoding::keys::{self, SLOTS};
use crate::error::{Error, Result};
use crate::state::Server;
use crate::state::cluster::Cluster;

pub(super) const COMMANDS: &[Command] = &[
    Command::new("asking", 1, |call| acknowledge(call, call.client.reads_replicas))
        .fast()
        .categories(&["connection"])
        .differs("Slots move whole, so no node answers `ASK`, and this changes nothing.")
        .summary("Says that the next command follows an ASK redirection."),
    Command::container("cluster", SUBCOMMANDS).summary("Inspects the cluster."),
    Command::container("node", node::SUBCOMMANDS)
        .summary("What the nodes of a cluster ask of each other."),
    switch(Command::new("readonly", 1, |call| acknowledge(call, true)))
        .summary("Lets a cluster's replica answer this connection's reads."),
    switch(Command::new("readwrite", 1, |call| acknowledge(call, false)))
        .summary("Takes READONLY back."),
];

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &[
    Command::new("cluster|countkeysinslot", 3, count_keys).stale().cost(Cost::Keys)
        .syntax("slot")
        .summary("Counts this node's keys in a slot."),
    Command::new("cluster|failover", -2, failover).admin().stale().no_async_loading()
        .differs("`FORCE` and `TAKEOVER` are refused, since they could give a slot two writers.")
        .summary("Has this replica change places with its primary, and loses no write."),
    Command::new("cluster|getkeysinslot", 4, list_keys).stale().cost(Cost::Keys)
        .syntax("slot count")
        .summary("Returns some of this node's keys in a slot."),
    Command::help("cluster|help"),
    Command::new("cluster|info", 2, topology::info).loading().stale()
        .summary("Sums up the state of the cluster."),
    Command::new("cluster|keyslot", 3, keyslot).loading().stale()
        .syntax("key")
        .summary("Returns a key's slot."),
    Command::new("cluster|myid", 2, topology::own_id).loading().stale()
        .summary("Returns this node's id."),
    Command::new("cluster|myshardid", 2, topology::own_shard_id).loading().stale()
        .summary("Returns the id of this node's shard."),
    Command::new("cluster|nodes", 2, topology::nodes).loading().stale()
        .summary("Describes each node in a line."),
    replica_list("cluster|replicas"),
    Command::new("cluster|shards", 2, topology::shards).loading().stale()
        .summary("Returns the slots and the nodes of each shard."),
    replica_list("cluster|slaves"),
    Command::new("cluster|slots", 2, topology::slots).loading().stale()
        .summary("Returns the nodes that serve each range of slots."),
];

const fn switch(command: Command) -> Command {
    command.loading().stale().fast().categories(&["connection"])
}

const fn replica_list(name: &'static str) -> Command {
    let command = Command::new(name, 3, topology::replicas).admin().loading().stale();
    command.syntax("node-id").summary("Describes each replica of a primary in a line.")
}

/// `redis-cli --bigkeys` sends `READONLY` first, and gives up on any other error.
fn cluster(server: &Server) -> Result<&Cluster> {
    let cluster = server.cluster.as_deref();
    cluster.ok_or(Error::fixed("ERR This instance has cluster support disabled"))
}

impl Call<'_> {
    /// For what a node of a cluster cannot do.
    pub fn require_standalone(&self, complaint: &'static str) -> Result<()> {
        self.server.cluster.is_none().ok_or(Error::fixed(complaint))
    }
}

fn acknowledge(call: &mut Call, reads_replicas: bool) -> Result<()> {
    cluster(call.server)?;
    call.defer(move |_, client| client.reads_replicas = reads_replicas);
    call.reply.ok();
    Ok(())
}

fn keyslot(call: &mut Call) -> Result<()> {
    cluster(call.server)?;
    call.reply.integer(keys::slot(call.args.bytes()?).into());
    Ok(())
}

fn valid(slot: i64) -> Option<u16> {
    u16::try_from(slot).ok().filter(|&slot| slot < SLOTS)
}

/// Returns how many keys it has visited, which is at most `most`.
fn visit_keys(call: &mut Call, slot: u16, most: usize, is_listed: bool) -> Result<usize> {
    let is_held = keys::is_among(slot, &call.client.listed_slots());
    let (slots, mut count) = (slot..slot + 1, 0);
    call.txn.scan_slots(is_held.then_some(slots).as_slice(), 0, most, |name, _, _| {
        if count < most {
            count += 1;
            is_listed.then(|| call.reply.bulk(name));
        }
    })?;
    Ok(count)
}

fn count_keys(call: &mut Call) -> Result<()> {
    cluster(call.server)?;
    let slot = valid(call.args.integer()?).ok_or(Error::fixed("ERR Invalid slot"))?;
    let count = visit_keys(call, slot, usize::MAX, false)?;
    call.reply.count(count);
    Ok(())
}

fn list_keys(call: &mut Call) -> Result<()> {
    cluster(call.server)?;
    let wanted = valid(call.args.integer()?).zip(usize::try_from(call.args.integer()?).ok());
    let (slot, most) = wanted.ok_or(Error::fixed("ERR Invalid slot or number of keys"))?;
    let open = call.reply.open();
    let count = visit_keys(call, slot, most, true)?;
    call.reply.close_array(open, count);
    Ok(())
}

fn failover(call: &mut Call) -> Result<()> {
    let layout = cluster(call.server)?.layout();
    let is_forced = call.args.accept("FORCE") || call.args.accept("TAKEOVER");
    call.args.end()?;
    let replica = layout.member().filter(|_| !layout.is_primary);
    let replica =
        replica.ok_or(Error::fixed("ERR You should send CLUSTER FAILOVER to a replica"))?;
    if is_forced {
        return Err(Error::fixed(
            "ERR A failover cannot be forced: a replica takes over by itself once the primary's \
             lease has lapsed",
        ));
    }
    replica.is_synced.ok_or(Error::fixed("ERR This replica has not caught up with its primary"))?;
    cluster(call.server)?.is_open().ok_or(Error::fixed("ERR This node cannot reach etcd"))?;
    call.defer(|server, _| {
        server.cluster.as_ref().inspect(|it| it.wants_failover.store(true, Ordering::Relaxed));
    });
    call.reply.ok();
    Ok(())
}
