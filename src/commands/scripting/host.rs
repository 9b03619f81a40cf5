//! What a running script may do with the command that it is part of.

use crate::commands::cluster::{admit_script, route_scripted};
use crate::commands::flags::Flag;
use crate::commands::replication::check_scripted;
use crate::commands::{Call, Command, NO_ROOM, acl, debug, table};
use crate::error::{Error, Obstacle, Result};
use crate::keyspace::{Room, Txn};
use crate::resp::{Reply, Request};
use crate::scripting::{Flags, Host, Inputs, Scripts};

/// How many busy keys a command remembers.
const MOST_CONTENDED: usize = 1024;
/// Not writes, yet not allowed where writes are not.
const HAVE_EFFECTS: [&str; 3] = ["publish", "spublish", "pfcount"];

pub(super) struct Caller<'c, 'a> {
    pub call: &'c mut Call<'a>,
    pub read_only: bool,
    /// It has declared its flags or made a write, so a full disk does not stop it half way.
    pub is_admitted: bool,
}

impl Caller<'_, '_> {
    /// Locks a script's keys and runs it. A `SELECT` in it does not outlast it.
    pub fn run(
        mut self,
        inputs: Inputs,
        flags: Option<Flags>,
        script: impl FnOnce(&Scripts, &mut dyn Host) -> Result<()>,
    ) -> Result<()> {
        let call = &mut *self.call;
        let (server, database) = (call.server, call.client.database);
        admit_script(call, flags, inputs.keys.get(0))?;
        call.txn.make_atomic();
        call.txn.spend(10)?;
        // A script that finds a key busy late has wasted its work, and could do so for ever.
        // So the keys that it has found busy are locked at the start, like those it declares.
        if let Some(contended) = &call.client.scripting.contended {
            contended
                .0
                .iter()
                .try_for_each(|(index, name)| call.txn.lock_in(*index, name).map(drop))?;
            call.defer(|_, client| client.scripting.contended = None);
        }
        inputs.keys.iter().try_for_each(|name| call.txn.lock(name).map(drop))?;
        let start = call.reply.mark();
        (call.client.in_script, call.client.scripting.time) = (true, None);
        let outcome = script(&server.scripts, &mut self);
        self.call.client.in_script = false;
        if outcome.is_err() {
            self.call.reply.truncate(start);
        }
        self.call.client.database = database;
        self.call.txn.select(database);
        self.call.txn.lookups = [0; 2];
        outcome
    }

    #[cold]
    fn remember_keys(&mut self, command: &Command, request: Request) {
        let client = &mut *self.call.client;
        let contended = &mut client.scripting.contended.get_or_insert_default().0;
        let room = MOST_CONTENDED.saturating_sub(contended.len());
        let names = command.key_names(request).into_iter().take(room);
        contended.extend(names.map(|name| (client.database, name.into())));
    }
}

/// The command of a request, or one of two errors: for its name, and for its arity.
#[inline]
fn look_up(request: Request, [unknown, arity]: [&'static str; 2]) -> Result<&'static Command> {
    let command = table::resolve(request).map_err(|_| Error::fixed(unknown))?;
    if command.accepts(request.len()) { Ok(command) } else { Err(Error::fixed(arity)) }
}

impl Host for Caller<'_, '_> {
    fn call(&mut self, request: Request, reply: &mut Reply) -> Result<()> {
        let errors = [
            "ERR Unknown Redis command called from script",
            "ERR Wrong number of args calling Redis command from script",
        ];
        let command = look_up(request, errors)?;
        if command.flags.has(Flag::NoScript) && !debug::is_panic(request) {
            return Err(Error::fixed("ERR This Redis command is not allowed from script"));
        } else if let Err(denial) = self.call.authorize_nested(command, request) {
            let cause = acl::explain(denial, &self.call.client.identity().name(), command, None);
            return Err(Error::reply([b"ERR ACL failure in script: ", &*cause].concat()));
        } else if self.read_only && (command.is_write() || HAVE_EFFECTS.contains(&command.name())) {
            return Err(Error::fixed("ERR Write commands are not allowed from read-only scripts."));
        } else if self.call.client.admission.is_some() {
            route_scripted(self.call, command, request)?;
        }
        if self.call.server.replication.has_bars() {
            check_scripted(self.call, command, self.is_admitted)?;
        }
        if !self.is_admitted && command.is_write() {
            if command.flags.has(Flag::DenyOom) && self.call.server.keyspace.quota.is(Room::None) {
                return Err(NO_ROOM);
            }
            self.is_admitted = true;
        }
        let Call { args, client, server, txn, .. } = self.call;
        let outcome = Call { args: *args, reply, client, server, txn }.nested(command, request);
        if let Err(Error::Retry(Obstacle::Locked(_))) = outcome {
            self.remember_keys(command, request);
        }
        outcome
    }

    fn permits(&self, request: Request) -> Result<bool> {
        let errors = [
            "ERR Invalid command passed to redis.acl_check_cmd()",
            "ERR Wrong number of args for redis.acl_check_cmd()",
        ];
        Ok(acl::is_permitted(self.call.client.identity(), look_up(request, errors)?, request))
    }

    fn request(&self) -> Request<'_> {
        self.call.args.request()
    }

    fn reply(&mut self) -> &mut Reply {
        self.call.reply
    }

    fn txn(&mut self) -> &mut Txn {
        self.call.txn
    }

    fn is_shutting_down(&self) -> bool {
        self.call.server.is_shutting_down()
    }
}
