//! Published messages that are yet to be sent to another node.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Address;
use crate::keyspace::Signal;

/// Past this, a node that does not keep up misses the oldest. Outboxes share their messages.
const MOST_BYTES: usize = 8 << 20;
const MESSAGE_OVERHEAD: usize = 48;

pub struct Outbox {
    pub address: Address,
    /// Encoded requests, and the memory that they take.
    queue: Mutex<(VecDeque<Arc<[u8]>>, usize)>,
    pub filled: Signal,
}

impl Outbox {
    pub fn new(address: Address) -> Self {
        Self { address, queue: Mutex::default(), filled: Signal::default() }
    }

    pub(super) fn post(&self, request: Arc<[u8]>) {
        let (requests, bytes) = &mut *self.queue.lock();
        while *bytes > MOST_BYTES
            && let Some(oldest) = requests.pop_front()
        {
            *bytes -= oldest.len() + MESSAGE_OVERHEAD;
        }
        *bytes += request.len() + MESSAGE_OVERHEAD;
        requests.push_back(request);
        self.filled.raise();
    }

    pub fn take(&self) -> VecDeque<Arc<[u8]>> {
        std::mem::take(&mut *self.queue.lock()).0
    }
}
