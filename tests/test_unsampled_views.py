"""Time that was not sampled, in the views that have no place for it."""

import pytest

from support.marks import kernel_is_hidden, needs_root
from support.pictures import cells
from support.profiles import NOT_SAMPLED, quality


@pytest.fixture(scope="module")
def elusive(build):
    return build("elusive.c", "-O1", "-g", "-pthread")


@kernel_is_hidden
def test_it_has_no_code_and_no_instant(unprivileged, elusive):
    unprivileged("record", "-e", "cpu-clock", elusive, "kernel", 1000, 200)
    lines = unprivileged("report", "--stdio", "-q", "--sort", "srcline").stdout.splitlines()
    assert any(line.strip().endswith(NOT_SAMPLED) for line in lines)

    listing = unprivileged("annotate", "--stdio")
    assert "<count>" in listing.stdout and NOT_SAMPLED not in listing.stdout + listing.stderr

    drawn = sum(cells(unprivileged("heatmap").data).values())
    assert drawn == quality(unprivileged)["samples"]

    unprivileged("operf", elusive, "kernel", 1000, 200)
    listing = unprivileged("opannotate", "-a")
    assert "<count>" in listing.stdout and NOT_SAMPLED not in listing.stderr


def test_a_wait_without_a_stack_has_no_code(unprivileged, elusive):
    unprivileged("record", "--wall", "-g", elusive, "threads", 20, 3000)
    assert "stack unknown" in unprivileged("collapse").stdout
    assert "cannot disassemble" not in unprivileged("annotate", "--stdio").stderr


@needs_root
@pytest.mark.sampled
def test_root_is_not_told_to_be_root(stethos, elusive):
    group = "{cpu-clock,page-faults}:S"
    said = stethos("record", "-F", 99, "-e", group, elusive, "threads", 75, 3000).stderr
    assert "an event in no group" in said and "as root" not in said
