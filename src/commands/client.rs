//! The subcommands of `CLIENT`.

use std::sync::Arc;

use super::{Args, Call, Command, control, tracking};
use crate::error::{Error, Result};
use crate::state::acl::Acl;
use crate::state::{Activity, Connection, Endpoint, Part, Profile, ReplyMode};

pub(super) const SUBCOMMANDS: &[Command] = &[
    subcommand(Command::new("client|caching", 3, tracking::caching))
        .syntax("<YES | NO>")
        .summary("Says whether the keys that the next command reads are tracked."),
    subcommand(Command::new("client|getredir", 2, tracking::getredir))
        .summary("Returns the id of the client that gets this one's invalidations."),
    subcommand(Command::new("client|getname", 2, getname))
        .summary("Returns this connection's name."),
    subcommand(Command::new("client|id", 2, id)).summary("Returns this connection's id."),
    subcommand(Command::new("client|info", 2, info)).summary("Describes this connection."),
    subcommand(Command::new("client|kill", -3, kill))
        .admin()
        .syntax(
            "<ip:port | [ID client-id] [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] \
             [ADDR ip:port] [LADDR ip:port] [SKIPME <YES | NO>] [MAXAGE seconds]>",
        )
        .summary("Closes the connections that match every filter."),
    subcommand(Command::new("client|list", -2, list))
        .admin()
        .syntax("[TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | ID client-id [client-id ...]]")
        .summary("Describes the connections, one a line."),
    subcommand(Command::new("client|no-evict", 3, control::no_evict))
        .admin()
        .syntax("<ON | OFF>")
        .summary("Marks this connection as one to keep. None is ever evicted."),
    subcommand(Command::new("client|no-touch", 3, control::no_touch))
        .syntax("<ON | OFF>")
        .summary("Keeps this connection's commands from resetting the idle times of keys."),
    subcommand(Command::new("client|pause", -3, control::pause))
        .admin()
        .syntax("timeout [WRITE | ALL]")
        .summary("Holds back all commands, or writes, for some milliseconds."),
    subcommand(Command::new("client|reply", 3, reply))
        .syntax("<ON | OFF | SKIP>")
        .summary("Turns replies on or off, or skips the next one."),
    subcommand(Command::new("client|setinfo", 4, setinfo))
        .syntax("<LIB-NAME libname | LIB-VER libver>")
        .summary("Records the client library's name or version."),
    subcommand(Command::new("client|setname", 3, setname))
        .syntax("connection-name")
        .summary("Names this connection."),
    subcommand(Command::new("client|tracking", -3, tracking::tracking))
        .syntax(
            "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] \
             [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
        )
        .summary("Asks to hear of changes to the keys that this client may have cached."),
    subcommand(Command::new("client|trackinginfo", 2, tracking::trackinginfo))
        .summary("Describes this connection's tracking."),
    subcommand(Command::new("client|unblock", -3, control::unblock))
        .admin()
        .syntax("client-id [TIMEOUT | ERROR]")
        .summary("Ends another client's wait for a key."),
    subcommand(Command::new("client|unpause", 2, control::unpause))
        .admin()
        .summary("Ends a pause."),
    Command::help("client|help"),
];

const fn subcommand(command: Command) -> Command {
    command.noscript().loading().stale()
}

fn id(call: &mut Call) -> Result<()> {
    call.reply.integer(call.client.id().cast_signed());
    Ok(())
}

fn getname(call: &mut Call) -> Result<()> {
    let name = call.client.connection().profile.lock().name.clone();
    call.reply.optional_bulk((!name.is_empty()).then_some(name));
    Ok(())
}

fn setname(call: &mut Call) -> Result<()> {
    call.client.connection().profile.lock().name = checked_name(call.args.bytes()?)?;
    call.reply.ok();
    Ok(())
}

fn setinfo(call: &mut Call) -> Result<()> {
    let (attribute, value) = (call.args.bytes()?, call.args.bytes()?);
    let mut profile = call.client.connection().profile.lock();
    let field = match attribute.to_ascii_lowercase().as_slice() {
        b"lib-name" => &mut profile.library_name,
        b"lib-ver" => &mut profile.library_version,
        _ => return Err(Error::reply([b"ERR Unrecognized option '", attribute, b"'"].concat())),
    };
    *field = printable(value, attribute)?;
    call.reply.ok();
    Ok(())
}

