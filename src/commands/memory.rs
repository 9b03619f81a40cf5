//! The subcommands of `MEMORY` that are about the whole process.

use super::info::human_size;
use super::{Call, Command, keys};
use crate::error::Result;
use crate::process::{self, ALLOCATOR};
use crate::state::stats::Event;

pub(super) const SUBCOMMANDS: &[Command] = &[
    Command::new("memory|doctor", 2, doctor)
        .differs("The text is Cinnabar's own.")
        .summary("Says what the memory is spent on, and whether there is enough."),
    Command::new("memory|malloc-stats", 2, malloc_stats)
        .differs("It has jemalloc's settings. Its counters are left out of the build.")
        .summary("Returns the allocator's report."),
    Command::new("memory|purge", 2, purge).summary("Gives free pages back to the system now."),
    Command::new("memory|stats", 2, stats)
        .differs("The dataset is the hot tier, and the parts are Cinnabar's own.")
        .summary("Returns the bytes that each part of the server takes."),
    keys::object::MEMORY_USAGE,
    Command::help("memory|help"),
];

fn stats(call: &mut Call) -> Result<()> {
    let data = call.server.keyspace.statistics();
    let memory = call.server.memory(&data);
    let keys = call.server.keyspace.key_count();
    let scripts = &call.server.scripts;
    let (cached, functions) = (scripts.cache.lock().bytes, scripts.libraries.read().bytes);
    let as_in_redis = [
        ("peak.allocated", memory.peak),
        ("total.allocated", memory.resident),
        ("lua.caches", cached as u64),
        ("functions.caches", functions as u64),
        ("script.VMs", scripts.interpreter_bytes() as u64),
        ("overhead.total", memory.resident.saturating_sub(data.hot_tier)),
        ("keys.count", keys),
        ("keys.bytes-per-key", data.hot_tier.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", data.hot_tier),
    ];
    let shares = [
        ("dataset.percentage", data.hot_tier, memory.resident),
        ("peak.percentage", memory.resident, memory.peak),
    ];
    call.reply.map(as_in_redis.len() + memory.parts.len() + shares.len());
    for (name, number) in as_in_redis.into_iter().chain(memory.parts) {
        call.reply.bulk(name);
        call.reply.integer(number.cast_signed());
    }
    for (name, part, whole) in shares {
        call.reply.bulk(name);
        call.reply.double(100.0 * part as f64 / whole.max(1) as f64);
    }
    Ok(())
}

fn doctor(call: &mut Call) -> Result<()> {
    let data = call.server.keyspace.statistics();
    let (memory, events) = (call.server.memory(&data), call.server.stats.events());
    let [resident, budget] = [memory.resident, memory.budget].map(human_size);
    let parts = memory.parts.map(|(name, bytes)| format!("{name} {}", human_size(bytes)));
    let mut text = format!("The process has {resident} of its {budget}: {}.\n", parts.join(", "));
    if memory.resident > memory.budget + memory.budget / 10 {
        text += "That is over the budget. Look for large requests or many clients, or raise \
                 maxmemory.\n";
    }
    if events[Event::Cold] > events[Event::Hot] / 10 && data.hot_tier > data.hot_tier_limit / 10 * 9
    {
        text += "The hot tier is full and many commands miss it. Raising maxmemory would spare \
                 the disk.\n";
    }
    call.reply.verbatim(text);
    Ok(())
}

fn malloc_stats(call: &mut Call) -> Result<()> {
    call.reply.verbatim(ALLOCATOR.get().map_or_default(|allocator| (allocator.report)()));
    Ok(())
}

fn purge(call: &mut Call) -> Result<()> {
    call.txn.require_disk()?;
    process::purge();
    call.reply.ok();
    Ok(())
}
