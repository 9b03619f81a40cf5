//! How a client asks to be fed. The connection then leaves the protocol of commands for good.

use crate::commands::server::administrative;
use crate::commands::{Call, Command, Cost};
use crate::encoding::FORMAT_VERSION;
use crate::error::{Error, Result};
use crate::settings::Peer;
use crate::state::{Demand, Stage};

pub const COMMANDS: &[Command] = &[
    feeding(Command::new("psync", -3, psync))
        .syntax("replicationid offset [FAILOVER]")
        .differs("Only another Cinnabar can be a replica.")
        .summary("Starts feeding a replica."),
    administrative(Command::new("replconf", -1, replconf))
        .allow_busy()
        .syntax("[option value [option value ...]]")
        .summary("Describes a replica before PSYNC or SYNC."),
    feeding(Command::new("sync", 1, sync))
        .differs("It sends the snapshot that `redis-cli --rdb` asks for, and no commands after it.")
        .summary("Sends all the data as an RDB file."),
];

const fn feeding(command: Command) -> Command {
    command.admin().noscript().no_async_loading().no_multi().cost(Cost::Whole)
}

fn replconf(call: &mut Call) -> Result<()> {
    call.args.len().is_multiple_of(2).ok_or(Error::SYNTAX)?;
    let (args, handshake) = (&mut call.args, call.client.handshake.get_or_insert_default());
    while let Some(option) = args.next() {
        match &*option.to_ascii_lowercase() {
            b"listening-port" => handshake.port = args.integer_in(0..=u16::MAX.into())? as u16,
            b"ip-address" => {
                let host = Some(args.bytes()?).filter(|it| Peer::is_host(it));
                let host = host.ok_or(Error::fixed("ERR REPLCONF ip-address is not a host"))?;
                handshake.host = Some(String::from_utf8_lossy(host).into());
            }
            b"capa" => handshake.takes_end_mark |= args.bytes()?.eq_ignore_ascii_case(b"eof"),
            b"rdb-only" => _ = args.integer_in(0..=1)?,
            b"rdb-filter-only" if args.accept("functions") => handshake.wants_only_functions = true,
            b"cinnabar" if args.integer()? == i64::from(FORMAT_VERSION) => {
                handshake.is_cinnabar = true
            }
            b"cinnabar" => {
                return Err(Error::reply(format!(
                    "ERR this server has disk format {FORMAT_VERSION}"
                )));
            }
            _ => {
                return Err(Error::reply([b"ERR Unrecognized REPLCONF option: ", option].concat()));
            }
        }
    }
    call.reply.ok();
    Ok(())
}

fn psync(call: &mut Call) -> Result<()> {
    let (term, last) = (call.args.bytes()?, call.args.integer()?.cast_unsigned());
    let server = call.server;
    let (is_replica, stage, is_failing_over) = server
        .replication
        .read(|it| (it.settings.primary.is_some(), it.link.stage, it.failover.is_some()));
    let position = server.keyspace.position();
    let end = position.lineage.end_of(term, position.last);
    let takes_over = call.args.accept("FAILOVER");
    if takes_over && !is_replica {
        return Err(Error::fixed("ERR PSYNC FAILOVER can't be sent to a master."));
    } else if !call.client.handshake.as_ref().is_some_and(|it| it.is_cinnabar) {
        return Err(Error::fixed(
            "ERR only Cinnabar can be a replica of Cinnabar; redis-cli --rdb copies its data",
        ));
    } else if takes_over {
        call.require_standalone(super::role::NO_FAILOVER)?;
        end.ok_or(Error::fixed("ERR PSYNC FAILOVER replid must match my replid."))?;
        call.txn.require_solitude()?;
        server.follow(None)?;
    } else if is_failing_over {
        return Err(Error::fixed("NOMASTERLINK Can't SYNC while failing over"));
    } else if is_replica && stage != Stage::Connected {
        return Err(Error::fixed("NOMASTERLINK Can't SYNC while not connected with my master"));
    } else if is_replica && end == Some(position.last) && last > position.last {
        // A full sync would take it back in time, for what is about to come anyway.
        return Err(Error::fixed("NOMASTERLINK Can't SYNC while behind this replica"));
    }
    demand(call, Demand::Log { term: term.into(), last })
}

fn sync(call: &mut Call) -> Result<()> {
    let is_able = call.client.handshake.as_ref().is_some_and(|it| it.takes_end_mark);
    is_able
        .ok_or(Error::fixed("ERR SYNC needs REPLCONF capa eof, as redis-cli 6 and later send"))?;
    demand(call, Demand::Snapshot)
}

fn demand(call: &mut Call, demand: Demand) -> Result<()> {
    call.client.handshake.get_or_insert_default().demand = Some(demand);
    call.client.closing = true;
    Ok(())
}
