//! Which requests are refused while the data is over `maxdisk`. The rules are those that Redis
//! has for `maxmemory`.

use super::flags::Flag;
use super::{Call, Command, lookup};
use crate::error::Error;
use crate::resp::Request;
use crate::scripting::{Digest, Flags, script_flags};
use crate::state::Server;

pub const NO_ROOM: Error = Error::fixed("OOM command not allowed when used disk > 'maxdisk'.");

/// Whether a request is known beforehand to grow the data. A script that declares no flags is
/// not: it is judged by its first write.
#[cold]
pub fn needs_room(call: &Call, command: &Command) -> bool {
    // Others wait for a client that has its turn at a key.
    if call.is_resumed() {
        return false;
    } else if command.name() != "exec" {
        return grows(call.server, command, call.args.request());
    }
    let queued = call.client.queue.iter().flat_map(|queue| &queue.requests);
    queued.map(|it| it.request()).any(|it| lookup(it).is_ok_and(|of| grows(call.server, of, it)))
}

fn grows(server: &Server, command: &Command, request: Request) -> bool {
    command.flags.has(Flag::DenyOom)
        || declared_flags(server, command, request).is_some_and(Flags::needs_room)
}

/// Those of the script or function that a request runs.
pub(super) fn declared_flags(
    server: &Server,
    command: &Command,
    request: Request,
) -> Option<Flags> {
    let script = request.get(1)?;
    match command.name() {
        "eval" | "eval_ro" => script_flags(script).ok()?,
        "evalsha" | "evalsha_ro" => server.scripts.cache.lock().get(&Digest::parse(script)?)?.flags,
        "fcall" | "fcall_ro" => Some(server.scripts.libraries.read().function(script)?.1.flags),
        _ => None,
    }
}
