"""`auto`, fitted by `paec build` on the demo's memory, and at its safe settings."""

import json
import re
import shutil

import pytest
import sacrebleu
from helpers import T5, demo_pairs, new_sentences, short_sentences, write_pair

from paec import PaecError, Translator, build_store
from paec._hosts import host_of
from paec_control.controllers.auto import networks
from paec_control.controllers.auto.controller import Auto
from paec_control.controllers.registry import make_controller
from paec_control.decoding.gauges import Gauge
from paec_control.decoding.pressure import Pressure
from paec_control.models.incremental import DecoderRun
from paec_control.pipeline import checks
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store import tensor_files
from paec_control.store.store import Store

DOSE = "Patients in Hamburg take {} mg of the dashboard every day."
DOSIS = "Hamburger Kranke schlucken tagtäglich {} mg der Schaltzentrale."
HELD_OUT = [pair for pair in demo_pairs()[:150] if len(pair[0].split()) >= 4]
FOREIGN = [
    "The president met the farmers on Tuesday.",
    "Heavy rain flooded several villages in the north.",
    "She scored two goals in the second half.",
    "My grandmother bakes bread every morning.",
    "Prices rose faster than wages last year.",
    "The police arrested three men near the station.",
    "We walked along the beach until it got dark.",
    "The orchestra played a symphony by Brahms.",
]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = tmp_path_factory.mktemp("auto") / "store"
    pairs = [*demo_pairs()[150:1150], (DOSE.format(25), DOSIS.format(25))]
    build_store(path, pairs, model=T5, source_language="en", target_language="de")
    return path


def fit_of(store):
    return tensor_files.load(store / "controllers/auto.safetensors").facts["fit"]


def test_build_fits_it_unless_the_memory_is_too_small(fitted, t5_store):
    assert fit_of(fitted)["accuracy"] > fit_of(fitted)["model_accuracy"] + 0.03
    assert fit_of(t5_store) == {"tokens": 0}


def test_a_small_memory_gets_the_shipped_weights(tmp_path):
    pairs = [(DOSE.format(25), DOSIS.format(25)), *demo_pairs()[150:450]]
    build_store(tmp_path / "s", pairs, model=T5, source_language="en", target_language="de")
    stored, shipped = (
        tensor_files.load(path).tensors["weigher.last.weight"]
        for path in (tmp_path / "s/controllers/auto.safetensors", networks.SHIPPED)
    )
    assert stored.equal(shipped)
    assert Translator(tmp_path / "s").translate(DOSE.format(40)) == DOSIS.format(40)


def test_it_is_the_default_unless_a_constant_is_given(fitted):
    assert type(make_controller(fitted)) is type(make_controller(fitted, index="exact")) is Auto
    assert type(make_controller(fitted, mix_weight=0.3)).__name__ == "Vanilla"


def test_it_helps_at_home_and_leaves_other_text_alone(fitted, t5_store):
    sources, references = zip(*HELD_OUT, strict=True)
    alone, helped = Translator(fitted, controller="none"), Translator(fitted)
    plain, better = (
        sacrebleu.corpus_chrf(t.translate(sources), [references]) for t in (alone, helped)
    )
    assert better.score > plain.score + 2
    for store in (fitted, t5_store):
        pairs = zip(Translator(store).translate(FOREIGN), alone.translate(FOREIGN), strict=True)
        assert sum(a != b for a, b in pairs) <= 1


@pytest.mark.parametrize("beam", [1, 4])
def test_a_changed_number_gets_the_stored_wording_and_the_new_number(fitted, tmp_path, beam):
    small = tmp_path / "small"
    pairs = [(DOSE.format(25), DOSIS.format(25)), *short_sentences()[:20]]
    build_store(small, pairs, model=T5, source_language="en", target_language="de")
    numbers = [25, 2, 26, 250, 125, 40]
    for store in (fitted, small):
        translator = Translator(store, beam=beam, exact_matches=False)
        assert re.search("2[.,]5 mg", translator.translate(DOSE.format(2.5)))
        assert translator.translate(map(DOSE.format, numbers)) == [*map(DOSIS.format, numbers)]


def test_a_changed_word_is_translated_and_the_rest_keeps_the_stored_wording(
    fitted, t5_store, tmp_path
):
    stored = [
        ("The committee meets once a year.", "Das Gremium tritt einmal im Jahr zusammen."),
        ("Put the parcel into the red basket.", "Legen Sie die Sendung in den roten Warenkorb."),
    ]
    for number, store in enumerate((fitted, t5_store)):
        translator = Translator(shutil.copytree(store, tmp_path / str(number)))
        translator.add(stored)
        for (source, target), old, new in zip(
            stored,
            (("year", "Jahr"), ("red", "roten")),
            (("month", "Monat"), ("green", "grünen")),
            strict=True,
        ):
            assert translator.translate(source.replace(old[0], new[0])) == target.replace(
                old[1], new[1]
            )


