//! `cinnabar cluster`. It speaks only to etcd: it changes the map, and the nodes do the rest.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use super::progress::{Progress, amount};
use super::{Request, Tool};
use crate::cluster::{Report, Snapshot, Store, plan};
use crate::state::cluster::{Map, Member, Transfer};

pub(super) const CREATE: Tool = Tool {
    name: "cluster create",
    operands: &[],
    switches: &[("--replicas N", "How many replicas each primary gets (default: 0)")],
    summary: "Shares the slots among the registered nodes",
    details: "One of the nodes may have data, which is then spread over all of them.",
    run: create,
};

pub(super) const REBALANCE: Tool = Tool {
    name: "cluster rebalance",
    operands: &[],
    switches: &[],
    summary: "Takes new nodes into the cluster, and evens the slots out",
    details: "New nodes become replicas where a primary has too few, and otherwise new shards.\n\
              If it is interrupted, run it again.",
    run: rebalance,
};

pub(super) const REMOVE: Tool = Tool {
    name: "cluster remove",
    operands: &["NODE"],
    switches: &[],
    summary: "Takes a node out of the cluster",
    details: "NODE is HOST:PORT, or the start of an id. A primary's slots and replicas go to the\n\
              other primaries. If it is interrupted, run it again.",
    run: remove,
};

pub(super) const STATUS: Tool = Tool {
    name: "cluster status",
    operands: &[],
    switches: &[],
    summary: "Lists the nodes, with their roles and slots",
    details: "It also shows the slots that are moving, and what keeps a node from its work.",
    run: status,
};

const POLL: Duration = Duration::from_millis(20);
/// Long enough for a failover, or for a node to start again.
const PATIENCE: Duration = Duration::from_secs(20);
const NO_CLUSTER: &str = "there is no cluster yet (see cluster create --help)";

struct Survey {
    snapshot: Snapshot,
    reports: BTreeMap<String, Report>,
}

impl Survey {
    fn take(store: &Store) -> Result<Self, String> {
        Ok(Self { snapshot: store.snapshot()?, reports: store.reports()? })
    }

    /// A node files its report a moment after it has registered.
    fn take_whole(store: &Store) -> Result<Self, String> {
        let started = Instant::now();
        loop {
            let survey = Self::take(store)?;
            if survey.snapshot.live.keys().all(|id| survey.reports.contains_key(id))
                || started.elapsed() > PATIENCE / 4
            {
                return Ok(survey);
            }
            thread::sleep(POLL);
        }
    }

    /// The registered nodes that are not in the map, by address.
    fn spares(&self) -> Vec<(Member, &Report)> {
        let live = self.snapshot.live.iter().filter(|(id, _)| self.snapshot.map.find(id).is_none());
        let member = |id: &String, address| Member { id: id.clone(), address, is_synced: false };
        let mut spares: Vec<_> = live
            .filter_map(|(id, it)| Some((member(id, it.address.clone()), self.reports.get(id)?)))
            .collect();
        spares.sort_by(|a, b| a.0.address.cmp(&b.0.address));
        spares
    }

    fn trouble(&self, member: &Member) -> Option<String> {
        match self.snapshot.live.contains_key(&member.id) {
            true => Some(format!(
                "{}: {}",
                member.address,
                self.reports.get(&member.id)?.trouble.as_ref()?
            )),
            false => Some(format!("{} is down", member.address)),
        }
    }

    /// Returns false if the map has changed since the survey.
    fn amend(&self, store: &Store, change: impl FnOnce(&mut Map)) -> Result<bool, String> {
        let mut map = self.snapshot.next_map();
        change(&mut map);
        Ok(map == self.snapshot.next_map() || store.replace(&self.snapshot, &map, &[])?)
    }

    /// A running member that has yet to do all that the map asks, and what it is doing.
    fn laggard(&self) -> Option<(&Member, &'static str)> {
        let (map, live) = (&self.snapshot.map, &self.snapshot.live);
        map.members().filter(|(_, it)| live.contains_key(&it.id)).find_map(|(index, member)| {
            let primary = &map.shards[index].primary.id;
            match self.reports.get(&member.id).filter(|it| it.version >= map.version) {
                None => Some((member, "read the map")),
                Some(report) if !report.is_tidy => {
                    Some((member, "delete the keys that have moved"))
                }
                _ if member.id == *primary || member.is_synced || !live.contains_key(primary) => {
                    None
                }
                _ => Some((member, "catch up with its primary")),
            }
        })
    }
}

