"""Runs the rows that are asked for and prints each target as met or missed."""

import argparse
import fnmatch
import importlib
import pkgutil
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import areas
from bench.rows import Bench, Row, Skipped, Verdict
from bench.running import Failure, Runner

OUTCOMES = {True: "met", False: "MISSED", None: "skipped"}


def all_rows() -> dict[str, Row]:
    names = (module.name for module in pkgutil.iter_modules(areas.__path__))
    modules = (importlib.import_module(f"{areas.__name__}.{name}") for name in names)
    return {row.__name__.replace("_", "-"): row for module in modules for row in module.ROWS}


def parse_arguments(rows: dict[str, Row]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Measures stethos against perf and samply. Exits with 1 if a target is missed.",
        epilog="rows:\n" + "\n".join(f"  {name:20}{row.__doc__}" for name, row in rows.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="ROW", help="a row's name or a glob (all rows)")
    add("--stethos", type=Path, default="build/stethos", metavar="PATH")
    add(
        "--perf",
        action="append",
        default=["perf", *filter(shutil.which, ["newer-perf"])],
        metavar="PATH",
        help="one more, beside perf and newer-perf; the fastest counts",
    )
    add("--samply", default=shutil.which("samply"), metavar="PATH", help="(the one on PATH)")
    add("--keep", type=Path, metavar="DIRECTORY", help="work there, and reuse perf's recordings")
    add("--profile", action="store_true", help="also show where stethos's time goes")
    add("--memory-limit", type=int, default=8, metavar="GIB", help="for perf and samply (8)")
    add("--time-limit", type=int, default=600, metavar="SECONDS", help="for any one run (600)")
    arguments = parser.parse_args()
    for pattern in arguments.patterns:
        if not fnmatch.filter(rows, pattern):
            parser.error(f"no row is called {pattern}; the rows are {', '.join(rows)}")
    for program in (*arguments.perf, arguments.samply):
        if program and not shutil.which(program):
            parser.error(f"cannot run {program}")
    return arguments


def absolute(program: str) -> str:
    return str(Path(shutil.which(program) or program).absolute())


def make_bench(arguments: argparse.Namespace, directory: Path) -> Bench:
    perfs = [absolute(perf) for perf in arguments.perf]
    versions = [subprocess.check_output([perf, "version"], text=True).split()[-1] for perf in perfs]
    stethos = arguments.stethos.absolute()
    limits = arguments.memory_limit << 30, arguments.time_limit
    return Bench(
        Runner(directory, *limits, profiler=stethos if arguments.profile else None),
        stethos,
        {f"perf {version}": perf for version, perf in zip(versions, perfs)},
        arguments.samply and absolute(arguments.samply),
        log=lambda text: print(f"  {text}", flush=True),
    )


def verdicts(row: Row, bench: Bench) -> Iterator[Verdict]:
    try:
        yield from row(bench)
    except Skipped as reason:
        yield Verdict("", str(reason), None)
    except Failure as reason:
        bench.log(str(reason))
        yield Verdict("runs", "failed", False)


def print_table(results: list[tuple[str, Verdict]]) -> None:
    lines = [("row", "target", "measured", "")]
    lines += [(name, each.target, each.measured, OUTCOMES[each.met]) for name, each in results]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def main() -> int:
    rows = all_rows()
    arguments = parse_arguments(rows)
    results = []
    with tempfile.TemporaryDirectory(prefix="stethos-bench-") as temporary:
        directory = (arguments.keep or Path(temporary)).absolute()
        directory.mkdir(exist_ok=True)
        bench = make_bench(arguments, directory)
        for name, row in rows.items():
            if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.patterns or ["*"]):
                print(f"{name}: {row.__doc__}", flush=True)
                results += [(name, verdict) for verdict in verdicts(row, bench)]
    print()
    print_table(results)
    return any(verdict.met is False for _, verdict in results)


if __name__ == "__main__":
    sys.exit(main())
