"""The `esm` command. PyTorch and the simulators load only when a subcommand runs."""

import argparse
import json
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from esm_sim.methods import DEFAULT_METHODS, METHODS, get_method
from esm_sim.tasks import TASK_NAMES, get_task

__all__ = ["main"]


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


def _method(name: str) -> str:
    try:
        get_method(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return name


def _demo(arguments: argparse.Namespace) -> None:
    from esm_sim.demo import run_demo

    for name in TASK_NAMES:
        print(
            run_demo(get_task(name), arguments.output, arguments.episodes), end="\n\n", flush=True
        )


def _train(arguments: argparse.Namespace) -> None:
    if not 0 < arguments.mean_budget <= 3:
        raise ValueError(
            f"--mean-budget must be above 0 and at most 3, got {arguments.mean_budget}"
        )
    task = get_task(arguments.task)
    from esm_sim.training.imitation import Plan
    from esm_sim.training.pipeline import train

    plan = Plan(
        updates=arguments.updates or task.imitation.updates,
        batch_size=arguments.batch_size or task.imitation.batch_size,
        width=arguments.width,
        seed=arguments.seed,
        validation_episodes=arguments.validation_episodes,
    )
    train(task, arguments.output, plan, arguments.calibration_episodes, arguments.mean_budget)
    print(f"Trained. Try: esm evaluate {task.name} --checkpoint {arguments.output}")


def _evaluate(arguments: argparse.Namespace) -> None:
    task = get_task(arguments.task)
    from esm_sim.checkpoint import Checkpoint
    from esm_sim.evaluation.results import evaluate
    from esm_sim.evaluation.table import format_table

    results = evaluate(
        task,
        Checkpoint(task.name, arguments.checkpoint),
        arguments.methods,
        arguments.seeds or task.test_seeds,
        arguments.episodes,
        arguments.latency_steps,
    )
    print(json.dumps(results, indent=2) if arguments.json else format_table(task, results))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="esm", description="Gated, bounded repair of a frozen recurrent policy's latent state."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(run=run)
        if run is not _demo:
            sub.add_argument("task", metavar="TASK", help=" or ".join(TASK_NAMES))
        return sub

    def count(
        sub: argparse.ArgumentParser, flag: str, default: int | None, what: str, least: int = 1
    ) -> None:
        shown = "the task's own" if default is None else default
        text = f"{what} (default: {shown})"
        sub.add_argument(flag, type=_at_least(least), default=default, metavar="N", help=text)

    demo = command("demo", _demo, "compare frozen and repaired policies, and draw an episode")
    demo.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("esm-demo"),
        metavar="DIR",
        help="where the pictures go (default: esm-demo)",
    )
    count(demo, "--episodes", 50, "episodes for each task")

    train = command("train", _train, "train a backbone, calibrate its repair and fit its gates")
    train.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the checkpoint; repeat the command to resume",
    )
    count(train, "--updates", None, "optimizer updates")
    count(train, "--batch-size", None, "labelled steps an update")
    count(train, "--width", 256, "the latent's width", least=4)
    count(train, "--seed", 0, "seeds the weights and the episodes", least=0)
    count(train, "--validation-episodes", 400, "episodes that judge the backbone while it trains")
    count(train, "--calibration-episodes", 500, "episodes in each trial of a setting or a gate")
    train.add_argument(
        "--mean-budget",
        type=float,
        default=0.7,
        metavar="K",
        help="the most microsteps a step that a gate may average (default: 0.7)",
    )

    evaluate = command("evaluate", _evaluate, "compare methods on matched test episodes")
    evaluate.add_argument(
        "--methods",
        type=_list_of(_method),
        default=DEFAULT_METHODS,
        metavar="A,B",
        help=f"any of {', '.join(METHODS)} (default: the first four)",
    )
    evaluate.add_argument(
        "--seeds",
        type=_list_of(_at_least(0)),
        metavar="3,7",
        help="test seeds (default: the paper's five for the task)",
    )
    count(evaluate, "--episodes", 100, "episodes for each seed")
    count(evaluate, "--latency-steps", 400, "steps timed at batch size one; 0 for none", least=0)
    evaluate.add_argument(
        "--checkpoint", type=Path, metavar="DIR", help="from `esm train` (default: the shipped one)"
    )
    evaluate.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("esm_sim").setLevel(logging.INFO)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, MemoryError) as error:
        print(f"esm: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        hint = "; repeat the command to resume" if arguments.run is _train else ""
        print(f"esm: interrupted{hint}", file=sys.stderr)
        return 130
    return 0