fn connect(request: &Request) -> Result<Store, String> {
    let settings = &request.settings.cluster;
    settings
        .is_enabled()
        .ok_or("--etcd must say where etcd is, as in --etcd http://127.0.0.1:2379")?;
    Store::new(settings)
}

/// Makes one change to the map, and then all that follow from it.
fn run(
    request: &Request,
    mut change: impl FnMut(&Survey, &mut Map) -> Result<(), String>,
) -> Result<(), String> {
    let store = connect(request)?;
    let survey = loop {
        let survey = Survey::take_whole(&store)?;
        let mut changed = survey.snapshot.next_map();
        change(&survey, &mut changed)?;
        if survey.amend(&store, |map| *map = changed)? {
            break Survey::take(&store)?;
        }
    };
    let total = plan::remaining(&survey.snapshot.map);
    let mut progress = Progress::start(&format!("{total} slots are to move"));
    let map = finish(&store, total, &mut progress)?;
    let (primaries, replicas) = (map.shards.len(), map.members().count() - map.shards.len());
    progress.finish(&format!(
        "the cluster has {primaries} primaries and {replicas} replicas, and moved {total} slots"
    ));
    Ok(())
}

fn finish(store: &Store, total: usize, progress: &mut Progress) -> Result<Map, String> {
    let mut troubled: Option<Instant> = None;
    loop {
        let survey = Survey::take(store)?;
        let map = &survey.snapshot.map;
        let trouble = if let Some(transfer) =
            map.transfer.clone().or_else(|| plan::next_transfer(map))
        {
            let ends = [&transfer.from, &transfer.to].map(|id| map.shard(id).map(|it| &it.primary));
            let trouble = ends.into_iter().flatten().find_map(|member| survey.trouble(member));
            let moved = total.saturating_sub(plan::remaining(map));
            progress.update(|| {
                format!("{moved} of {total} slots have moved; {}", describe(&survey, &transfer))
            });
            if map.transfer.is_none() && trouble.is_none() {
                survey.amend(store, |map| map.transfer = Some(transfer))?;
            }
            trouble
        } else if let Some((member, task)) = survey.laggard() {
            progress.update(|| format!("waiting for {} to {task}", member.address));
            survey.trouble(member)
        } else if map.shards.iter().any(|shard| shard.is_leaving()) {
            survey.amend(store, plan::dissolve)?;
            None
        } else {
            return Ok(survey.snapshot.map);
        };
        troubled = trouble.as_ref().map(|_| troubled.unwrap_or_else(Instant::now));
        if let Some(trouble) =
            trouble.filter(|_| troubled.is_some_and(|it| it.elapsed() > PATIENCE))
            && survey.amend(store, |map| map.transfer = None)?
        {
            return Err(format!("{trouble}. Nothing is lost: put that right, and run this again"));
        }
        thread::sleep(POLL);
    }
}

fn describe(survey: &Survey, Transfer { from, to, slots, .. }: &Transfer) -> String {
    let [source, target] = [from, to].map(|id| survey.snapshot.map.shard(id).map(|it| &it.primary));
    let sent = source.and_then(|it| survey.reports.get(&it.id)).map_or(0, |it| it.shipped);
    let [source, target] =
        [source, target].map(|it| it.map_or_default(|it| it.address.to_string()));
    format!(
        "{}-{} are going from {source} to {target}, {} so far",
        slots.start,
        slots.end - 1,
        amount(sent, None)
    )
}

fn create(request: Request) -> Result<(), String> {
    let replicas =
        request.values.first().map(|(_, text)| text.parse::<u8>().map(usize::from)).transpose();
    let replicas = replicas.or(Err("--replicas needs a number from 0 to 255"))?;
    run(&request, |survey, map| {
        if !map.shards.is_empty() {
            let complaint = format!("there is a cluster already, with --replicas {}", map.replicas);
            return replicas.is_none_or(|it| it == map.replicas).ok_or(complaint);
        }
        let mut spares = survey.spares();
        spares.sort_by_key(|(_, report)| report.is_vacant);
        let needed = 1 + replicas.unwrap_or(0);
        if let Some(trouble) = spares.iter().find_map(|(member, _)| survey.trouble(member)) {
            return Err(trouble);
        } else if spares.len() < needed {
            let count = spares.len();
            return Err(format!(
                "{count} nodes have registered with --cluster-etcd, and it takes {needed}"
            ));
        } else if let [(first, _), (second, Report { is_vacant: false, .. }), ..] = &spares[..] {
            return Err(format!(
                "only one node may have data, but {} and {} do",
                first.address, second.address
            ));
        }
        let Report { seed, is_vacant, .. } = *spares[0].1;
        (map.seed, map.replicas) = (seed, needed - 1);
        plan::found(map, spares.into_iter().map(|(member, _)| member).collect(), !is_vacant);
        Ok(())
    })
}

