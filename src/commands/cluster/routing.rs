//! Whether this node may run a request, and if not, where its client should go.
//!
//! An [`Error::Retry`] says that the request must wait for a change of owner.

use crate::commands::replication::is_declared_write;
use crate::commands::{Call, Command, lookup};
use crate::encoding::keys;
use crate::error::{Error, Obstacle, Result};
use crate::resp::Request;
use crate::scripting::Flags;
use crate::state::cluster::{Address, Route};
use crate::state::{Client, Endpoint, Server};

const CROSS_SLOT: Error = Error::fixed("CROSSSLOT Keys in request don't hash to the same slot");
const DOWN: Error = Error::fixed("CLUSTERDOWN The cluster is down");

/// Whether a client came by TLS, and so should be sent to other nodes' TLS ports.
pub(super) fn uses_tls(client: &Client, server: &Server) -> bool {
    matches!(client.connection().local, Endpoint::Tcp(it) if it.port() == server.settings.tls.port)
}

/// For a client's request.
#[inline]
pub fn route(call: &mut Call, command: &Command) -> Result<()> {
    let (request, server) = (call.args.request(), call.server);
    let slot = match command.sole_key().and_then(|index| request.get(index)) {
        Some(name) => call.txn.slot_of(name),
        None if command.name() == "exec" => return route_queue(call),
        None => {
            let mut slots = slots_in(command, request);
            let Some(slot) = slots.next() else { return check_keyless(call, command) };
            slots.all(|it| it == slot).then_some(slot).ok_or(CROSS_SLOT)?
        }
    };
    let listens = || command.name().ends_with("subscribe");
    check_slot(call, slot, |client| {
        listens() || (client.reads_replicas && !writes(server, command, request))
    })
}

fn writes(server: &Server, command: &Command, request: Request) -> bool {
    is_declared_write(server, command, request) || command.name() == "spublish"
}

fn slots_in(command: &Command, request: Request) -> impl Iterator<Item = u16> {
    command.keys_in(request).filter_map(move |(index, _)| request.get(index).map(keys::slot))
}

fn route_queue(call: &mut Call) -> Result<()> {
    let (mut slot, mut has_writes, mut keyless) = (None, false, Vec::new());
    for request in call.client.queue.iter().flat_map(|it| &it.requests).map(|it| it.request()) {
        let command = lookup(request)?;
        slots_in(command, request).all(|it| *slot.get_or_insert(it) == it).ok_or(CROSS_SLOT)?;
        has_writes =
            has_writes || (call.client.reads_replicas && writes(call.server, command, request));
        keyless.extend((command.is_write() && !command.has_keys()).then_some(command));
    }
    keyless.into_iter().try_for_each(|command| check_keyless(call, command))?;
    slot.map_or(Ok(()), |slot| {
        check_slot(call, slot, |client| client.reads_replicas && !has_writes)
    })
}

#[inline]
fn check_slot(
    call: &mut Call,
    slot: u16,
    takes_replica: impl FnOnce(&Client) -> bool,
) -> Result<()> {
    let Some(admission) = &call.client.admission else { return Ok(()) };
    match admission.view.route(slot, || admission.is_open && takes_replica(call.client)) {
        Route::Here => pass_fence(call.client),
        Route::Elsewhere(address) => Err(redirection(call, slot, address)),
        route => Err(refusal(&route)),
    }
}

#[inline]
fn pass_fence(client: &mut Client) -> Result<()> {
    client.admission.as_mut().map_or(Ok(()), |admission| {
        admission.was_used |= admission.is_open;
        admission.is_open.ok_or(DOWN)
    })
}

#[cold]
fn redirection(call: &Call, slot: u16, address: &Address) -> Error {
    Error::reply(format!("MOVED {slot} {}", address.peer(uses_tls(call.client, call.server))))
}

#[cold]
fn refusal(route: &Route) -> Error {
    match route {
        Route::Hold => Error::Retry(Obstacle::Stale),
        Route::Undecided => Error::fixed("TRYAGAIN The slot is changing owners"),
        _ => Error::fixed("CLUSTERDOWN Hash slot not served"),
    }
}

/// A replica refuses writes for reasons of its own.
fn check_keyless(call: &mut Call, command: &Command) -> Result<()> {
    let Some(admission) = call.client.admission.as_ref().filter(|_| command.is_write()) else {
        return Ok(());
    };
    let (view, layout) = (&admission.view, &admission.view.layout);
    if !layout.is_primary {
        return layout.shard().map(drop).ok_or(DOWN);
    } else if command.name().starts_with("flush")
        && layout.arrival().or(layout.departure()).is_some()
    {
        return Err(Error::fixed("TRYAGAIN Slots are moving to or from this node"));
    }
    match view.past_pause(|_| true) {
        Route::Here => pass_fence(call.client),
        route => Err(refusal(&route)),
    }
}

/// For a script that is about to run, with the flags that it declares and its first key.
pub fn admit_script(call: &mut Call, flags: Option<Flags>, key: Option<&[u8]>) -> Result<()> {
    let Some(admission) = &mut call.client.admission else { return Ok(()) };
    admission.is_confined = flags.is_some_and(|it| !it.allows_many_slots());
    admission.script_slot = key.map(keys::slot);
    let error = Error::fixed("ERR Can not run script on cluster, 'no-cluster' flag is set.");
    flags.is_none_or(|it| !it.forbids_cluster()).ok_or(error)
}

/// For a command in a script.
pub fn route_scripted(call: &mut Call, command: &Command, request: Request) -> Result<()> {
    let mut slots = slots_in(command, request);
    let Some(slot) = slots.next() else { return check_keyless(call, command) };
    if slots.any(|it| it != slot) {
        let name = command.name();
        return Err(Error::reply(format!(
            "ERR Command '{name}' in script attempted to access keys that don't hash to the same slot"
        )));
    }
    check_slot(call, slot, |client| client.reads_replicas).map_err(|error| match error {
        Error::Reply(text) if text.starts_with(b"MOVED") => {
            Error::fixed("ERR Script attempted to access a non local key in a cluster node")
        }
        error => error,
    })?;
    let confined = call.client.admission.as_mut().filter(|it| it.is_confined);
    let error =
        Error::fixed("ERR Script attempted to access keys that do not hash to the same slot");
    confined.is_none_or(|it| *it.script_slot.get_or_insert(slot) == slot).ok_or(error)
}

/// The slot of all the keys that a pattern of `SORT` can name, if its hash tag settles that.
pub fn slot_of_pattern(pattern: &[u8]) -> Option<u16> {
    let literal = pattern.split(|byte| b"*?[\\".contains(byte)).next()?;
    let tag = &literal[memchr::memchr(b'{', literal).map_or(literal.len(), |open| open + 1)..];
    let is_tagged = memchr::memchr(b'}', tag).is_some_and(|length| length > 0);
    (is_tagged || literal.len() == pattern.len()).then(|| keys::slot(literal))
}
