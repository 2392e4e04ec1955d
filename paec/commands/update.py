"""`paec update`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from paec.commands import options
from paec_control.errors import PaecError

HELP = "bring a repository's translations up to date, as its paec.toml lists them"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="(default: paec.toml, here or in a folder above)",
    )
    parser.add_argument(
        "--language", action="append", metavar="CODE", help="only this one; may be repeated"
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and exit with 1 if work is due"
    )
    parser.add_argument(
        "--refill",
        action="append",
        default=[],
        choices=["drafts", "fuzzy", "outdated"],
        help="also translate again: its own drafts once the memory has changed, msgmerge's stale "
        "fuzzy entries, or people's translations of a source that has changed; may be repeated",
    )
    parser.add_argument(
        "--accept",
        nargs="+",
        default=[],
        type=Path,
        metavar="FILE",
        help="a person has reviewed all of these translated files",
    )
    parser.add_argument(
        "--strict", action="store_true", help="exit with 1 if anything is failed or outdated"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with every segment")
    options.add_controller(parser)
    parser.add_argument(
        "--beam", type=options.count, default=1, metavar="N", help="(default: 1, greedy)"
    )
    options.add_computing(parser)


def run(arguments: Namespace) -> None:
    from paec._project import find_config, read_project
    from paec._updating import update

    config = arguments.config or find_config()
    project = read_project(config)
    project.refill.update(arguments.refill)
    languages = list(dict.fromkeys(arguments.language or project.stores))
    for language in languages:
        if language not in project.stores:
            raise PaecError(
                f"{config} has no store for {language}, only {', '.join(project.stores)}"
            )
    targets = {job.target.resolve() for language in languages for job in project.jobs[language]}
    for file in arguments.accept:
        if file.resolve() not in targets or not file.is_file():
            raise PaecError(f"--accept {file}: that is no translated file of {config}")
    summaries = update(
        project,
        languages,
        arguments.check,
        {file.resolve() for file in arguments.accept},
        **{
            name: getattr(arguments, name) for name in ("controller", "beam", "precision", "device")
        },
    )
    if arguments.json:
        content = {summary.language: summary.as_dict() for summary in summaries}
        print(json.dumps(content, indent=2, ensure_ascii=False))
    else:
        print("\n".join(line for summary in summaries for line in summary.lines(arguments.check)))
    if arguments.check and (due := [each.language for each in summaries if each.is_due]):
        raise PaecError(f"work is due for {', '.join(due)}; run paec update")
    if arguments.strict and (faulty := [each.language for each in summaries if each.has_faults]):
        raise PaecError(f"segments are failed or outdated in {', '.join(faulty)}")
