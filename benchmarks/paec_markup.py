"""What markup costs: a request of each shape against plain sentences of the same size.

    python benchmarks/paec_markup.py STORE SENTENCES --characters 1500

SENTENCES has a source sentence on each line, none of them in the store. Each shape is made of their
words. It prints CPU time as a multiple of that of the sentences, which are timed before and after.
With `--growth`, it runs no model, and times the handling of markup at two sizes, ten times apart.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from paec import PaecError, Translator
from paec_control.formats.html import HtmlDocument
from paec_control.pipeline.loop import Loop
from paec_control.text.markup.marked import MOST_NESTING
from paec_control.types import Unit

Shape = Callable[[Iterator[str]], str]
"""From words to the piece of a request that is repeated."""


def nested(words: Iterator[str], depth: int) -> str:
    opening = "".join(f"{next(words)} <b>" for _ in range(depth))
    return f"{opening}{next(words)}{'</b>' * depth}. "


SHAPES: dict[str, Shape] = {
    "nested to the limit": partial(nested, depth=MOST_NESTING),
    "nested three deep": partial(nested, depth=3),
    "a tag on each word": lambda words: f"<b>{next(words)}</b> ",
    "a tag on each phrase": lambda words: f"<i>{' '.join(itertools.islice(words, 5))}</i> ",
    "a block for each word": lambda words: f"<p>{next(words)}</p>",
    "empty pairs": lambda words: f"{next(words)} {'<b></b>' * 20}",
    "unclosed tags": lambda words: f"<b>{next(words)} ",
    "adjacent placeholders": lambda words: f"{next(words)} {'%s' * 20} ",
    "a placeholder a word": lambda words: f"{next(words)} %s ",
    "rows of placeholders": lambda words: f"{next(words)} {'%s ' * 10}",
    "inline code": lambda words: f"{next(words)} `{next(words)}` ",
    "entities": lambda words: f"{next(words)}&nbsp;&amp; ",
    "hard spaces": lambda words: f"{next(words)}\xa0",
    "short lines with placeholders": lambda words: f"{next(words)} %s<br>",
    "words that loop": lambda words: f"{next(words)}{' ha' * 8}. ",
    "plural bars": lambda words: f"{next(words)} {next(words)}|",
    "open brackets": lambda words: f"{next(words)} <!-- [code] ^[ `` {{{{ ",
}


def request(shape: Shape, sentences: list[str], characters: int) -> str:
    words, text = itertools.cycle(" ".join(sentences).split()), ""
    while len(text) < characters:
        text += shape(words)
    return text


def seconds_a_character(translator: Translator, text: str, as_html: bool = False) -> float:
    start = time.process_time()
    try:
        units = HtmlDocument.from_text(text).units if as_html else [Unit(text)]
        translator._engine.translate(units)
    except PaecError as error:
        print(f"  refused in {time.process_time() - start:.3f} s: {error}")
    return (time.process_time() - start) / len(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--characters", type=int, default=1500)
    parser.add_argument("--html", action="store_true", help="read each request as HTML")
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="(default: all)")
    arguments = parser.parse_args()
    sentences = arguments.sentences.read_text("utf-8").splitlines()
    shapes = {name: SHAPES[name] for name in arguments.shape or SHAPES}

    with Translator(arguments.store) as translator:

        def cost(shape: Shape, characters: int = arguments.characters) -> float:
            text = request(shape, sentences, characters)
            return seconds_a_character(translator, text, arguments.html)

        def plain(words: Iterator[str]) -> str:
            return f"{next(words)} "

        translator.translate(f"{sentences[-1]} %s")  # the first call fills the caches
        if arguments.growth:
            with mock.patch.object(Loop, "run"):
                for name, shape in {"plain sentences": plain, **shapes}.items():
                    small, large = cost(shape), cost(shape, 10 * arguments.characters)
                    print(f"{name:30} {1e6 * small:6.1f} and {1e6 * large:6.1f} µs a character")
            return
        before = cost(plain)
        costs = {name: cost(shape) for name, shape in shapes.items()}
        baseline = (before + cost(plain)) / 2
        print(f"plain sentences: {1e3 * baseline:.2f} ms a character")
        for name, own in costs.items():
            print(f"{name:30} {own / baseline:4.1f}")
        cost(partial(nested, depth=200))


if __name__ == "__main__":
    main()
