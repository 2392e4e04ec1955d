"""Fixtures for the PAEC tests. Costly ones are made once, and shared between xdist workers."""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from filelock import FileLock
from helpers import (
    BRIEF_TRAINING,
    ENVIRONMENT,
    ROOT,
    T5,
    demo_pairs,
    run,
    short_sentences,
    write_pair,
)
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def assert_refused(self, *mentions):
        """A non-zero exit and one line of error that holds all of `mentions`."""
        assert self.status != 0
        assert "Traceback" not in self.err
        (line,) = [line for line in self.err.splitlines() if "error:" in line]
        assert self.err.endswith(f"{line}\n")
        for mention in mentions:
            assert str(mention) in line


@pytest.fixture(scope="session", autouse=True)
def model_cache(made_once):
    """Keeps the tests' models out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAEC_CACHE", str(made_once("cache", lambda folder: None)))
        patch.setitem(ENVIRONMENT, "PAEC_CACHE", os.environ["PAEC_CACHE"])
        yield


@pytest.fixture(autouse=True)
def lenient_with_random_weights(request, monkeypatch):
    """All that a model of random weights writes is garbage, and would fail after every remedy."""
    if "tiny_model" in request.fixturenames:
        from paec_control.pipeline import checks

        kept = checks.parts, checks.new_names, checks.glossary, checks.masks
        monkeypatch.setattr(checks, "CHECKS", kept)


@pytest.fixture
def first_pass_only(monkeypatch):
    """For tests of decoding itself: nothing is checked, corrected or decoded again."""
    from paec_control.pipeline import checks, loop

    monkeypatch.setattr(checks, "CHECKS", ())
    monkeypatch.setattr(loop.Loop, "_corrected", lambda self, hypothesis: hypothesis.text)


@pytest.fixture
def cli(capfd):
    """The `paec` command, run in this process."""
    from paec.cli import main

    def call(*arguments):
        capfd.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capfd.readouterr())

    return call


@pytest.fixture
def generate(monkeypatch, capfd):
    """fairseq-generate's own entry point, run in this process. Returns what it printed."""
    from fairseq_cli.generate import cli_main

    def call(*arguments):
        flags = ["--user-dir", ROOT / "user_dir", "--num-workers", 0, *arguments]
        monkeypatch.setattr(sys, "argv", ["fairseq-generate", *map(str, flags)])
        capfd.readouterr()
        cli_main()
        return capfd.readouterr().out

    return call


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    if cache := os.environ.get("PAEC_TEST_CACHE"):  # keeps them from run to run
        (base := Path(cache)).mkdir(parents=True, exist_ok=True)

    def folder(name, make):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                (base / name).mkdir(exist_ok=True)
                make(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return folder


def _build(folder, pairs, model):
    from paec import build_store

    files = write_pair(folder / "memory", pairs)
    build_store(folder / "store", files, model=model, source_language="en", target_language="de")


@pytest.fixture(scope="session")
def tiny_model(made_once):
    from tiny_models import make_model

    return made_once("tiny-t5", lambda folder: make_model("t5", folder))


@pytest.fixture(scope="session")
def tiny_store(made_once, tiny_model):
    """Random weights, but enough entries for an approximate index. Do not change it."""
    return (
        made_once("tiny", lambda folder: _build(folder, demo_pairs()[:500], tiny_model)) / "store"
    )


@pytest.fixture(scope="session")
def t5_loaded_once():
    """Loading t5-small and packing its weights takes longer than most tests do."""
    from paec_control.devices import CPU
    from paec_control.models.huggingface import TransformersHost

    load, loaded = TransformersHost.__init__, {}

    def share(self, spec, precision="float32", device=CPU):
        if (spec.name, device) != (T5, CPU):
            load(self, spec, precision, device)
        elif (key := (repr(spec), precision)) in loaded:
            vars(self).update(loaded[key])
        else:
            load(self, spec, precision, device)
            loaded[key] = dict(vars(self))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransformersHost, "__init__", share)
        yield


@pytest.fixture(scope="session")
def t5_store(made_once, t5_loaded_once):
    """t5-small with a small real memory. Do not change it."""
    pairs = [
        ("Changes have been saved.", "Änderungen wurden gespeichert."),
        ("Discard your changes", "Ihre Änderungen verwerfen"),
        ("Recent changes to this page", "Letzte Änderungen an dieser Seite"),
        ("The dose must be ≥ 5 mg.", "Die Dosis muss ≥ 5 mg betragen."),
        ("Open the dashboard of the site.", "Öffnen Sie die Schaltzentrale der Website."),
        ("The dashboard is empty.", "Die Schaltzentrale ist leer."),
        *short_sentences()[:120],
    ]
    return made_once("t5", lambda folder: _build(folder, pairs, T5)) / "store"


@pytest.fixture(scope="session")
def trained_store(made_once, t5_store):
    """`t5_store` with every controller, briefly trained. Do not change it."""
    from paec.cli import main

    def make(folder):
        store = str(shutil.copytree(t5_store, folder / "store"))
        assert main(["train", store, "--controller", "paec", *BRIEF_TRAINING]) == 0
        assert main(["train", store, "--controller", "adaptive"]) == 0

    return made_once("trained", make) / "store"


@pytest.fixture(scope="session")
def fairseq_work(made_once):
    """What examples/fairseq_from_scratch.sh leaves, run at a small size. Do not change it."""

    def make(folder):
        pairs = short_sentences()
        for split, part in (("train", pairs[32:]), ("dev", pairs[16:32]), ("test", pairs[:16])):
            write_pair(folder / split, part)
        small = {"EPOCHS": "14", "MERGES": "300", "WIDTH": "64", "LAYERS": "2", "WARMUP": "30"}
        result = run(ROOT / "examples/fairseq_from_scratch.sh", folder, folder / "work", env=small)
        (folder / "work/stdout").write_text(result.stdout, "utf-8")

    return made_once("fairseq", make) / "work"
