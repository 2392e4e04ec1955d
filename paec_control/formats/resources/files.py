"""Reading a resource file of any format."""

import pkgutil
import re
from pathlib import Path
from typing import NamedTuple

from paec_control.formats.blocks import suffix_of
from paec_control.formats.charsets import Text, Undecodable
from paec_control.formats.limits import nesting_named, require_segment
from paec_control.formats.resources.forms import give_forms
from paec_control.formats.resources.tree import Cutter, Node, Syntax
from paec_control.languages import is_language, language_tag

SYNTAXES = {
    "xml": "android",
    "strings": "apple",
    "properties": "properties",
    **dict.fromkeys(("json", "arb"), "json_messages"),
    **dict.fromkeys(("yml", "yaml"), "yaml_messages"),
    **dict.fromkeys(("resx", "resw"), "resx"),
}
"""The module with each suffix's `SYNTAX`. It is imported only when such a file is met."""
# A language, perhaps with a script and a region.
_CODE = re.compile(r"[a-z]{2,3}(?:[-_][A-Za-z0-9]{2,4}){0,2}")


class ResourceFile(NamedTuple):
    root: Node
    text: str
    file: Text
    syntax: Syntax

    @property
    def language(self) -> str | None:
        """That it declares."""
        return next((child.language for child in self.root.children or () if child.language), None)


def read_resources(
    path: Path, languages: tuple[str, str], encoding: str, syntax: Syntax | None = None
) -> ResourceFile:
    """`syntax` is that of the source, for an earlier output, which may also be blank."""
    may_be_blank = bool(syntax)
    syntax = syntax or pkgutil.resolve_name(f"{__package__}.{SYNTAXES[suffix_of(path)]}:SYNTAX")
    try:
        text = (file := Text(path, encoding, syntax.declaration)).whole()
    except Undecodable:
        if not syntax.is_ascii:
            raise
        text = (file := Text(path, "latin-1")).whole()
    is_blank = may_be_blank and not text.strip()
    root = Cutter(text, "").root([]) if is_blank else parsed(text, path, syntax, languages)
    for _, node in root.walk():
        require_segment(path, node.line, node.text)
    return ResourceFile(root, text, file, syntax)


def parsed(text: str, path: Path, syntax: Syntax, languages: tuple[str, str]) -> Node:
    with nesting_named(path):
        root = syntax.parse(Cutter(text, str(path)))
    # As in Rails, all may stand under the name of the language.
    if syntax.is_nested and root.children and len(root.children) == 1:
        (only,) = root.children
        is_named = only.key in path.name.split(".") or any(
            is_language(language, only.key) for language in languages
        )
        if _CODE.fullmatch(only.key) and is_named and not only.text:
            only.language = only.key
    return root


def make_template(source: ResourceFile, languages: tuple[str, str]) -> Node:
    """The source's tree, with the target's language and its plural forms."""
    root = source.root
    for node in [node for _, node in root.walk() if node.children]:
        give_forms(node, languages, source.syntax.is_nested)
    for place, child in enumerate(root.children or ()):
        if child.language and child.language != languages[1]:
            code = language_tag(languages[1])
            if child.children is None:  # ARB's
                code = code.replace("-", "_")
            elif code == "no" and not child.name[0]:  # which YAML would read as false
                code = '"no"'
            assert root.children
            root.children[place] = child.renamed(code)
    return root
