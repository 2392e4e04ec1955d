"""Kills writers of a store, fills their disk, and runs them side by side.

    python crashing.py STORE MODEL [kill] [full] [together]

It forks, so that each victim need not import PyTorch again. Any loss fails an assertion.
"""

import itertools
import os
import random
import resource
import signal
import sys
import time
import traceback
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from helpers import demo_pairs

from paec import PaecError, Translator, build_store, compact_store
from paec_control.store import keys
from paec_control.store.store import Store

STORE, MODEL = Path(sys.argv[1]), sys.argv[2]
JOURNAL = STORE.with_name("journal")
keys.CHUNK_SEGMENTS = 8


def note(*words):
    with JOURNAL.open("a") as file:
        file.write(" ".join(words) + "\n")


def add(translator, name):
    translator.add([(f"{name} {n}", f"Ä {name} Wort {n}") for n in range(3)])
    note("added", name)


def remove(translator, name):
    add(translator, name)
    note("removing", name)
    for n in range(3):
        translator.remove(f"{name} {n}")
    note("removed", name)


def compact(translator, name):
    translator.add([("again", name)])
    compact_store(STORE)


def build(translator, name):
    """Over the store itself, with all that it holds."""
    with closing(Store.open(STORE)) as store:
        pairs = [segment[:2] for _, segment in store.segments.select("1")]
    options = {"source_language": "en", "target_language": "de", "index": "hnsw"}
    build_store(STORE, pairs, model=MODEL, overwrite=True, **options)


def fork(work, *arguments):
    """Returns once the child is about to begin."""
    ready, begun = os.pipe()
    if child := os.fork():
        os.close(begun)
        os.read(ready, 1)
        os.close(ready)
        return child
    try:
        translator = Translator(STORE)
        os.close(begun)
        work(translator, *arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def check():
    states = dict(reversed(line.split()) for line in JOURNAL.read_text().split("\n")[:-1])
    with closing(Store.open(STORE)) as store:
        store.verify()
        database, owners = store.segments, store.shard.entries["segment"]
        live = dict(database.select("1"))
        unkeyed, tombstoned = (
            set(database.column(f"SELECT * FROM {t}")) for t in ("unkeyed", "tombstones")
        )
        assert store.manifest.segments == len(live)
        assert set(owners.tolist()) - tombstoned == live.keys() - unkeyed
        assert len(np.unique(store.shard.entries[["segment", "position"]])) == len(owners)
        ids = {segment.source: number for number, segment in live.items()}
        assert all(source in ids for source, _ in demo_pairs()[:40])
        for (name, state), n in itertools.product(states.items(), range(3)):
            number = ids.get(f"{name} {n}")
            assert state != "added" or (number and number not in unkeyed), name
            assert state != "removed" or number is None, name
        rows = np.flatnonzero(np.isin(owners, list(live)))[-20:]
        assert (store.search(store.shard.keys(rows), 1).distances == 0).all()
    return states


def repeated(translator, work, name, times):
    for number in range(times):
        work(translator, f"{name}x{number}")


def kill():
    chance, works, seconds = random.Random(0), (add, remove, compact, build), {}
    for work in works:
        child, began = fork(work, work.__name__), time.perf_counter()
        assert status_of(child) == 0
        seconds[work] = time.perf_counter() - began
    for number in range(50):
        work = works[number % 4]
        child = fork(repeated, work, f"k{number}", 1000)
        time.sleep(chance.uniform(0, 1.3 * seconds[work]))
        os.kill(child, signal.SIGKILL)
        assert status_of(child) == -signal.SIGKILL
        check()


def full():
    def limited(translator, work, name, size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        with suppress(PaecError):
            repeated(translator, work, name, 400)
            raise AssertionError("the limit was never reached")

    for number, work in enumerate((add, remove, compact, build)):
        sizes = [file.stat().st_size for file in (*STORE.glob("shards/*"), STORE / "store.sqlite")]
        for size in (3000, min(sizes), max(sizes) + 2000 * (work in (add, remove)) - 1000):
            assert status_of(fork(limited, work, f"f{number}s{size}", size)) == 0
            check()
    assert status_of(fork(add, "afterwards")) == 0


def together():
    def read(translator):
        source, target = demo_pairs()[0]
        while "done" not in JOURNAL.read_text():
            assert translator.translate([source, "a new one"])[0] == target

    def write(translator, name):
        for number, work in enumerate([add, remove, add, compact] * 4):
            work(translator, f"{name}{number}")

    reader, writers = fork(read), [fork(write, name) for name in "ab"]
    statuses = [status_of(writer) for writer in writers]
    note("done", "all")
    assert [*statuses, status_of(reader)] == [0, 0, 0]


JOURNAL.touch()
options = {"source_language": "en", "target_language": "de", "index": "hnsw"}
build_store(STORE, demo_pairs()[:40], model=MODEL, **options)
Translator(STORE).translate("The kernels load once.")
for scenario in sys.argv[3:]:
    globals()[scenario]()
    print(scenario, sum(state in ("added", "removed") for state in check().values()))
