"""`paec history`."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from paec.commands import options
from paec_control.errors import PaecError
from paec_control.progress import quoted

HELP = "show a store's latest changes, or every translation that a source has had"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument("text", metavar="SOURCE", nargs="?", help="a whole source text")
    parser.add_argument("--source", metavar="TEXT", help="the same, as paec remove takes it")
    parser.add_argument("--context", metavar="TEXT", help="only with that context; '' for none")
    parser.add_argument(
        "-n", "--limit", type=options.count, default=20, help="how many changes (default: 20)"
    )
    parser.add_argument(
        "--before", type=options.count, metavar="CHANGE", help="only the changes before that one"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: Namespace) -> None:
    from paec._upkeep import store_history

    if arguments.text is not None and arguments.source is not None:
        raise PaecError("give either SOURCE or --source")
    source = arguments.source if arguments.text is None else arguments.text
    if source is None and arguments.context is not None:
        raise PaecError("--context is for the versions of a SOURCE")
    items = store_history(
        arguments.store,
        source,
        context=arguments.context,
        limit=arguments.limit,
        before=arguments.before,
    )
    if source is not None and not items:
        raise PaecError(f"{arguments.store} has no translation of {quoted(source)}, now or earlier")
    if arguments.json:
        print(json.dumps(items, indent=2, ensure_ascii=False))
        return
    for item in items:
        print(described(item) if source is None else _version(item))


def described(change: dict[str, Any]) -> str:
    """A heading, and a line for each of its examples."""
    counts = [f"{change[n]:,} {n}" for n in ("added", "replaced", "removed") if change[n]]
    what = f"undo of {change['undoes']}" if change["undoes"] else change["kind"]
    undone = f"; undone by {change['undone_by']}" if change["undone_by"] else ""
    effect = f": {', '.join(counts) or 'no translation changed'}" * (what != "terms")
    origin = _plain(change["origin"])
    lines = [f"{_heading(change['id'], change['time'])}{what} ({origin}){effect}{undone}"]
    lines += (f"      {quoted(e['source'])} → {quoted(e['target'])}" for e in change["examples"])
    return "\n".join(lines)


def _version(version: dict[str, Any]) -> str:
    facts = [version["state"] + (f" by {version['ended_by']}" if version["ended_by"] else "")]
    facts.append(f"from {_plain(version['origin'])}")
    facts += [f"line {version['line']}"] if version["line"] else []
    facts += [f"context {version['context']!r}"] if version["context"] else []
    facts += [] if version["plural"] is None else [f"plural form {version['plural']}"]
    heading = _heading(version["change"], version["time"])
    return f"{heading}{', '.join(facts)}\n      {version['target']!r}"


def _heading(change: int, time: str | None) -> str:
    return f"{change:>4}  {time or 'time unknown':<22}"


def _plain(name: str) -> str:
    """Without characters that would act on a terminal."""
    return name if name.isprintable() else repr(name)
