//! A real etcd, nodes that use it, and a client that follows their redirections.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::client::{Client, Reply};
use super::process::{Server, free_port, wait_for};

pub struct Etcd {
    pub port: u16,
    pub url: String,
    arguments: Vec<OsString>,
    scratch: TempDir,
    child: Option<Child>,
}

impl Etcd {
    /// Options are separated by spaces. With a certificate among them it speaks TLS.
    pub fn started(options: &str) -> Self {
        let (port, peer, scratch) =
            (free_port(), free_port(), TempDir::new().expect("a directory"));
        let scheme = if options.contains("--cert-file") { "https" } else { "http" };
        let (url, peer) =
            (format!("{scheme}://127.0.0.1:{port}"), format!("http://127.0.0.1:{peer}"));
        let line = format!(
            "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} \
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer} {options} --data-dir"
        );
        let arguments =
            line.split_whitespace().map(OsString::from).chain([scratch.path().join("data").into()]);
        let mut etcd = Self { port, url, arguments: arguments.collect(), scratch, child: None };
        etcd.start();
        etcd
    }

    pub fn start(&mut self) {
        let path = self.scratch.path().join("log");
        let (mut command, log) = (Command::new("etcd"), File::create(&path).expect("a log"));
        self.child = Some(command.args(&self.arguments).stderr(log).spawn().expect("run etcd"));
        let is_ready =
            || std::fs::read_to_string(&path).is_ok_and(|it| it.contains("ready to serve"));
        wait_for("etcd to start", || is_ready().then_some(()));
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("a running etcd").id()
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).expect("kill etcd");
        }
    }

    /// Runs `etcdctl`, which must succeed.
    pub fn control(&self, line: &str) -> String {
        let mut command = Command::new("etcdctl");
        finished(command.args(["--endpoints", &self.url]).args(line.split_whitespace())).unwrap()
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}

/// All that a program wrote, as an error if it failed.
pub fn finished(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().expect("run a program");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
    if output.status.success() { Ok(text) } else { Err(text) }
}

pub struct Cluster {
    pub nodes: Vec<Server>,
    pub etcd: Etcd,
    program: PathBuf,
    options: String,
}

impl Cluster {
    /// One without nodes. Each will get the options, which are separated by spaces.
    pub fn new(program: impl Into<PathBuf>, options: &str) -> Self {
        Self {
            nodes: Vec::new(),
            etcd: Etcd::started(""),
            program: program.into(),
            options: options.into(),
        }
    }

    /// A node that is not running, and that reaches etcd at `url`.
    pub fn node(&self, url: &str) -> Server {
        let line = format!("{} --cluster-etcd {url}", self.options);
        Server::new(&self.program, &line.split_whitespace().collect::<Vec<_>>())
    }

    /// Starts a node, and waits until it has registered.
    pub fn adopt(&mut self, mut node: Server) {
        node.start();
        let address = format!("127.0.0.1:{} ", node.port);
        wait_for("the node to register", || self.admin("status").contains(&address).then_some(()));
        self.nodes.push(node);
    }

    pub fn add(&mut self, count: usize) {
        (0..count).for_each(|_| self.adopt(self.node(&self.etcd.url)));
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("cluster").args(line.split_whitespace()).args(["--etcd", &self.etcd.url]);
        command
    }

    /// Runs `cinnabar cluster`, which must succeed.
    #[track_caller]
    pub fn admin(&self, line: &str) -> String {
        finished(&mut self.command(line)).unwrap_or_else(|text| panic!("cluster {line}: {text}"))
    }

    pub fn remove(&self, index: usize) {
        self.admin(&format!("remove 127.0.0.1:{}", self.nodes[index].port));
    }

    pub fn router(&self) -> Router {
        Router::new(self.nodes[0].port)
    }

    /// The nodes that serve a key, as node `asked` sees it, with the primary first.
    pub fn servers_of(&self, key: &str, asked: usize) -> Vec<usize> {
        let slot = i64::from(redis_protocol::redis_keyslot(key.as_bytes()));
        let ranges = Client::connect(self.nodes[asked].port).run("CLUSTER SLOTS");
        let mut ranges = ranges.items().iter().map(Reply::items);
        let range = ranges
            .find(|it| (it[0].integer()..=it[1].integer()).contains(&slot))
            .expect("an owner");
        let place = |node: &Reply| {
            self.nodes.iter().position(|it| i64::from(it.port) == node.items()[1].integer())
        };
        range[2..].iter().map(|node| place(node).expect("a known node")).collect()
    }
}

/// It follows `MOVED`, and retries nothing else.
pub struct Router {
    /// Where it asks about a slot that it knows nothing of.
    pub first: u16,
    owners: HashMap<u16, u16>,
    clients: HashMap<u16, Client>,
}

impl Router {
    pub fn new(first: u16) -> Self {
        Self { first, owners: HashMap::new(), clients: HashMap::new() }
    }

    /// Sends requests that are about one key's slot, and that are all redirected if any is.
    /// Returns the last reply.
    pub fn send(&mut self, key: &[u8], requests: &[Vec<Vec<u8>>]) -> io::Result<Reply> {
        let slot = redis_protocol::redis_keyslot(key);
        // As many as common clients allow.
        for _ in 0..16 {
            let port = self.owners.remove(&slot).unwrap_or(self.first);
            let mut client = match self.clients.entry(port) {
                Entry::Occupied(known) => known.remove(),
                Entry::Vacant(_) => Client::try_connect(port)?,
            };
            requests.iter().for_each(|request| client.queue(request));
            let mut replies =
                requests.iter().map(|_| client.receive()).collect::<io::Result<Vec<_>>>()?;
            self.clients.insert(port, client);
            let errors = replies.iter().filter(|it| it.is_error()).map(Reply::text);
            let moved = errors
                .filter(|it| it.starts_with("MOVED"))
                .find_map(|it| it.rsplit(':').next()?.parse().ok());
            self.owners.insert(slot, moved.unwrap_or(port));
            if moved.is_none() {
                return Ok(replies.pop().expect("a request"));
            }
        }
        Err(io::Error::other("too many redirections"))
    }

    /// For a command whose first argument is its key.
    pub fn call(&mut self, line: &str) -> io::Result<Reply> {
        let request = super::client::words(line);
        self.send(&request[1].clone(), &[request])
    }

    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        let reply = self.call(line).expect("a reply");
        assert!(!reply.is_error(), "{line}: {}", reply.text());
        reply
    }
}
