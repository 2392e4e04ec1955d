from types import SimpleNamespace

import pytest
import torch

from paec_control.models import threads


@pytest.mark.parametrize(("is_chosen", "expected"), [(False, [4, 2, 1, 4]), (True, [4] * 4)])
def test_the_threads_follow_the_idle_cores(monkeypatch, is_chosen, expected):
    machine, found = SimpleNamespace(now=0.0, idle=0.0, own=0.0, threads=4), []
    clocks = SimpleNamespace(monotonic=lambda: machine.now, process_time=lambda: machine.own)
    monkeypatch.setattr(threads, "time", clocks)
    monkeypatch.setattr(threads.psutil, "cpu_times", lambda: machine)
    monkeypatch.setattr(torch, "get_num_threads", lambda: machine.threads)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: setattr(machine, "threads", count))
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    if not is_chosen:
        monkeypatch.delenv("OMP_NUM_THREADS")
    cores = threads.FreeCores()
    for idle, own in ((4, 4), (0, 2.5), (0, 0.3), (2.9, 1), (0, 1)):
        machine.now, machine.idle, machine.own = (
            machine.now + 1,
            machine.idle + idle,
            machine.own + own,
        )
        cores.adapt()
        found.append(machine.threads)
    cores.restore()
    assert found[:4] == expected and machine.threads == 4
