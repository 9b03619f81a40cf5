//! `WAIT` and `WAITAOF`. They wait for all that was committed before them, by any client.

use crate::commands::blocking::Patience;
use crate::commands::{Call, Command};
use crate::error::{Error, Result};
use crate::resp::Reply;
use crate::state::{Block, Quorum, Server, Waiting};

pub const COMMANDS: &[Command] = &[
    Command::new("wait", 3, wait)
        .blocking()
        .syntax("numreplicas timeout")
        .differs(SCOPE)
        .summary("Waits until some number of replicas have this client's writes."),
    Command::new("waitaof", 4, waitaof)
        .blocking()
        .syntax("numlocal numreplicas timeout")
        .differs(SCOPE)
        .summary("Waits until this server and some number of replicas have synced them."),
];

const SCOPE: &str = "It waits for other clients' earlier writes too.";

fn wait(call: &mut Call) -> Result<()> {
    refuse_on_replica(
        call,
        "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if \
         a replica is configured to be writable (which is not the default) writes to replicas are \
         just local and are not propagated.",
    )?;
    let wanted = call.args.integer()?.max(0).cast_unsigned();
    let patience = Patience::in_milliseconds(&mut call.args, call.txn.now())?;
    let frame = awaited(call);
    await_replicas(call, patience, frame, [wanted, 0], |reply, server, frame| {
        reply.count(server.replication.read(|status| status.holders(frame))[0]);
    })
}

fn waitaof(call: &mut Call) -> Result<()> {
    let (is_local, wanted) = (call.args.integer_in(0..=1)? == 1, call.args.count()?);
    let patience = Patience::in_milliseconds(&mut call.args, call.txn.now())?;
    refuse_on_replica(
        call,
        "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
         replicas are just local and are not propagated.",
    )?;
    let (keyspace, frame) = (&call.server.keyspace, awaited(call));
    if is_local && !call.txn.is_atomic() && keyspace.logged_frames()[1] < frame {
        call.txn.require_disk()?;
        keyspace.sync_log()?;
    }
    await_replicas(call, patience, frame, [0, wanted], |reply, server, frame| {
        reply.array(2);
        reply.flag(server.keyspace.logged_frames()[1] >= frame);
        reply.count(server.replication.read(|status| status.holders(frame))[1]);
    })
}

fn refuse_on_replica(call: &Call, complaint: &'static str) -> Result<()> {
    call.server.replication.read(|it| it.settings.primary.is_none()).ok_or(Error::fixed(complaint))
}

/// It stays the same for as long as the command waits.
fn awaited(call: &Call) -> u64 {
    let earlier = call.client.waiting.as_ref().and_then(Waiting::frame);
    earlier.unwrap_or_else(|| call.server.keyspace.visible_frame())
}

/// `wanted` is how many replicas must have the frame in their logs, and how many must have synced it.
fn await_replicas(
    call: &mut Call,
    patience: Patience,
    frame: u64,
    wanted: [u64; 2],
    answer: fn(&mut Reply, &Server, u64),
) -> Result<()> {
    let server = call.server;
    let seen = server.replication.acknowledgements();
    let holders = server.replication.read(|status| status.holders(frame));
    let block = Block { quorum: Some(Quorum { frame, seen, answer }), ..Block::default() };
    if holders.into_iter().zip(wanted).all(|(are, wanted)| are as u64 >= wanted)
        || !patience.wait(call, |_| Ok(block))?
    {
        answer(call.reply, server, frame);
    }
    Ok(())
}
