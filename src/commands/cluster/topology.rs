//! The slot map, in the forms that clients of Redis Cluster read.

use super::cluster;
use super::routing::uses_tls;
use crate::commands::Call;
use crate::encoding::keys::Slots;
use crate::error::{Error, Result};
use crate::resp::Reply;
use crate::state::cluster::{Layout, Member, Shard};

pub(super) fn own_id(call: &mut Call) -> Result<()> {
    call.reply.bulk(&cluster(call.server)?.id);
    Ok(())
}

/// A node that is in no shard stands for its own.
pub(super) fn own_shard_id(call: &mut Call) -> Result<()> {
    let cluster = cluster(call.server)?;
    call.reply.bulk(cluster.layout().shard().map_or(&cluster.id, |(_, shard)| &shard.id));
    Ok(())
}

pub(super) fn info(call: &mut Call) -> Result<()> {
    let cluster = cluster(call.server)?;
    let layout = cluster.layout();
    let slots = |is_live| {
        let shards = layout.map.shards.iter();
        shards
            .filter(|it| layout.live.contains(&it.primary.id) == is_live)
            .map(Shard::slot_count)
            .sum()
    };
    let (served, failed): (usize, usize) = (slots(true), slots(false));
    let is_well = served + failed > 0 && (cluster.is_open() || !layout.is_primary);
    let figures = [
        ("slots_assigned", served + failed),
        ("slots_ok", served),
        ("slots_pfail", 0),
        ("slots_fail", failed),
        ("known_nodes", layout.map.members().count() + usize::from(layout.shard().is_none())),
        ("size", layout.map.shards.iter().filter(|it| !it.slots.is_empty()).count()),
        ("current_epoch", layout.map.version as usize),
        ("my_epoch", layout.shard().map_or(0, |(_, shard)| shard.epoch as usize)),
    ];
    let state = format!("cluster_state:{}\r\n", if is_well { "ok" } else { "fail" });
    let lines = figures.map(|(name, value)| format!("cluster_{name}:{value}\r\n"));
    call.reply.verbatim(state + &lines.concat());
    Ok(())
}

/// There is no bus, so its port and the times of its pings are 0.
fn describe(call: &Call, layout: &Layout, shard: &Shard, member: &Member) -> String {
    let is_own = call.server.cluster.as_ref().is_some_and(|it| it.id == member.id);
    let (own, fail, link) = match (is_own, layout.live.contains(&member.id)) {
        (true, _) => ("myself,", "", "connected"),
        (false, true) => ("", "", "connected"),
        (false, false) => ("", ",fail", "disconnected"),
    };
    let span = |slots: &Slots| match slots.len() {
        1 => format!(" {}", slots.start),
        _ => format!(" {}-{}", slots.start, slots.end - 1),
    };
    let (role, primary, slots) = match member.id == shard.primary.id {
        true => ("master", "-", shard.slots.iter().map(span).collect()),
        false => ("slave", &*shard.primary.id, String::new()),
    };
    let peer = member.address.peer(uses_tls(call.client, call.server));
    format!("{} {peer}@0 {own}{role}{fail} {primary} 0 0 {} {link}{slots}", member.id, shard.epoch)
}

pub(super) fn nodes(call: &mut Call) -> Result<()> {
    let cluster = cluster(call.server)?;
    let layout = cluster.layout();
    let members = layout.map.members();
    let lines =
        members.map(|(index, it)| describe(call, &layout, &layout.map.shards[index], it) + "\n");
    let mut text: String = lines.collect();
    if layout.shard().is_none() {
        let peer = cluster.address.peer(uses_tls(call.client, call.server));
        text += &format!("{} {peer}@0 myself,master - 0 0 0 connected\n", cluster.id);
    }
    call.reply.verbatim(text);
    Ok(())
}

pub(super) fn replicas(call: &mut Call) -> Result<()> {
    let (layout, id) = (cluster(call.server)?.layout(), call.args.bytes()?);
    let found = layout.map.members().find(|(_, member)| member.id.as_bytes() == id);
    let (index, member) = found.ok_or_else(|| Error::reply([b"ERR Unknown node ", id].concat()))?;
    let shard = &layout.map.shards[index];
    (shard.primary.id == member.id)
        .ok_or(Error::fixed("ERR The specified node is not a master"))?;
    call.reply.array(shard.replicas.len());
    for replica in &shard.replicas {
        call.reply.bulk(describe(call, &layout, shard, replica));
    }
    Ok(())
}

fn write_bounds(reply: &mut Reply, slots: &Slots) {
    reply.integer(slots.start.into());
    reply.integer(i64::from(slots.end) - 1);
}

pub(super) fn slots(call: &mut Call) -> Result<()> {
    let (layout, is_tls) = (cluster(call.server)?.layout(), uses_tls(call.client, call.server));
    let shards = layout.map.shards.iter();
    let mut ranges: Vec<_> =
        shards.flat_map(|it| it.slots.iter().map(move |slots| (slots, it))).collect();
    ranges.sort_by_key(|(slots, _)| slots.start);
    call.reply.array(ranges.len());
    for (slots, shard) in ranges {
        let serves = |it: &&Member| {
            it.id == shard.primary.id || (it.is_synced && layout.live.contains(&it.id))
        };
        call.reply.array(2 + shard.members().filter(serves).count());
        write_bounds(call.reply, slots);
        for member in shard.members().filter(serves) {
            call.reply.array(4);
            call.reply.bulk(&member.address.host);
            call.reply.integer(member.address.peer(is_tls).port.into());
            call.reply.bulk(&member.id);
            call.reply.map(0);
        }
    }
    Ok(())
}

pub(super) fn shards(Call { reply, server, .. }: &mut Call) -> Result<()> {
    let cluster = cluster(server)?;
    let layout = cluster.layout();
    reply.array(layout.map.shards.len());
    for shard in &layout.map.shards {
        reply.map(2);
        reply.bulk("slots");
        reply.array(2 * shard.slots.len());
        shard.slots.iter().for_each(|slots| write_bounds(reply, slots));
        reply.bulk("nodes");
        reply.array(shard.members().count());
        for member in shard.members() {
            let offset = if member.id == cluster.id { server.keyspace.last_frame() } else { 0 };
            write_node(reply, &layout, member, member.id == shard.primary.id, offset);
        }
    }
    Ok(())
}

fn write_node(reply: &mut Reply, layout: &Layout, member: &Member, is_primary: bool, offset: u64) {
    let (host, role) = (&*member.address.host, if is_primary { "master" } else { "replica" });
    let ports = [("port", member.address.port), ("tls-port", member.address.tls_port)];
    let ports = ports.into_iter().filter(|&(_, port)| port != 0);
    reply.map(6 + ports.clone().count());
    ["id", &member.id].iter().for_each(|word| reply.bulk(word));
    for (name, port) in ports {
        reply.bulk(name);
        reply.integer(port.into());
    }
    ["ip", host, "endpoint", host, "role", role, "replication-offset"]
        .iter()
        .for_each(|word| reply.bulk(word));
    reply.integer(offset.cast_signed());
    reply.bulk("health");
    reply.bulk(match layout.live.contains(&member.id) {
        false => "fail",
        true if is_primary || member.is_synced => "online",
        true => "loading",
    });
}
