//! Changing and showing whom the server follows.

use std::time::{Duration, Instant};

use crate::commands::{Args, Call, Command};
use crate::error::{Error, Result};
use crate::settings::Peer;
use crate::state::{Failover, Stage, Status};

pub const COMMANDS: &[Command] = &[
    Command::new("failover", -1, failover)
        .admin()
        .noscript()
        .stale()
        .syntax("[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]")
        .summary("Changes places with a replica, and loses no write."),
    following(Command::new("replicaof", 3, replicaof)),
    Command::new("role", 1, role)
        .noscript()
        .loading()
        .stale()
        .fast()
        .categories(&["admin", "dangerous"])
        .differs("Offsets count transactions, not bytes.")
        .summary("Says whom the server follows or feeds."),
    following(Command::new("slaveof", 3, replicaof)),
];

pub(super) const NO_FAILOVER: &str =
    "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.";

const fn following(command: Command) -> Command {
    command
        .admin()
        .noscript()
        .stale()
        .no_async_loading()
        .syntax("<host port | NO ONE>")
        .summary("Follows a Cinnabar, a Redis or a Valkey, or stops following.")
}

fn peer(args: &mut Args, bad_port: Error) -> Result<Peer> {
    let (host, port) = (args.bytes()?, args.integer_in_or(0..=u16::MAX.into(), bad_port)? as u16);
    Peer::is_host(host).ok_or(Error::fixed("ERR Invalid host"))?;
    Ok(Peer { host: String::from_utf8_lossy(host).into(), port })
}

fn replicaof(call: &mut Call) -> Result<()> {
    call.require_standalone("ERR REPLICAOF not allowed in cluster mode.")?;
    call.txn.require_solitude()?;
    let (server, mut words) = (call.server, call.args);
    let status = server.replication.read(Status::clone);
    if status.failover.is_some() {
        return Err(Error::fixed("ERR REPLICAOF not allowed while failing over."));
    }
    let primary = match words.accept("NO") && words.accept("ONE") {
        true => None,
        false => Some(peer(&mut call.args, Error::fixed("ERR Invalid master port"))?),
    };
    if primary != status.settings.primary || status.link.stage == Stage::Stopped {
        if status.settings.primary.is_none() {
            server.unblock_all();
        }
        server.follow(primary)?;
    } else if primary.is_some() {
        call.reply.simple("OK Already connected to specified master");
        return Ok(());
    }
    call.reply.ok();
    Ok(())
}

fn failover(call: &mut Call) -> Result<()> {
    call.require_standalone(NO_FAILOVER)?;
    call.txn.require_solitude()?;
    let (server, args) = (call.server, &mut call.args);
    let status = server.replication.read(Status::clone);
    if args.len() == 1 && args.accept("ABORT") {
        status.failover.ok_or(Error::fixed("ERR No failover in progress."))?;
        server.abort_failover("it was aborted")?;
    } else {
        let failover = parse_failover(args)?;
        check_failover(&failover, &status).map_err(Error::fixed)?;
        server.keyspace.step_down();
        server.replication.change(|status| status.failover = Some(failover));
        server.replication.changed.raise();
    }
    call.reply.ok();
    Ok(())
}

fn parse_failover(args: &mut Args) -> Result<Failover> {
    let mut failover = Failover { target: None, deadline: None, is_forced: false };
    while !args.is_empty() {
        if failover.deadline.is_none() && args.accept_with("TIMEOUT", 1) {
            let timeout = u64::try_from(args.integer()?).ok().filter(|&it| it > 0);
            let timeout =
                timeout.ok_or(Error::fixed("ERR FAILOVER timeout must be greater than 0"))?;
            failover.deadline = Some(Instant::now() + Duration::from_millis(timeout.min(1 << 48)));
        } else if failover.target.is_none() && args.accept_with("TO", 2) {
            failover.target = Some(peer(args, Error::NOT_INTEGER)?);
        } else if !failover.is_forced && args.accept("FORCE") {
            failover.is_forced = true;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    Ok(failover)
}

fn check_failover(failover: &Failover, status: &Status) -> Result<(), &'static str> {
    (status.failover.is_none() && !status.is_taking_over)
        .ok_or("ERR FAILOVER already in progress.")?;
    status
        .settings
        .primary
        .is_none()
        .ok_or("ERR FAILOVER is not valid when server is a replica.")?;
    (!status.replicas.is_empty()).ok_or("ERR FAILOVER requires connected replicas.")?;
    if failover.is_forced && (failover.deadline.is_none() || failover.target.is_none()) {
        return Err(
            "ERR FAILOVER with force option requires both a timeout and target HOST and IP.",
        );
    }
    let Some(target) = &failover.target else { return Ok(()) };
    let replica = status.replicas.iter().find(|replica| replica.address == *target);
    let replica = replica.ok_or("ERR FAILOVER target HOST and PORT is not a replica.")?;
    replica.acknowledged.is_some().ok_or("ERR FAILOVER target replica is not online.")
}

fn role(Call { reply, server, .. }: &mut Call) -> Result<()> {
    let (status, last) = (server.replication.read(Status::clone), server.keyspace.last_frame());
    let Some(primary) = status.settings.primary else {
        reply.array(3);
        reply.bulk("master");
        reply.integer(last.cast_signed());
        let online = status.replicas.iter().filter_map(|it| Some((&it.address, it.acknowledged?)));
        reply.array(online.clone().count());
        for (address, [frame, _]) in online {
            reply.array(3);
            reply.bulk(&address.host);
            reply.bulk_integer(address.port);
            reply.bulk_integer(frame);
        }
        return Ok(());
    };
    reply.array(5);
    reply.bulk("slave");
    reply.bulk(primary.host);
    reply.integer(primary.port.into());
    reply.bulk(match status.link.stage {
        Stage::Connect => "connect",
        Stage::Handshake => "handshake",
        Stage::Sync => "sync",
        Stage::Connected => "connected",
        Stage::Stopped => "none",
    });
    let offset = status.link.redis_offsets.map_or(last, |[applied, _]| applied);
    reply.integer(if status.link.stage == Stage::Connected { offset.cast_signed() } else { -1 });
    Ok(())
}
