//! Commands about the connection itself.

use super::client::{self, checked_name};
use super::{Call, Command, REDIS_VERSION};
use crate::error::{Error, Result};
use crate::number::parse_integer;
use crate::resp::Protocol;
use crate::state::acl::{DEFAULT_USER, Incident, Reason, Standing};
use crate::state::{ReplyMode, Subscriptions, Tracking};

pub(super) const COMMANDS: &[Command] = &[
    handshake(Command::new("auth", -2, auth))
        .syntax("[username] password")
        .summary("Signs in as a user, by default as the user default."),
    Command::container("client", client::SUBCOMMANDS).summary("Inspects and controls connections."),
    Command::new("echo", 2, echo)
        .loading()
        .stale()
        .fast()
        .syntax("message")
        .summary("Returns the message."),
    handshake(Command::new("hello", -1, hello))
        .syntax("[protover [AUTH username password] [SETNAME clientname]]")
        .summary("Chooses the protocol version and describes the server."),
    Command::new("ping", -1, ping)
        .fast()
        .syntax("[message]")
        .summary("Returns PONG, or the message."),
    handshake(Command::new("quit", -1, quit)).unqueued().summary("Closes the connection."),
    handshake(Command::new("reset", 1, reset))
        .unqueued()
        .summary("Puts the connection in its first state."),
    Command::new("select", 2, select)
        .loading()
        .stale()
        .fast()
        .syntax("index")
        .summary("Chooses the database that later commands use."),
];

/// The flags of a command that is allowed in any state of the server or the connection.
const fn handshake(command: Command) -> Command {
    command.noscript().loading().stale().fast().no_auth().allow_busy()
}

fn auth(call: &mut Call) -> Result<()> {
    let user = match call.args.len() {
        1 if call.server.acl.default_user_lacks_password() => {
            return Err(Error::fixed(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        1 => DEFAULT_USER,
        2 => call.args.bytes()?,
        _ => return Err(Error::SYNTAX),
    };
    let password = call.args.bytes()?;
    authenticate(call, user, password)?;
    call.reply.ok();
    Ok(())
}

/// After a failure the connection is whose it was.
fn authenticate(call: &mut Call, user: &[u8], password: &[u8]) -> Result<()> {
    call.txn.spend(password.len() / 32)?;
    if call.txn.is_atomic() {
        let login = call.client.identity().login();
        call.rollback().login.get_or_insert(login);
    }
    if call.server.acl.sign_in(call.client.connection(), user, password) {
        return Ok(());
    }
    let context = if call.txn.is_atomic() { "multi" } else { "toplevel" };
    let command = call.args.request().get(0).unwrap_or_default();
    call.log_denial(Incident::new(Reason::Auth, context, command, user));
    Err(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."))
}

fn echo(call: &mut Call) -> Result<()> {
    call.reply.bulk(call.args.bytes()?);
    Ok(())
}

fn hello(call: &mut Call) -> Result<()> {
    let protocol = if call.args.is_empty() { call.reply.protocol() } else { protocol(call)? };
    let (mut credentials, mut name) = (None, None);
    while let Some(option) = call.args.peek() {
        if call.args.accept_with("AUTH", 2) {
            credentials = Some((call.args.bytes()?, call.args.bytes()?));
        } else if call.args.accept_with("SETNAME", 1) {
            name = Some(checked_name(call.args.bytes()?)?);
        } else {
            return Err(Error::reply(
                [b"ERR Syntax error in HELLO option '", option, b"'"].concat(),
            ));
        }
    }
    if let Some((user, password)) = credentials {
        authenticate(call, user, password)?;
    } else if call.client.identity().is(Standing::Stranger) {
        return Err(Error::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        call.client.connection().profile.lock().name = name;
    }
    call.reply.set_protocol(protocol);
    greet(call);
    Ok(())
}

fn protocol(call: &mut Call) -> Result<Protocol> {
    let malformed = Error::fixed("ERR Protocol version is not an integer or out of range");
    match call.args.integer_or(malformed)? {
        2 => Ok(Protocol::Resp2),
        3 => Ok(Protocol::Resp3),
        _ => Err(Error::fixed("NOPROTO unsupported protocol version")),
    }
}

/// Client libraries choose features by the server's name and version, so these are Redis's.
fn greet(Call { reply, client, server, .. }: &mut Call) {
    let is_replica = server.replication.read(|status| status.settings.primary.is_some());
    let role = if is_replica { "replica" } else { "master" };
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|word| reply.bulk(word));
    reply.integer(reply.protocol() as i64);
    reply.bulk("id");
    reply.integer(client.id().cast_signed());
    ["mode", server.mode(), "role", role, "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
}

fn ping(call: &mut Call) -> Result<()> {
    match call.args.len() {
        0 | 1 if call.is_in_subscribed_mode() => {
            call.reply.array(2);
            call.reply.bulk("pong");
            call.reply.bulk(call.args.next().unwrap_or_default());
        }
        0 => call.reply.simple("PONG"),
        1 => call.reply.bulk(call.args.bytes()?),
        _ => return Err(call.args.wrong_arity()),
    }
    Ok(())
}

fn quit(call: &mut Call) -> Result<()> {
    call.client.closing = true;
    call.reply.ok();
    Ok(())
}

fn reset(call: &mut Call) -> Result<()> {
    call.client.end_transaction();
    call.client.subscriptions = Subscriptions::default();
    call.client.tracking = Tracking::default();
    (call.client.no_evict, call.client.no_touch) = (false, false);
    if std::mem::take(&mut call.client.monitoring) {
        call.server.monitors.set(call.client.connection(), false);
    }
    call.client.connection().mailbox.discard_messages();
    call.server.acl.sign_out(call.client.connection());
    (call.client.database, call.client.reads_replicas) = (0, false);
    call.client.reply_mode = ReplyMode::On;
    call.client.connection().profile.lock().name.clear();
    call.reply.set_protocol(Protocol::Resp2);
    call.reply.simple("RESET");
    Ok(())
}

fn select(call: &mut Call) -> Result<()> {
    if call.args.peek().and_then(parse_integer).is_some_and(|index| index != 0) {
        call.require_standalone("ERR SELECT is not allowed in cluster mode")?;
    }
    call.client.database = super::keys::database::index(&mut call.args)?;
    call.reply.ok();
    Ok(())
}
