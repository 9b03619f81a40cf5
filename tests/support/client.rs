//! A blocking RESP2 and RESP3 client that keeps replies exactly as they were sent.
//!
//! `redis-protocol` encodes the requests. Replies are read here, because its frames lose what the
//! tests compare: the kind of a null, the text of a double, and the order of maps and sets.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::str::FromStr;
use std::time::Duration;

use redis_protocol::resp2::encode::encode_borrowed;
use redis_protocol::resp2::types::BorrowedFrame;

/// The words of one command.
pub type Request = Vec<Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Simple(String),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    Verbatim(Vec<u8>),
    Double(String),
    BigNumber(String),
    Boolean(bool),
    /// `$-1`
    NullBulk,
    /// `*-1`
    NullArray,
    /// `_`
    Null,
    Array(Vec<Reply>),
    Set(Vec<Reply>),
    Push(Vec<Reply>),
    /// Keys and values in turn, as on the wire.
    Map(Vec<Reply>),
}

impl Reply {
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null | Self::NullBulk | Self::NullArray)
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        match self {
            Self::Integer(number) => *number,
            other => panic!("expected an integer, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bulk(bytes) | Self::Verbatim(bytes) | Self::Error(bytes) => bytes,
            Self::Simple(text) | Self::Double(text) => text.as_bytes(),
            other => panic!("expected a string, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    /// The elements of an array, set or map. Any other reply has none.
    pub fn items(&self) -> &[Reply] {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Map(items) | Self::Push(items) => items,
            _ => &[],
        }
    }

    pub fn items_mut(&mut self) -> &mut [Reply] {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Map(items) | Self::Push(items) => items,
            _ => &mut [],
        }
    }

    /// Looks a name up in a map, or in the flat array that stands for one in RESP2.
    pub fn field(&self, name: &str) -> Option<&Reply> {
        let name = Self::Bulk(name.into());
        let (pairs, _) = self.items().as_chunks();
        pairs.iter().find_map(|[key, value]| (*key == name).then_some(value))
    }
}

pub struct Client {
    stream: BufReader<TcpStream>,
    unsent: Vec<u8>,
}

impl Client {
    pub fn connect(port: u16) -> Self {
        Self::try_connect(port).expect("connect")
    }

    pub fn try_connect(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        let patience = Some(Duration::from_secs(120));
        stream.set_nodelay(true).expect("set TCP_NODELAY");
        stream.set_read_timeout(patience).expect("set a timeout");
        stream.set_write_timeout(patience).expect("set a timeout");
        Ok(Self { stream: BufReader::with_capacity(64 << 10, stream), unsent: Vec::new() })
    }

    /// The socket, for bytes that are not a well-formed request.
    pub fn socket(&self) -> &TcpStream {
        self.stream.get_ref()
    }

    /// Adds a command to those that the next [`Self::flush`] or [`Self::receive`] sends.
    pub fn queue(&mut self, words: &[impl AsRef<[u8]>]) {
        encode(words, &mut self.unsent);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.stream.get_mut().write_all(&self.unsent);
        self.unsent.clear();
        written
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        self.flush()?;
        read_reply(&mut self.stream)
    }

    #[track_caller]
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Reply {
        self.queue(words);
        self.receive().expect("a reply")
    }

    /// Runs a command whose words are separated by spaces, and which must not fail.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        let reply = self.call(&words(line));
        assert!(!reply.is_error(), "{line}: {}", reply.text());
        reply
    }

    /// A field of `INFO`.
    pub fn info(&mut self, name: &str) -> Option<String> {
        let text = self.run("INFO").text();
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.into()))
    }

    pub fn await_info(&mut self, name: &str, value: &str) {
        let has_it = || self.info(name).filter(|it| it == value);
        super::process::wait_for(&format!("{name} to be {value}"), has_it);
    }

    /// Everything that the server has for this connection, up to the reply to a `PING`.
    pub fn catch_up(&mut self) -> Vec<Reply> {
        self.queue(&["PING", "caught-up"]);
        let end = Reply::Bulk("caught-up".into());
        let replies = std::iter::repeat_with(|| self.receive().expect("a reply"));
        replies.take_while(|reply| *reply != end && reply.items().last() != Some(&end)).collect()
    }

    /// Runs commands in pipelined batches. None of them may fail.
    #[track_caller]
    pub fn pipeline(&mut self, requests: impl IntoIterator<Item = Request>) -> Vec<Reply> {
        let mut requests = requests.into_iter().peekable();
        let mut replies = Vec::new();
        while requests.peek().is_some() {
            let batch = requests.by_ref().take(500);
            for _ in 0..batch.map(|request| self.queue(&request)).count() {
                let reply = self.receive().expect("a reply");
                assert!(!reply.is_error(), "{}", reply.text());
                replies.push(reply);
            }
        }
        replies
    }
}

pub fn words(line: &str) -> Request {
    line.split_whitespace().map(Vec::from).collect()
}

/// Appends the wire form of a command.
pub fn encode(words: &[impl AsRef<[u8]>], output: &mut Vec<u8>) {
    let words = words.iter().map(|word| BorrowedFrame::BulkString(word.as_ref()));
    let words: Vec<_> = words.collect();
    let frame = BorrowedFrame::Array(&words);
    let start = output.len();
    output.resize(start + frame.encode_len(false), 0);
    encode_borrowed(&mut output[start..], &frame, false).expect("room for the request");
}

fn read_reply(input: &mut impl BufRead) -> io::Result<Reply> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    let [kind, body @ .., b'\r', b'\n'] = &line[..] else {
        let cut_short = !line.ends_with(b"\n");
        return Err(if cut_short { ErrorKind::UnexpectedEof.into() } else { malformed(&line) });
    };
    Ok(match (kind, body) {
        (b'$', b"-1") => Reply::NullBulk,
        (b'*', b"-1") => Reply::NullArray,
        (b'_', b"") => Reply::Null,
        (b'#', b"t" | b"f") => Reply::Boolean(body == b"t"),
        (b'+', _) => Reply::Simple(parse(body)?),
        (b'-', _) => Reply::Error(body.to_vec()),
        (b':', _) => Reply::Integer(parse(body)?),
        (b'(', _) => Reply::BigNumber(parse(body)?),
        (b',', _) => Reply::Double(parse(body)?),
        (b'$', _) => Reply::Bulk(read_bulk(input, parse(body)?)?),
        (b'=', _) => Reply::Verbatim(read_bulk(input, parse(body)?)?),
        (b'*', _) => Reply::Array(read_replies(input, parse(body)?)?),
        (b'~', _) => Reply::Set(read_replies(input, parse(body)?)?),
        (b'>', _) => Reply::Push(read_replies(input, parse(body)?)?),
        (b'%', _) => Reply::Map(read_replies(input, 2 * parse::<usize>(body)?)?),
        _ => return Err(malformed(&line)),
    })
}

fn read_replies(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Reply>> {
    (0..count).map(|_| read_reply(input)).collect()
}

fn read_bulk(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length + 2];
    input.read_exact(&mut bytes)?;
    if !bytes.ends_with(b"\r\n") {
        return Err(malformed(&bytes[length..]));
    }
    bytes.truncate(length);
    Ok(bytes)
}

fn parse<T: FromStr>(text: &[u8]) -> io::Result<T> {
    let parsed = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| malformed(text))
}

fn malformed(bytes: &[u8]) -> io::Error {
    let message = format!("malformed reply: {}", bytes.escape_ascii());
    io::Error::new(ErrorKind::InvalidData, message)
}
