//! Channels, patterns and shard channels.
//!
//! A confirmation goes through the client's own mailbox, which puts it before the first message
//! of a subscription and after the last. Only inside `EXEC` is it a part of the reply.

use super::{Call, Command, KeyUse};
use crate::error::{Error, Result};
use crate::pattern;
use crate::settings::BufferLimit;
use crate::state::{Client, Mail, Name, Scope, Server};

pub(super) const COMMANDS: &[Command] = &[
    subscription(Command::new("psubscribe", -2, |call| subscribe(call, Scope::Pattern)))
        .deny_oom()
        .syntax("pattern [pattern ...]")
        .summary("Listens to the channels that match these patterns."),
    messaging(Command::new("publish", 3, |call| publish(call, Scope::Channel)))
        .fast()
        .syntax("channel message")
        .summary("Sends a message to a channel's subscribers."),
    Command::container("pubsub", INSPECTION).summary("Inspects subscriptions."),
    subscription(Command::new("punsubscribe", -1, |call| unsubscribe(call, Scope::Pattern)))
        .syntax("[pattern [pattern ...]]")
        .summary("Stops listening to these patterns, or to all."),
    Command::new("spublish", 3, |call| publish(call, Scope::Shard))
        .pubsub()
        .loading()
        .stale()
        .fast()
        .key(1)
        .uses(&[KeyUse::Channel])
        .syntax("shardchannel message")
        .summary("Sends a message to a shard channel's subscribers."),
    subscription(Command::new("ssubscribe", -2, |call| subscribe(call, Scope::Shard)))
        .deny_oom()
        .keys(1, -1, 1)
        .uses(&[KeyUse::Channel])
        .syntax("shardchannel [shardchannel ...]")
        .summary("Listens to shard channels."),
    subscription(Command::new("subscribe", -2, |call| subscribe(call, Scope::Channel)))
        .deny_oom()
        .syntax("channel [channel ...]")
        .summary("Listens to channels."),
    subscription(Command::new("sunsubscribe", -1, |call| unsubscribe(call, Scope::Shard)))
        .keys(1, -1, 1)
        .uses(&[KeyUse::Channel])
        .syntax("[shardchannel [shardchannel ...]]")
        .summary("Stops listening to these shard channels, or to all."),
    subscription(Command::new("unsubscribe", -1, |call| unsubscribe(call, Scope::Channel)))
        .syntax("[channel [channel ...]]")
        .summary("Stops listening to these channels, or to all."),
];

const INSPECTION: &[Command] = &[
    messaging(Command::new("pubsub|channels", -2, |call| channels(call, Scope::Channel)))
        .syntax("[pattern]")
        .summary("Returns the channels that have subscribers."),
    messaging(Command::new("pubsub|numpat", 2, numpat))
        .summary("Counts the patterns that have subscribers."),
    messaging(Command::new("pubsub|numsub", -2, |call| numsub(call, Scope::Channel)))
        .syntax("[channel [channel ...]]")
        .summary("Counts each channel's subscribers."),
    messaging(Command::new("pubsub|shardchannels", -2, |call| channels(call, Scope::Shard)))
        .syntax("[pattern]")
        .summary("Returns the shard channels that have subscribers."),
    messaging(Command::new("pubsub|shardnumsub", -2, |call| numsub(call, Scope::Shard)))
        .syntax("[shardchannel [shardchannel ...]]")
        .summary("Counts each shard channel's subscribers."),
    Command::help("pubsub|help"),
];

const fn messaging(command: Command) -> Command {
    command.pubsub().loading().stale()
}

const fn subscription(command: Command) -> Command {
    messaging(command).noscript()
}

/// In RESP2 a subscriber could not tell other replies from messages.
#[cold]
pub fn check_subscribed_mode(command: &Command) -> Result<()> {
    let name = command.name();
    if name.ends_with("subscribe") || ["ping", "quit", "reset"].contains(&name) {
        return Ok(());
    }
    Err(Error::reply(format!(
        "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET \
         are allowed in this context"
    )))
}

