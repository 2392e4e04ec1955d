import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from esm_sim.evaluation import ablations
from esm_sim.evaluation.page import is_page
from esm_sim.evaluation.variants import GROUPS


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_the_page_is_self_contained_and_holds_the_runs_figures(esm, tmp_path):
    options = "--methods=frozen,esm,always-on,sketch --seeds=3,7 --episodes=3 --latency-steps=3"
    path = tmp_path / "new" / "page.html"
    results = json.loads(
        esm("evaluate", "navigation", *options.split(), "--json", "--report", path)[1]
    )
    page = Page(path)
    assert is_page(path)  # so another run may replace it
    assert len(page.sources) == 6 and not page.tags & {"script", "link"}
    for source in page.sources:
        ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
    assert {"Seed 7", "Euclidean cap active", "Checklist", "Not run"} <= set(page.text)
    assert page.text.count(f"{results['esm']['mean_k']:.2f}") >= 2  # the table and the diagnostics
    seeds = results["frozen"]["by_seed"].values()
    assert sum(own["success"] for own in seeds) / 2 == pytest.approx(results["frozen"]["success"])


def test_stored_ablations_join_the_page_as_text(esm, tuned_checkpoint, short_episodes):
    path = tuned_checkpoint / "navigation-ablations.json"
    path.write_text(path.read_text().replace("No gate", "<script>x</script>"))
    folders = "--checkpoint", tuned_checkpoint, "--ablations", tuned_checkpoint
    options = (
        "--methods=frozen",
        "--episodes=1",
        "--latency-steps=0",
        "--report",
        path.with_suffix(".html"),
    )
    assert esm("evaluate", "navigation", *folders, *options)[0] == 0
    page = Page(path.with_suffix(".html"))
    assert "<script>x</script>" in page.text and "script" not in page.tags
    path.write_text(re.sub('"success": [0-9.]+', '"success": "high"', path.read_text()))
    assert "ablations.json is damaged" in esm("evaluate", "navigation", *folders, *options)[2]


def test_ablate_resumes_and_each_swap_has_its_effect(esm, tmp_path, monkeypatch, short_episodes):
    measure, calls = ablations._measure, []

    def interrupted_once(*arguments):
        calls.append(arguments[-1])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return measure(*arguments)

    monkeypatch.setattr(ablations, "_measure", interrupted_once)
    command = "ablate", "torsion", "-o", tmp_path, "--episodes=1", "--tuning-episodes=2", "--json"
    assert esm(*command)[0] == 130
    groups = json.loads(esm(*command)[1])["torsion"]
    assert calls[3] == calls[2] and calls.count(calls[0]) == 1
    assert {title: list(group) for title, group in groups.items()} == {
        title: list(group) for title, group in GROUPS.items()
    }
    parts, _, budgets, _, ranks, _ = groups.values()
    assert budgets["0"]["mean_k"] == 0 < budgets["1"]["mean_k"] < budgets["3"]["mean_k"]
    for group, names in ((parts, list(parts)[:4]), (ranks, ["1", "4", "16"])):
        assert len({group[name]["shape_error"] for name in names}) == len(names)
    assert "another episodes" in esm(*command, "--episodes=2")[2]
