"""report --branch-history."""

import re

import pytest

from support.made import BRANCH_STACK, MadeFile

MISPREDICTED, PREDICTED = 1, 2


def flags(cycles, outcome=PREDICTED):
    return outcome | cycles << 4


@pytest.fixture
def record(build, run, tmp_path):
    """Writes samples at `sixty`, each with branches (from, to, flags) at offsets from that."""
    program = build("known_split.c", "-O2", "-no-pie")
    sixty = int(re.search(r"^(\w+) T sixty", run("nm", program).stdout, re.M)[1], 16)

    def write(*histories):
        file = MadeFile(BRANCH_STACK)
        file.run(program, 0x400000, 0x10000)
        for history in histories:
            file.sample(sixty, branches=[(sixty + a, sixty + b, more) for a, b, more in history])
        file.write(tmp_path / "perf.data")

    return write


def graph(program, *words):
    printed = program("report", "--stdio", "--branch-history", "--no-children", *words).stdout
    return [line.rstrip() for line in printed.splitlines() if line.startswith(" " * 12)]


def test_the_graph_is_perfs(stethos, newer_perf, record):
    """Both paths end with the same branch, which has figures of its own in each."""
    record(
        [(2, 1, flags(10)), (4, 3, flags(2)), (8, 7, flags(100))],
        [(2, 1, flags(20, MISPREDICTED)), (4, 3, flags(4)), (8, 7, flags(200))],
        [(2, 1, flags(30)), (4, 3, flags(6)), (8, 7, flags(300))],
        [(2, 1, flags(40)), (6, 5, flags(0)), (8, 7, flags(9, MISPREDICTED))],
    )
    ours = graph(stethos)
    assert ours == graph(newer_perf)
    assert re.findall(r"\((.*)\)", "\n".join(ours)) == [
        *("predicted:75.0%", "cycles:25"),
        *("cycles:4", "cycles:200"),
        *("predicted:0.0%", "cycles:9"),
    ]
    oldest_first = stethos("report", "--branch-history").stdout
    assert re.search(r"---sixty \+8 \(cycles:152\)\n +sixty \+7 \(predicted:75.0%\)", oldest_first)


def test_a_loop_is_folded(stethos, record):
    turn = [(4, 3, flags(5)), (6, 5, flags(7))]
    record(*([(2, 1, flags(1)), *turn * turns, (8, 7, flags(1))] for turns in (3, 5)))
    assert [line.strip(" -") for line in graph(stethos)[1:]] == [
        *("sixty +1", "sixty +2 (cycles:1)"),
        *("sixty +3", "sixty +4 (cycles:5 iter:4 avg_cycles:12)"),
        *("sixty +5", "sixty +6 (cycles:7)"),
        *("sixty +7", "sixty +8 (cycles:1)"),
    ]


def test_the_corpus(stethos, newer_perf, shared):
    """The first row has one sample, without loops. perf shows addresses where we show offsets."""

    def first_notes(program):
        lines = graph(program, "-f", "-i", shared / "corpus/perf-data/lbr-branch-4.14.data")
        return [line.partition("(")[2] for line in lines[1:63]]  # perf takes the 32nd for a loop

    assert first_notes(stethos) == first_notes(newer_perf)
    with_stacks = graph(
        stethos, "-f", "-i", shared / "corpus/perf-data/raw-callgraph-branch-3.4.data"
    )
    assert any(line.endswith("(calltrace)") for line in with_stacks)


def test_a_recording_without_branches(stethos, tmp_path):
    MadeFile().write(tmp_path / "perf.data")
    assert "Record with -b" in stethos("report", "--branch-history", status=1).stderr
