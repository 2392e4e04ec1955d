"""A store against a plain model of a memory, through seeded random sequences of commands."""

import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers import ROOT, write_lines

from paec import Translator, build_store, compact_store
from paec_control.store.additions import Options, add_segments, add_to_build
from paec_control.store.intake import Delivery, Intake
from paec_control.store.removal import Selection, remove
from paec_control.store.segments import SegmentDatabase
from paec_control.store.store import Store
from paec_control.store.undo import undo
from paec_control.types import Segment

SOURCES = ["Open", "Close", "Save it", "Print it"]
TARGETS = ["Eins", "Zwei", "Drei", "Vier", "Fünf", "Sechs", "Sieben"]
ANCHOR = "Always here", "Immer da"


class Model:
    """One file, with one row for a source. Each change is a list of effects, and the memory is
    what the changes that are not undone add up to."""

    def __init__(self):
        self.effects, self.undoes = {}, {}

    def counts(self, change):
        return not any(self.counts(undo) for undo, its in self.undoes.items() if its == change)

    def state(self):
        memory, base, removed, cleared = {}, {}, set(), set()
        for change, effects in sorted(self.effects.items()):
            for kind, source, target in effects if self.counts(change) else ():
                stored = memory.get(source)
                if kind in ("row", "seen"):
                    base[source] = target
                if kind == "correction" or (kind == "row" and stored != (target, "correction")):
                    memory[source] = target, kind
                if kind in ("row", "correction"):
                    removed.discard((source, target))
                    cleared.discard(source)
                if kind == "removal":
                    removed.add((source, target))
                    if stored and stored[0] == target:
                        del memory[source]
                        cleared.add(source)
                if kind == "prune":
                    if base.get(source) == target:
                        del base[source]
                    if stored == (target, "row"):
                        del memory[source]
        return memory, base, removed, cleared

    def sync(self, rows, prune):
        (memory, base, removed, cleared), effects = self.state(), []
        for source in SOURCES:
            target, stored = rows.get(source), memory.get(source)
            if target and (source, target) not in removed:
                is_changed = base.get(source) != target
                if stored and stored[1] == "correction":
                    effects += [("seen", source, target)] * is_changed
                elif is_changed or (stored != (target, "row") and source not in cleared):
                    effects.append(("row", source, target))
                    continue
            old = {base.get(source), stored and stored[1] == "row" and stored[0]}
            effects += [
                ("prune", source, each) for each in old if prune and each and each != target
            ]
        return effects

    def correct(self, source, target):
        memory, _, removed, _ = self.state()
        is_idle = (source, target) in removed or memory.get(source) == (target, "correction")
        return [] if is_idle else [("correction", source, target)]