pub(super) fn checked_name(name: &[u8]) -> Result<String> {
    printable(name, b"Client names")
}

/// Accepts only text that leaves the lines of `CLIENT LIST` splittable at spaces.
fn printable(text: &[u8], subject: &[u8]) -> Result<String> {
    if text.iter().all(u8::is_ascii_graphic) {
        return Ok(String::from_utf8_lossy(text).into_owned());
    }
    let rule = b" cannot contain spaces, newlines or special characters.";
    Err(Error::reply([b"ERR ", subject, rule].concat()))
}

fn reply(call: &mut Call) -> Result<()> {
    let modes =
        [("ON", ReplyMode::On), ("OFF", ReplyMode::Off), ("SKIP", ReplyMode::SkipThisAndNext)];
    let mode = call.args.choice(&modes).ok_or(Error::SYNTAX)?;
    if mode == ReplyMode::On || call.client.reply_mode != ReplyMode::Off {
        call.client.reply_mode = mode;
    }
    call.reply.ok();
    Ok(())
}

fn info(call: &mut Call) -> Result<()> {
    describe_all(call, &[call.client.connection().clone()]);
    Ok(())
}

fn list(call: &mut Call) -> Result<()> {
    let (args, clients) = (&mut call.args, &call.server.clients);
    let mut connections = Vec::new();
    if args.accept_with("ID", 1) {
        while !args.is_empty() {
            let id = args.integer_or(Error::fixed("ERR Invalid client ID"))?;
            connections.extend(clients.get(id.cast_unsigned()));
        }
    } else {
        let has_type = args.len() == 2 && args.accept("TYPE");
        let wanted = has_type.then(|| Type::parse(args.bytes()?)).transpose()?;
        args.end()?;
        connections = clients.connections();
        connections.retain(|each| wanted.is_none_or(|wanted| wanted == Type::of(each)));
    }
    describe_all(call, &connections);
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Normal,
    Subscriber,
    Other(Part),
}

impl Type {
    fn parse(name: &[u8]) -> Result<Self> {
        match name.to_ascii_lowercase().as_slice() {
            b"normal" => Ok(Self::Normal),
            b"pubsub" => Ok(Self::Subscriber),
            b"master" => Ok(Self::Other(Part::Primary)),
            b"replica" | b"slave" => Ok(Self::Other(Part::Replica)),
            _ => Err(Error::reply([b"ERR Unknown client type '", name, b"'"].concat())),
        }
    }

    fn of(connection: &Connection) -> Self {
        match connection.part.get() {
            Some(&part) => Self::Other(part),
            None if connection.activity().is_subscriber() => Self::Subscriber,
            None => Self::Normal,
        }
    }
}

fn describe_all(call: &mut Call, connections: &[Arc<Connection>]) {
    call.client.publish(call.reply.protocol());
    call.reply.verbatim(connections.iter().map(|each| describe(each)).collect::<String>());
}

pub(super) fn describe(connection: &Connection) -> String {
    let Connection { id, peer, local, opened, .. } = connection;
    let Profile { name, library_name, library_version } = connection.profile.lock().clone();
    let (activity, user) = (connection.activity(), connection.identity.name());
    let user = String::from_utf8_lossy(&user);
    let Activity { database, commands, last_command, watched, redirect, .. } = activity;
    let (age, idle) = (opened.elapsed().as_secs(), activity.time.elapsed().as_secs());
    let (version, flags) = (activity.protocol as u8, flags(connection, &activity));
    let [channels, patterns, shards] = activity.subscriptions;
    let (queued, backlog) =
        (activity.queued.map_or(-1, usize::cast_signed), connection.mailbox.backlog());
    format!(
        "id={id} addr={peer} laddr={local} name={name} age={age} idle={idle} flags={flags} \
         db={database} sub={channels} psub={patterns} ssub={shards} multi={queued} \
         watch={watched} omem={backlog} cmd={last_command} user={user} redir={redirect} \
         resp={version} lib-name={library_name} lib-ver={library_version} tot-cmds={commands}\n"
    )
}