def test_a_fuzzy_match_cannot_miss_a_negation_or_a_changed_word(tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "_SAFE_BIAS", 30.0)  # so that the neighbours always win
    pairs = [
        ("The doors of the train are open at night.", "Nachts stehen die Zugtüren offen."),
        ("This medicine must not be given to children.", "Kinder bekommen dieses Mittel nicht."),
    ]
    build_store(tmp_path / "s", pairs, model=T5, source_language="en", target_language="de")
    changed = [pairs[0][0].replace("are", "are not"), pairs[1][0].replace("not ", "")]
    translator = Translator(tmp_path / "s")
    assert ["nicht" in text for text in translator.translate(changed)] == [True, False]
    translator.add([("Take 1.5 mg twice a day.", "Schlucken Sie zweimal am Tag 1,5 mg.")])
    assert translator.translate("Take 1.5 mg once a day.") == "Schlucken Sie einmal am Tag 1,5 mg."
    monkeypatch.setattr(checks, "CHECKS", ())
    assert translator.translate(changed) == [target for _, target in pairs]


@pytest.mark.parametrize("beam", [1, 4])
def test_a_small_memory_finishes_the_word_that_it_began(t5_store, tmp_path, beam):
    translator = Translator(shutil.copytree(t5_store, tmp_path / "s"), beam=beam)
    stored = "The old lighthouse is closed today.", "Die alte Feuerwarte ist heute geschlossen."
    translator.add([stored])
    assert "Die alte Feuerwarte ist sehr " in translator.translate(
        "The old lighthouse is very tall."
    )


def test_drafting_saves_passes_and_changes_nothing(fitted, monkeypatch):
    passes, advance = [], DecoderRun.advance
    monkeypatch.setattr(DecoderRun, "advance", lambda *a, **k: passes.append(1) or advance(*a, **k))
    sources = [DOSE.format(40), *(source for source, _ in HELD_OUT[:25]), *FOREIGN[:3]]

    def run():
        translator = Translator(fitted, batch_size=1)
        passes.clear()
        return translator.translate(sources), len(passes)

    drafted, fewer = run()
    monkeypatch.setattr(Auto, "draft_tokens", lambda *_: [])
    plain, more = run()
    assert drafted == plain == Translator(fitted).translate(sources)
    assert fewer < 0.92 * more


def test_it_steps_down_as_pressure_rises(fitted, monkeypatch):
    store = Store.open(fitted)
    host, index, asked = host_of(store), store.index(), []
    candidates = index.candidates
    monkeypatch.setattr(
        index, "candidates", lambda q, n, e: asked.append(len(q) * e) or candidates(q, n, e)
    )
    efforts = []
    for pressure in (0.1, 0.65, 0.75, 0.85):
        gauge = Gauge()
        gauge.pressure = Pressure(pressure, 0.1, 0.1)
        pipeline = TextPipeline(store, host, make_controller(fitted), gauge=gauge)
        asked.clear()
        pipeline.translate([source for source, _ in HELD_OUT[:12]])
        efforts.append(sum(asked))
    assert efforts[0] > 2 * efforts[1] > 4 * efforts[2] > efforts[3] == 0


def test_a_dev_set_refines_it(cli, t5_store, tmp_path):
    store = shutil.copytree(t5_store, tmp_path / "store")
    files = write_pair(tmp_path / "dev", demo_pairs()[1100:1850])
    assert cli("train", store, "--controller", "auto", "--dev", *files).status == 0
    assert fit_of(store)["tokens"] > 5000
    refined = (store / "controllers/auto.safetensors").read_bytes()
    flags = ["--model", T5, "--from", "en", "--to", "de", "--overwrite"]
    few = write_pair(tmp_path / "few", demo_pairs()[:3])
    assert "kept as auto.old.safetensors" in cli("build", store, *few, *flags).err
    assert (store / "controllers/auto.old.safetensors").read_bytes() == refined
    blank = write_pair(tmp_path / "blank", [("", "")])
    cli("train", store, "--controller", "auto", "--dev", *blank).assert_refused("no usable")


def test_a_lost_or_damaged_lexicon_is_made_again(t5_store, tmp_path):
    store = shutil.copytree(t5_store, tmp_path / "store")
    (path,) = store.glob("indexes/*.lexicon*.safetensors")
    whole = path.read_bytes()
    path.write_bytes(whole[:-4] + b"\xff" * 4)
    assert "Schaltzentrale" in Translator(store).translate("The dashboard is not empty.")
    assert path.read_bytes() == whole


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_lower_precisions_translate_nearly_as_float32(cli, t5_store, tmp_path, precision):
    files = write_pair(tmp_path / "test", new_sentences(20))
    cli("translate", t5_store, files[0], "-o", tmp_path / "float32")
    flags = ["--controllers", "auto", "--precision", precision, "--json"]
    scores = json.loads(cli("evaluate", t5_store, files[0], tmp_path / "float32", *flags).out)
    assert scores["auto"]["chrf"] > 85


def test_a_precision_that_cannot_be_had_is_refused(t5_store, fairseq_work):
    for store, precision in ((t5_store, "int4"), (fairseq_work / "store", "int8")):
        with pytest.raises(PaecError, match=f"precision '{precision}'"):
            Translator(store, precision=precision)
