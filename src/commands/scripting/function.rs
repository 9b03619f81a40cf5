//! `FCALL` and `FUNCTION`.

use super::host::Caller;
use super::store::{add, change, compile, libraries, require_current, too_large};
use super::{WRITE_FLAG, ends_in_flush_mode, inputs, kill, runner};
use crate::commands::{Call, Command, Cost};
use crate::encoding::rdb::{self, Input, Output};
use crate::error::{Error, Result};
use crate::pattern;
use crate::resp::Reply;
use crate::scripting::{Function, Kind, Libraries, Library, Source};

const CALL: &str = "function numkeys [key [key ...]] [arg [arg ...]]";

pub const COMMANDS: &[Command] = &[
    runner(Command::new("fcall", -3, |call| fcall(call, false)))
        .syntax(CALL)
        .summary("Runs a function as one command."),
    runner(Command::new("fcall_ro", -3, |call| fcall(call, true)))
        .read()
        .syntax(CALL)
        .summary("Runs a function that has the flag no-writes."),
    Command::container("function", SUBCOMMANDS).summary("Manages libraries of functions."),
];

const SUBCOMMANDS: &[Command] = &[
    Command::new("function|delete", 3, delete)
        .cost(Cost::Whole)
        .write()
        .noscript()
        .syntax("library-name")
        .summary("Deletes a library."),
    Command::new("function|dump", 2, dump)
        .noscript()
        .summary("Returns all libraries as a payload for FUNCTION RESTORE."),
    Command::new("function|flush", -2, flush)
        .cost(Cost::Whole)
        .write()
        .noscript()
        .syntax("[ASYNC | SYNC]")
        .summary("Deletes all libraries."),
    Command::help("function|help"),
    Command::new("function|kill", 2, |call| kill(call, Kind::Function))
        .noscript()
        .allow_busy()
        .summary("Stops and undoes the function that has run longest."),
    Command::new("function|list", -2, list)
        .noscript()
        .syntax("[LIBRARYNAME library-name-pattern] [WITHCODE]")
        .summary("Describes the libraries."),
    Command::new("function|load", -3, load)
        .cost(Cost::Whole)
        .grows()
        .noscript()
        .syntax("[REPLACE] function-code")
        .summary("Stores a library and returns its name."),
    Command::new("function|restore", -3, restore)
        .cost(Cost::Whole)
        .grows()
        .noscript()
        .syntax("serialized-value [FLUSH | APPEND | REPLACE]")
        .summary("Stores the libraries of a payload from FUNCTION DUMP."),
    Command::new("function|stats", 2, stats)
        .noscript()
        .allow_busy()
        .summary("Counts the libraries, and describes the function that has run longest."),
];

const ENGINE: &str = "LUA";

fn fcall(call: &mut Call, must_only_read: bool) -> Result<()> {
    let libraries = libraries(call)?;
    let found = libraries.function(call.args.bytes()?);
    let found = found.ok_or(Error::fixed("ERR Function not found"))?;
    let inputs = inputs(&mut call.args, Error::fixed("ERR Bad number of keys provided"))?;
    let read_only = found.1.flags.forbids_writes();
    if must_only_read && !read_only {
        return Err(WRITE_FLAG);
    }
    let outcome = Caller { call, read_only, is_admitted: true }.run(
        inputs,
        Some(found.1.flags),
        |scripts, host| scripts.call(host, found, inputs),
    );
    if let Ok(()) | Err(Error::Reply(_)) = outcome {
        require_current(call, found.0)?;
    }
    outcome
}

fn load(call: &mut Call) -> Result<()> {
    let mut replace = false;
    while call.args.accept_with("REPLACE", 1) {
        replace = true;
    }
    let code = call.args.bytes()?;
    if !call.args.is_empty() {
        return Err(Error::reply([b"ERR Unknown option given: ", code].concat()));
    } else if code.len() > call.server.scripts.code_limit {
        return Err(too_large(call));
    }
    let name = Library::name_in(code)?;
    change(call, |call, libraries| {
        if !replace && libraries.get(&name).is_some() {
            return Err(Error::reply(format!("ERR Library '{name}' already exists")));
        }
        libraries.insert(compile(call, code, Source::Client)?)
    })?;
    call.reply.bulk(name);
    Ok(())
}

fn delete(call: &mut Call) -> Result<()> {
    let name = String::from_utf8_lossy(call.args.bytes()?);
    change(call, |_, all| all.remove(&name).ok_or(Error::fixed("ERR Library not found")))?;
    call.reply.ok();
    Ok(())
}

