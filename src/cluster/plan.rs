//! Where nodes and slots should go. Each step follows from the map alone, so a command that is run
//! again goes on where the last one stopped.

use std::cmp::Reverse;

use crate::encoding::history::random_id;
use crate::encoding::keys::{EVERY_SLOT, SLOTS};
use crate::state::cluster::{Map, Member, Shard, Transfer};

/// The most slots in one transfer. It bounds what a failure makes go again.
const STEP: usize = 512;

/// Makes a map of new nodes. If the first `has_data`, it starts with every slot.
pub fn found(map: &mut Map, nodes: Vec<Member>, has_data: bool) {
    let shards = (nodes.len() / (1 + map.replicas)).max(1);
    place(map, nodes, shards);
    let bound = |index: usize| ((index * usize::from(SLOTS) + shards / 2) / shards) as u16;
    for (index, shard) in map.shards.iter_mut().enumerate() {
        shard.slots = match has_data {
            true => EVERY_SLOT.into_iter().filter(|_| index == 0).collect(),
            false => std::iter::once(bound(index)..bound(index + 1)).collect(),
        };
    }
}

/// Adds new nodes: as replicas where there are too few, and the others as new shards.
pub fn enlist(map: &mut Map, nodes: Vec<Member>) {
    let staying = map.shards.iter().filter(|shard| !shard.is_leaving());
    let lacking: usize =
        staying.map(|shard| map.replicas.saturating_sub(shard.replicas.len())).sum();
    let shards = nodes.len().saturating_sub(lacking).div_ceil(1 + map.replicas);
    place(map, nodes, shards);
}

/// Makes primaries of so many nodes, and replicas of the rest, each as far as it can be from its like.
fn place(map: &mut Map, mut nodes: Vec<Member>, shards: usize) {
    for _ in 0..shards {
        let neighbours = |node: &Member| {
            map.shards.iter().filter(|it| it.primary.address.host == node.address.host).count()
        };
        let Some(index) = (0..nodes.len()).min_by_key(|&index| neighbours(&nodes[index])) else {
            break;
        };
        map.shards.push(Shard {
            id: random_id(),
            epoch: map.version,
            slots: Vec::new(),
            primary: nodes.remove(index),
            replicas: Vec::new(),
            successor: None,
            leaver: None,
        });
    }
    let is_beside = |shard: &Shard, node: &Member| {
        shard.members().any(|it| it.address.host == node.address.host)
    };
    while !nodes.is_empty() {
        // The shard with the least choice chooses first.
        let choices = |shard: &Shard| nodes.iter().filter(|node| !is_beside(shard, node)).count();
        let staying = map.shards.iter_mut().filter(|shard| !shard.is_leaving());
        let Some(shard) = staying.min_by_key(|shard| (shard.replicas.len(), choices(shard))) else {
            return;
        };
        let crowd =
            |node: &Member| nodes.iter().filter(|it| it.address.host == node.address.host).count();
        let best = (0..nodes.len())
            .min_by_key(|&it| (is_beside(shard, &nodes[it]), Reverse(crowd(&nodes[it]))));
        shard.replicas.push(nodes.remove(best.unwrap_or(0)));
    }
}

/// Drops the shards that have left, and makes their other nodes replicas elsewhere.
pub fn dissolve(map: &mut Map) {
    let gone: Vec<_> =
        map.shards.extract_if(.., |it| it.is_leaving() && it.slots.is_empty()).collect();
    let others = gone
        .iter()
        .flat_map(|it| it.members().filter(|member| Some(&member.id) != it.leaver.as_ref()));
    place(map, others.map(|member| Member { is_synced: false, ..member.clone() }).collect(), 0);
}

/// How many slots each shard has beyond its share.
fn surpluses(map: &Map) -> Vec<isize> {
    let mut staying: Vec<_> =
        (0..map.shards.len()).filter(|&it| !map.shards[it].is_leaving()).collect();
    staying.sort_by_key(|&index| Reverse(map.shards[index].slot_count()));
    let mut surpluses: Vec<_> = map.shards.iter().map(|it| it.slot_count().cast_signed()).collect();
    for (rank, &index) in staying.iter().enumerate() {
        surpluses[index] -= (usize::from(SLOTS) - rank).div_ceil(staying.len()).cast_signed();
    }
    surpluses
}

/// How many slots are yet to move.
pub fn remaining(map: &Map) -> usize {
    surpluses(map).into_iter().map(|it| it.max(0).cast_unsigned()).sum()
}

pub fn next_transfer(map: &Map) -> Option<Transfer> {
    let surpluses = surpluses(map);
    let (from, to) =
        (surpluses.iter().position(|&it| it > 0)?, surpluses.iter().rposition(|&it| it < 0)?);
    let range = map.shards[from].slots.last()?;
    let count = surpluses[from].min(-surpluses[to]).cast_unsigned().min(STEP).min(range.len());
    let [from, to] = [from, to].map(|index| map.shards[index].id.clone());
    Some(Transfer { from, to, slots: range.end - count as u16..range.end, attempt: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::cluster::Address;

    fn nodes(hosts: &str) -> Vec<Member> {
        let address = |host: char| Address { host: host.into(), port: 1, tls_port: 0 };
        hosts
            .chars()
            .map(|host| Member { id: random_id(), address: address(host), is_synced: false })
            .collect()
    }

    fn hosts(map: &Map) -> Vec<String> {
        map.shards.iter().map(|it| it.members().map(|it| &*it.address.host).collect()).collect()
    }

    /// Returns how many slots moved.
    fn balance(map: &mut Map) -> usize {
        let (expected, mut moved) = (remaining(map), 0);
        while let Some(transfer) = next_transfer(map) {
            moved += transfer.slots.len();
            map.transfer = Some(transfer);
            map.complete_transfer();
            assert!(map.is_whole());
        }
        dissolve(map);
        let counts = || map.shards.iter().map(Shard::slot_count);
        assert!(counts().max().unwrap() - counts().min().unwrap() <= 1);
        assert_eq!(moved, expected);
        moved
    }

    #[test]
    fn a_shard_is_spread_over_hosts() {
        let mut map = Map { replicas: 1, ..Map::default() };
        found(&mut map, nodes("aabbcc"), false);
        assert_eq!(hosts(&map), ["ab", "bc", "ca"]);
        assert_eq!(balance(&mut map), 0);
    }

    #[test]
    fn new_nodes_fill_gaps_before_they_make_shards() {
        let mut map = Map { replicas: 1, ..Map::default() };
        found(&mut map, nodes("ab"), false);
        enlist(&mut map, nodes("c"));
        assert_eq!(hosts(&map), ["ab", "c"]);
        enlist(&mut map, nodes("d"));
        assert_eq!(hosts(&map), ["ab", "cd"]);
        map.shards[0].leaver = Some(map.shards[0].primary.id.clone());
        balance(&mut map);
        assert_eq!(hosts(&map), ["cdb"]);
    }

    #[test]
    fn only_the_slots_that_must_move_do() {
        let (mut map, mut random) = (Map::default(), fastrand::Rng::with_seed(1));
        found(&mut map, nodes("abc"), true);
        assert_eq!(balance(&mut map), 10_922);
        for _ in 0..20 {
            if map.shards.len() > 1 && random.u8(..3) == 0 {
                let index = random.usize(..map.shards.len());
                map.shards[index].leaver = Some(map.shards[index].primary.id.clone());
                assert_eq!(map.shards[index].slot_count(), balance(&mut map));
            } else {
                enlist(&mut map, nodes("x"));
                assert_eq!(balance(&mut map), usize::from(SLOTS) / map.shards.len());
            }
        }
    }
}
