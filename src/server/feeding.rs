//! The socket of a client that has asked to be fed: a replica, or `redis-cli --rdb`.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval};

use super::stream::Stream;
use crate::replication::Feed;

const HEARTBEAT: Duration = Duration::from_millis(500);

pub(super) async fn pump(mut stream: Stream, mut feed: Feed) -> io::Result<()> {
    let (mut input, mut output, mut sent) = (Vec::new(), Vec::new(), 0);
    let (mut ticks, mut has_ended) = (interval(HEARTBEAT), false);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.reset();
    loop {
        while sent < output.len() {
            match stream.try_write(&output[sent..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                outcome => sent += outcome?,
            }
        }
        stream.try_flush()?;
        let is_idle = sent == output.len() && !stream.holds_output();
        if is_idle && has_ended {
            return stream.finish().await;
        }
        // True if it is readable.
        let ready = poll_fn(|context| match stream.poll_read_ready(context)? {
            Poll::Pending if is_idle => Poll::Pending,
            Poll::Pending => stream.poll_write_ready(context).map_ok(|()| false),
            Poll::Ready(()) => Poll::Ready(Ok(true)),
        });
        tokio::select! {
            is_readable = ready => if is_readable? {
                input.reserve(4096);
                tokio::select! {
                    biased;
                    received = stream.read(&mut input) => match received? {
                        0 => return Ok(()),
                        _ => feed.hear(&mut input)?,
                    },
                    // The socket only seemed readable.
                    () = std::future::ready(()) => {}
                }
            },
            next = feed.next(), if is_idle => {
                has_ended = next.is_none();
                (output, sent) = (next.unwrap_or_default(), 0);
            }
            _ = ticks.tick() => {
                if is_idle {
                    (output, sent) = (feed.heartbeat()?, 0);
                }
                feed.check_alive()?;
            }
        }
    }
}
