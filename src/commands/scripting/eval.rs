//! `EVAL` and its kin, and `SCRIPT`.

use std::sync::Arc;

use super::host::Caller;
use super::{WRITE_FLAG, ends_in_flush_mode, inputs, kill, runner, stage};
use crate::commands::{Call, Command};
use crate::error::{Error, Result};
use crate::scripting::{Digest, Flags, Inputs, Kind, Origin, Script};

const BY_SOURCE: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const BY_DIGEST: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";

pub const COMMANDS: &[Command] = &[
    runner(Command::new("eval", -3, |call| eval(call, false)))
        .syntax(BY_SOURCE)
        .summary("Runs a Lua script as one command."),
    runner(Command::new("eval_ro", -3, |call| eval(call, true)))
        .read()
        .syntax(BY_SOURCE)
        .summary("Runs a Lua script that may not write."),
    runner(Command::new("evalsha", -3, |call| evalsha(call, false)))
        .syntax(BY_DIGEST)
        .summary("Runs a cached script as one command."),
    runner(Command::new("evalsha_ro", -3, |call| evalsha(call, true)))
        .read()
        .syntax(BY_DIGEST)
        .summary("Runs a cached script that may not write."),
    Command::container("script", SUBCOMMANDS).summary("Manages the cache of scripts."),
];

const SUBCOMMANDS: &[Command] = &[
    Command::new("script|debug", 3, debug)
        .noscript()
        .syntax("<YES | SYNC | NO>")
        .differs("There is no debugger, so it accepts only `NO`.")
        .summary("Accepts only NO, since there is no debugger."),
    Command::new("script|exists", -3, exists)
        .noscript()
        .syntax("sha1 [sha1 ...]")
        .summary("Says which scripts are cached."),
    Command::new("script|flush", -2, flush)
        .noscript()
        .syntax("[ASYNC | SYNC]")
        .summary("Empties the cache."),
    Command::help("script|help"),
    Command::new("script|kill", 2, |call| kill(call, Kind::Script))
        .noscript()
        .allow_busy()
        .summary("Stops and undoes the script that has run longest."),
    Command::new("script|load", 3, load)
        .noscript()
        .stale()
        .syntax("script")
        .summary("Caches a script and returns its SHA-1."),
];

const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

fn find(call: &Call, digest: Digest) -> Option<Arc<Script>> {
    match call.client.scripting.staged.as_deref() {
        Some(staged) if let Some((script, _)) = staged.scripts.get(&digest) => Some(script.clone()),
        Some(staged) if staged.flushed => None,
        _ => call.server.scripts.cache.lock().get(&digest),
    }
}

/// Caches a script, if it compiles.
fn admit(call: &mut Call, source: &[u8], origin: Origin) -> Result<Arc<Script>> {
    let scripts = &call.server.scripts;
    if source.len() > scripts.code_limit {
        let limit = scripts.code_limit;
        return Err(Error::reply(format!("ERR a script may have at most {limit} bytes")));
    }
    call.txn.spend(source.len() / 32)?;
    let digest = Digest::of(source);
    let script = match find(call, digest) {
        Some(script) if origin == Origin::Eval => return Ok(script),
        Some(script) => script,
        None => {
            let script = Script::new(digest, source)?;
            scripts.check(&mut Caller { call, read_only: true, is_admitted: true }, &script)?;
            Arc::new(script)
        }
    };
    stage(call).scripts.insert(digest, (script.clone(), origin));
    Ok(script)
}

fn eval(call: &mut Call, read_only: bool) -> Result<()> {
    let (source, inputs) = (call.args.bytes()?, inputs(&mut call.args, Error::NOT_INTEGER)?);
    let script = admit(call, source, Origin::Eval)?;
    run(call, &script, inputs, read_only)
}

fn evalsha(call: &mut Call, read_only: bool) -> Result<()> {
    let digest = Digest::parse(call.args.bytes()?).ok_or(NO_SCRIPT)?;
    let inputs = inputs(&mut call.args, Error::NOT_INTEGER)?;
    let script = find(call, digest).ok_or(NO_SCRIPT)?;
    run(call, &script, inputs, read_only)
}

fn run(call: &mut Call, script: &Script, inputs: Inputs, read_only: bool) -> Result<()> {
    let read_only = match script.flags.map(Flags::forbids_writes) {
        Some(false) if read_only => return Err(WRITE_FLAG),
        declared => declared.unwrap_or(read_only),
    };
    // An earlier part of a transaction may have written.
    let is_admitted = script.flags.is_some() || call.txn.has_real_changes();
    Caller { call, read_only, is_admitted }
        .run(inputs, script.flags, |scripts, host| scripts.evaluate(host, script, inputs))
}

fn load(call: &mut Call) -> Result<()> {
    let source = call.args.bytes()?;
    let script = admit(call, source, Origin::Load)?;
    call.reply.bulk(script.digest);
    Ok(())
}

fn exists(call: &mut Call) -> Result<()> {
    call.reply.array(call.args.len());
    while let Some(word) = call.args.next() {
        call.txn.spend(1)?;
        let script = Digest::parse(word).and_then(|digest| find(call, digest));
        call.reply.flag(script.is_some());
    }
    Ok(())
}

fn flush(call: &mut Call) -> Result<()> {
    if !ends_in_flush_mode(&mut call.args) {
        return Err(Error::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    let staged = stage(call);
    staged.flushed = true;
    staged.scripts.clear();
    call.reply.ok();
    Ok(())
}

fn debug(call: &mut Call) -> Result<()> {
    if call.txn.is_atomic() {
        return Err(Error::fixed("ERR SCRIPT DEBUG must be called outside a pipeline"));
    }
    match call.args.choice(&[("NO", false), ("YES", true), ("SYNC", true)]) {
        None => return Err(Error::fixed("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
        Some(true) => return Err(Error::fixed("ERR this server has no Lua debugger")),
        Some(false) => call.reply.ok(),
    }
    Ok(())
}
