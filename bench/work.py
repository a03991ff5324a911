"""How much a tool did, by its output. A rival that did much less than stethos does not count."""

import re
from collections.abc import Callable
from dataclasses import dataclass

SHARE_MIN = 0.8  # of what stethos did; they differ a little over stacks that are cut


@dataclass(frozen=True)
class Work:
    unit: str
    count: Callable[[str], int]


def matches(unit: str, pattern: str) -> Work:
    return Work(unit, lambda text: len(re.findall(pattern, text, re.MULTILINE)))


def total(unit: str, pattern: str) -> Work:
    """The sum of the numbers that the pattern's group finds."""
    return Work(unit, lambda text: sum(map(int, re.findall(pattern, text, re.MULTILINE))))


ROWS = matches("rows", r"^ +\d+\.\d+% ")
INLINED_ROWS = matches("rows of inlined calls", r"^ +\d+\.\d+% .*\(inlined\)")
SOURCE_LINES = matches("source lines", r"^ +\d+\.\d+% +\S+:[1-9]\d*")
FRAMES = matches("frames", r"^\t")
LINES = matches("lines", r"\n")
