"""Running the commands and the code of a Markdown page."""

import re
import sys

from helpers import run

_BLOCK = re.compile(r"(<!-- not run: [^\n]*-->\n+)?^```(sh|python)\n(.*?)^```", re.M | re.S)


def doc_blocks(path):
    """The (language, code) of each block that no `<!-- not run: reason -->` comes before."""
    blocks = _BLOCK.findall(path.read_text("utf-8"))
    return [(language, code) for skipped, language, code in blocks if not skipped]


def run_document(path, folder):
    """Run each block in `folder`, in a process of its own. Returns what they printed."""
    programs = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    blocks = doc_blocks(path)
    assert blocks, f"{path} has nothing to run"
    return "".join(run(*programs[kind], code, cwd=folder).stdout for kind, code in blocks)