fn subscribe(call: &mut Call, scope: Scope) -> Result<()> {
    if scope == Scope::Shard && call.txn.is_atomic() {
        return Err(Error::fixed("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    let action = ["subscribe", "psubscribe", "ssubscribe"][scope as usize];
    call.txn.spend(5 * call.args.len())?;
    for name in call.args.rest().iter().map(Name::from) {
        call.client.subscriptions.set(scope, &name, true);
        confirm(call, scope, action, Some(name));
    }
    call.defer(register);
    Ok(())
}

fn unsubscribe(call: &mut Call, scope: Scope) -> Result<()> {
    let action = ["unsubscribe", "punsubscribe", "sunsubscribe"][scope as usize];
    let names: Vec<Name> = match call.args.is_empty() {
        true => call.client.subscriptions.names(scope).iter().cloned().collect(),
        false => call.args.rest().iter().map(Name::from).collect(),
    };
    call.txn.spend(5 * names.len())?;
    call.defer(register);
    if names.is_empty() {
        confirm(call, scope, action, None);
    }
    for name in names {
        call.client.subscriptions.set(scope, &name, false);
        confirm(call, scope, action, Some(name));
    }
    if call.txn.is_atomic() && call.client.subscriptions.is_empty() && !call.reply.is_resp3() {
        call.defer(|_, client| client.connection().mailbox.discard_messages());
    }
    Ok(())
}

fn register(server: &Server, client: &mut Client) {
    let connection = client.connection().clone();
    // The user may have lost a channel since the command was checked, and before those who were
    // looking for its listeners could find this one.
    let added = client.subscriptions.commit(&server.channels, &connection);
    client.closing |= added.iter().any(|(scope, name)| !connection.identity.may_hear(*scope, name));
}

fn confirm(call: &mut Call, scope: Scope, action: &'static str, name: Option<Name>) {
    let mail = Mail::Confirmation(action, name, call.client.subscriptions.count(scope));
    if call.txn.is_atomic() {
        mail.write(call.reply, true);
    } else {
        call.defer(|_, client| client.connection().post(mail, BufferLimit::NONE));
    }
}

fn publish(call: &mut Call, scope: Scope) -> Result<()> {
    let (channel, payload) = (call.args.bytes()?, call.args.bytes()?);
    let (channels, is_relayed) = (&call.server.channels, !call.txn.is_read_only());
    call.txn.spend(channels.count(Scope::Pattern) + channels.subscribers(scope, channel))?;
    if call.txn.is_atomic() {
        call.reply.count(channels.reach(scope, channel));
        call.client.deferred_bytes += channel.len() + payload.len();
        let (channel, payload) = (channel.to_vec(), payload.to_vec());
        call.defer(move |server, _| _ = server.publish(scope, &channel, &payload, is_relayed));
    } else {
        // With nothing to commit, nothing can undo the command from here on.
        call.reply.count(call.server.publish(scope, channel, payload, is_relayed));
    }
    Ok(())
}

fn channels(call: &mut Call, scope: Scope) -> Result<()> {
    let wanted = call.args.next();
    if !call.args.is_empty() {
        return Err(call.args.wrong_subcommand());
    }
    call.txn.spend(call.server.channels.count(scope))?;
    let mut names = call.server.channels.names(scope);
    names.retain(|name| wanted.is_none_or(|wanted| pattern::matches(wanted, name)));
    call.reply.array(names.len());
    names.iter().for_each(|name| call.reply.bulk(name));
    Ok(())
}

fn numpat(call: &mut Call) -> Result<()> {
    call.reply.count(call.server.channels.count(Scope::Pattern));
    Ok(())
}

fn numsub(call: &mut Call, scope: Scope) -> Result<()> {
    call.reply.array(2 * call.args.len());
    for name in call.args.rest().iter() {
        call.reply.bulk(name);
        call.reply.count(call.server.channels.subscribers(scope, name));
    }
    Ok(())
}
