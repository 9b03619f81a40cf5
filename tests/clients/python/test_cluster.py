"""redis-py's RedisCluster. The port is that of one node of three primaries with replicas."""

import unittest

from redis.cluster import LoadBalancingStrategy, RedisCluster

from support import PORT, main, until


class Cluster(unittest.TestCase):
    def connect(self, **options):
        client = RedisCluster("127.0.0.1", PORT, decode_responses=True, **options)
        self.addCleanup(client.close)
        return client

    def test_keys_are_spread_and_found_again(self):
        for protocol in (2, 3):
            client = self.connect(protocol=protocol)
            client.flushall()
            values = {f"key:{number}": str(number) for number in range(300)}
            client.mset_nonatomic(values)
            self.assertEqual(client.mget_nonatomic(list(values)), list(values.values()))
            self.assertEqual(sorted(client.scan_iter()), sorted(values))
            counts = [client.dbsize(target_nodes=node) for node in client.get_primaries()]
            self.assertEqual((len(counts), sum(counts)), (3, 300))
            self.assertGreater(min(counts), 50)

    def test_pipelines_transactions_and_scripts(self):
        client = self.connect()
        pipeline = client.pipeline()
        for number in range(50):
            pipeline.incrby(f"counter:{number}", number)
        self.assertEqual(pipeline.execute(), list(range(50)))
        transaction = client.pipeline(transaction=True)
        self.assertEqual(transaction.incr("{t}a").incr("{t}a").execute(), [1, 2])
        script = client.register_script("return redis.call('INCR', KEYS[1])")
        self.assertEqual(script(["{t}a"]), 3)

    def test_replicas_are_read(self):
        client = self.connect(load_balancing_strategy=LoadBalancingStrategy.ROUND_ROBIN_REPLICAS)
        client.set("copied", "yes")
        until("the replica to have it", lambda: client.get("copied") == "yes")
        self.assertEqual(len(client.get_replicas()), 3)

    def test_the_topology_is_understood(self):
        client = self.connect()
        self.assertEqual(client.cluster_info()["cluster_state"], "ok")
        self.assertEqual(len(client.cluster_nodes()), 6)
        self.assertEqual([len(shard["nodes"]) for shard in client.cluster_shards()], [2, 2, 2])

    def test_messages_arrive(self):
        client = self.connect()
        listener = client.pubsub()
        self.addCleanup(listener.close)
        listener.subscribe("news")
        self.assertEqual(listener.get_message(timeout=60)["type"], "subscribe")
        for node in client.get_nodes():
            client.publish("news", node.name, target_nodes=node)
            self.assertEqual(listener.get_message(timeout=60)["data"], node.name)


main()
