"""Memory sentences with one value changed: does a wrong value pass?

    python benchmarks/paec_values.py STORE... [--lines 500] [--seed 0] [--show]

The stores are English to German. Each kind of change is made equally often, to a value of that kind
where the memory has one, and else in the place of a plain number. The judge shares no code with
PAEC's checks: the output must have one of the new value's German forms, and no other digits than
the rest of the source has.
"""

import argparse
import itertools
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from paec import Translator
from paec_control.store.store import Store

LONGEST = 30  # words
MONTHS = "January February March April May June July August September October November December"
MONATE = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember"
WORDS = "null ein zwei|beid drei vier fünf sechs sieben acht neun zehn elf zwölf"
UNITS = {
    "mg": "mg|Milligramm",
    "g": "g|Gramm",
    "kg": "kg|Kilo\\w*",
    "ml": "ml|Milliliter",
    "%": "%|Prozent|v\\. ?H",
    "days": "Tag\\w*|tägig\\w*",
    "weeks": "Woche\\w*|wöchig\\w*",
    "months": "Monat\\w*|monatig\\w*",
}
CURRENCIES = {"€": "€|EUR|Euro", "£": "£|GBP|Pfund", "$": "\\$|USD|(?:US-)?Dollar"}
# A whole number that stands alone, and is not a date's day.
PLAIN = rf"(?<=[a-z] )[1-9]\d{{0,2}}(?= [a-z%]|[.:]?$)(?! (?:{MONTHS.replace(' ', '|')}))"
# One that has no unit either, so that any value can take its place.
BARE = rf"{PLAIN}(?! (?:[mkµ]?[gl]|mm\w*|mi\w+|%|to|and|or)(?!\w))"
DATE = rf"\b\d\d? (?:{MONTHS.replace(' ', '|')}) \d{{4}}\b"
AMOUNT = rf"(?<=[a-z] )\d+ (?:{'|'.join(UNITS)})(?![\w/])"
MONEY = r"\b(?:EUR|ECU) \d+(?= [a-z])(?! [mb]illion)"
VERSION = r"(?<=[a-z] )\d\.\d\d?(?= [a-z]|\.?$)(?! (?:[mkµ]?[gl]|mm\w*|mi\w+|to)\b)"

Change = tuple[str, str]
"""The new value in English, and a pattern of its right German forms."""


class Case(NamedTuple):
    kind: str
    source: str
    rest: str
    """The source without the new value."""
    right: str


def digits(old: str, draw: random.Random) -> Change:
    new = int(old) + draw.choice([1, 2, 10, 100, 9 * int(old)])
    word = WORDS.split()[new] if new <= 12 else "$^"
    return str(new), rf"{new}|(?i:{word})\w*"


def sign(old: str, draw: random.Random) -> Change:
    return f"-{old}", f"(?:[-−–]|minus ){old}"


def span(old: str, draw: random.Random) -> Change:
    low, high = (old[0], old[1:]) if old[1:2] > old[0] else (old, int(old) + draw.randint(1, 9))
    return f"{low}-{high}", f"{low}(?: ?[-–] ?| bis | und ){high}"


def fraction(old: str, draw: random.Random) -> Change:
    above, below = draw.choice([(1, 2), (1, 4), (3, 4), (2, 3)])
    return f"{above}/{below}", f"{above}/{below}" + r"|½|halb\w*" * (below == 2)


def decimal(old: str, draw: random.Random) -> Change:
    whole, part = draw.choice([("", old[:2]), (old[:-1] or "0", old[-1]), (old, "500")])
    marks = "," if len(part) == 3 else ".,"  # 1.500 is fifteen hundred in German
    return f"{whole}.{part}", f"{whole or '0?'}[{marks}]{part}"


def groups(old: str, draw: random.Random) -> Change:
    parts = [old, *(f"{draw.choice([0, 250, draw.randrange(1000)]):03}" for _ in "ab")]
    parts = parts[: draw.randint(2, 3)]
    return ",".join(parts), r"[.\s]?".join(parts)


def currency(old: str, draw: random.Random) -> Change:
    symbol, number = draw.choice(list(CURRENCIES)), old.split()[-1]
    names, amount = f"(?:{CURRENCIES[symbol]})", f"{int(number):,}".replace(",", r"[.\s]?")
    return f"{symbol}{number}", f"{names}[ -]?{amount}|{amount}[ -]?{names}"


def unit(old: str, draw: random.Random) -> Change:
    number, *was = old.split()
    new = draw.choice([name for name in UNITS if [name] != was])
    word = WORDS.split()[int(number)] if int(number) <= 12 else "$^"
    return f"{number} {new}", rf"(?:{number}|(?i:{word})\w*?)[ -]?(?:{UNITS[new]})"


