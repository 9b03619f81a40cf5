//! A connection to Redis and one to the server under test, with all that was sent and what differed.
//!
//! Redis answers each command at once. The subject gets them in pipelines, which [`Pair::settle`]
//! ends, so its replies are compared later.

use std::mem;

use crate::support::client::{Client, Reply, Request, words};
use crate::support::normalize::{keep_shape, name, normalize};
use crate::support::notation::{excerpt, show_request};

/// How many milliseconds may pass between the two servers running a command.
pub const CLOCK_SLACK: u64 = 20_000;
/// Deadlines from the year 3000 on were given as such, so they do not depend on the clock.
const FIXED_DEADLINES: i64 = 32_503_680_000_000;
const RECENT_COMMANDS: usize = 12;

pub struct Pair {
    pub redis: Client,
    subject: Client,
    /// The subject's commands, and notes that start with `#`.
    history: Vec<Request>,
    /// Places in the history that the subject has yet to answer, with Redis's replies.
    unanswered: Vec<(usize, Reply)>,
    /// Subscribers to the keyspace events of Redis and of the subject.
    listeners: Option<[Client; 2]>,
    pub faults: Vec<Fault>,
}

pub struct Fault {
    pub command: String,
    pub report: String,
}

impl Pair {
    pub fn connect(redis: u16, subject: u16) -> Self {
        Self {
            redis: Client::connect(redis),
            subject: Client::connect(subject),
            history: Vec::new(),
            unanswered: Vec::new(),
            listeners: None,
            faults: Vec::new(),
        }
    }

    pub fn reconnect(&mut self, redis: u16, subject: u16, reason: &str) {
        (self.redis, self.subject) = (Client::connect(redis), Client::connect(subject));
        self.history.push(words(&format!("# {reason}")));
    }

    /// From now on, each command that both servers run must also cause the same events.
    pub fn listen(&mut self, redis: u16, subject: u16) {
        self.listeners = Some([redis, subject].map(|port| {
            let mut listener = Client::connect(port);
            listener.run("CONFIG SET notify-keyspace-events EAnoc");
            listener.run("PSUBSCRIBE *");
            listener
        }));
    }

    /// The events since this was last called. When a key expires is left to each server.
    fn events(&mut self) -> Option<[Reply; 2]> {
        self.listeners.as_ref()?;
        self.settle();
        Some(self.listeners.as_mut()?.each_mut().map(|listener| {
            let messages = listener.catch_up().into_iter();
            let events = messages.map(|it| format!("{} {}", it.items()[2].text(), it.items()[3]));
            let events = events.filter(|event| !event.contains(":expired "));
            Reply::Array(events.map(Reply::Simple).collect())
        }))
    }

    fn compare_events(&mut self) {
        if let Some([expected, actual]) = self.events()
            && expected != actual
        {
            let problem = format!("expected the events {expected}\n  received {actual}");
            self.report(self.history.len() - 1, &problem);
        }
    }

    /// Returns Redis's reply, which the subject's must match.
    pub fn expect_same(&mut self, request: &Request) -> Reply {
        self.events();
        let expected = self.redis.call(request);
        self.subject.queue(request);
        self.unanswered.push((self.history.len(), expected.clone()));
        self.history.push(request.clone());
        self.compare_events();
        expected
    }

    pub fn settle(&mut self) {
        for (at, expected) in mem::take(&mut self.unanswered) {
            let actual = self.receive();
            self.compare_at(at, expected, actual);
        }
    }

    /// Runs commands in one transaction on both servers, and returns Redis's reply.
    pub fn transact(&mut self, requests: &[Request]) -> Reply {
        self.expect_same(&words("MULTI"));
        requests.iter().for_each(|request| drop(self.expect_same(request)));
        let Some((expected, actual)) = self.ask_both(&words("EXEC")) else { return Reply::Null };
        let count = requests.len();
        self.require(actual.items().len() == count, "a reply to each command", &actual);
        let replies = expected.items().iter().zip(actual.items());
        for (at, (expected, actual)) in (self.history.len() - 1 - count..).zip(replies) {
            self.compare_at(at, expected.clone(), actual.clone());
        }
        expected
    }

    /// Runs a command on the subject alone.
    pub fn ask(&mut self, request: &Request) -> Reply {
        self.settle();
        self.history.push(request.clone());
        self.subject.queue(request);
        self.receive()
    }

    /// Returns Redis's reply and the subject's, unless either is an error: then both must be it.
    pub fn ask_both(&mut self, request: &Request) -> Option<(Reply, Reply)> {
        let (actual, expected) = (self.ask(request), self.redis.call(request));
        if expected.is_error() || actual.is_error() {
            self.compare(expected, actual);
            return None;
        }
        Some((expected, actual))
    }

    /// Compares replies to the latest command.
    pub fn compare(&mut self, expected: Reply, actual: Reply) {
        self.compare_at(self.history.len() - 1, expected, actual);
    }

