//! A chain of three under load, while its servers are killed, its link is cut and its roles turn.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::{assert_same, catch_up};
use crate::model::Model;
use crate::operating::assert_sound;
use crate::support::client::{Client, Request, encode, words};
use crate::support::process::{Server, wait_for};
use crate::support::relay::Relay;
use crate::support::{cinnabar, seed, variable};

const OPTIONS: &str = "--maxmemory 6mb --repl-backlog-size 16mb";
/// What [`Model`] does not do. `#` is a small number and `~` a lifetime.
const EXTRAS: &str = "SET timed# value PX ~; PEXPIRE writer0:hash0 ~0; PERSIST timed#; INCR counter#
    HSETEX fields PX ~ FIELDS 1 f## v; HSET fields g### v; HPEXPIRE writer0:hash1 ~ FIELDS 1 member0###
    PEXPIRE writer0:scores1 ~0; SETBIT bitmap ####### 1; PFADD sketch ###; BF.ADD filter ###
    GEOADD places 1#.## 4#.## p###; XGROUP CREATE writer0:stream group 0; XACK writer0:stream group ###-1
    XREADGROUP GROUP group reader# COUNT 5 STREAMS writer0:stream >; PUBLISH channel message
    COPY writer0:set0 copy# DB 1 REPLACE; MOVE timed# 2; SWAPDB 1 2; SORT writer0:list0 ALPHA STORE sorted";

fn extra(random: &mut Rng) -> Vec<Request> {
    let templates: Vec<_> = EXTRAS.split([';', '\n']).collect();
    let choice = random.u8(..100);
    let mut fill = || {
        let template =
            random.choice(&templates).unwrap().replace('~', &random.u16(1..400).to_string());
        let digits = template.chars().map(|it| if it == '#' { random.char('1'..='9') } else { it });
        words(&digits.collect::<String>())
    };
    match choice {
        0 => ["SELECT 1", "FLUSHDB", "SELECT 0"].map(words).into(),
        1 => {
            let code = format!(
                "#!lua name=lib\nredis.register_function('f', function() end) --{:?}",
                fill()
            );
            vec![[words("FUNCTION LOAD REPLACE"), vec![code.into()]].concat()]
        }
        2..20 => vec![words("MULTI"), fill(), fill(), fill(), words("EXEC")],
        _ => vec![fill()],
    }
}

/// Writes to whichever server `port` names, whatever becomes of the writes.
fn write(port: &AtomicU16, is_over: &AtomicBool) {
    let (mut model, mut random) = (Model::new(0, seed()), Rng::with_seed(seed()));
    while !is_over.load(SeqCst) {
        let Ok(mut socket) = TcpStream::connect((Ipv4Addr::LOCALHOST, port.load(SeqCst))) else {
            thread::sleep(Duration::from_millis(5));
            continue;
        };
        let mut bytes = Vec::new();
        for _ in 0..40 {
            encode(&model.step(), &mut bytes);
            extra(&mut random).iter().for_each(|request| encode(request, &mut bytes));
        }
        encode(&["QUIT"], &mut bytes);
        socket
            .write_all(&bytes)
            .and_then(|()| std::io::copy(&mut socket, &mut std::io::sink()))
            .ok();
    }
}

/// Makes a server follow `port`, now and after a restart.
fn point(server: &mut Server, port: Option<u16>) {
    let target = port.map_or("NO ONE".into(), |port| format!("127.0.0.1 {port}"));
    server.arguments.extend(format!("--replicaof {target}").split(' ').map(Into::into));
    Client::connect(server.port).run(&format!("REPLICAOF {target}"));
}

#[test]
fn all_servers_end_with_the_same_sound_data() {
    let mut random = Rng::with_seed(seed());
    let [mut primary, mut replica, mut end] = [OPTIONS; 3].map(cinnabar);
    let mut relay = Relay::to(primary.port);
    point(&mut replica, Some(relay.port));
    point(&mut end, Some(replica.port));
    let (port, is_over) = (AtomicU16::new(primary.port), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| write(&port, &is_over));
        let upsets = scope.spawn(|| {
            for _ in 0..variable("ROUNDS").unwrap_or(30) {
                if random.u8(..3) == 0 {
                    // A write of its own forces a full sync, which the next upset may interrupt.
                    point(&mut replica, None);
                    Client::connect(replica.port).run("SET stray value");
                    point(&mut replica, Some(relay.port));
                    thread::sleep(Duration::from_millis(random.u64(..150)));
                }
                match random.u8(..9) {
                    0 | 1 => primary.crash_and_restart(),
                    2 | 3 => replica.crash_and_restart(),
                    4 => end.crash_and_restart(),
                    5 => {
                        primary.kill();
                        point(&mut replica, None);
                        primary.start();
                        std::mem::swap(&mut primary, &mut replica);
                        port.store(primary.port, SeqCst);
                        relay = Relay::to(primary.port);
                        point(&mut replica, Some(relay.port));
                        point(&mut end, Some(replica.port));
                    }
                    _ => relay.cut_after(random.i64(..2 << 20)),
                }
                thread::sleep(Duration::from_millis(random.u64(..500)));
            }
            // The end is compared after a stretch of following, which a last full sync would hide.
            relay.cut_after(i64::MAX);
            for server in [&replica, &end] {
                Client::connect(server.port).await_info("master_link_status", "up");
            }
            thread::sleep(Duration::from_secs(2));
        });
        let outcome = upsets.join();
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });

    let mut client = Client::connect(primary.port);
    wait_for("the deadlines to pass", || {
        let counts = client.run("INFO keyspace").text();
        let is_still = |line: &str| line.contains("expires=0,") && line.ends_with("subexpiry=0");
        counts.lines().skip(1).all(is_still).then_some(())
    });
    catch_up(&primary, &replica);
    for server in [&replica, &end] {
        assert_same(&primary, server);
        assert!(!server.output().contains("damaged"), "{}", server.output());
        let (mut other, counts) = (Client::connect(server.port), client.run("INFO keyspace"));
        wait_for("the counts to agree", || (other.run("INFO keyspace") == counts).then_some(()));
    }
    for mut server in [primary, replica, end] {
        server.terminate();
        assert_sound(&server.directory());
    }
}