fn rebalance(request: Request) -> Result<(), String> {
    run(&request, |survey, map| {
        (!map.shards.is_empty()).ok_or(NO_CLUSTER)?;
        let (vacant, others): (Vec<_>, _) =
            survey.spares().into_iter().partition(|(_, it)| it.is_vacant);
        for (member, _) in others {
            writeln!(io::stderr(), "leaving {} out, since it has data", member.address).ok();
        }
        plan::enlist(map, vacant.into_iter().map(|(member, _)| member).collect());
        Ok(())
    })
}

fn remove(request: Request) -> Result<(), String> {
    let wanted = request.operands[0].to_string_lossy().to_lowercase();
    let is_wanted = |it: &Member| {
        let is_at = |is_tls| it.address.peer(is_tls).to_string().eq_ignore_ascii_case(&wanted);
        (!wanted.is_empty() && it.id.starts_with(&wanted)) || is_at(false) || is_at(true)
    };
    run(&request, |survey, map| {
        (!map.shards.is_empty()).ok_or(NO_CLUSTER)?;
        let found: Vec<_> = survey.snapshot.map.members().filter(|(_, it)| is_wanted(it)).collect();
        let (index, member) = match found[..] {
            [one] => one,
            [] if survey.spares().iter().any(|(it, _)| is_wanted(it)) => return Ok(()),
            [] => return Err(format!("the cluster has no node '{wanted}' (see cluster status)")),
            _ => return Err(format!("'{wanted}' fits several nodes: give more of the id")),
        };
        let is_last =
            map.shards.iter().enumerate().all(|(other, it)| other == index || it.is_leaving());
        let shard = &mut map.shards[index];
        if shard.primary.id != member.id {
            shard.replicas.retain(|it| it.id != member.id);
            shard.successor.take_if(|id| *id == member.id);
            return Ok(());
        }
        (!is_last).ok_or("the last primary cannot be removed")?;
        if !shard.slots.is_empty()
            && !shard.is_leaving()
            && !survey.snapshot.live.contains_key(&member.id)
        {
            return Err(format!(
                "{} is down, and its slots would be lost: start it first",
                member.address
            ));
        }
        shard.leaver = Some(member.id.clone());
        map.transfer.take_if(|transfer| transfer.to == shard.id);
        Ok(())
    })
}

fn status(request: Request) -> Result<(), String> {
    let survey = Survey::take_whole(&connect(&request)?)?;
    let (map, mut lines) = (&survey.snapshot.map, Vec::new());
    let mut list = |member: &Member, role: String| {
        let state = match survey.reports.get(&member.id).and_then(|it| it.trouble.as_ref()) {
            _ if !survey.snapshot.live.contains_key(&member.id) => "; down".into(),
            trouble => {
                trouble.map_or_default(|text| format!("; {}", text.replace(char::is_control, " ")))
            }
        };
        lines.push(format!("{}  {:<21}  {role}{state}", member.id, member.address.to_string()));
    };
    for shard in &map.shards {
        let leaving = if shard.is_leaving() { ", leaving" } else { "" };
        list(&shard.primary, format!("primary of {} slots{leaving}", shard.slot_count()));
        for replica in &shard.replicas {
            let state = if replica.is_synced { "" } else { ", not in sync" };
            list(replica, format!("replica of {}{state}", shard.primary.address));
        }
    }
    for (member, report) in survey.spares() {
        list(&member, if report.is_vacant { "spare" } else { "spare, with data" }.into());
    }
    lines.extend(
        map.transfer.as_ref().map(|transfer| format!("slots {}", describe(&survey, transfer))),
    );
    lines.extend(map.shards.is_empty().then(|| NO_CLUSTER.into()));
    writeln!(io::stdout(), "{}", lines.join("\n")).map_err(|error| error.to_string())
}