    fn compare_at(&mut self, at: usize, expected: Reply, actual: Reply) {
        if let Some(difference) = difference(&self.history[at], expected, actual) {
            self.report(at, &difference);
        }
    }

    /// Blames the latest command unless something holds of its reply.
    pub fn require(&mut self, holds: bool, claim: &str, reply: &Reply) {
        if !holds {
            let problem =
                format!("expected {claim}\n  received {}", excerpt(&reply.to_string(), ""));
            self.report(self.history.len() - 1, &problem);
        }
    }

    /// Everything that the subject got, as input for `redis-cli`.
    pub fn script(&self) -> String {
        self.history.iter().map(|request| show_request(request) + "\n").collect()
    }

    fn receive(&mut self) -> Reply {
        let lost = |error| Reply::Error(format!("(connection lost: {error})").into());
        self.subject.receive().unwrap_or_else(lost)
    }

    fn report(&mut self, at: usize, problem: &str) {
        let request = &self.history[at];
        let keys = self.redis.call(&[words("COMMAND GETKEYS"), request.clone()].concat());
        let is_related = |earlier: &Request| {
            ["#", "DEBUG", "HELLO", "FLUSHDB", "FLUSHALL", "SWAPDB"].contains(&&*name(earlier))
                || keys.items().iter().any(|key| earlier.iter().any(|word| word == key.bytes()))
        };
        let show = |(line, request)| format!("{line:7} {}\n", excerpt(&show_request(request), ""));
        let earlier = (1..at + 1).zip(&self.history).rev().filter(|(_, other)| is_related(other));
        let mut lines: Vec<_> = earlier.take(RECENT_COMMANDS).map(show).collect();
        lines.reverse();
        let report = format!("{}{}  {problem}", lines.concat(), show((at + 1, request)));
        self.faults.push(Fault { command: name(request), report });
    }
}

fn difference(request: &Request, mut expected: Reply, mut actual: Reply) -> Option<String> {
    let clocks = [&mut expected, &mut actual].map(|reply| make_comparable(request, reply));
    if expected != actual {
        let (wanted, got) = (expected.to_string(), actual.to_string());
        let (wanted, got) = (excerpt(&wanted, &got), excerpt(&got, &wanted));
        return Some(format!("expected {wanted}\n  received {got}"));
    }
    let mut readings = clocks[0].iter().zip(&clocks[1]);
    let (wanted, got) = readings.find(|(wanted, got)| wanted.abs_diff(**got) > CLOCK_SLACK)?;
    Some(format!("expected a time near {wanted} ms\n  received {got} ms"))
}

/// [`normalize`], and what only varies when commands are random.
fn make_comparable(request: &Request, reply: &mut Reply) -> Vec<i64> {
    let command = name(request);
    let unit = if command.contains("PEXPIRETIME") { 1 } else { 1000 };
    let take_deadline = |reply: &mut Reply| match reply {
        Reply::Integer(time @ 0..) if *time < FIXED_DEADLINES / unit => {
            Some(mem::take(time) * unit)
        }
        _ => None,
    };
    match (&*command, &mut *reply) {
        ("EXPIRETIME" | "PEXPIRETIME", reply) => return Vec::from_iter(take_deadline(reply)),
        ("HEXPIRETIME" | "HPEXPIRETIME", Reply::Array(deadlines)) => {
            return deadlines.iter_mut().filter_map(take_deadline).collect();
        }
        (_, Reply::Array(lines)) if matches!(lines[..], [Reply::Simple(_), ..]) => {
            // Only help texts are arrays of simple strings, and their wording is free.
            *lines = vec![Reply::Simple("<help>".into())];
        }
        ("OBJECT" | "MEMORY", _) => keep_shape(reply),
        ("ZSCAN", Reply::Array(parts)) => parts.iter_mut().for_each(respell_scores),
        _ if command.starts_with('Z') || command.starts_with("BZ") => drop_sign_of_zero(reply),
        _ => {}
    }
    normalize(request, reply)
}

/// Redis keeps a score of -0 in a large sorted set, and loses the sign in a small one.
pub fn drop_sign_of_zero(reply: &mut Reply) {
    match reply {
        Reply::Bulk(text) if text == b"-0" => *text = "0".into(),
        Reply::Double(text) if text == "-0" => *text = "0".into(),
        _ => reply.items_mut().iter_mut().for_each(drop_sign_of_zero),
    }
}

/// `ZSCAN` prints a score with 17 digits or with the fewest, depending on the size of the set.
pub fn respell_scores(page: &mut Reply) {
    for [_, score] in page.items_mut().as_chunks_mut().0 {
        if let Ok(value) = score.text().parse::<f64>() {
            *score = Reply::Double(format!("{:?}", value + 0.0));
        }
    }
}
