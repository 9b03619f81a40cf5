"""A Sentinel-aware client writes while the primary is killed. The port is a Sentinel's."""

import itertools
import os
import signal
import threading
import time
import unittest

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

from support import PORT, main, until

DETECTION = int(os.environ["DETECTION_MILLISECONDS"]) / 1000


class Failover(unittest.TestCase):
    def test_writes_resume_and_none_that_was_confirmed_is_lost(self):
        sentinel = Sentinel([("127.0.0.1", PORT)])
        primary = sentinel.master_for("cinnabar", socket_timeout=5, retry=Retry(NoBackoff(), 0))
        numbers, confirmed, times, is_over = itertools.count(), [], [], threading.Event()

        def write():
            while not is_over.is_set():
                number, sent = next(numbers), time.monotonic()
                try:
                    batch = primary.pipeline(transaction=False)
                    _, replicas = batch.rpush("writes", number).wait(1, 20).execute()
                except redis.RedisError:
                    time.sleep(0.02)
                    continue
                times.append(sent)
                if replicas:
                    confirmed.append(number)

        writers = [threading.Thread(target=write, daemon=True) for _ in range(4)]
        for writer in writers:
            writer.start()
        until("confirmed writes", lambda: len(confirmed) > 2000)
        os.kill(int(os.environ["PRIMARY_PID"]), signal.SIGKILL)
        killed = time.monotonic() + 0.1
        until("writes to resume", lambda: max(times) > killed)
        outage = time.monotonic() - killed + 0.1
        is_over.set()
        for writer in writers:
            writer.join()

        print(f"writes resumed {outage - DETECTION:.2f} s after the detection time")
        self.assertLess(outage, DETECTION + 5)
        kept = {int(number) for number in primary.lrange("writes", 0, -1)}
        self.assertEqual(set(confirmed) - kept, set())


main()
