"""Numbers in text, the same whichever way a language separates their digits."""

import re
from collections import Counter

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def canonical(number: str) -> str:
    return number.replace(",", ".")


def numbers_in(text: str) -> Counter[str]:
    return Counter(map(canonical, NUMBER.findall(text)))
