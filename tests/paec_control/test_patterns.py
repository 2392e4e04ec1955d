"""Before Python 3.11.5, as on Debian 12, `re` mishandles a possessive repeat of a group. An atomic
group around a greedy repeat means the same, and works."""

import re

from helpers import ROOT

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")


def test_no_pattern_for_re_repeats_a_group_possessively():
    assert POSSESSIVE_GROUP.search(r"(?:\.\d)*+") and not POSSESSIVE_GROUP.search(r"(?>(?:\.\d)*)")
    sources = {path: path.read_text("utf-8") for path in ROOT.glob("paec*/**/*.py")}
    found = [path for path, text in sources.items() if POSSESSIVE_GROUP.search(text)]
    assert [path for path in found if "import regex" not in sources[path]] == []
