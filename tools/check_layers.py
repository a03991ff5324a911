#!/usr/bin/env python3
"""Checks that each folder of src/ includes only itself and folders on lower rows."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROWS = [
    ["commands"],
    ["fleet"],
    ["views"],
    ["analysis", "store"],
    ["profile", "record"],
    ["stream"],
    ["runtimes"],
    ["benchmarks", "capture", "unwind", "probes"],
    ["events", "perfdata", "symbols"],
    ["host", "arch"],
    ["base"],
]
DEPTH = {folder: depth for depth, row in enumerate(ROWS) for folder in row}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^/">]+)/')


def faults(source: Path, folder: str) -> Iterator[str]:
    if folder not in DEPTH:
        yield f"{source}: {folder} is on no row of {Path(__file__).name}"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        other = match[1] if match else folder
        if other in (".", ".."):
            yield f"{source}:{number}: name the header from the top of src/"
        elif other != folder and other in DEPTH and DEPTH[other] <= DEPTH[folder]:
            yield f"{source}:{number}: {folder}/ may not include {other}/, which is not below it"


def main() -> None:
    top = Path(sys.argv[1])
    sources = sorted(top.rglob("*.[ch]"))
    found = [fault for path in sources for fault in faults(path, path.relative_to(top).parts[0])]
    sys.exit("\n".join(found) if found else 0)


if __name__ == "__main__":
    main()
