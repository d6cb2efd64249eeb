"""Time searches of a large index.

    python benchmarks/retrieval_speed.py RUN SCAN [--cases 100000]

The index is the run's own, filled up with jittered copies of its cases. The search is exhaustive, so its time does not
depend on what the vectors are.
"""

import argparse
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from processes import SONOBUNDLE, measure

import sonobundle
from sonobundle.retrieval.store import OWN_INDEX, Indexed, Store, write_generation

REPEATS = 30


def fill(index, count):
    """Returns a report to search by."""
    store, random = Store(index), np.random.default_rng(0)
    own = [case for case in store.unpack() if case.report is not None]
    shrink = random.uniform(0.9, 1, (count, len(own[0].image))).astype(np.float32)
    picked = (own[row % len(own)] for row in range(count))
    cases = [Indexed(case.entry, case.image * by, case.report * by) for case, by in zip(picked, shrink, strict=True)]
    write_generation(index, store.generation + 1, store.model, cases)
    return own[0].entry["report"]


def time_queries(index, queries):
    loaded = sonobundle.open_index(index)
    for name, query in queries.items():
        times = []
        for _ in range(REPEATS + 1):  # The first also loads the graph.
            started = time.perf_counter()
            loaded.search(**query)
            times.append(1000 * (time.perf_counter() - started))
        print(f"Loaded index, {name}: median {median(times[1:]):.1f} ms, slowest {max(times[1:]):.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--cases", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        index = shutil.copytree(arguments.run / OWN_INDEX, Path(folder) / "index")
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            text = pool.submit(fill, index, arguments.cases).result()
        size = sum(path.stat().st_size for path in index.rglob("*")) / 1e6
        print(f"{arguments.cases:,} cases, {size:.0f} MB on disk")
        queries = {"by text": {"text": text}, "by image": {"image": arguments.scan}}
        queries["similar images"] = queries["by image"] | {"find": "images"}
        for name, query in queries.items():
            options = [word for key, value in query.items() for word in (f"--{key}", value)]
            usages = [measure(*SONOBUNDLE, "search", index, *options) for _ in range(5)]
            seconds, peak = median(each.seconds for each in usages), max(each.peak_mb for each in usages)
            print(f"Whole process, {name}: median {seconds:.2f} s, {peak:.0f} MB")
        time_queries(index, queries)
