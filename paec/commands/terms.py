"""`paec terms`."""

import json
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paec.commands import options
from paec_control.errors import PaecError
from paec_control.progress import counted, log
from paec_control.text.display import aligned, visible

if TYPE_CHECKING:
    from paec._terms import Json, Records, Terms

HELP = "list and manage the store's glossary, and the terms learned from corrections"
# Each action's arguments, the flags that it takes, and what it does.
_ACTIONS = {
    "list": ("", ["all"], "show the terms in use (the default)"),
    "add": ("SOURCE [TARGET]", [], "put a term into the glossary; with no TARGET it stays as is"),
    "import": ("FILE", [], "put the terms of a table or TBX file into the glossary"),
    "accept": ("[SOURCE] [TARGET]", ["all"], "put a learned term into the glossary"),
    "reject": ("SOURCE [TARGET]", [], "stop using a term, and never learn or mine it again"),
    "remove": ("SOURCE", [], "take a term out of the glossary"),
    "mine": ("", ["min_count", "output"], "find candidates for the glossary in the memory"),
    "check": ("[SOURCE]", ["min_count"], "show where the memory is inconsistent"),
    "export": ("OUT", [], "write the terms in use to a .csv, .tsv or .tbx file"),
}
_DONE = {"accept": "Accepted", "reject": "Rejected", "remove": "Removed"}
_SHOWN = 10  # of the terms of a change


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument("action", metavar="ACTION", nargs="?", choices=_ACTIONS, default="list")
    parser.add_argument("words", metavar="ARGUMENT", nargs="*", default=[])
    parser.add_argument(
        "--all", action="store_true", help="list: also those not in use; accept: all in use"
    )
    parser.add_argument(
        "--min-count",
        type=options.count,
        metavar="N",
        help="mine, check: the fewest segments that make a term (default: 3)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="mine: write a .csv, .tsv or .tbx file"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_encoding(parser)
    rows = [[f"  {name} {usage}", words] for name, (usage, _, words) in _ACTIONS.items()]
    parser.epilog = "\n".join(["actions:", *aligned(rows)])
    parser.formatter_class = RawDescriptionHelpFormatter


def run(arguments: Namespace) -> None:
    from paec._terms import Terms

    action, words = arguments.action, arguments.words
    usage, allowed, _ = _ACTIONS[action]
    if not len(usage.split()) - usage.count("[") <= len(words) <= len(usage.split()):
        hint = "; quote a term of several words" * ("SOURCE" in usage and bool(words))
        raise PaecError(f"expected: paec terms STORE {action} {usage}".strip() + hint)
    flags = {n: value for n in ("all", "min_count", "output") if (value := getattr(arguments, n))}
    if wrong := flags.keys() - set(allowed):
        raise PaecError(f"--{min(wrong).replace('_', '-')} does not apply to {action}")
    output = Path(words[0]) if action == "export" else arguments.output
    options.check_outputs([output], [], arguments.store)

    terms = Terms(arguments.store, by=" ".join(["paec terms", action, *words * (usage == "FILE")]))
    result: Any
    if action == "add":
        result = terms.add({words[0]: "".join(words[1:])})
    elif action == "import":
        result = terms.add(words[0], encoding=arguments.encoding)
    elif action == "export":
        result = {"terms": terms.export(words[0])}
    else:
        result = getattr(terms, action)(*words, **flags)

    if arguments.json:
        print(json.dumps(result, indent=2, ensure_ascii=False))
    elif output:
        count = result["terms"] if action == "export" else len(result)
        print(f"Wrote {counted(count, 'term')} to {output}")
    elif isinstance(result, dict):
        print(*_change(result, _DONE.get(action, "Added")), sep="\n")
    else:
        for line in {"list": _listed, "mine": _mined, "check": _checked}[action](result):
            print(line)
        _sum_up(terms, arguments, len(result))


def pair(term: "Json") -> str:
    return f"{visible(term['source'])} → {visible(term['target'])}"


def _change(result: "Json", done: str) -> Iterator[str]:
    terms = result["terms"]
    if not terms:
        yield "Nothing changed"
        return
    yield from map(pair, terms[:_SHOWN])
    if len(terms) > _SHOWN:
        yield "…"
    yield f"{done} {counted(len(terms), 'term')}, as change {result['change']}"


def _listed(terms: "Records") -> Iterator[str]:
    rows = [["source", "target", "status", "confidence", "for", "against", "replaces", "from"]]
    for term in terms:
        figures = [f"{term['confidence'] or 0:.2f}", str(term["support"]), str(term["against"])]
        rows.append(
            [
                term["source"],
                term["target"],
                term["status"],
                *(figures if term["support"] else ["", "", ""]),
                ", ".join(term["replaces"]),
                f"change {term['change']} ({term['origin']})",
            ]
        )
    return aligned(rows if terms else [])


def _mined(terms: "Records") -> Iterator[str]:
    rows = [
        [t["source"], t["target"], f"{t['uses']:,} of {t['segments']:,}", ", ".join(t["others"])]
        for t in terms
    ]
    return aligned([["source", "target", "segments", "also"], *rows] if rows else [])


def _checked(reports: "Records") -> Iterator[str]:
    """Each term, and under it the segments that differ from its first wording."""
    for report in reports:
        first, *others = report["wordings"]
        counts = [f"{w['target'] or 'something else'} in {w['uses']:,}" for w in (first, *others)]
        required = " (a term in use)" * bool(report["required"])
        yield visible(f"{report['source']}{required}: {', '.join(counts)}")
        for segment in (segment for wording in others for segment in wording["segments"]):
            place = f"{segment['origin']}:{segment['line']}"
            yield f"    {visible(place)}  {pair(segment)}"


def _sum_up(terms: "Terms", arguments: Namespace, count: int) -> None:
    if arguments.action == "mine":
        log.info("Found %s; to edit and import them, add -o FILE", counted(count, "candidate"))
    elif arguments.action == "check":
        log.info("Found %s", counted(count, "inconsistent term"))
    elif not arguments.all:
        others = len(terms.list(all=True)) - count
        log.info(
            "%s in use%s", counted(count, "term"), f"; --all shows {others:,} more" * bool(others)
        )
