"""A real Ray cluster of two nodes, on this machine's loopback interface."""

import json
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from unittest import mock

import psutil
import pytest

from esm_sim import cluster
from esm_sim.evaluation import ablations, results, tuning
from esm_sim.evaluation.variants import GROUPS, PARTS


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's are too long for a socket
        yield Path(name)


@pytest.fixture(scope="module")
def head(folder):
    """Its address, and the workers of one connection: each new one would import PyTorch anew."""
    environment = {"RAY_TMPDIR": str(folder), "RAY_AUTH_TOKEN": secrets.token_hex()}
    node = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20}
    with mock.patch.dict(os.environ, environment, RAY_USAGE_STATS_ENABLED="0"):
        with (  # a head on loopback only, without the server that asks cloud metadata services
            mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
            mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
            mock.patch("ray._private.node.Node.start_api_server"),
        ):
            from ray.cluster_utils import Cluster

            lean = {"include_dashboard": False, "no_monitor": True, "include_log_monitor": False}
            nodes = Cluster(True, head_node_args=node | lean)
            nodes.add_node(**node)
        try:
            with cluster.connect(nodes.address) as workers:
                yield nodes.address, workers
        finally:
            nodes.shutdown()


@pytest.fixture
def on_ray(esm, head, monkeypatch):
    """The `esm` command with --ray-address, on the connection that is open."""
    monkeypatch.setattr("ray.init", lambda *_, **__: print("(raylet) A worker died."))
    monkeypatch.setattr("ray.shutdown", mock.Mock())

    def run(*arguments):
        with mock.patch("ray.wait", wraps=sys.modules["ray"].wait) as wait:
            status, output, errors = esm(*arguments, "--ray-address", head[0])
        assert status == 0 and wait.called, errors
        return output

    return run


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.[js]*")}


def test_local_workers_open_no_socket_and_a_killed_one_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 2)

    def job(number):
        if number == 0 and not (mark := tmp_path / "killed").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2, psutil.Process().net_connections()

    with cluster.connect("local") as workers:
        assert dict(workers.completed(job, range(4))) == {n: (n**2, []) for n in range(4)}
        with pytest.raises(ValueError, match="invalid literal"):
            list(workers.completed(int, ["x"]))
    assert (tmp_path / "killed").exists()


def test_both_nodes_work_and_a_killed_worker_loses_nothing(head, tmp_path):
    def job(number):
        import time

        import ray

        if number == 0 and not (mark := tmp_path / "killed").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        (tmp_path / f"{ray.get_runtime_context().get_node_id()}.node").touch()
        for _ in range(1200):
            if len(list(tmp_path.glob("*.node"))) == 2:
                return number**2
            time.sleep(0.05)
        return None

    assert dict(head[1].completed(job, range(4))) == {0: 0, 1: 1, 2: 4, 3: 9}
    assert (tmp_path / "killed").exists()


def test_a_jobs_own_error_comes_back_as_it_was(head):
    with pytest.raises(ValueError, match=r"^invalid literal for int\(\) with base 10: 'x'$"):
        list(head[1].completed(int, ["x"]))
    with pytest.raises(ValueError, match="cannot send the task"):
        list(head[1].completed(partial(print, threading.Lock()), [1]))


def test_evaluate_equals_a_local_run(esm, on_ray, tuned_checkpoint, monkeypatch):
    command = "evaluate", "navigation", "--checkpoint", tuned_checkpoint, "--methods=frozen,esm"
    command += "--seeds=3,7", "--episodes=2", "--latency-steps=0", "--json"
    expected = esm(*command, "--device=cpu")[1]
    monkeypatch.setattr(results, "BATCH_SIZE", 3)
    pages = []
    monkeypatch.setattr("esm_sim.evaluation.page.write_page", lambda *parts: pages.append(parts))
    assert on_ray(*command, "--report", tuned_checkpoint / "page.html") == expected
    logged = pages[0][3]["esm"].statistics.summary()
    assert logged.mean_budget == pytest.approx(json.loads(expected)["esm"]["mean_k"])


def test_tune_writes_the_files_of_a_local_run(esm, on_ray, tuned_checkpoint, tmp_path, monkeypatch):
    for name in ("output-correction", "barrier-filter"):
        (tuned_checkpoint / f"{name}.json").unlink()
    copy = shutil.copytree(tuned_checkpoint, tmp_path / "copy")
    command = "tune", "navigation", "--methods=output-correction,barrier-filter", "--episodes=1"
    assert esm(*command, "-o", copy, "--device=cpu")[0] == 0
    monkeypatch.setattr(tuning, "search", None)
    on_ray(*command, "-o", tuned_checkpoint)
    assert files_of(tuned_checkpoint) == files_of(copy)


def test_ablate_equals_a_local_run(esm, on_ray, tuned_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(ablations, "GROUPS", {PARTS: dict(list(GROUPS[PARTS].items())[:4])})
    command = "ablate", "navigation", "--checkpoint", tuned_checkpoint, "--episodes=1", "--json"
    outputs = (
        esm(*command, "-o", tmp_path / "a", "--device=cpu")[1],
        on_ray(*command, "-o", tmp_path),
    )
    here, there = ([line for line in o.splitlines() if "time_over" not in line] for o in outputs)
    assert here == there and len(here) > 100


def test_a_task_of_ones_own_travels_with_its_code(esm, on_ray, own_module, brief_search):
    command = "train", f"{own_module}:task", "--calibration-episodes=2", "--mean-budget=3", "-o"
    assert esm(*command, "here")[0] == 0
    on_ray(*command, "there")  # the workers cannot import the module
    assert files_of(Path("here")) == files_of(Path("there"))
    command = "evaluate", f"{own_module}:task", "--checkpoint=there", "--methods=esm", "--json"
    command += "--episodes=1", "--latency-steps=0"
    assert on_ray(*command) == esm(*command)[1]


def test_an_address_with_no_head_is_refused_at_once(esm):
    def refuse(server):
        with server.accept()[0] as connection:
            connection.recv(99)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as web:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=refuse, args=[web], daemon=True).start()
        for server, cause in ((closed, "refused"), (web, "another kind of server")):
            address = f"127.0.0.1:{server.getsockname()[1]}"
            status, _, errors = esm("evaluate", "navigation", "--ray-address", address)
            assert status == 1 and errors.count("\n") == 1
            assert f"no Ray head answers at {address}" in errors and cause in errors


def test_without_ray_only_the_flag_fails(esm, old_checkpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    command = "evaluate", "navigation", "--checkpoint", old_checkpoint, "--methods=frozen"
    assert esm(*command, "--episodes=1", "--latency-steps=0")[0] == 0
    status, _, errors = esm(*command, "--ray-address=127.0.0.1:1")
    assert status == 1 and "paec-esm[ray]" in errors
