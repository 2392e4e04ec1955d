"""Which of the waiting units go into the next batch."""

from collections.abc import Sequence
from concurrent.futures import Future

from paec_control.types import Translation, Unit

_ROW = 128  # the characters of a typical sentence
_LEAST, _MOST = 32, 400  # the characters that a row is worth; the text layer splits a longer one
_ROW_COST = 0.15  # of one more row in a decoding step, against the step itself
_PATIENCE = 2  # how many batches may start without a job whose turn it is
_SHARERS = 8


class Job:
    """The units of one request. Those of like length go together, as that wastes the least."""

    def __init__(self, units: Sequence[Unit], trace: bool = False) -> None:
        self.units, self.trace = units, trace
        self.future: Future[list[Translation]] = Future()
        self.left = sorted(range(len(units)), key=self.size, reverse=True)
        """The places of the units that wait, the next one last."""
        self.done: dict[int, Translation] = {}
        self.passed_over = 0

    def size(self, place: int) -> int:
        return max(len(self.units[place].text), _LEAST)

    def next_units(self, characters: int) -> list[int]:
        """As many as fit, and at least one."""
        places: list[int] = []
        for place in reversed(self.left):
            characters -= self.size(place)
            if places and characters < 0:
                break
            places.append(place)
        return places


Share = tuple[Job, list[int]]
"""A job, and the places of its units that are in a batch."""


def next_batch(jobs: Sequence[Job], batch_size: int) -> list[Share]:
    """A share of each of the first `jobs`. Long ones get little while a short one is waiting."""
    room = _ROW * max(batch_size, _SHARERS)
    quantum = room // _SHARERS
    if not any(len(job.next_units(quantum)) == len(job.left) for job in jobs):
        quantum = max(room // max(len(jobs), 2), quantum)
    shares: list[Share] = []
    for job in jobs:
        places = job.next_units(quantum)
        room -= sum(map(job.size, places))
        if shares and room < 0:
            break
        shares.append((job, places))
    return _without_stragglers(shares)


def _without_stragglers(shares: list[Share]) -> list[Share]:
    """A batch takes as many steps as its longest row, so a long one does better to wait for others
    like it. This keeps the shortest shares that give the most characters for the time."""

    def length(share: Share) -> int:
        job, places = share
        return min(job.size(places[-1]), _MOST)

    shares = sorted(shares, key=length)
    characters, best, count = 0, 0.0, 0
    for number, (job, places) in enumerate(shares, 1):
        characters += sum(map(job.size, places))
        longest = length((job, places))
        speed = characters / (longest + _ROW_COST * longest * number)
        if speed >= best or job.passed_over >= _PATIENCE:
            best, count = speed, number
    for number, (job, _) in enumerate(shares):
        job.passed_over = 0 if number < count else job.passed_over + 1
    return shares[:count]
