"""diff and stat --compare as gates. Runs are made up as folded stacks, or count exact events."""

import json
import os
import re

import pytest

from support.counting import GETPPID
from support.marks import needs_root
from support.running import FAILURE

TOUCHER = """
#include <stdlib.h>
#include <sys/mman.h>

__attribute__((noinline)) void touch(volatile char *pages, long count)
{
    while (count--)
        pages[count * 4096] = 1;
}

int main(int argc, char **argv)
{
    long count = atol(argv[1]);
    char *pages = mmap(0, count * 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * 4096, MADV_NOHUGEPAGE);
    touch(pages, count);
}
"""


def made_up(tmp_path, before, after, name="work"):
    """Each run spends the given count in one function, and 500 in another."""
    sides = []
    for side, counts in ("a", before), ("b", after):
        sides.append([f"{side}{number}" for number in range(len(counts))])
        for path, count in zip(sides[-1], counts):
            (tmp_path / path).write_text(f"main;{name} {count}\nmain;steady 500\n")
    return [*sides[0], "vs", *sides[1]]


def test_pooled_runs_give_the_mean_and_student_s_interval(stethos, tmp_path):
    words = made_up(tmp_path, [500, 500], [590, 600, 610])
    (event,) = json.loads(stethos("diff", "--json", *words).stdout)["events"]
    assert (event["before"], event["after"]) == (1000, 1100)
    reach = 4.303 * (10 / 3**0.5) / 10  # t for two degrees of freedom, in percent
    figures = [event[f"{name}_percent"] for name in ("low", "growth", "high")]
    assert figures == pytest.approx([10 - reach, 10, 10 + reach], abs=0.01)
    rows = [(row["symbol"], round(row["growth_percent"]), row["noise"]) for row in event["rows"]]
    assert rows == [("[.] work", 10, False), ("[.] steady", 0, True)]


@pytest.mark.parametrize(
    "after, status, told",
    [
        ([595, 600, 605], 1, "Over the limit"),
        ([515, 520, 525], 0, "Within the limit"),
        ([400, 405, 395], 0, "Within the limit"),
        ([300, 600, 900], 0, "cannot rule out"),
    ],
)
def test_the_gate_knows_the_variation(stethos, tmp_path, after, status, told):
    words = made_up(tmp_path, [495, 500, 505], after)
    result = stethos("diff", "--fail-above", 5, *words, status=status)
    assert told in result.stdout + result.stderr


def test_a_gate_on_shares_says_that_the_total_grew(stethos, tmp_path):
    (tmp_path / "a").write_text("main;f 9000\n")
    (tmp_path / "b").write_text("main;f 9900\n")
    assert "10.0% more" in stethos("diff", "--fail-above", 5, "a", "b").stderr


def test_names_stay_text_in_markdown(stethos, tmp_path):
    words = made_up(tmp_path, [500, 501], [600, 601], name="a|`b`<img>@c\x1b")
    text = stethos("diff", "--markdown", *words).stdout
    assert "| `` [.] a\\|`b`<img>@c\\x1b `` |" in text
    table = [line for line in text.splitlines() if line.startswith("|")]
    assert len(table) == 3 and {len(re.split(r"(?<!\\)\|", line)) for line in table} == {7}


def test_run_finds_the_function_and_leaves_no_files(stethos, build, tmp_path):
    program = build(TOUCHER, "-O2")
    (tmp_path / "tmp").mkdir()
    words = ["diff", "--json", "--fail-above=5", "-e", "page-faults/period=1/u", "--run"]
    options = {"env": {"TMPDIR": tmp_path / "tmp"}}
    failed = stethos(*words, f"{program} 1000", f"{program} 1200", status=1, **options)
    result = json.loads(failed.stdout)
    row = result["events"][0]["rows"][0]
    assert (row["symbol"], row["before"], row["after"]) == ("[.] touch", 1000, 1200)
    assert result["before"]["runs"] == result["after"]["runs"] == 6
    stethos(*words, "-r", 2, f"{program} 1200", f"{program} 1000", **options)
    assert not os.listdir(tmp_path / "tmp")


def test_stat_fails_above_the_limit(stethos, build):
    program = build(TOUCHER, "-O2")
    words = ["stat", "-e", "page-faults:u", "--compare", "--fail-above"]
    commands = [f"{program} 1000", f"{program} 1200"]
    failed = stethos(*words, 10, *commands, status=1)
    assert "Means of 6 " in failed.stderr and "growth of more than 10%" in failed.stderr
    stethos(*words, 30, *commands)
    stethos(*words, 10, *reversed(commands))


@pytest.mark.parametrize(
    "line, told",
    [
        ("diff a0 vs b0 b1", "two recordings or more"),
        ("diff a0 a0 vs b0 b1", "given twice"),
        ("diff -c ratio a0 a1 vs b0 b1", "leave out -c"),
        ("diff --markdown a0 b0", "is for --run"),
        ("diff -r 3 a0 b0", "are for --run"),
        ("diff --run true", "two commands"),
        ("diff --run -r 1 true true", "from 2 to"),
        ("diff --run false true", "'false' failed"),
        ("stat --fail-above 5 true", "Add --compare"),
        ("stat --compare true true -e page-faults", "Options go first"),
    ],
)
def test_mistakes_are_refused(stethos, tmp_path, line, told):
    made_up(tmp_path, [1, 2], [3, 4])
    assert told in stethos(*line.split(), status=FAILURE).stderr


CALLS = """
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) { for (int left = atoi(argv[1]); left--;) getppid(); }
"""


@needs_root
@pytest.mark.parametrize("before, after, status", [(0, 2, 1), (2, 0, 0), (0, 0, 0)])
def test_an_event_that_one_side_never_has(stethos, build, before, after, status):
    commands = (f"{build(CALLS)} {count}" for count in (before, after))
    words = ("diff", "--fail-above", 5, "-r", 2, "-e", GETPPID, "--run", *commands)
    assert f"{before} to {after} a run" in stethos(*words, status=status).stdout


@needs_root
def test_weighing_every_event_brings_no_noise(stethos):
    for count in 50, 52:
        zeros = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1000", f"count={count}", "status=none")
        stethos("record", "-o", count, "-e", "syscalls:sys_enter_write", *zeros)
    assert "1.040000 " in stethos("diff", "--weight", "count", "-c", "ratio", 50, 52).stdout


def test_a_gate_refuses_runs_that_are_cut_short(stethos):
    words = ("stat", "--fail-above", 5, "--timeout", 30, "--compare", "true", "sleep 1")
    assert "--timeout" in stethos(*words, status=FAILURE).stderr


def test_a_run_that_was_cut_or_filtered_away_is_not_taken_for_none(stethos, build, tmp_path):
    for name, pages in zip("abcd", (10, 10, 3000, 3000)):
        stethos("record", "-o", name, "-e", "page-faults/period=1/u", build(TOUCHER, "-O2"), pages)
    end = stethos("script", "-i", "b", "-F", "time").stdout.split()[-1].rstrip(":")
    words = ("diff", "--fail-above", 5, "a", "b", "vs", "c", "d")
    stethos(*words, "--time", f",{end}", status=1)
    for name in "cd":
        os.truncate(tmp_path / name, 1500)
    stethos(*words, status=1)