@pytest.mark.parametrize("seed", range(4))
def test_the_exact_matches_always_agree_with_a_plain_model(tiny_model, tmp_path, seed):
    chance, model, store, file = (
        random.Random(seed),
        Model(),
        tmp_path / "store",
        tmp_path / "m.tsv",
    )
    rows = {source: chance.choice(TARGETS) for source in SOURCES[:3]}

    def latest():
        return translator.history(limit=1)[0]["id"]

    def edit():
        for source in chance.sample(SOURCES, chance.randrange(3)):
            rows[source] = chance.choice([None, *TARGETS])
        write_lines(file, ["\t".join(row) for row in [ANCHOR, *rows.items()] if row[1]])

    def build():
        languages = {"source_language": "en", "target_language": "de"}
        build_store(store, file, model=tiny_model, overwrite=True, **languages)

    edit()
    build()
    model.effects[1], done = model.sync(rows, prune=True), Counter()
    weights = {"sync": 5, "correct": 5, "remove": 3, "undo": 5, "compact": 1, "rebuild": 1}
    commands = chance.choices(list(weights), list(weights.values()), k=54) + list(weights)
    chance.shuffle(commands)
    with Translator(store) as translator:
        for command in commands:
            before, source, effects = latest(), chance.choice(SOURCES), []
            if command == "sync":
                edit()
                effects = model.sync(rows, prune := chance.random() < 0.3)
                translator.add(file, prune=prune)
            elif command == "rebuild":
                edit()
                effects = model.sync(rows, prune=True)
                build()
            elif command == "correct":
                effects = model.correct(source, target := chance.choice(TARGETS))
                translator.add([(source, target)])
            elif command == "remove":
                stored = model.state()[0].get(source)
                effects = [("removal", source, stored[0])] if stored else []
                assert translator.remove(source) == len(effects)
            elif command == "compact":
                compact_store(store)
            elif open_to := [change for change in range(2, before + 1) if model.counts(change)]:
                change = chance.choice(open_to[-6:])
                model.undoes[translator.undo(change)["id"]] = change
            assert command == "undo" or (latest() > before) == bool(effects), command
            if effects:
                model.effects[latest()] = effects
            done[command] += latest() > before

            expected = {source: target for source, (target, _) in model.state()[0].items()}
            assert translator.translate(list(expected)) == list(expected.values())
            stored = {found["source"]: found["target"] for found in translator.search("")}
            assert stored == expected | dict([ANCHOR])
    assert all(done[command] for command in ("sync", "correct", "remove", "undo"))
    opened = Store.open(store)
    live = {number for number, _ in opened.segments.select("1")}
    hidden = set(opened.segments.column("SELECT segment FROM tombstones"))
    assert set(opened.shard.entries["segment"].tolist()) - hidden == live
    assert opened.manifest.segments == len(live)


@pytest.mark.parametrize("seed", range(5))
def test_with_several_files_and_alternatives_no_command_loses_work(tmp_path, seed):
    """Without a model, so that many sequences are quick."""
    shutil.copy(ROOT / "tests/fixtures/paec_v3/t5-store/store.sqlite", tmp_path)
    chance, database = random.Random(seed), SegmentDatabase.open(tmp_path)

    def rows(origin, most):
        texts = ((chance.choice(SOURCES[:3]), chance.choice(TARGETS[:4])) for _ in range(most))
        dates = None, None, "2020-01-01T00:00:00Z", "2024-01-01T00:00:00Z"
        return [Segment(*pair, origin, date=chance.choice(dates)) for pair in texts]

    def intake(*deliveries, is_file=True):
        return Intake(database, [Delivery(each, is_file) for each in deliveries], "a test")

    def in_use():
        return {segment[:3] for _, segment in database.select("1")}

    files = {str(tmp_path / name): [] for name in "abc"}
    for name in files:
        Path(name).touch()
    for _ in range(40):
        before, command = in_use(), chance.choice(["sync", "sync", "build", "correct", "remove"])
        names = chance.sample(list(files), 2 if command == "build" else 1)
        for name in names:
            kept = [row for row in files[name] if chance.random() < 0.8]
            files[name] = kept + rows(name, chance.randrange(1, 3))
        if command == "sync":
            options = Options(prune=chance.random() < 0.5)
            change = add_segments(intake(files[names[0]]), options).change
            synced = in_use()
            assert add_segments(intake(files[names[0]]), options).counts["added"] == 0
            assert in_use() == synced
        elif command == "build":
            change = add_to_build(intake(*(files[name] for name in names)), tmp_path).change
        elif command == "correct":
            change = add_segments(intake(rows("a person", 2), is_file=False), Options()).change
        else:
            change = remove(database, Selection(target=chance.choice(TARGETS[:4])), "").change
        after = in_use()
        if command in ("sync", "build"):
            assert {row for row in before if row[2] == "a person"} <= after
        if change and chance.random() < 0.4:
            undone = undo(database, change, "")
            assert {row[:2] for row in in_use()} == {row[:2] for row in before}
            if chance.random() < 0.5:
                undo(database, undone.id, "")
                assert in_use() == after
