"""Writing segments as TMX or TSV that reads back as the very same segments."""

import json
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from paec_control.errors import PaecError
from paec_control.formats import cells, tmx
from paec_control.formats.blocks import suffix_of
from paec_control.formats.header import side_titles
from paec_control.formats.inline import CHARACTER
from paec_control.formats.output import writing
from paec_control.formats.xml_files import FORBIDDEN
from paec_control.languages import language_tag
from paec_control.types import Segment


def write_memory(path: Path, segments: Iterable[Segment], languages: tuple[str, str]) -> int:
    """Returns how many segments it wrote. The suffix chooses the format; .gz may follow it."""
    if suffix_of(path) not in ("tmx", "tsv"):
        raise PaecError(f"cannot write {path}: its name must end in .tmx, .tsv, .tmx.gz or .tsv.gz")
    is_tmx, count = suffix_of(path) == "tmx", 0
    tags = [quoteattr(language_tag(language)) for language in languages]
    with writing(path) as file:
        file.write((_tmx_start(tags[0]) if is_tmx else _tsv_header(languages)).encode())
        for segment in segments:
            file.write((_tmx_unit(segment, tags) if is_tmx else _tsv_row(segment)).encode())
            count += 1
        if is_tmx:
            file.write(b"  </body>\n</tmx>\n")
    return count


def _tmx_start(source_tag: str) -> str:
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
        f'  <header creationtool="paec" creationtoolversion="{version("paec-esm")}" o-tmf="paec" '
        f'datatype="plaintext" segtype="sentence" adminlang="en" srclang={source_tag}/>\n  <body>\n'
    )


def _tmx_unit(segment: Segment, tags: list[str]) -> str:
    properties = {}
    if segment.context is not None and FORBIDDEN.search(segment.context):
        properties[tmx.ESCAPED_CONTEXT] = json.dumps(segment.context)[1:-1]
    elif segment.context is not None:
        properties[tmx.CONTEXT] = segment.context
    if segment.plural is not None:
        properties[tmx.PLURAL] = str(segment.plural)
    stamp = (segment.date or "").replace("-", "").replace(":", "")
    date = f' changedate="{stamp}"' if stamp else ""
    lines = [f'<prop type="{name}">{_xml(value)}</prop>' for name, value in properties.items()]
    lines += [
        f"<tuv xml:lang={tag}><seg>{_xml(text)}</seg></tuv>"
        for tag, text in zip(tags, segment[:2], strict=True)
    ]
    return f"    <tu{date}>\n" + "".join(f"      {line}\n" for line in lines) + "    </tu>\n"


def _xml(text: str) -> str:
    return FORBIDDEN.sub(
        lambda found: f'<ph type="{CHARACTER}">{ord(found[0]):04X}</ph>',
        escape(text, {"\r": "&#13;"}),
    )


def _tsv_header(languages: tuple[str, str]) -> str:
    return "\t".join([*side_titles(languages), "context", "plural", "date", "escaped"]) + "\n"


def _tsv_row(segment: Segment) -> str:
    texts = [segment.source, segment.target, segment.context]
    is_escaped = any(text is not None and cells.needs_escape(text) for text in texts)
    is_escaped |= segment.context is not None and segment.context != segment.context.strip()
    row = ["" if text is None else cells.escape(text) if is_escaped else text for text in texts]
    row = ['"' + cell.replace('"', '""') + '"' if '"' in cell else cell for cell in row]
    plural = "" if segment.plural is None else str(segment.plural)
    return "\t".join([*row, plural, segment.date or "", "yes" if is_escaped else ""]) + "\n"
