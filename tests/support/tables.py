"""Taking the unwind tables out of binaries, to judge inferred stacks by the true ones."""

import re
import struct
import subprocess
from pathlib import Path

PT_GNU_EH_FRAME = 0x6474E550


def hide_tables(path: Path, copy: Path, *options: str) -> None:
    """Copies a 64-bit ELF file, with its code where it was but no tables to be found."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    renamed = ["--rename-section=.eh_frame=.gone", "--rename-section=.eh_frame_hdr=.gone_hdr"]
    subprocess.run(["objcopy", *renamed, *options, str(path), str(copy)], check=True)
    data = bytearray(copy.read_bytes())
    start, size, count = struct.unpack_from("32xQ14xHH", data)
    for at in range(start, start + size * count, size):
        if struct.unpack_from("I", data, at) == (PT_GNU_EH_FRAME,):
            struct.pack_into("I", data, at, 0)
    copy.write_bytes(data)


def parse_stacks(text: str) -> list[list[tuple[str, str]]]:
    """Each sample's addresses and files, from `script -F ip,dso --no-inline`."""
    return [re.findall(r"(\w+) \((.*)\)", each) for each in text.strip().split("\n\n")]


def strip_all(stacks: list[list[tuple[str, str]]], root: Path) -> None:
    """Fills a directory for --symfs with those files, without tables or symbols."""
    for path in {path for stack in stacks for _, path in stack if path.startswith("/")}:
        hide_tables(Path(path), root / path[1:], "--strip-all")


def judge(
    true: list[list[tuple[str, str]]], inferred: list[list[tuple[str, str]]]
) -> tuple[float, float]:
    """The percentages of stacks that have a wrong frame, and that only stop short."""
    pairs = list(zip(true, inferred, strict=True))
    wrong = sum(any(a != b for a, b in zip(one, other)) for one, other in pairs)
    short = sum(len(other) < len(one) and one[: len(other)] == other for one, other in pairs)
    return 100 * wrong / len(pairs), 100 * short / len(pairs)
