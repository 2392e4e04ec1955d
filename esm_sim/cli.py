"""The `esm` command. PyTorch and the simulators load only when a subcommand runs."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gymnasium.error import DependencyNotInstalled

from esm_sim.methods.registry import (
    MEAN_BUDGET,
    METHODS,
    TUNED_METHODS,
    get_method,
)
from esm_sim.tasks import MUJOCO_NAMES, TASK_NAMES

__all__ = ["main"]

_RESUMABLE = ("train", "tune", "ablate")
_ANALYTIC = " or ".join(TASK_NAMES)
_ANY_TASK = f"{', '.join(TASK_NAMES + MUJOCO_NAMES)}, or your own module:factory or file.py:factory"


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
        return int(text)

    return parse


def _list_of(parse_item: Callable[[str], Any]) -> Callable[[str], list]:
    def parse(text: str) -> list:
        items = [parse_item(item.strip()) for item in text.split(",")]
        if len(set(items)) < len(items):
            raise argparse.ArgumentTypeError(f"{text!r} names an item twice")
        return items

    return parse


def _methods(text: str) -> list[str]:
    names = _list_of(str)(text)
    try:
        for name in names if names != ["all"] else ():
            get_method(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return names


def _count(
    sub: argparse.ArgumentParser, flag: str, default: int | None, what: str, least: int = 1
) -> None:
    text = what if default is None else f"{what} (default: {default})"
    sub.add_argument(flag, type=_at_least(least), default=default, metavar="N", help=text)


def _output(sub: argparse.ArgumentParser, what: str, default: Path | None = None) -> None:
    options: dict[str, Any] = {"default": default, "required": default is None}
    sub.add_argument("-o", "--output", type=Path, metavar="DIR", help=what, **options)


def _checkpoint(sub: argparse.ArgumentParser) -> None:
    sub.add_argument(
        "--checkpoint", type=Path, metavar="DIR", help="from `esm train` (default: the shipped one)"
    )


def _results(sub: argparse.ArgumentParser) -> None:
    _checkpoint(sub)
    sub.add_argument("--json", action="store_true", help="print JSON instead of a table")


def _hardware(sub: argparse.ArgumentParser) -> None:
    text = "cpu, cuda, cuda:1... (default: auto, which is cuda if there is one)"
    sub.add_argument("--device", default="auto", metavar="NAME", help=text)
    text = "use the CPUs of a Ray cluster, by its head's HOST:PORT, or local for this machine's"
    sub.add_argument("--ray-address", metavar="ADDRESS", help=text)


def _demo(sub: argparse.ArgumentParser) -> None:
    """compare frozen and repaired policies, and draw an episode"""
    _output(sub, "where the pictures go (default: esm-demo)", Path("esm-demo"))
    _count(sub, "--episodes", 50, "episodes for each task")


def _train(sub: argparse.ArgumentParser) -> None:
    """train a backbone, calibrate its repair and fit its gates"""
    text = f"{_ANALYTIC}; your own module:factory is only calibrated"
    sub.add_argument("task", metavar="TASK", help=text)
    _output(sub, "the checkpoint; repeat the command to resume")
    _count(sub, "--updates", None, "optimizer updates (default: the task's own)")
    _count(sub, "--batch-size", None, "labelled steps an update (default: the task's own)")
    _count(sub, "--width", 256, "the latent's width", least=4)
    _count(sub, "--seed", 0, "seeds the weights and the episodes", least=0)
    _count(sub, "--validation-episodes", 400, "episodes that judge the backbone while it trains")
    text = "episodes in each trial (default: 500; 50 for your own loss, and 24 for goals)"
    _count(sub, "--calibration-episodes", None, text)
    text = "scenarios of your own task to calibrate on, beside its env"
    sub.add_argument("--scenarios", type=_list_of(str), default=[], metavar="A,B", help=text)
    sub.add_argument(
        "--mean-budget",
        type=float,
        default=MEAN_BUDGET,
        metavar="K",
        help="the most microsteps a step that a gate may average (default: %(default)s)",
    )
    _hardware(sub)


def _tune(sub: argparse.ArgumentParser) -> None:
    """add the baselines and the rules of escalation to a checkpoint"""
    sub.add_argument("task", metavar="TASK", help=_ANALYTIC)
    _output(sub, "a checkpoint, or a new folder for a copy of the shipped one; it resumes")
    text = f"all, or any of {', '.join(TUNED_METHODS)} (default: all but the last two)"
    sub.add_argument("--methods", type=_methods, metavar="A,B", help=text)
    _count(sub, "--episodes", 300, "validation episodes in each trial")
    _hardware(sub)


def _evaluate(sub: argparse.ArgumentParser) -> None:
    """compare methods on matched test episodes"""
    sub.add_argument("task", metavar="TASK", help=_ANY_TASK)
    text = f"all, or any of {', '.join(METHODS)} (default: the first four, and your task's rivals)"
    sub.add_argument("--methods", type=_methods, metavar="A,B", help=text)
    text = "test seeds (default: the paper's five for the task)"
    sub.add_argument("--seeds", type=_list_of(_at_least(0)), metavar="3,7", help=text)
    _count(sub, "--episodes", 100, "episodes for each seed")
    _count(sub, "--latency-steps", 400, "steps timed at batch size one; 0 for none", least=0)
    text = (
        "navigation: crowded, noisy-rays or closed-door; torsion: rough, knot or miscalibrated; "
        "or one of your task's own"
    )
    sub.add_argument("--scenario", metavar="NAME", help=text)
    sub.add_argument("--eager", action="store_true", help="repair in PyTorch, not on the fast path")
    sub.add_argument("--report", type=Path, metavar="FILE.html", help="also write an HTML page")
    text = "a folder of `esm ablate`, whose results join the page"
    sub.add_argument("--ablations", type=Path, metavar="DIR", help=text)
    _results(sub)
    _hardware(sub)


def _ablate(sub: argparse.ArgumentParser) -> None:
    """run every ablation and sweep"""
    sub.add_argument("task", nargs="?", metavar="TASK", help=f"{_ANALYTIC} (default: both)")
    _output(sub, "where the results go; repeat the command to resume")
    _count(sub, "--episodes", 100, "episodes for each seed")
    _count(sub, "--tuning-episodes", 300, "episodes in each trial of a variant's own gate")
    _results(sub)
    _hardware(sub)


def _bench(sub: argparse.ArgumentParser) -> None:
    """time one step at batch size one, on one thread"""
    sub.add_argument("task", metavar="TASK", help=_ANY_TASK)
    text = "as for evaluate (default: frozen,esm)"
    sub.add_argument(
        "--methods", type=_methods, default=["frozen", "esm"], metavar="A,B", help=text
    )
    _count(sub, "--steps", 2000, "steps timed for each method, after up to 200 of warm-up")
    _count(sub, "--rate", 1000, "steps a second of the paced loop; one period is the deadline")
    text = "time by the processor's clock, which leaves out what other processes take"
    sub.add_argument("--cpu-time", action="store_true", help=text)
    _results(sub)


def _export(sub: argparse.ArgumentParser) -> None:
    """write a policy with its repair as C++ that needs no library"""
    sub.add_argument("task", metavar="TASK", help=_ANY_TASK)
    _output(sub, "where the package goes")
    _count(sub, "--batch-size", 1, "episodes that each call steps")
    sub.add_argument("--overwrite", action="store_true", help="replace files that differ")
    _checkpoint(sub)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="esm", description="Gated, bounded repair of a frozen recurrent policy's latent state."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for describe in (_demo, _train, _tune, _evaluate, _ablate, _bench, _export):
        name, summary = describe.__name__.lstrip("_"), describe.__doc__
        describe(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("esm_sim").setLevel(logging.INFO)
    try:
        from esm_sim import commands

        getattr(commands, arguments.command)(arguments)
    except (ValueError, OSError, MemoryError, DependencyNotInstalled) as error:
        message = " ".join(line.strip() for line in str(error).splitlines()) or repr(error)
        message = str(error) if getattr(error, "is_tabular", False) else message
        print(f"esm: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        hint = "; repeat the command to resume" if arguments.command in _RESUMABLE else ""
        print(f"esm: interrupted{hint}", file=sys.stderr)
        return 130
    return 0
