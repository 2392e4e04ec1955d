"""Real FAISS indexes over made-up keys, with a test for each way FAISS is known to go wrong."""

from pathlib import Path

import numpy as np
import pytest
import torch

from paec_control.store.approximate import FaissIndex
from paec_control.store.index_cache import load_or_build
from paec_control.store.indexes import INDEX_NAMES, layout_for
from paec_control.store.manifest import ShardInfo
from paec_control.store.searcher import Searcher
from paec_control.store.shard import ENTRY, Shard, append, bits_of
from paec_control.store.tuning import tune

every_index = pytest.mark.parametrize("name", INDEX_NAMES)


def clustered(count, width, seed=0):
    centres = torch.randn(40, width, generator=torch.Generator().manual_seed(99))
    random = torch.Generator().manual_seed(seed)
    spread = torch.randn(count, width, generator=random) / torch.arange(1, width + 1).sqrt()
    return centres[torch.randint(40, (count,), generator=random)] + spread


def make_shard(folder, keys, tokens=None):
    """Ten entries a segment."""
    entries = np.zeros(len(keys), ENTRY)
    entries["token"] = np.arange(len(keys)) if tokens is None else tokens
    entries["segment"] = np.arange(len(keys)) // 10
    info = ShardInfo("0")
    for start in range(0, len(keys), 700):
        info = append(
            folder, info, bits_of(keys[start : start + 700]), entries[start : start + 700]
        )
    return Shard(folder, info, keys.shape[1])


def nearest(shard, index, *arguments):
    return Searcher(shard, index).nearest(*arguments)


def true_distances(shard, queries):
    return (
        torch.cdist(queries.double(), shard.keys(np.arange(len(shard))).double()).square().numpy()
    )


@every_index
def test_recall_and_true_distances(tmp_path, name):
    shard, queries = make_shard(tmp_path, clustered(5000, 160)), clustered(100, 160, seed=1)
    distances, entries = nearest(shard, load_or_build(shard, name), queries, 8)
    truth = true_distances(shard, queries)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, entries, 1), rtol=1e-4)
    recall = np.mean([np.isin(e, t.argsort()[:8]) for e, t in zip(entries, truth, strict=True)])
    assert recall >= (1 if name == "exact" else 0.9)


@every_index
@pytest.mark.parametrize("count", [3, 1100])
def test_too_few_neighbours_never_read_the_last_entry(tmp_path, name, count):
    keys = clustered(count, 16)
    shard = make_shard(tmp_path, keys)
    distances, entries = nearest(shard, load_or_build(shard, name), keys[-1:], count + 5)
    assert (entries == count - 1).sum() == 1
    assert (entries == -1).sum() >= 5
    assert np.isinf(distances[entries == -1]).all()


@every_index
@pytest.mark.parametrize(("count", "width"), [(1, 8), (17, 3), (999, 30), (1000, 30), (1300, 263)])
def test_any_size_and_width_can_be_indexed(tmp_path, capfd, name, count, width):
    keys = clustered(count, width)
    shard = make_shard(tmp_path, keys)
    assert nearest(shard, load_or_build(shard, name), keys[:1], 1)[1] == [[0]]
    assert "WARNING" not in capfd.readouterr().err


@every_index
def test_identical_keys_can_be_indexed(tmp_path, name):
    shard = make_shard(tmp_path, torch.ones(1200, 16))
    distances, _ = nearest(shard, load_or_build(shard, name), torch.ones(1, 16), 4)
    assert (distances == 0).all()


@every_index
def test_distances_are_not_negative_and_do_not_depend_on_the_batch(tmp_path, name):
    shard = make_shard(tmp_path, clustered(3000, 64) * 7 + 30)
    index = load_or_build(shard, name)
    queries = shard.keys(np.arange(200)) + 1e-4
    together = nearest(shard, index, queries, 8)
    singly = [nearest(shard, index, query[None], 8) for query in queries]
    assert together[0].min() >= 0
    for part in (0, 1):
        np.testing.assert_array_equal(together[part], np.concatenate([s[part] for s in singly]))


@every_index
def test_keys_beyond_float16_and_tokens_beyond_int16_survive(tmp_path, name):
    keys = clustered(1200, 16) * 1e6
    shard = make_shard(tmp_path, keys, tokens=np.arange(1200) + 250_000)
    distances, entries = nearest(shard, load_or_build(shard, name), keys[5:6], 2)
    assert np.isfinite(distances).all()
    assert shard.entries["token"][entries[0, 0]] == 250_005