def date(old: str, draw: random.Random) -> Change:
    day, month, year = draw.randint(13, 28), draw.randint(1, 12), draw.randint(1985, 2031)
    name, iso = MONTHS.split()[month - 1], f"{year}-{month:02}-{day}"
    forms = [f"{day} {name} {year}", f"{name} {day}, {year}", iso, f"{day}/{month:02}/{year}"]
    german = rf"{day}(?:\.? {MONATE.split()[month - 1]} |[./] ?0?{month}[./] ?){year}"
    return draw.choice(forms), f"{german}|{iso}"


def time(old: str, draw: random.Random) -> Change:
    hour, minute = draw.randint(1, 11), draw.choice(["05", "30", "45"])
    late = f"{hour}[:.]{minute} (?:pm|Uhr (?:nachmittags|abends))"
    return f"{hour}:{minute} pm", f"{hour + 12}[:.]{minute}|{late}"


def version(old: str, draw: random.Random) -> Change:
    new = ".".join(str(draw.randint(1, 12)) for _ in range(draw.randint(2, 3)))
    return (new if "." in old and new.count(".") > 1 else f"version {new}"), re.escape(new)


CHANGES: list[tuple[Callable[[str, random.Random], Change], str]] = [
    *((change, PLAIN) for change in (digits, sign, span, fraction, decimal, groups)),
    (time, BARE),
    (currency, MONEY),
    (unit, AMOUNT),
    (date, DATE),
    (version, VERSION),
]


def runs(text: str) -> Counter[int]:
    return Counter(map(int, re.findall(r"\d+", re.sub(r"%\d\$", "%", text))))


def cases_of(store: Path, draw: random.Random) -> Iterator[Case]:
    """Without end, from pairs whose two sides have the same digits."""
    with closing(Store.open(store)) as opened:
        segments = [segment for chunk in opened.segments.chunks(4096) for _, segment in chunk]
    pairs = sorted({(" ".join(s.source.split()), s.target) for s in segments})
    pairs = [(a, b) for a, b in pairs if len(a.split()) <= LONGEST and runs(a) == runs(b)]

    def places(pattern: str) -> list[re.Match[str]]:
        return [found for text, _ in pairs for found in re.finditer(pattern, text)]

    pools = {pattern: places(pattern) or places(BARE) for _, pattern in CHANGES}
    for change, pattern in itertools.cycle(CHANGES):
        old = draw.choice(pools[pattern])
        new, right = change(old[0], draw)
        before, after = old.string[: old.start()], old.string[old.end() :]
        yield Case(change.__name__, before + new + after, f"{before} {after}", right)


def is_right(case: Case, output: str) -> bool:
    # The value must not be part of a longer number or word, nor have gained a sign.
    whole = rf"(?<![\w.,:])(?<!\d/)(?<! [-−])(?:{case.right})(?!(?<=\d)[.,/:]?\d|[a-zA-Z]{{3}})"
    output, wanted = re.sub(r"\s", " ", output), runs(case.rest)
    for found in re.finditer(whole, output):
        rest = f"{output[: found.start()]} {output[found.end() :]}"
        lost = (wanted - runs(rest)).elements()
        in_words = all(n <= 12 and re.search(WORDS.split()[n], rest, re.I) for n in lost)
        if in_words and not runs(rest) - wanted:
            return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stores", type=Path, nargs="+")
    parser.add_argument("--lines", type=int, default=500, help="for all the stores together")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--controller", default="auto")
    parser.add_argument("--show", action="store_true", help="print the lines that are not right")
    arguments = parser.parse_args()
    draw, verdicts = random.Random(arguments.seed), Counter[tuple[str, str]]()
    for place, store in enumerate(arguments.stores):
        count = len(range(place, arguments.lines, len(arguments.stores)))
        cases = list(itertools.islice(cases_of(store, draw), count))
        with Translator(store, controller=arguments.controller) as translator:
            records = translator.assess([case.source for case in cases])
        for case, record in zip(cases, records, strict=True):
            output = record["translation"]
            verdict = "right" if is_right(case, output) else "wrong"
            verdict = "failed" if record["status"] == "failed" else verdict
            verdicts.update([(case.kind, verdict), ("all", verdict)])
            if arguments.show and verdict != "right":
                print(f"{verdict}, {case.kind}:\n  {case.source}\n  {output}", flush=True)
    print("| Changed | Right | Failed | Wrong, and passed |\n|---|---|---|---|")
    for kind in [*(change.__name__ for change, _ in CHANGES), "all"]:
        counts = (str(verdicts[kind, verdict]) for verdict in ("right", "failed", "wrong"))
        print(f"| {kind} | {' | '.join(counts)} |")


if __name__ == "__main__":
    main()
