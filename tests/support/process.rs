//! A server process on a free loopback port, with a scratch directory of its own.
//!
//! Any program that takes `--port` and `--dir` and answers `PING` will do. The process is killed
//! when its [`Server`] is dropped, and its output is shown if a test is failing at that point.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// How long anything may take before it counts as hung.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    pub port: u16,
    /// The arguments before `--port` and `--dir`. A change applies from the next start.
    pub arguments: Vec<OsString>,
    /// Extra environment variables. A change applies from the next start.
    pub environment: Vec<(OsString, OsString)>,
    program: OsString,
    scratch: TempDir,
    child: Option<Child>,
}

impl Server {
    /// A server that is not running yet.
    pub fn new(program: impl AsRef<OsStr>, arguments: &[impl AsRef<OsStr>]) -> Self {
        let server = Self {
            port: free_port(),
            arguments: arguments.iter().map(OsString::from).collect(),
            environment: Vec::new(),
            program: program.as_ref().into(),
            scratch: TempDir::new().expect("create a scratch directory"),
            child: None,
        };
        fs::create_dir(server.directory()).expect("create the data directory");
        server
    }

    /// A server that is ready for commands.
    pub fn started(program: impl AsRef<OsStr>, arguments: &[impl AsRef<OsStr>]) -> Self {
        let mut server = Self::new(program, arguments);
        server.start();
        server
    }

    pub fn directory(&self) -> PathBuf {
        self.scratch.path().join("data")
    }

    /// A place for other files that live as long as this server.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("a running server").id()
    }

    /// What the latest run wrote to standard output, then to standard error.
    pub fn output(&self) -> String {
        self.captured("stdout") + &self.captured("stderr")
    }

    /// Starts the process and waits until it answers.
    pub fn start(&mut self) {
        if let Err(stderr) = self.try_start() {
            panic!("{:?} did not start: {stderr}", self.program);
        }
    }

    /// Like [`Self::start`], but a process that fails instead yields its standard error.
    pub fn try_start(&mut self) -> Result<(), String> {
        assert!(self.child.is_none(), "the server is already running");
        self.child = Some(self.spawn());
        let exit = wait_for("the server to start", || match self.poll_exit() {
            None => answers(self.port).then_some(None),
            exit => Some(exit),
        });
        exit.map_or(Ok(()), |status| {
            assert!(!status.success(), "the server exited at once with status 0");
            Err(self.captured("stderr"))
        })
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM)
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(&mut self) -> ExitStatus {
        self.signal(Signal::KILL)
    }

    /// Stops the server cleanly and starts it again on the same data.
    pub fn restart(&mut self) {
        let status = self.terminate();
        assert!(status.success(), "SIGTERM ended the server with {status}");
        self.start();
    }

    /// Kills the server and starts it again on the same data.
    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.start();
    }

    /// Waits for the process to exit by itself.
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the server to exit", || self.poll_exit())
    }

    fn signal(&mut self, signal: Signal) -> ExitStatus {
        let child = self.child.as_ref().expect("a running server");
        kill_process(Pid::from_child(child), signal).expect("signal the server");
        self.wait()
    }

    fn poll_exit(&mut self) -> Option<ExitStatus> {
        let child = self.child.as_mut().expect("a running server");
        let status = child.try_wait().expect("poll the server")?;
        self.child = None;
        Some(status)
    }

    fn spawn(&self) -> Child {
        let capture = |name| File::create(self.scratch().join(name)).expect("capture the output");
        Command::new(&self.program)
            .args(&self.arguments)
            .args(["--port", &self.port.to_string(), "--dir"])
            .arg(self.directory())
            .envs(self.environment.iter().cloned())
            .stdin(Stdio::null())
            .stdout(capture("stdout"))
            .stderr(capture("stderr"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.program))
    }

    fn captured(&self, name: &str) -> String {
        let bytes = fs::read(self.scratch().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
        if thread::panicking() {
            eprintln!("output of {:?}:\n{}", self.program, self.output());
        }
    }
}

/// Polls until `check` yields a value, and panics if that takes unreasonably long.
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((start.elapsed() / 20).max(Duration::from_millis(2)));
    }
}

/// A port below the ephemeral range, so that no outgoing connection takes it during a restart.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id() % 200 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed);
        let port = 10_000 + (offset % 20_000) as u16;
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return port;
        }
    }
}

fn answers(port: u16) -> bool {
    let mut reply = [0; 5];
    let exchange = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).and_then(|mut stream| {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"PING\r\n")?;
        stream.read_exact(&mut reply)
    });
    exchange.is_ok() && matches!(&reply, b"+PONG" | b"-NOAU" | b"-MAST")
}