fn flush(call: &mut Call) -> Result<()> {
    if call.args.len() > 1 {
        return Err(call.args.wrong_subcommand());
    } else if !ends_in_flush_mode(&mut call.args) {
        return Err(Error::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    change(call, |_, libraries| {
        *libraries = Libraries::default();
        Ok(())
    })?;
    call.reply.ok();
    Ok(())
}

fn dump(call: &mut Call) -> Result<()> {
    let (libraries, mut payload) = (libraries(call)?, Vec::new());
    call.txn.spend(libraries.bytes / 32)?;
    let mut output = Output::new(&mut payload);
    libraries.iter().for_each(|library| output.library(&library.code));
    output.seal(rdb::LIBRARY_VERSION)?;
    call.reply.bulk(payload);
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    Flush,
    Append,
    Replace,
}

fn restore(call: &mut Call) -> Result<()> {
    let payload = call.args.bytes()?;
    let policies =
        [("FLUSH", Policy::Flush), ("APPEND", Policy::Append), ("REPLACE", Policy::Replace)];
    let policy = match call.args.len() {
        0 => Policy::Append,
        1 => call.args.choice(&policies).ok_or(Error::fixed(
            "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
        ))?,
        _ => return Err(call.args.wrong_subcommand()),
    };
    change(call, |call, libraries| {
        let restored = read_payload(call, payload)?;
        if policy == Policy::Flush {
            *libraries = Libraries::default();
        }
        for name in restored.iter().map(|library| &library.name) {
            if libraries.remove(name) && policy == Policy::Append {
                return Err(Error::reply(format!("ERR Library {name} already exists")));
            }
        }
        restored.iter().try_for_each(|library| libraries.insert(library.clone()))
    })?;
    call.reply.ok();
    Ok(())
}

fn read_payload(call: &mut Call, payload: &[u8]) -> Result<Libraries> {
    let damaged = Error::fixed("ERR DUMP payload version or checksum are wrong");
    let (mut records, dialect) = rdb::unseal(payload).ok_or(damaged)?;
    let (mut input, limit) = (Input::new(&mut records, dialect), call.server.scripts.code_limit);
    let (mut libraries, mut code) = (Libraries::default(), Vec::new());
    while !input.is_at_end()? {
        if input.byte()? != rdb::LIBRARY {
            return Err(Error::fixed("ERR given type is not a function"));
        }
        let text = input.text().ok().filter(|text| text.longest() <= limit);
        let read = text.and_then(|text| input.collect(text, &mut code).ok());
        read.ok_or(Error::fixed("ERR Failed loading library payload"))?;
        add(call, &mut libraries, &code)?;
    }
    Ok(libraries)
}

fn list(call: &mut Call) -> Result<()> {
    let (mut with_code, mut wanted) = (false, None);
    while let Some(word) = call.args.peek() {
        if !with_code && call.args.accept("WITHCODE") {
            with_code = true;
        } else if wanted.is_none() && call.args.accept("LIBRARYNAME") {
            let missing = Error::fixed("ERR library name argument was not given");
            wanted = Some(call.args.next().ok_or(missing)?);
        } else {
            return Err(Error::reply([b"ERR Unknown argument ", word].concat()));
        }
    }
    let (libraries, reply) = (libraries(call)?, &mut *call.reply);
    call.txn.spend(libraries.bytes / 256)?;
    let is_wanted = |name: &str| {
        wanted.is_none_or(|wanted| pattern::matches_ignoring_case(wanted, name.as_bytes()))
    };
    let listed: Vec<_> = libraries.iter().filter(|library| is_wanted(&library.name)).collect();
    reply.array(listed.len());
    for library in listed {
        reply.map(3 + usize::from(with_code));
        for word in ["library_name", &library.name, "engine", ENGINE, "functions"] {
            reply.bulk(word);
        }
        reply.array(library.functions.len());
        library.functions.iter().for_each(|function| describe(reply, function));
        if with_code {
            reply.bulk("library_code");
            reply.bulk(&library.code);
        }
    }
    Ok(())
}

fn describe(reply: &mut Reply, Function { name, description, flags }: &Function) {
    reply.map(3);
    ["name", name, "description"].iter().for_each(|word| reply.bulk(word));
    reply.optional_bulk(description.as_ref());
    reply.bulk("flags");
    let flags = flags.names();
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.simple(flag));
}

fn stats(call: &mut Call) -> Result<()> {
    let (libraries, reply) = (libraries(call)?, &mut *call.reply);
    reply.map(2);
    reply.bulk("running_script");
    reply.optional(call.server.scripts.running.oldest(Kind::Function), |reply, run| {
        let request = run.request.request();
        reply.map(3);
        reply.bulk("name");
        reply.optional_bulk(request.get(1));
        reply.bulk("command");
        reply.array(request.len());
        request.iter().for_each(|word| reply.bulk(word));
        reply.bulk("duration_ms");
        reply.count(run.started.elapsed().as_millis() as usize);
    });
    reply.bulk("engines");
    reply.map(1);
    reply.bulk(ENGINE);
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(libraries.iter().len());
    reply.bulk("functions_count");
    reply.count(libraries.function_count());
    Ok(())
}
