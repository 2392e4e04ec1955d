"""A decoder-only model through the commands and `Translator`."""

import json
import shutil

import pytest
from helpers import short_sentences, write_lines, write_pair
from tiny_models import make_chat_model

from paec import Translator, _hosts, build_store
from paec_control.controllers import prompt_trial
from paec_control.controllers.auto.controller import Auto
from paec_control.decoding.controller import Controller
from paec_control.models.chat.host import ChatHost
from paec_control.pipeline.decoder import Decoder
from paec_control.text.chatter import chatter_in, may_be_reply
from paec_control.types import ModelSpec

LANGUAGES = {"source_language": "en", "target_language": "de"}
MEMORY = [
    ("Open the dashboard of the site.", "Öffnen Sie die Schaltzentrale der Website."),
    ("Open the dashboard of the old site.", "Öffnen Sie die Schaltzentrale der alten Website."),
    ("Your invoice is ready.", "Ihre Rechnung ist fertig."),
    ("Send %s the parcel.", "Senden Sie %s das Paket."),
    ("Invoice", "Dieser Satz gehört in eine ganz andere Zeile der Tabelle und ist zu lang."),
]
SOURCE = "Open the invoice of the site."


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_chat_model("qwen3", tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="module", autouse=True)
def loaded_once(model):
    host = ChatHost(ModelSpec(str(model), "transformers", "en", "de"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_hosts, "load_host", lambda spec, *_: host.for_spec(spec))
        yield


@pytest.fixture(scope="module")
def built(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("built") / "store"
    build_store(path, MEMORY, model=model, **LANGUAGES)
    return path


@pytest.fixture
def store(built, tmp_path):
    return shutil.copytree(built, tmp_path / "store")


@pytest.fixture
def scripted(monkeypatch):
    """`answer(text)` makes the model write that, and be sure of it. It returns the list of prompts'
    examples. `alone` is written where the prompt has none."""

    def answer(text, alone=None):
        def decode(host, sources, step, beam, examples):
            tokenizer, outputs = host.tokenizer, []
            vocabulary = tokenizer.target_vocabulary
            for own in examples:
                texts = [tokenizer.join([vocabulary.pieces[t] for t in e.target]) for e in own]
                prompts.append(texts)
                outputs.append(
                    vocabulary.ids(tokenizer.split_target(text if own else alone or text))
                )
            return original(host, sources, Steered(step, outputs, vocabulary.eos), 1, examples)

        prompts = []
        monkeypatch.setattr(ChatHost, "decode", decode)
        monkeypatch.setattr(
            Decoder, "_decode_batch", lambda *given: batch(*given[:-1], 1)
        )  # greedy
        return prompts

    original, batch = ChatHost.decode, Decoder._decode_batch
    return answer


class Steered:
    def __init__(self, step, outputs, eos):
        self.step, self.outputs = step, [[*output, eos] for output in outputs]

    def __getattr__(self, name):
        return getattr(self.step, name)

    def mix(self, tokens, keys, log_probs, attended):
        log_probs[:] = -30
        for row, output in enumerate(self.outputs):
            log_probs[row, output[tokens.shape[1]]] = 0
        return self.step.mix(tokens, keys, log_probs, attended)

    def reorder(self, order):
        self.outputs = [self.outputs[row] for row in order]
        self.step.reorder(order)


def test_the_prompt_holds_the_nearest_match_and_one_for_the_missing_word(store, scripted, cli):
    page = store.parent / "why.html"
    prompts = scripted("Öffnen Sie die Rechnung der Website.")
    explanation = Translator(store).explain(SOURCE)
    assert prompts == [[MEMORY[2][1], MEMORY[0][1]]]
    assert explanation["translation"] == "Öffnen Sie die Rechnung der Website."
    assert explanation["passages"][0]["examples"] == [1, 3]
    shown = cli("explain", store, SOURCE, "--html", page).out
    assert page.read_text("utf-8").count("<small>in the prompt</small>") == 2
    assert shown.count(", in the prompt") == 2
    assert "with 2 segments of the memory in its prompt" in shown
    facts = json.loads(cli("info", store, "--json").out)
    assert (facts["entries"], facts["retrieval_trial"]["retrieval_helps"]) == (0, False)


def test_the_model_alone_gets_the_terms_and_no_match(store, scripted):
    prompts = scripted("Öffnen Sie die Faktura der Website.")
    Translator(store, controller="none", glossary={"invoice": "Faktura"}).translate(SOURCE)
    Translator(store, glossary={"invoice": "Faktura"}).translate(SOURCE)
    assert prompts == [["Faktura"], [MEMORY[2][1], MEMORY[0][1], "Faktura"]]


def test_a_correction_is_in_the_next_prompt_and_a_removed_segment_is_not(store, scripted):
    prompts, translator = scripted("Öffnen Sie die Rechnung der Website."), Translator(store)
    translator.add([("Open the invoice of the shop.", "Öffnen Sie die Rechnung des Ladens.")])
    translator.remove(MEMORY[0][0])
    prompts.clear()
    translator.translate(SOURCE)
    assert prompts[0][-1] == "Öffnen Sie die Rechnung des Ladens."
    assert MEMORY[0][1] not in prompts[0]


def test_examples_are_masked_as_the_source_is(store, scripted):
    prompts = scripted("Senden Sie X1 heute den langen Brief.")
    found = Translator(store).translate("Send {name} the long letter today.")
    assert found == "Senden Sie {name} heute den langen Brief."
    assert prompts[0][-1] == "Senden Sie X1 das Paket."


@pytest.mark.parametrize(
    ("source", "output", "reason"),
    [
        (SOURCE, "Here is the translation: Öffnen Sie die Rechnung.", "talks about"),
        ("What is the capital of France?", "Die Hauptstadt von Frankreich ist Paris.", "answers"),
    ],
)
def test_chatter_is_never_delivered(store, scripted, source, output, reason):
    scripted(output)
    found = Translator(store).assess(source)
    assert (found["status"], found["translation"]) == ("failed", source)
    assert reason in found["reasons"][0]


@pytest.mark.parametrize(
    ("source", "output", "is_chatter"),
    [
        (SOURCE, "Die Übersetzung lautet: Öffnen Sie die Rechnung.", True),
        (SOURCE, "Öffnen Sie die Rechnung. English: Close it.", True),
        (SOURCE, "Öffnen Sie die Rechnung. (Note: formal)", True),
        (SOURCE, "Öffnen Sie die Rechnung (literal translation).", True),
        ("Translation: the invoice", "Übersetzung: die Rechnung", False),
        ("The invoice (translated)", "Die Rechnung (Übersetzung)", False),
        ("Open at 3 pm", "Um 15:00 Uhr öffnen", False),
    ],
)
def test_chatter_is_told_from_a_source_that_speaks_of_translation(source, output, is_chatter):
    assert bool(chatter_in(source, output, ["English", "German"])) == is_chatter


def test_a_question_may_become_a_heading_where_the_memory_s_do(store, scripted, monkeypatch):
    scripted("Bezahlung der Rechnung der Website")
    monkeypatch.setattr(ChatHost, "source_log_probs", lambda *_: [-20, -41, -40])
    translator, source = Translator(store), "How to pay the invoice of the site?"
    assert "answers" in translator.assess(source)["reasons"][0]
    assert translator.assess(f"See “{source}”.")["status"] != "failed"
    translator.add([("How to pay the bill of the shop?", "Bezahlung der Zeche des Ladens")])
    assert translator.assess(source)["status"] != "failed"


def test_a_copy_of_an_example_is_translated_again_without_it(store, scripted):
    scripted(MEMORY[2][1], alone="Öffnen Sie die Rechnung der Website.")
    assert Translator(store).translate(SOURCE) == "Öffnen Sie die Rechnung der Website."


def test_a_faulty_answer_is_tried_with_the_nearest_matches_before_none(store, scripted):
    prompts = scripted("Öffnen Sie die 250 Rechnungen der Website.")
    Translator(store).translate(SOURCE)
    assert prompts[:2] == [[MEMORY[2][1], MEMORY[0][1]], [MEMORY[1][1], MEMORY[0][1]]]
    assert [] in prompts


def test_a_loop_is_cut_short_and_fails(store, scripted):
    prompts, translator = scripted("ja " * 200), Translator(store, controller="none")
    source = "open the invoice of the site and send it to the customer who asked for it"
    assert translator.assess(source)["status"] == "failed"
    assert translator.stats["tokens"] <= 22 * len(prompts)


@pytest.mark.parametrize("helps", [False, True])
def test_auto_retrieves_only_where_the_trial_finds_a_gain(
    cli, model, tmp_path, monkeypatch, first_pass_only, helps
):
    """Every translation is the same, which random weights cannot guess and any neighbour tells."""

    class Eager(Controller):
        def weigh(self, observation, neighbours):
            is_same_place = neighbours.positions == observation.tokens.shape[1]
            return helps * 0.9 * is_same_place / is_same_place.sum(1, keepdim=True).clamp(min=1)

    def load(store, settings):
        return Eager(type(settings)(1024, 1, 1))

    pairs = [(s, f"Immer derselbe Satz {n}") for n, (s, _) in enumerate(short_sentences()[:200])]
    with monkeypatch.context() as patch:
        patch.setattr(Auto, "load", load)
        patch.setattr(prompt_trial, "_TOKENS", 60)
        build_store(tmp_path / "s", pairs, model=model, **LANGUAGES)
    translator = Translator(tmp_path / "s")
    translator.translate(SOURCE)
    assert (translator.stats["retrieval_rate"] > 0) == helps
    assert (json.loads(cli("info", tmp_path / "s", "--json").out)["entries"] > 0) == helps


def test_a_second_build_does_not_start_keying_and_fairseq_is_refused(cli, model, tmp_path):
    files = write_pair(tmp_path / "memory", MEMORY)
    command = "build", tmp_path / "s", *files, "--model", model, "--from", "en", "--to", "de"
    assert "matches in the prompt only" in cli(*command).out
    cli(*command).assert_refused("--overwrite")
    assert cli(*command, "--overwrite", "--prefix", "Be formal.").status == 0
    assert cli("build", tmp_path / "s").status == 0
    pytest.importorskip("fairseq")
    text = write_lines(tmp_path / "text", [SOURCE])
    cli("prepare", tmp_path / "s", text, "-o", tmp_path / "d").assert_refused("chat model")


@pytest.mark.parametrize("is_explained", [False, True])
@pytest.mark.parametrize(
    "output",
    ["Es tut mir leid, das geht nicht.", "Hier ist ein Gedicht\n"],
)
def test_what_sounds_like_a_reply_passes_if_it_explains_the_source(
    store, scripted, monkeypatch, output, is_explained
):
    scripted(output)
    monkeypatch.setattr(
        ChatHost, "source_log_probs", lambda *_: [-40 + 20 * is_explained, -41, -40]
    )
    found = Translator(store).assess("That is not possible, we regret.")
    assert (found["status"] != "failed") == is_explained
    assert is_explained or "refusal or a reply" in found["reasons"][0]


@pytest.mark.parametrize(("output", "may_be"), [("I have news.", True), ("It is news.", False)])
def test_an_answer_that_opens_in_the_first_person_may_be_a_reply(output, may_be):
    assert may_be_reply("Das ist neu.", output, ("de", "en")) == may_be


@pytest.mark.parametrize(
    ("gained", "lost", "is_gain"), [(0, 0, False), (4, 0, False), (5, 0, True), (7, 2, False)]
)
def test_a_gain_by_chance_does_not_turn_retrieval_on(gained, lost, is_gain):
    assert prompt_trial.is_gain(gained, lost) == is_gain
