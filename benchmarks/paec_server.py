"""A real server on loopback: how soon a correction counts, eight clients against one, an overload.

    python benchmarks/paec_server.py STORE SOURCE [FLAGS OF paec serve]

It works on a copy of STORE, which must be from English to German. Each request is a line of SOURCE.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from paec_stores import lines_of

# A source, a translation with a term that no model would choose, the term, and a near match.
CORRECTIONS = [
    (
        "The harbour master shall inspect every vessel.",
        "Der Portvogt prüft jedes Schiff.",
        "Portvogt",
        "The harbour master shall register every vessel.",
    ),
    (
        "The beekeeper shall keep the certificate for two years.",
        "Der Zeidler bewahrt die Bescheinigung zwei Jahre lang auf.",
        "Zeidler",
        "The beekeeper shall keep the invoice for two years.",
    ),
    (
        "Member States shall inspect each lighthouse once a year.",
        "Die Mitgliedstaaten prüfen jede Feuerwarte einmal im Jahr.",
        "Feuerwarte",
        "Member States shall inspect each lighthouse once a month.",
    ),
    (
        "The dashboard shall show all open applications.",
        "Die Schaltzentrale zeigt alle offenen Anträge.",
        "Schaltzentrale",
        "The dashboard shall show all rejected applications.",
    ),
    (
        "This Regulation shall not apply to scooters sold in the Community.",
        "Diese Verordnung gilt nicht für in der Gemeinschaft verkaufte Stehflitzer.",
        "Stehflitzer",
        "This Regulation shall not apply to scooters produced in the Community.",
    ),
]


class Answer(NamedTuple):
    status: int | str
    text: str
    seconds: float


class Client:
    def __init__(self, url: str, process: psutil.Process) -> None:
        self.process, self._url = process, url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(self, path: str, **fields: str) -> dict:
        body = json.dumps(fields).encode() if fields else None
        with self._opener.open(self._url + path, body, timeout=300) as response:
            return json.load(response)

    def translate(self, text: str) -> Answer:
        start, status, translation = time.perf_counter(), 200, ""
        try:
            translation = self.ask("/translate", q=text, source="en", target="de")["translatedText"]
        except urllib.error.HTTPError as error:
            status = error.code
        except OSError as error:
            status = type(error).__name__
        return Answer(status, translation, time.perf_counter() - start)

    def work_through(self, lines: list[str], clients: int) -> tuple[list[Answer], float, float]:
        """Each client asks again once it is answered. Also the seconds, and the server's of CPU."""
        start, used = time.perf_counter(), sum(self.process.cpu_times()[:2])
        with ThreadPoolExecutor(clients) as pool:
            answers = list(pool.map(self.translate, lines))
        assert {answer.status for answer in answers} == {200}
        return answers, time.perf_counter() - start, sum(self.process.cpu_times()[:2]) - used


@contextmanager
def serving(stores: list[Path], flags: list[str]) -> Iterator[Client]:
    environment = {name: value for name, value in os.environ.items() if name != "PAEC_API_KEY"}
    with tempfile.TemporaryDirectory() as folder:
        copies = [shutil.copytree(store, f"{folder}/{n}") for n, store in enumerate(stores)]
        command = [sys.executable, "-m", "paec", "serve", *copies, "--port", "0", *flags]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
            try:
                ready = server.stdout.readline() or sys.exit("the server did not start")
                yield Client(ready.split()[-1], server)
            finally:
                server.terminate()


def corrections(client: Client) -> None:
    adding, totals, shaped = [], [], 0
    for source, target, term, near in CORRECTIONS:
        assert term not in client.translate(near).text
        start = time.perf_counter()
        client.ask("/segments", source=source, target=target)
        adding.append(time.perf_counter() - start)
        translation = client.translate(near).text
        totals.append(time.perf_counter() - start)
        shaped += term in translation and translation != target
        print(f"- {near} → {translation}")
    print(
        f"\nFrom sending a correction to the translation of a near match: median "
        f"{median(totals):.2f} s, at most {max(totals):.2f} s; adding takes {median(adding):.2f} s."
        f" {shaped} of {len(totals)} near matches have the new term, and are no mere copy."
    )


def throughput(client: Client, lines: list[str]) -> None:
    halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    runs: dict[int, list] = {1: [], 8: []}
    for clients, half in ((1, 0), (8, 0), (8, 1), (1, 1)):  # in this order, a drift cancels
        runs[clients].append(client.work_through(halves[half], clients))
    print("| Clients | Requests a second | A second of the server's CPU | Median wait, s |")
    print("|---|---|---|---|")
    rates, texts = {}, {}
    for clients, (first, second) in runs.items():
        answers, seconds, used = (a + b for a, b in zip(first, second, strict=True))
        rates[clients] = rate, frugality = len(lines) / seconds, len(lines) / used
        texts[clients], wait = [a.text for a in answers], median(a.seconds for a in answers)
        print(f"| {clients} | {rate:.2f} | {frugality:.2f} | {wait:.2f} |")
    ratios = " | ".join(f"{b / a:.2f}" for a, b in zip(*rates.values(), strict=True))
    same = sum(a == b for a, b in zip(*texts.values(), strict=True))
    print(f"| Ratio | {ratios} | |\n\n{same} of {len(lines)} translations are the same.\n")


def overload(client: Client, lines: list[str], seconds: float) -> None:
    capacity = len(lines) / client.work_through(lines, 32)[1]
    count, start = int(3 * capacity * seconds), time.perf_counter()
    asked, memory = [], []
    with ThreadPoolExecutor(256) as pool:  # more than the queue holds, so that none waits to ask
        for number in range(count):
            time.sleep(max(start + number / (3 * capacity) - time.perf_counter(), 0))
            asked.append(pool.submit(client.translate, lines[number % len(lines)]))
            memory.append(client.process.memory_info().rss / 1e6)
    answers = [future.result() for future in asked]
    print(f"With 32 clients, {capacity:.2f} requests a second. Thrice that for {seconds:g} s:")
    print("\n| Status | Requests | Median wait, s | Longest, s |\n|---|---|---|---|")
    for status, number in Counter(answer.status for answer in answers).items():
        waits = [answer.seconds for answer in answers if answer.status == status]
        print(f"| {status} | {number} | {median(waits):.3f} | {max(waits):.3f} |")
    peaks = (max(memory[count * part // 4 : count * (part + 1) // 4]) for part in range(4))
    print(f"\nPeak memory in each quarter, MB: {', '.join(f'{peak:.0f}' for peak in peaks)}.")
    print(f"Health afterwards: {client.ask('/health')['status']}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("store", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--lines", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=60, help="of overload; 0 leaves it out")
    arguments, flags = parser.parse_known_args()
    lines = random.Random(0).sample(list(filter(None, lines_of(arguments.source))), arguments.lines)
    with serving([arguments.store], flags) as client:
        client.work_through(lines, 32)  # so that no run waits for what is loaded or cached once
        throughput(client, lines)
        if arguments.seconds:
            overload(client, lines, arguments.seconds)
            print()
        corrections(client)


if __name__ == "__main__":
    main()
