"""Real FAISS indexes over made-up keys, with a test for each way FAISS is known to go wrong."""

import faiss
import numpy as np
import pytest
import torch

from paec_control.store.index_cache import load_or_build
from paec_control.store.indexes import INDEX_NAMES
from paec_control.store.searching import nearest
from paec_control.store.shard import ENTRY, Shard, ShardWriter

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
    writer = ShardWriter(folder, "0", keys.shape[1])
    for start in range(0, len(keys), 700):
        writer.append(keys[start : start + 700], entries[start : start + 700])
    return Shard(folder, writer.close(), keys.shape[1])


def true_distances(shard, queries):
    return (
        torch.cdist(queries.double(), shard.keys(np.arange(len(shard))).double()).square().numpy()
    )


@every_index
def test_recall_and_true_distances(tmp_path, name):
    shard, queries = make_shard(tmp_path, clustered(5000, 160)), clustered(100, 160, seed=1)
    distances, entries = nearest(shard, load_or_build(tmp_path, shard, name), queries, 8)
    truth = true_distances(shard, queries)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, entries, 1), rtol=1e-4)
    recall = np.mean([np.isin(e, t.argsort()[:8]) for e, t in zip(entries, truth, strict=True)])
    assert recall >= (1 if name == "exact" else 0.9)


@every_index
@pytest.mark.parametrize("count", [3, 1100])
def test_too_few_neighbours_never_read_the_last_entry(tmp_path, name, count):
    keys = clustered(count, 16)
    shard = make_shard(tmp_path, keys)
    distances, entries = nearest(shard, load_or_build(tmp_path, shard, name), keys[-1:], count + 5)
    assert (entries == count - 1).sum() == 1
    assert (entries == -1).sum() >= 5
    assert np.isinf(distances[entries == -1]).all()


@every_index
@pytest.mark.parametrize(("count", "width"), [(1, 8), (17, 3), (999, 30), (1000, 30), (1300, 263)])
def test_any_size_and_width_can_be_indexed(tmp_path, capfd, name, count, width):
    keys = clustered(count, width)
    shard = make_shard(tmp_path, keys)
    assert nearest(shard, load_or_build(tmp_path, shard, name), keys[:1], 1)[1] == [[0]]
    assert "WARNING" not in capfd.readouterr().err


@every_index
def test_identical_keys_can_be_indexed(tmp_path, name):
    shard = make_shard(tmp_path, torch.ones(1200, 16))
    distances, _ = nearest(shard, load_or_build(tmp_path, shard, name), torch.ones(1, 16), 4)
    assert (distances == 0).all()


@every_index
def test_distances_are_not_negative_and_do_not_depend_on_the_batch(tmp_path, name):
    shard = make_shard(tmp_path, clustered(3000, 64) * 7 + 30)
    index = load_or_build(tmp_path, shard, name)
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
    distances, entries = nearest(shard, load_or_build(tmp_path, shard, name), keys[5:6], 2)
    assert np.isfinite(distances).all()
    assert shard.entries["token"][entries[0, 0]] == 250_005


@every_index
def test_hidden_segments_are_never_found_however_many(tmp_path, name):
    keys = clustered(2000, 16)
    keys[:500] = keys[0] + 0.01 * keys[:500]
    shard = make_shard(tmp_path, keys)
    hidden = [np.arange(50), np.array([7]), np.arange(200)]
    _, entries = nearest(shard, load_or_build(tmp_path, shard, name), keys[[0, 75, 0]], 8, hidden)
    assert (entries[0] >= 500).all()
    assert ((entries[1] < 500) & (entries[1] // 10 != 7) & (entries[1] >= 0)).all()
    assert (entries[2] == -1).all()


def test_a_query_of_nan_finds_nothing(tmp_path):
    shard = make_shard(tmp_path, clustered(50, 8))
    index = load_or_build(tmp_path, shard, "exact")
    assert (nearest(shard, index, torch.full((1, 8), torch.nan), 4)[1] == -1).all()


@pytest.mark.parametrize("name", ["hnsw", "ivfpq"])
def test_a_saved_index_is_reused_and_never_changed_in_place(tmp_path, name):
    shard = make_shard(tmp_path, clustered(1500, 16))
    first = load_or_build(tmp_path, shard, name)
    (file,) = tmp_path.glob("indexes/*.faiss")
    inode = file.stat().st_ino
    again = load_or_build(tmp_path, shard, name)
    assert (file.stat().st_ino, again.effort, again.recall) == (inode, first.effort, first.recall)

    other = make_shard(tmp_path, clustered(1600, 16, seed=3))  # new keys get a new file
    assert load_or_build(tmp_path, other, name).faiss_index.ntotal == 1600
    assert faiss.read_index(str(file)).ntotal == 1600


def test_a_damaged_index_is_made_again(tmp_path):
    shard = make_shard(tmp_path, clustered(1500, 16))
    load_or_build(tmp_path, shard, "hnsw")
    (file,) = tmp_path.glob("indexes/*.faiss")
    whole = file.read_bytes()
    file.write_bytes(whole[:5000] + b"\x7f" * 5000 + whole[10_000:])
    index = load_or_build(tmp_path, shard, "hnsw")
    assert b"\x7f" * 5000 not in file.read_bytes()
    assert nearest(shard, index, shard.keys(np.array([3])), 1)[1] == [[3]]
