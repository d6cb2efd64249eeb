"""Measure the near-duplicate search of `sonobundle check` on BUSI, against the published groups.

    python benchmarks/duplicates.py ../shared/data/busi.csv [--times 10]

The search gets a manifest of file names alone. With --times N, each image is joined by N - 1 mirrored or stretched
versions. These make the search harder, but recall and precision count pairs of original images only.
"""

import argparse
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from pathlib import Path

from PIL import Image, ImageOps

from sonobundle.data.check import check
from sonobundle.data.groups import sharing
from sonobundle.data.sources import load_cases
from sonobundle.files import write_csv

VERSIONS = list(product((1.0, 1.3, 1 / 1.3, 1.3**2, 1 / 1.3**2), (False, True)))  # (stretch, mirrored)


def add_versions(images: Sequence[Path], times: int, folder: Path) -> list[Path]:
    everything = list(images)
    for (stretch, mirrored), image in product(VERSIONS[1:times], images):
        with Image.open(image) as picture:
            version = picture.resize((round(picture.width * stretch**0.5), round(picture.height / stretch**0.5)))
        everything.append(folder / f"{len(everything)}.jpg")
        (ImageOps.mirror(version) if mirrored else version).convert("L").save(everything[-1], quality=90)
    return everything


def pairs(groups: Iterable[Sequence[int]], below: int) -> set[tuple[int, int]]:
    return {pair for group in groups for pair in combinations([index for index in group if index < below], 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path, help="a manifest whose patient column holds the true groups")
    parser.add_argument("--times", type=int, default=1, choices=range(1, len(VERSIONS) + 1))
    arguments = parser.parse_args()
    cases = load_cases(arguments.manifest)
    with tempfile.TemporaryDirectory() as folder:
        images = add_versions([case.image for case in cases], arguments.times, Path(folder))
        names_only = Path(folder, "images.csv")
        write_csv(names_only, ["image"], [{"image": str(image)} for image in images])
        wall, cpu = time.perf_counter(), time.process_time()
        report = check(names_only)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    true, found = pairs(sharing(case.patient for case in cases), len(cases)), pairs(report.copies, len(cases))
    right = len(true & found)
    print(f"images     {len(images)}")
    print(f"recall     {right / max(1, len(true)):.3f} ({right} of {len(true)} published pairs)")
    print(f"precision  {right / max(1, len(found)):.3f} ({right} of {len(found)} pairs found)")
    if arguments.times > 1:
        mirrored = sum(index + len(cases) in group for group in report.copies for index in group if index < len(cases))
        print(f"mirrored   {mirrored} of {len(cases)} mirror images found")
    print(f"time       {wall:.1f} s, {cpu:.1f} s of CPU (the whole check, with decoding)")


if __name__ == "__main__":
    main()
