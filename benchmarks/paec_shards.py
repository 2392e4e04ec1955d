"""What searching a store as shards on a Ray cluster costs, against searching it in the process.

    python benchmarks/paec_shards.py STORE SOURCE [--shards 1,2,4] [--ray-address local]

Queries come from really decoding SOURCE. Shards that outnumber the cores take turns at them.
"""

import argparse
from contextlib import closing
from pathlib import Path

from paec_indexes import BATCH, queries_for
from paec_scale import search_times
from paec_stores import lines_of

from paec_control.cluster.connection import connected
from paec_control.store.store import Store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--shards", default="1,2,4")
    parser.add_argument("--ray-address", default="local")
    arguments = parser.parse_args()
    queries = queries_for(arguments.store, lines_of(arguments.source)[:12])
    whole = Store.open(arguments.store)
    print("| Shards | ms a search of 1 query, whole | Sharded | Of 32, whole | Sharded |")
    print("|---" * 5 + "|")
    with connected(arguments.ray_address):
        from paec_control.cluster.shards import Sharding

        for shards in map(int, arguments.shards.split(",")):
            with closing(Store.open(arguments.store)) as store:
                store.remote = Sharding(shards, None)
                times = [
                    f"{size * ms:.2f}"
                    for size in (1, BATCH)
                    for ms in search_times([whole, store], queries, size)
                ]
            print(f"| {shards} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