@every_index
def test_hidden_segments_are_never_found_however_many(tmp_path, name):
    keys = clustered(2000, 16)
    keys[:500] = keys[0] + 0.01 * keys[:500]
    shard = make_shard(tmp_path, keys)
    hidden = [np.arange(50), np.array([7]), np.arange(200)]
    _, entries = nearest(shard, load_or_build(shard, name), keys[[0, 75, 0]], 8, hidden)
    assert (entries[0] >= 500).all()
    assert ((entries[1] < 500) & (entries[1] // 10 != 7) & (entries[1] >= 0)).all()
    assert (entries[2] == -1).all()


def test_a_query_of_nan_finds_nothing(tmp_path):
    shard = make_shard(tmp_path, clustered(50, 8))
    index = load_or_build(shard, "exact")
    assert (nearest(shard, index, torch.full((1, 8), torch.nan), 4)[1] == -1).all()


@pytest.mark.parametrize("name", ["hnsw", "ivfpq"])
def test_a_saved_index_is_reused_and_never_changed_in_place(tmp_path, name):
    shard = make_shard(tmp_path, clustered(1500, 16))
    first = load_or_build(shard, name)
    (file,) = tmp_path.glob("indexes/*.index")
    inode = file.stat().st_ino
    again = load_or_build(shard, name)
    assert (file.stat().st_ino, again.effort, again.recall) == (inode, first.effort, first.recall)

    before = again.candidates(queries := clustered(9, 16).numpy(), 5)
    other = make_shard(tmp_path, clustered(1600, 16, seed=3))  # new keys get a new file
    assert load_or_build(other, name).faiss_index.ntotal == 1600
    np.testing.assert_array_equal(again.candidates(queries, 5), before)


def test_a_damaged_index_is_made_again(tmp_path):
    shard = make_shard(tmp_path, clustered(1500, 16))
    load_or_build(shard, "hnsw")
    (file,) = tmp_path.glob("indexes/*.index")
    whole = file.read_bytes()
    file.write_bytes(whole[:5000] + b"\x7f" * 5000 + whole[10_000:])
    index = load_or_build(shard, "hnsw")
    assert b"\x7f" * 5000 not in file.read_bytes()
    assert nearest(shard, index, shard.keys(np.array([3])), 1)[1] == [[3]]


@pytest.mark.parametrize("name", ["hnsw", "ivfpq"])
def test_a_saved_index_is_mapped_and_finds_what_one_in_memory_does(tmp_path, name):
    shard, queries = make_shard(tmp_path, clustered(3000, 32)), clustered(50, 32, seed=1).numpy()
    mapped, copied = load_or_build(shard, name), load_or_build(shard, name, longest_tail=0)
    np.testing.assert_array_equal(mapped.candidates(queries, 20), copied.candidates(queries, 20))
    if (maps := Path("/proc/self/maps")).exists():
        assert f"{tmp_path}/indexes/0.{name}.index" in maps.read_text()


@every_index
def test_a_tail_and_tombstones_give_the_neighbours_of_what_is_left(tmp_path, name):
    keys, queries = clustered(3000, 32), clustered(60, 32, seed=1)
    index = load_or_build(make_shard(tmp_path, keys[:2000]), name)
    shard, tombstoned = make_shard(tmp_path, keys), np.arange(300) % 10 < 8
    truth = np.where(tombstoned[shard.entries["segment"]], np.inf, true_distances(shard, queries))
    _, entries = Searcher(shard, index, tombstoned).nearest(queries, 8)
    assert not tombstoned[entries // 10].any() and (entries >= 2000).any()
    recall = np.mean([np.isin(e, t.argsort()[:8]) for e, t in zip(entries, truth, strict=True)])
    assert recall >= (1 if name == "exact" else 0.9)


def test_the_layout_follows_the_size_and_the_budget(tmp_path, monkeypatch):
    assert layout_for("ivfpq", 10**7, 512) == "PCAR256,IVF8192(PQ128x4fs,RFlat),PQ128x4fs"
    assert layout_for("ivfpq", 10**7, 512, memory_budget=0.9).startswith("PCAR128,")
    monkeypatch.setattr("paec_control.store.indexes._MOST_SCANNED_LISTS", 8)
    shard, sizes = make_shard(tmp_path, clustered(4000, 96)), []
    for budget in (None, 0.0002):
        index = load_or_build(shard, "ivfpq", budget)
        assert "RFlat" in index.layout and index.recall >= 0.95
        sizes.append((tmp_path / "indexes/0.ivfpq.index").stat().st_size)
    assert sizes[1] < 0.8 * sizes[0]


def test_fuzzy_matches_do_not_lull_a_large_index(tmp_path, monkeypatch):
    shard = make_shard(tmp_path, clustered(300, 64).repeat(12, 1))
    lulled = load_or_build(shard, "ivfpq")
    monkeypatch.setattr("paec_control.store.tuning._MANY_LISTS", lulled.max_effort)
    wary = FaissIndex.build(lulled.layout, shard)
    tune(wary, shard)
    assert wary.effort > lulled.effort and wary.surplus >= lulled.surplus
