"""Starts a real Ray cluster of two nodes on this machine."""

import os
import tempfile
from contextlib import contextmanager


@contextmanager
def two_nodes():
    """Yield the overrides that use the cluster, and a function that kills its second node."""
    # Ray's socket paths would be too long inside a test's own folder.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as ray_folder:
        os.environ["RAY_TMPDIR"] = ray_folder
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        # This keeps Ray on loopback. Otherwise it replaces 127.0.0.1 with the machine's own address.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        from ray.cluster_utils import Cluster

        node_options = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
        cluster = Cluster(initialize_head=True, head_node_args=node_options | {"include_dashboard": False})
        try:
            second_node = cluster.add_node(**node_options)
            yield ["executor=ray", f"executor.address={cluster.address}"], second_node.kill_raylet
        finally:
            cluster.shutdown()
