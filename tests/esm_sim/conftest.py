import shutil
from functools import partialmethod
from pathlib import Path

import pytest

from esm_sim.cli import main
from esm_sim.tasks.task import Task


@pytest.fixture
def old_checkpoint(tmp_path):
    """A copy of a tiny navigation checkpoint in format version 1."""
    return Path(shutil.copytree(Path(__file__).parent / "fixtures" / "v1", tmp_path / "v1"))


@pytest.fixture
def tuned_checkpoint(tmp_path):
    """A copy of a tiny navigation checkpoint with every baseline, and its ablations."""
    return Path(shutil.copytree(Path(__file__).parent / "fixtures" / "v2", tmp_path / "v2"))


@pytest.fixture
def short_episodes(monkeypatch):
    monkeypatch.setattr(Task, "make_envs", partialmethod(Task.make_envs, max_episode_steps=6))


@pytest.fixture
def esm(capsys):
    """Runs the command line; gives its exit status, its output and its errors."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
