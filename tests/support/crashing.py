"""Kills writers of a store, fills their disk, and runs them side by side.

    python crashing.py STORE MODEL [kill=TIMES] [full=1..3] [together]

It forks, so that each victim need not import PyTorch again. Any loss fails an assertion.
"""

import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
import time
import traceback
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from helpers import demo_pairs

from paec import PaecError, Translator, build_store, compact_store, store_history
from paec_control.files import write_text
from paec_control.store import keys
from paec_control.store.removal import Selection
from paec_control.store.removal import remove as remove_segments
from paec_control.store.segments import SegmentDatabase
from paec_control.store.store import Store

STORE, MODEL = Path(sys.argv[1]), sys.argv[2]
JOURNAL, MEMORY, OLD = map(STORE.with_name, ("journal", "m.tsv", "old"))
OPTIONS = {"model": MODEL, "source_language": "en", "target_language": "de", "index": "hnsw"}
PAIRS = demo_pairs()[:40]
VERSION_3_TABLES = "files", "inputs", "changes", "history"
keys.CHUNK_SEGMENTS = 8


@contextmanager
def room():
    """Only the store's disk is full."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limits[1], limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def note(*words):
    with room(), JOURNAL.open("a") as file:
        file.write(" ".join(words) + "\n")


def pairs_of(name, word="Wort"):
    return [(f"{name} {n}", f"Ä {name} {word} {n}") for n in range(3)]


def as_table(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)


def add(translator, name):
    translator.add(pairs_of(name))
    note("added", name)


def remove(translator, name):
    add(translator, name)
    note("changing", name)
    translator.remove(ids=[found["id"] for found in translator.search(f"Ä {name} ")])
    note("removed", name)


def compact(translator, name):
    translator.add([("again", name)])
    compact_store(STORE, purge=True)


def sync(translator, name):
    """Three rows come into the file, and then change there."""
    rows = MEMORY.read_text()
    for word in ("alt", "Wort"):
        note("changing", name)
        with room():
            write_text(MEMORY, rows + as_table(pairs_of(name, word)))
        translator.add(MEMORY)
    note("added", name)


def undo(translator, name):
    add(translator, name)
    note("changing", name)
    translator.undo(translator.add(pairs_of(name, "falsch"))["change"])
    note("added", name)


def rebuild(translator, name):
    """From the file alone: all else must carry over."""
    build_store(STORE, MEMORY, overwrite=True, **OPTIONS)


def migrate(translator, name):
    """A store of version 2 gets its first change."""
    with room():
        shutil.copytree(OLD, draft := OLD.with_name(f"draft-{name}"))
        store = draft.rename(OLD.with_name(f"migrated-{name}"))
    with closing(SegmentDatabase.open(store)) as database:
        remove_segments(database, Selection(source=PAIRS[0][0]), "a test")
    note("migrated", store.name)


WORKS = sync, undo, rebuild, migrate, add, remove, compact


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
        logged = database.column("SELECT segment FROM history WHERE segment IS NOT NULL")
        assert sorted(logged) == sorted(live)
        ids = {segment[:2]: number for number, segment in live.items()}
        assert all(pair in ids for pair in PAIRS)
        for name, state in states.items():
            numbers = [ids.get(pair) for pair in pairs_of(name)]
            assert all(numbers) or not any(numbers), name
            assert state != "added" or (all(numbers) and unkeyed.isdisjoint(numbers)), name
            assert state != "removed" or not any(numbers), name
        rows = np.flatnonzero(np.isin(owners, list(live)))[-20:]
        queries = store.shard.keys(rows)
        assert (store.search(queries, 1, index="exact").distances < 1e-6).all()
        assert (store.search(queries, 1).distances < 1e-6).float().mean() > 0.5  # it is approximate
    for path in STORE.parent.glob("migrated-*"):
        check_migrated(path, is_acknowledged=path.name in states)
    return states


def check_migrated(path, is_acknowledged):
    """It is the old store, or the new one with its change."""
    with closing(Store.open(path)) as store:
        store.verify()
        is_new = store.manifest.format_version == 3
        assert is_new or not is_acknowledged
        assert [segment[:2] for _, segment in store.segments.select("1")] == PAIRS[is_new:]
    assert store_history(path, PAIRS[0][0])[0]["state"] == ("removed" if is_new else "in use")
    shutil.rmtree(path)


def repeated(translator, work, name, times):
    for number in range(times):
        work(translator, f"{name}x{number}")


def kill(times):
    chance, seconds = random.Random(0), {}
    for work in WORKS:
        child, began = fork(work, work.__name__), time.perf_counter()
        assert status_of(child) == 0
        seconds[work] = time.perf_counter() - began
    for number in range(int(times)):
        work = WORKS[number % len(WORKS)]
        child = fork(repeated, work, f"k{number}", 1000)
        time.sleep(chance.uniform(0, 1.3 * seconds[work]))
        os.kill(child, signal.SIGKILL)
        assert status_of(child) == -signal.SIGKILL
        check()


def full(tries):
    def limited(translator, work, name, size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        with suppress(PaecError):
            repeated(translator, work, name, 400)
            raise AssertionError("the limit was never reached")

    for number, work in enumerate(WORKS):
        store = OLD if work is migrate else STORE
        sizes = [file.stat().st_size for file in (*store.glob("shards/*"), store / "store.sqlite")]
        last = max(sizes) + (-1000 if work in (rebuild, compact) else 1000)
        for size in (last, min(sizes), 3000)[: int(tries)]:
            assert status_of(fork(limited, work, f"f{number}s{size}", size)) == 0
            check()
    assert status_of(fork(add, "afterwards")) == 0


def together():
    def read(translator):
        source, target = PAIRS[0]
        while "done" not in JOURNAL.read_text():
            assert translator.translate([source, "a new one"])[0] == target

    def write(translator, name):
        for number, work in enumerate([add, remove, add, compact] * 2):
            work(translator, f"{name}{number}")

    reader, writers = fork(read), [fork(write, name) for name in "ab"]
    statuses = [status_of(writer) for writer in writers]
    note("done", "all")
    assert [*statuses, status_of(reader)] == [0, 0, 0]


JOURNAL.touch()
write_text(MEMORY, as_table(PAIRS))
build_store(STORE, MEMORY, **OPTIONS)
Translator(STORE).translate("The kernels load once.")
with closing(sqlite3.connect(shutil.copytree(STORE, OLD) / "store.sqlite")) as old:
    old.executescript(
        "".join(f"DROP TABLE {table};" for table in VERSION_3_TABLES)
        + "UPDATE manifest SET json = json_set(json, '$.format_version', 2); VACUUM"
    )
for scenario, *arguments in (argument.split("=") for argument in sys.argv[3:]):
    globals()[scenario](*arguments)
    print(scenario, sum(state != "changing" for state in check().values()))
