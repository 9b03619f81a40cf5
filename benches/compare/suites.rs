//! The suites, in the order in which they run.

use crate::options::Options;
use crate::targets::Targets;
use crate::workloads::{ALWAYS, HOT, LARGE, RANK, SMALL, Workload};
use crate::{
    churn, clustering, cold, delete, expiry, import, jobs, memory, neighbour, replica, restart,
    showcase, sweep, throughput,
};

pub struct Suite {
    pub name: &'static str,
    pub about: &'static str,
    /// The names that `--only` chooses from.
    pub workloads: fn() -> Vec<&'static str>,
    pub run: fn(&Options, &mut Targets),
}

#[rustfmt::skip]
pub const SUITES: &[Suite] = &[
    suite("hot",       throughput::hot,    || names(HOT),    "pipelined workloads on data that fits in memory"),
    suite("single",    throughput::single, || names(HOT),    "the same without pipelines"),
    suite("always",    throughput::always, || names(ALWAYS), "writes that are synced before each reply"),
    suite("rank",      throughput::rank,   || names(RANK),   "ranks, ranges and random picks in a big collection"),
    suite("small",     throughput::small,  || names(SMALL),  "transactions, scripts and special types on many small keys"),
    suite("large",     throughput::large,  || names(LARGE),  "the same on one big key"),
    suite("bullmq",    jobs::run,          Vec::new,         "jobs a second through a BullMQ queue"),
    suite("delete",    delete::run,        Vec::new,         "DEL of a small and of a big collection"),
    suite("memory",    memory::run,        Vec::new,         "Cinnabar's memory with ten times as much data"),
    suite("cold",      cold::small_keys,   cold::names,      "rates with ten times as much data and no page cache"),
    suite("giant",     cold::giant_keys,   cold::giant_names,"the same with all of it in one hash and one list"),
    suite("expiry",    expiry::run,        Vec::new,         "Cinnabar's disk use after everything expires"),
    suite("neighbour", neighbour::run,     Vec::new,         "GET beside a client that runs long commands"),
    suite("restart",   restart::run,       Vec::new,         "Cinnabar's start after SIGKILL under load"),
    suite("replica",   replica::run,       Vec::new,         "a full sync, and writes with one replica"),
    suite("cluster",   clustering::run,    Vec::new,         "the cost of cluster mode, and moving slots beside Redis"),
    suite("import",    import::run,        import::names,    "cinnabar import beside redis-cli --pipe"),
    suite("sweep",     sweep::run,         Vec::new,         "nearly every data command beside Redis, sorted by ratio"),
    suite("churn",     churn::run,         Vec::new,         "ten minutes of queues, a limiter and a capped stream"),
    suite("showcase",  showcase::run,      Vec::new,         "a sorted set of a hundred times --keys members"),
];

fn names(workloads: &[Workload]) -> Vec<&'static str> {
    workloads.iter().map(|workload| workload.name).collect()
}

const fn suite(
    name: &'static str,
    run: fn(&Options, &mut Targets),
    workloads: fn() -> Vec<&'static str>,
    about: &'static str,
) -> Suite {
    Suite { name, about, workloads, run }
}
