//! A loopback port that passes connections on to another, and can cut them.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use super::process::free_port;

struct Controls {
    /// The bytes that may still come back from the target before a connection is cut.
    allowance: AtomicI64,
    is_stalled: AtomicBool,
    is_severed: AtomicBool,
    is_closed: AtomicBool,
}

pub struct Relay {
    pub port: u16,
    controls: Arc<Controls>,
}

impl Relay {
    pub fn to(target: u16) -> Self {
        let port = free_port();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("listen");
        let (allowance, is_stalled, is_closed) = (i64::MAX.into(), false.into(), false.into());
        let controls =
            Arc::new(Controls { allowance, is_stalled, is_severed: false.into(), is_closed });
        let shared = controls.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(SeqCst))
            {
                let Ok(far) = TcpStream::connect((Ipv4Addr::LOCALHOST, target)) else { continue };
                for (from, to, is_back) in [(&near, &far, false), (&far, &near, true)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let controls = shared.clone();
                    thread::spawn(move || pass(from, to, &controls, is_back));
                }
            }
        });
        Self { port, controls }
    }

    /// Cuts a connection, once, after this many more bytes from the target.
    pub fn cut_after(&self, bytes: i64) {
        self.controls.allowance.store(bytes, SeqCst);
    }

    /// Drops all that either side sends, without telling them, or stops doing so.
    pub fn sever(&self, is_severed: bool) {
        self.controls.is_severed.store(is_severed, SeqCst);
    }

    /// Holds back what the target sends, or lets it go on.
    pub fn stall(&self, is_stalled: bool) {
        self.controls.is_stalled.store(is_stalled, SeqCst);
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, all: &Controls, is_back: bool) {
    let controls = is_back.then_some(all);
    let mut buffer = vec![0; 64 << 10];
    to.set_nodelay(true).ok();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if all.is_severed.load(SeqCst) {
            continue;
        }
        while controls.is_some_and(|it| it.is_stalled.load(SeqCst)) {
            thread::sleep(Duration::from_millis(1));
        }
        let allowed = controls.map_or(i64::MAX, |it| it.allowance.fetch_sub(length as i64, SeqCst));
        let is_cut = allowed < length as i64;
        if to.write_all(&buffer[..length.min(allowed.max(0) as usize)]).is_err() || is_cut {
            controls.filter(|_| is_cut).inspect(|it| it.allowance.store(i64::MAX, SeqCst));
            break;
        }
    }
    [from, to].iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stall(false);
        self.controls.is_closed.store(true, SeqCst);
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).ok();
    }
}
