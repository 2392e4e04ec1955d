"""Numbers in text, the same whichever way a language writes and separates their digits."""

import re
from collections import Counter

from paec_control.text.normal_forms import ascii_digits

NUMBER = re.compile(r"\d+(?:[.,٫]\d+)*")


def canonical(number: str) -> str:
    return ascii_digits(number).replace(",", ".").replace("٫", ".")


def numbers_in(text: str) -> Counter[str]:
    return Counter(map(canonical, NUMBER.findall(text)))
