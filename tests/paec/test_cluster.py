"""A real Ray cluster of two nodes, on this machine's loopback interface."""

import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import demo_pairs, run

from paec import Translator, build_store
from paec_control.cluster.connection import connected, loopback_only
from paec_control.store import keys
from paec_control.store.store import Store

SOURCES = [source for source, _ in demo_pairs()[600:606]]


@pytest.fixture(scope="module")
def address():
    node = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20, "num_cpus": 1}
    lean = {"include_dashboard": False, "no_monitor": True, "include_log_monitor": False}
    variables = {"RAY_AUTH_TOKEN": secrets.token_hex(), "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # pytest's are too long for a socket
        mock.patch.dict(os.environ, variables, RAY_TMPDIR=folder),
    ):
        with loopback_only():
            from ray.cluster_utils import Cluster

            cluster = Cluster(True, head_node_args=node | lean)
            cluster.add_node(**node)
        try:
            with connected(cluster.address):
                yield cluster.address
        finally:
            cluster.shutdown()


@pytest.fixture(scope="module")
def sharded(address, tiny_store, tmp_path_factory):
    store = shutil.copytree(tiny_store, tmp_path_factory.mktemp("sharded") / "store")
    with Translator(store, ray_address=address, index="exact") as translator:
        yield translator


def about_actors(translator, question):
    import ray

    remotes = translator._engine.store.index("exact").remotes
    return ray.get([remote.actor.__ray_call__.remote(question) for remote in remotes])


def test_a_build_that_loses_a_worker_equals_a_local_one(address, tiny_model, tmp_path, monkeypatch):
    from paec_control.cluster import keyers

    def dying(job, chunk):
        import ray

        from paec_control.cluster.keyers import _work

        (tmp_path / f"{ray.get_runtime_context().get_node_id()}.node").touch()
        if chunk[0][0] == 21 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return _work(job, chunk)

    monkeypatch.setattr(keyers, "_work", dying)
    monkeypatch.setattr(keys, "CHUNK_SEGMENTS", 10)
    options = {"model": tiny_model, "source_language": "en", "target_language": "de"}
    build_store(tmp_path / "there", demo_pairs()[:80], ray_address=address, **options)
    build_store(tmp_path / "here", demo_pairs()[:80], **options)
    assert (tmp_path / "killed").exists() and len(list(tmp_path.glob("*.node"))) == 2
    here, there = (Store.open(tmp_path / name) for name in ("here", "there"))
    assert here.manifest == there.manifest  # which has the checksums of the keys and the entries
    assert here.extra_pieces == there.extra_pieces != []
    assert here.segments.spellings().counts == there.segments.spellings().counts


def test_shards_on_two_nodes_give_the_neighbours_of_the_whole(sharded):
    def node(actor):
        import ray

        return ray.get_runtime_context().get_node_id()

    assert len(set(about_actors(sharded, node))) == 2
    sharded.add([("A new one", "Ein neuer")])
    sharded.remove(ids=range(1, 200))
    sharded.translate("Now it knows")
    remote = sharded._engine.store
    local = Store.open(remote.path)
    queries = local.shard.keys(np.r_[local.shard.sample_rows(100), -2]) + 0.01
    hidden = [np.arange(n, n + 150) for n in range(200, 301)]
    for exclude in (None, hidden):
        ours, whole = (store.search(queries, 8, exclude, "exact") for store in (remote, local))
        assert torch.equal(ours.distances, whole.distances)
        assert torch.equal(ours.segments, whole.segments)
    assert sharded.translate(SOURCES) == Translator(local.path, index="exact").translate(SOURCES)
    assert sharded.stats["partial_search_rate"] == 0


def test_a_slow_shard_is_awaited_unless_there_is_a_budget(sharded, caplog, monkeypatch):
    expected, store = sharded.translate(SOURCES[0]), sharded._engine.store
    process = about_actors(sharded, lambda actor: os.getpid())[0]
    try:
        os.kill(process, signal.SIGSTOP)
        threading.Timer(0.5, os.kill, [process, signal.SIGCONT]).start()
        assert sharded.translate(SOURCES[0]) == expected
        assert sharded.stats["partial_search_rate"] == 0
        monkeypatch.setattr(store.remote, "timeout", 0.05)
        os.kill(process, signal.SIGSTOP)
        assert sharded.translate(SOURCES[0])
    finally:
        os.kill(process, signal.SIGCONT)
    assert "too slow for --latency-budget" in caplog.text
    assert sharded.stats["partial_search_rate"] > 0


def test_a_dead_shard_is_done_without_until_it_is_back(sharded, caplog):
    process = about_actors(sharded, lambda actor: os.getpid())[1]
    expected = sharded.translate(SOURCES)
    os.kill(process, signal.SIGKILL)
    assert any(sharded.translate(SOURCES))
    assert "Shard 2 of 2 is down" in caplog.text
    for _ in range(600):
        if sharded.translate(SOURCES[0]) and "Shard 2 of 2 is back" in caplog.text:
            break
        time.sleep(0.2)
    assert sharded.translate(SOURCES) == expected
    assert about_actors(sharded, lambda actor: os.getpid())[1] != process


def test_no_cluster_is_joined_but_the_one_named(tiny_store):
    program = """if True:
        import sys, paec
        def refusal(address):
            try:
                paec.Translator(sys.argv[1], ray_address=address)
            except paec.PaecError as error:
                print(error)
        paec.Translator(sys.argv[1]).translate("Save it")
        refusal("auto")
        refusal(sys.argv[2])
        print("ray" in sys.modules)
        sys.modules["ray"] = None
        refusal("local")
    """
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{closed.getsockname()[1]}"
        output = run(sys.executable, "-c", program, tiny_store, dead, env={"RAY_ADDRESS": dead})
    auto, unreachable, imported, missing = output.stdout.splitlines()
    assert "local or HOST:PORT" in auto and f"no Ray cluster answers at {dead}" in unreachable
    assert imported == "False" and "paec-esm[ray]" in missing
