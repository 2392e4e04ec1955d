"""Everything that `--device` moves, on a second device. It downloads nothing."""

from importlib.util import find_spec

import faiss
import pytest
import torch
from helpers import BRIEF_TRAINING, demo_pairs, short_sentences
from second_device import DEVICE, IS_SIMULATED, Device
from torch.utils._python_dispatch import _disable_current_modes

from paec import PaecError, Translator, build_store
from paec.cli import main
from paec_control.controllers import trained
from paec_control.controllers.paper.trainer import distil, learn_dynamics
from paec_control.devices import device_named
from paec_control.models import conversion
from paec_control.models.cache import CacheEntry
from paec_control.store import exact, tensor_files
from paec_control.store.searcher import Searcher
from paec_control.store.store import Store

SOURCES = ["Save all", "Delete this page now"]


@pytest.fixture(scope="module")
def trained_store(made_once, tiny_model):
    """Every controller, on random weights. The model's encoder is the sensors' too."""

    def make(folder):
        languages = {"source_language": "en", "target_language": "de"}
        build_store(folder / "store", short_sentences()[:30], model=tiny_model, **languages)
        command = ["train", str(folder / "store"), "--controller"]
        assert main([*command, "paec", *BRIEF_TRAINING, f"--set=encoder={tiny_model}"]) == 0
        assert main([*command, "adaptive"]) == 0

    return made_once("tiny-trained", make) / "store"


@pytest.fixture
def device(monkeypatch):
    if not IS_SIMULATED:
        return Device()

    def plainly(function):
        def call(*arguments):
            with _disable_current_modes():  # safetensors fails under any mode
                return function(*arguments)

        return call

    readers = (conversion, "convert"), (CacheEntry, "read"), (trained, "load")
    for module, name in readers:
        monkeypatch.setattr(module, name, plainly(getattr(module, name)))
    # A wrapper subclass cannot be made or viewed in inference mode.
    monkeypatch.setattr(torch._C, "_InferenceMode", lambda mode: torch.set_grad_enabled(not mode))
    return Device()


def test_the_choice_of_device(monkeypatch):
    with pytest.raises(PaecError, match="unknown device 'gpu'"):
        device_named("gpu")
    with pytest.raises(PaecError, match="cuda:63 is not available"):
        device_named("cuda:63")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch, "ones", lambda *_, device: type("", (), {"device": device, "cpu": list})()
    )
    assert [device_named("auto", each).type for each in ("float32", "int8")] == ["cuda", "cpu"]
    with pytest.raises(PaecError, match="int8"):
        device_named("cuda", "int8")


@pytest.mark.parametrize(
    ("controller", "beam"), [("auto", 1), ("vanilla", 2), ("adaptive", 1), ("paec-online", 2)]
)
def test_translations_are_those_of_the_cpu(trained_store, device, controller, beam):
    options = {"controller": controller, "beam": beam}
    expected = Translator(trained_store, device="cpu", index="exact", **options).translate(SOURCES)
    with device:
        translator = Translator(trained_store, device=str(DEVICE), index="exact", **options)
        assert translator.translate(SOURCES) == expected
        assert translator._engine.store.index()._device == DEVICE


def test_faiss_gpu_is_given_centred_keys_and_no_more_to_find_than_it_can(tiny_store, monkeypatch):
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", lambda *given: given[-1], raising=False)
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(exact, "_FAISS_GPU_COUNT", 12)
    store, cuda = Store.open(tiny_store), torch.device("cuda")
    queries = store.shard.keys(store.shard.sample_rows(20)) + 0.1

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 1000))
    assert exact.on_device(store.shard, cuda) is None
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1 << 30, 1 << 30))
    index = exact.on_device(store.shard, cuda)
    assert (index.candidates(queries.numpy(), 16)[:, 12:] == -1).all()
    distances, _ = Searcher(store.shard, index).nearest(queries, 4)
    assert distances == pytest.approx(store.searcher("exact").nearest(queries, 4)[0])


@pytest.mark.skipif(not find_spec("fairseq"), reason="fairseq needs Python 3.11")
def test_a_fairseq_model(fairseq_work, device):
    sources = [target for _, target in demo_pairs()[:2]]
    expected = Translator(fairseq_work / "store", device="cpu", index="exact", beam=2).translate(
        sources
    )
    with device:
        translator = Translator(fairseq_work / "store", device=str(DEVICE), beam=2)
        assert translator.translate(sources) == expected and device.operations


def test_a_build_has_the_keys_of_the_cpu(tiny_model, device, tmp_path):
    options = {"model": tiny_model, "source_language": "en", "target_language": "de"}
    build_store(tmp_path / "here", demo_pairs()[:12], device="cpu", **options)
    with device:
        build_store(tmp_path / "there", demo_pairs()[:12], device=str(DEVICE), **options)
    here, there = (Store.open(tmp_path / name).shard for name in ("here", "there"))
    torch.testing.assert_close(
        *(next(each.key_blocks()) for each in (here, there)), atol=0.05, rtol=0
    )
    assert device.operations


def test_the_papers_networks_train_there_and_come_back(trained_store, device):
    from paec_control.controllers.paper.parts import Parts
    from paec_control.controllers.paper.trajectories import Trajectories

    parts = Parts.from_saved(tensor_files.load(trained_store / "controllers/paec.safetensors"))
    brief = ["epochs=2", "prediction_epochs=1", "student_epochs=1", "horizon=2"]
    parts.recipe = parts.recipe.changed(brief)
    data = Trajectories(
        **tensor_files.load(next(trained_store.glob("training/*/probing*"))).tensors
    )
    with device:
        networks = learn_dynamics(parts, data, device=DEVICE), distil(parts, data, DEVICE)
    assert device.operations
    for weight in (w for network in (*networks, parts) for w in network.parameters()):
        assert weight.is_cpu and weight.isfinite().all()
