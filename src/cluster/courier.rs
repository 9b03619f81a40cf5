//! Taking published messages to the other nodes. As in Redis, a message goes at most once.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::line::{Line, accepted};
use super::{Complaint, Node, TICK};
use crate::state::cluster::{Layout, Outbox};

const PATIENCE: Duration = Duration::from_secs(2);
/// A connection that has been idle for so long may have been closed, and is tested first.
const TRUSTED: Duration = Duration::from_millis(200);
const BATCH_BYTES: usize = 64 << 10;

impl Node {
    /// Gives each other member an outbox, and a thread that lasts as long as that is wanted.
    pub(super) fn engage_couriers(self: &Arc<Self>, layout: &Layout) -> io::Result<()> {
        let others = layout.map.members().filter(|(_, it)| it.id != self.cluster.id);
        let others: Vec<_> = others.map(|(_, member)| &member.address).collect();
        let mut outboxes = self.cluster.outboxes.write();
        outboxes.retain(|outbox| others.contains(&&outbox.address));
        for address in others.into_iter().filter(|&it| *it != self.cluster.address) {
            if outboxes.iter().all(|outbox| outbox.address != *address) {
                let outbox = Arc::new(Outbox::new(address.clone()));
                let weak = Arc::downgrade(&outbox);
                self.spawn("courier", move |node| {
                    let mut courier = Courier { node, line: None };
                    let mut complaint = Complaint::default();
                    while let Some(outbox) = weak.upgrade().filter(|_| node.is_running()) {
                        if outbox.filled.wait(2 * TICK) {
                            let outcome = courier
                                .deliver(&outbox, outbox.take())
                                .map_err(|it| it.to_string());
                            if outcome.is_err() || complaint.0.is_some() {
                                complaint.note(&format!("publish on {}", outbox.address), outcome);
                            }
                        }
                    }
                })?;
                outboxes.push(outbox);
            }
        }
        Ok(())
    }
}

struct Courier<'n> {
    node: &'n Node,
    /// With the time of its last use.
    line: Option<(Line, Instant)>,
}

impl Courier<'_> {
    fn deliver(&mut self, outbox: &Outbox, mut requests: VecDeque<Arc<[u8]>>) -> io::Result<()> {
        let known = self.line.take().and_then(|(mut line, used)| {
            (used.elapsed() < TRUSTED || line.ask(&["PING"]).is_ok()).then_some(line)
        });
        let open = || {
            Line::open(self.node, &outbox.address, PATIENCE).inspect_err(|_| self.node.rest(TICK))
        };
        let mut line = known.map_or_else(open, Ok)?;
        while !requests.is_empty() {
            let mut count = 0;
            while let Some(request) = requests.pop_front_if(|_| line.unsent.len() < BATCH_BYTES) {
                line.unsent.extend_from_slice(&request);
                count += 1;
            }
            (0..count).try_for_each(|_| line.reply().and_then(accepted).map(drop))?;
        }
        self.line = Some((line, Instant::now()));
        Ok(())
    }
}