fn flags(connection: &Connection, activity: &Activity) -> String {
    let flags = [
        ('O', activity.monitoring),
        ('S', connection.part.get() == Some(&Part::Replica)),
        ('M', connection.part.get() == Some(&Part::Primary)),
        ('P', activity.is_subscriber()),
        ('x', activity.queued.is_some()),
        ('b', connection.is_waiting()),
        ('t', activity.redirect >= 0),
        ('B', activity.broadcast),
        ('U', matches!(connection.peer, Endpoint::Unix(_))),
        ('e', activity.no_evict),
        ('T', activity.no_touch),
    ];
    let letters: String = flags.iter().filter(|(_, holds)| *holds).map(|(it, _)| it).collect();
    if letters.is_empty() { "N".into() } else { letters }
}

fn kill(call: &mut Call) -> Result<()> {
    if call.args.len() == 1 {
        let filter = Filter { peer: call.args.next(), includes_caller: true, ..Filter::default() };
        if kill_matching(call, &filter) == 0 {
            return Err(Error::fixed("ERR No such client"));
        }
        call.reply.ok();
    } else {
        let filter = Filter::parse(&mut call.args, &call.server.acl)?;
        let count = kill_matching(call, &filter);
        call.reply.count(count);
    }
    Ok(())
}

fn kill_matching(call: &mut Call, filter: &Filter) -> usize {
    let mut count = 0;
    for connection in call.server.clients.connections().iter().filter(|each| filter.matches(each)) {
        if connection.id != call.client.id() {
            count += usize::from(connection.kill());
        } else if filter.includes_caller {
            // The caller still gets its reply.
            call.client.closing = true;
            count += 1;
        }
    }
    count
}

/// The connections that `CLIENT KILL` closes.
#[derive(Default)]
struct Filter<'a> {
    id: Option<i64>,
    peer: Option<&'a [u8]>,
    local: Option<&'a [u8]>,
    user: Option<&'a [u8]>,
    least_age: u64,
    kind: Option<Type>,
    includes_caller: bool,
}

impl<'a> Filter<'a> {
    fn parse(args: &mut Args<'a>, acl: &Acl) -> Result<Self> {
        let mut filter = Self::default();
        while !args.is_empty() {
            filter.parse_option(args, acl)?;
        }
        Ok(filter)
    }

    fn parse_option(&mut self, args: &mut Args<'a>, acl: &Acl) -> Result<()> {
        match args.bytes()?.to_ascii_lowercase().as_slice() {
            b"id" => {
                let error = Error::fixed("ERR client-id should be greater than 0");
                self.id = Some(args.integer_in_or(1..=i64::MAX, error)?);
            }
            b"maxage" => {
                let age =
                    args.integer_or(Error::fixed("ERR maxage is not an integer or out of range"))?;
                let age = u64::try_from(age).ok().filter(|&age| age > 0);
                self.least_age = age.ok_or(Error::fixed("ERR maxage should be greater than 0"))?;
            }
            b"user" => {
                let user = args.bytes()?;
                if acl.user(user).is_none() {
                    return Err(Error::reply([b"ERR No such user '", user, b"'"].concat()));
                }
                self.user = Some(user);
            }
            b"type" => self.kind = Some(Type::parse(args.bytes()?)?),
            b"addr" => self.peer = Some(args.bytes()?),
            b"laddr" => self.local = Some(args.bytes()?),
            b"skipme" => {
                self.includes_caller =
                    args.choice(&[("YES", false), ("NO", true)]).ok_or(Error::SYNTAX)?;
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    fn matches(&self, connection: &Connection) -> bool {
        let names = |text: &[u8], address: &Endpoint| text == address.to_string().as_bytes();
        self.kind.is_none_or(|kind| kind == Type::of(connection))
            && self.id.is_none_or(|id| id.cast_unsigned() == connection.id)
            && self.peer.is_none_or(|text| names(text, &connection.peer))
            && self.local.is_none_or(|text| names(text, &connection.local))
            && self.user.is_none_or(|name| *name == *connection.identity.name())
            && connection.opened.elapsed().as_secs() >= self.least_age
    }
}
