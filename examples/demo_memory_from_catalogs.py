"""Turn the German gettext catalogs inside Python wheels into a TSV memory. Needs polib.

This made the memory of `paec demo`:

    pip download --no-deps django==5.2.20 wagtail==8.1.1
    python examples/demo_memory_from_catalogs.py *.whl > django-wagtail.en-de.tsv
"""

import re
import sys
import zipfile
from collections.abc import Iterator

import polib

# The start of %s or %(name)s, or a brace or an angle bracket.
PLACEHOLDER_OR_TAG = re.compile(r"%[(\w]|[{}<>]")


def pairs_in(wheel: str) -> Iterator[tuple[str, str]]:
    """Translated, singular messages of plain text."""
    with zipfile.ZipFile(wheel) as archive:
        for name in sorted(archive.namelist()):
            if "/locale/de/" in name and name.endswith(".po") and "/test/" not in name:
                for entry in polib.pofile(archive.read(name).decode()).translated_entries():
                    source, target = (" ".join(t.split()) for t in (entry.msgid, entry.msgstr))
                    if source and target and not PLACEHOLDER_OR_TAG.search(source + target):
                        yield source, target


if __name__ == "__main__":
    pairs = dict.fromkeys(pair for wheel in sys.argv[1:] for pair in pairs_in(wheel))
    rows = [("en", "de"), *pairs]
    sys.stdout.buffer.write("".join(f"{source}\t{target}\n" for source, target in rows).encode())
