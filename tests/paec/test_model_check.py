"""A model that cannot translate the memory is refused before the long work."""

import itertools
from types import SimpleNamespace

import pytest
from helpers import T5, short_sentences, write_pair

from paec import PaecError
from paec_control.models.huggingface import TransformersHost
from paec_control.pipeline import fitness
from paec_control.text.identification import language_instead
from paec_control.types import ModelSpec, Segment

PAIRS = short_sentences()[:60]


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.delenv(fitness.SKIP_VARIABLE)
    monkeypatch.setattr(fitness, "_SCORED_PAIRS", 8)
    monkeypatch.setattr(fitness, "_USUAL_LENGTH", 30)


@pytest.fixture
def build(cli, tiny_model, tmp_path):
    def run(pairs, *flags, to="de"):
        files = write_pair(tmp_path / "memory", pairs)
        languages = "--from", "en", "--to", to
        return cli("build", tmp_path / "s", *files, "--model", tiny_model, *languages, *flags)

    return run


def test_untrained_weights_are_refused_unless_the_user_insists(build, tmp_path):
    build(PAIRS).assert_refused("damaged or untrained", "--skip-model-check")
    assert not (tmp_path / "s").exists()
    assert build(PAIRS[:10], "--skip-model-check").status == 0


def test_a_lazy_build_checks_the_languages_and_leaves_the_model_for_later(build, cli, tmp_path):
    build([pair[::-1] for pair in PAIRS], "--lazy").assert_refused("direction", "swap")
    flags = "--lazy", "--prefix", ""
    build(PAIRS, *flags, to="fr").assert_refused("translations look like de", "--to is fr")
    assert build(PAIRS, "--lazy").status == 0
    cli("build", tmp_path / "s").assert_refused("damaged or untrained")


@pytest.mark.parametrize(
    ("pairs", "prefix", "reason"),
    [
        (PAIRS, None, None),
        (PAIRS, "translate English to French:", "writes another language"),
        ([pair[::-1] for pair in PAIRS], None, "direction"),
        ([(a[0], b[1]) for a, b in itertools.pairwise(PAIRS)], None, "out of step"),
    ],
    ids=["right", "language", "direction", "misaligned"],
)
def test_the_model_s_scores_tell_what_is_wrong(t5_loaded_once, monkeypatch, pairs, prefix, reason):
    """As for languages with no word list."""
    monkeypatch.setattr(fitness, "language_instead", lambda *_: None)
    spec = ModelSpec(T5, "transformers", "en", "de", options={"prefix": prefix})
    host = TransformersHost(ModelSpec(T5, "transformers", "en", "de")).for_spec(spec)
    memory = SimpleNamespace(sample=lambda size: list(enumerate(Segment(*p) for p in pairs)))
    if reason is None:
        fitness.require_fit(memory, spec, host)
    else:
        with pytest.raises(PaecError, match=reason):
            fitness.require_fit(memory, spec, host)


@pytest.mark.parametrize(("named", "found"), [("de", None), ("gsw", None), ("ja", "de")])
def test_a_language_with_no_word_list_is_doubted_only_for_its_script(named, found):
    assert language_instead([pair[::-1] for pair in PAIRS], named, "en") == found
