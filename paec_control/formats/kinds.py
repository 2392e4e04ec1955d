"""Which kinds of file can be translated, by their suffixes, and which are refused."""

import pkgutil
import re
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats import po, xliff
from paec_control.formats.blocks import read_blocks, suffix_of
from paec_control.formats.document import Document
from paec_control.formats.ledger import Ledger
from paec_control.formats.limits import nesting_named
from paec_control.formats.resources.files import SYNTAXES
from paec_control.formats.resources.memory import names_language
from paec_control.languages import is_language

Kind = str
"""The module and the name of what opens such a file. It is imported only when one is met."""

_PO, _XLIFF = "po_document:PoDocument", "xliff_document:XliffDocument"
_QT, XCSTRINGS = "qt:QtDocument", "xcstrings:XcstringsDocument"
_RESOURCES, PLAIN_TEXT = "resources.document:ResourceDocument", "prose:PLAIN_TEXT"
KINDS: dict[str, Kind] = {
    **dict.fromkeys(po.SUFFIXES, _PO),
    **dict.fromkeys(xliff.SUFFIXES, _XLIFF),
    "ts": _QT,
    "xcstrings": XCSTRINGS,
    **dict.fromkeys(SYNTAXES, _RESOURCES),
    **dict.fromkeys(("html", "htm", "xhtml"), "html:HTML"),
    **dict.fromkeys(("md", "markdown", "mdown", "mkd"), "markdown:MARKDOWN"),
    **dict.fromkeys(("srt", "vtt"), "subtitles:SUBTITLES"),
    **dict.fromkeys(("docx", "dotx"), "docx:DocxDocument"),
}
SUFFIXES = tuple(sorted([*KINDS, "txt"]))
CATALOGS = {_PO: b"msgid", _XLIFF: b"<xliff", _QT: b"<TS", XCSTRINGS: b'"sourceLanguage"'}
"""The kinds that hold sources beside translations, with what gives each away."""

_CONVERT = "convert it to XLIFF or PO"
# What would be damaged as lines of text, and what to do about it.
_REFUSED = {
    suffix: (what, advice)
    for what, advice, suffixes in (
        ("a document", "save it as .docx", "doc docm odt fodt rtf pages wpd pdf"),
        ("a presentation", _CONVERT, "ppt pptx odp key"),
        ("a workbook", _CONVERT, "xls xlsx xlsm ods numbers"),
        ("a book or a layout", _CONVERT, "epub mobi idml indd mif"),
        ("a table", "translate its texts as lines", "csv jsonl ndjson"),
        ("a memory or a glossary", "paec build reads memories", "tmx tbx sdltm"),
        ("a compiled catalog", "translate its source", "mo gmo qm resources"),
        ("subtitles", "convert them to SRT or WebVTT", "ass ssa sub sbv ttml dfxp smi stl scc itt"),
        (
            "marked-up text",
            _CONVERT,
            "rst rest adoc asciidoc tex ltx typ org textile wiki pod texi",
        ),
        ("marked-up text", _CONVERT, "dita ditamap dbk sgml svg bib man"),
        ("Markdown with code in it", _CONVERT, "mdx mdoc rmd qmd ipynb"),
        ("a resource file", "migrate it to an .xcstrings catalog", "stringsdict"),
        ("a resource file", _CONVERT, "ini cfg conf toml ftl plist rc dtd json5 jsonc lang wxl"),
        ("an interface", "extract its texts", "xib storyboard ui xaml qml glade desktop"),
        ("a template", "extract its texts", "vue svelte astro jsx tsx erb j2 jinja twig hbs jsp"),
        ("source code", "extract its texts", "py js mjs php java kt swift dart c h cpp go rb rs"),
        ("source code", "extract its texts", "cs lua sh css scss sql"),
        ("an archive", "unpack it", "zip tar tgz 7z rar bz2 xz jar apk"),
        ("a picture", "it has no text to read", "png jpg jpeg gif webp"),
    )
    for suffix in suffixes.split()
}
# Suffixes that other files have too, and the root by which a file of messages is known.
_ROOTS = {
    "xml": re.compile(rb"<resources[\s>].*<(?:string|plurals)", re.S),
    "ts": re.compile(b"<TS[ >]"),
}
_ALSO_SETTINGS = "json", "yml", "yaml", "properties"
_FOR_PROGRAMS = "robots.txt", "CMakeLists.txt", "requirements.txt"


def kind_of(path: Path, language: str) -> Kind | None:
    """None for lines of text, which a suffix such as .cs may name the `language` of.

    Raises:
        PaecError: for a kind that would be damaged as lines of text.
    """
    suffix = suffix_of(path)
    if len(suffix) == 2 and is_language(language, suffix):
        return None
    if (
        suffix == "ts"
        and path.is_file()
        and not _head(path).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \r\n").startswith(b"<")
    ):
        raise PaecError(f"cannot translate {path}: it is not Qt's XML; extract its texts")
    if suffix in _REFUSED:
        what, advice = _REFUSED[suffix]
        raise PaecError(
            f"cannot translate {path}: .{suffix} is {what}, which would be damaged as plain text; "
            f"{advice}"
        )
    return KINDS.get(suffix)


def open_document(
    kind: Kind,
    path: Path,
    languages: tuple[str, str],
    encoding: str = "utf-8",
    earlier: Path | None = None,
    ledger: Ledger | None = None,
) -> Document:
    """`earlier` is the output that is there already, and `ledger` what is known of it."""
    opener = pkgutil.resolve_name(f"{__package__}.{kind}")
    with nesting_named(path):
        return opener(path, languages, encoding, earlier, ledger)


def holds_text(path: Path, folder: Path, language: str) -> bool:
    """Whether a file in `folder` is for people, and of a kind that can be translated."""
    suffix = suffix_of(path)
    if suffix in _ROOTS:
        return bool(_ROOTS[suffix].search(_head(path)))
    if suffix in _ALSO_SETTINGS:
        return names_language(folder.resolve().name / path.relative_to(folder), language)
    return suffix in SUFFIXES and path.name not in _FOR_PROGRAMS


def is_same_format(path: Path, other: Path) -> bool:
    first, second = ((KINDS.get(s), SYNTAXES.get(s)) for s in map(suffix_of, (path, other)))
    return first == second


def earlier_output(source: Path, result: Path, kind: Kind | None) -> Path | None:
    """`result`, if it is a file whose translations are to be merged and not replaced."""
    if not result.is_file() or not result.stat().st_size:
        return None
    found = KINDS.get(suffix_of(result))
    is_same = is_same_format(source, result)
    if (found in CATALOGS or found == _RESOURCES) and not is_same:
        raise PaecError(
            f"{result} is a catalog of another kind than {source}; choose another output"
        )
    if kind in CATALOGS:
        return result if is_same or CATALOGS[kind] in _head(result) else None
    return result if kind == _RESOURCES else None


def _head(path: Path) -> bytes:
    return next(read_blocks(path, eager=False), b"")
