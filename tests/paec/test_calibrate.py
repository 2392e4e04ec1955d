import json
import logging
import shutil

import pytest
from helpers import new_sentences, write_pair

from paec import PaecError, Translator
from paec_control.pipeline.risk import fit

SOURCES = [source for source, _ in new_sentences(32)]
STORED = "Changes have been saved."


@pytest.fixture(scope="module")
def calibrated(t5_store, tmp_path_factory):
    """A translator, what it said before, and a calibration in which the 8 riskiest were bad."""
    store = shutil.copytree(t5_store, tmp_path_factory.mktemp("calibrated") / "store")
    with Translator(store) as translator:
        before = sorted(translator.assess(SOURCES), key=lambda record: record["risk"])
        reviewed = [(r["source"], r["translation"]) for r in before[:24]]
        reviewed += [(r["source"], "xyz") for r in before[24:]]
        result = translator.calibrate([*reviewed, (STORED, "xyz")], max_error=0.25)
        yield translator, before, result, reviewed


def store_of(calibrated):
    return calibrated[0]._engine.store.path


def test_only_a_persons_translation_is_ok_before_calibration(calibrated):
    translator, before, *_ = calibrated
    assert "ok" not in {record["status"] for record in before}
    assert all(0 < record["risk"] <= 1 and record["reasons"] for record in before)
    assert translator.assess(STORED) == {
        "source": STORED,
        "translation": "Änderungen wurden gespeichert.",
        "status": "ok",
        "risk": 0,
        "reasons": [],
        "match": {"source": STORED, "target": "Änderungen wurden gespeichert.", "percent": 100},
    }


def test_a_calibration_lets_the_least_risky_pass(calibrated):
    translator, before, result, _ = calibrated
    assert (result["reviewed"], result["bad"], result["auc"]) == (32, 8, 1)
    assert 20 <= result["passed"] <= 28 and result["bad_passed"] <= 3
    first, last = translator.assess([before[0]["source"], before[-1]["source"]])
    assert (first["status"], first["reasons"]) == ("ok", [])
    assert last["status"] != "ok" and last["reasons"]


def test_a_calibration_holds_only_for_its_settings(calibrated, caplog):
    with Translator(store_of(calibrated), controller="vanilla") as other:
        assert other.assess(calibrated[1][0]["source"])["status"] == "review"
    assert "other settings (controller)" in caplog.text


def test_too_few_segments_and_bad_bounds_change_nothing(calibrated):
    translator, _, _, reviewed = calibrated
    file = store_of(calibrated) / "controllers/calibration.json"
    saved = file.read_bytes()
    with pytest.raises(PaecError, match=r"too few segments.* 59 .* 32"):
        translator.calibrate(reviewed)
    for bound in (0, 5, float("nan")):
        with pytest.raises(PaecError, match="between 0 and 1"):
            translator.calibrate(reviewed, max_error=bound)
    assert file.read_bytes() == saved


def test_drift_of_the_text_and_of_the_store_is_told(calibrated, tmp_path, cli, caplog):
    store = shutil.copytree(store_of(calibrated), tmp_path / "store")
    with Translator(store) as translator:
        translator.assess(SOURCES[:24])
        assert "may not hold" not in caplog.text
        translator.assess(
            [f"{word} pear" for word in ["Red", "Big", "Old", "One", "My", "Wet", "Hot", "No"]] * 6
        )
        assert "differ from the reviewed text's" in caplog.text
        translator.remove(ids=range(20, 50))
        translator.assess(STORED)
        assert "30 have been added or removed" in caplog.text
    assert "calibrate again" in cli("info", store).out


def test_the_commands_calibrate_and_evaluate(calibrated, tmp_path, cli):
    store = shutil.copytree(store_of(calibrated), tmp_path / "store")
    reviewed = calibrated[3]
    files = write_pair(tmp_path / "reviewed", reviewed[:10] + reviewed[-2:])
    said = cli("calibrate", store, *files, "--max-error", 0.5, "--bad-chrf", 30).out
    assert "Of 12 reviewed segments, 2 came out bad" in said and "at most 50%" in said
    scores = json.loads(cli("evaluate", store, *files, "--controllers", "auto", "--json").out)[
        "auto"
    ]
    assert scores["risk_auc"] == 1 and scores["ok_rate"] > 0.7
    assert scores["bad_among_ok"] <= scores["bad_rate"] == pytest.approx(2 / 12)
    (store / "controllers/calibration.json").write_text("{")
    cli("info", store).assert_refused("calibration.json", "paec calibrate")


def test_a_new_risk_model_is_fitted_on_the_memory_and_voids_the_calibration(
    calibrated, tmp_path, cli, monkeypatch, caplog
):
    store = shutil.copytree(store_of(calibrated), tmp_path / "store")
    monkeypatch.setattr(fit, "SMALL_MEMORY", 100)
    monkeypatch.setattr(fit, "_FEWEST_SEGMENTS", 5)
    assert cli("train", store, "--risk").status == 0
    assert json.loads((store / "controllers/risk.json").read_text())["fit"]["segments"] >= 5
    with Translator(store) as translator, caplog.at_level(logging.WARNING):
        assert translator.assess(calibrated[1][0]["source"])["status"] == "review"
    assert "other settings (risk model)" in caplog.text
