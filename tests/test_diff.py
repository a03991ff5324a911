"""diff, on two builds of a program whose true profiles are known."""

import json
import re
import types

import pytest

from support import WORKLOADS
from support.running import FAILURE

# sixty, thirty and ten take 6, 3 and 1 parts before; then 6 and 9, and `fresh` takes ten's place.
REBUILT = (
    "int padding(int x) { return x * x; }\n"
    + (WORKLOADS / "known_split.c").read_text().replace("300000", "900000")
).replace(" ten(", " fresh(")


@pytest.fixture(scope="module")
def files(runners, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("diff")
    old, new = build("known_split.c", "-O2"), build(REBUILT, "-O2", name="known_split")
    with runners("perf", directory) as perf:
        for name, program in (("old", old), ("again", old), ("new", new)):
            perf("record", "-e", "cpu-clock:u", "-o", name, program, 200)
        perf("record", "-e", "page-faults:u", "-c", 1, "-o", "faults", old, 1)
    return types.SimpleNamespace(**{path.name: path for path in directory.iterdir()})


def rows(stethos, *words):
    (event,) = json.loads(stethos("diff", "--json", *words).stdout)["events"]
    return {row["symbol"]: row["recordings"] for row in event["rows"]}


def line_of(text, symbol):
    return re.search(rf"^.*\] {symbol}\b", text, re.M)[0].replace("~", " ").split()


@pytest.mark.sampled
def test_a_rebuilt_program_compares_by_name(stethos, files):
    found = rows(stethos, files.old, files.new)
    changes = {name: found[name][1]["change"] for name in ("sixty", "thirty", "ten", "fresh")}
    assert changes == pytest.approx({"sixty": -22.5, "thirty": 26, "ten": -10, "fresh": 6}, abs=7)
    assert not any(found[name][1]["noise"] for name in changes)
    assert set(list(found)[:4]) == set(changes)
    assert found["fresh"][0]["samples"] == found["ten"][1]["samples"] == 0


@pytest.mark.parametrize("how", ["delta", "delta-abs", "ratio", "wdiff:2,3"])
def test_figures_are_perfs(stethos, perf, files, how):
    words = ("diff", "-c", how, "-p", files.old, files.new)
    ours, theirs = stethos(*words).stdout, perf(*words).stdout
    heading = re.compile(r"^# Baseline.*Symbol", re.M)
    assert heading.search(ours)[0].split() == heading.search(theirs)[0].split()
    for symbol in ("sixty", "thirty"):
        assert line_of(ours, symbol) == line_of(theirs, symbol)


@pytest.mark.sampled
def test_noise_is_marked(stethos, files):
    text = stethos("diff", "-s", "sym", files.old, files.old, files.new).stdout
    assert re.search(r"Baseline/0 +Delta Abs/1 +Delta Abs/2 +Symbol", text)
    assert re.search(r"% +\+0\.00%~ +\+[\d.]+%  \[\.\] thirty", text)
    for sides in rows(stethos, files.old, files.again).values():
        before, after = (side["samples"] for side in sides)
        assert sides[1]["noise"] or before + after > 8
    separated = stethos("diff", "-t,", "-q", files.old, files.new).stdout
    assert re.search(r"^[\d.]+,\+[\d.]+%,known_split,\[\.\] thirty,no$", separated, re.M)


def test_the_gate(stethos, files):
    stethos("diff", "--fail-above", 10, files.old, files.again)
    stethos("diff", "--fail-above", 0, files.old, files.old)
    stethos("diff", "--fail-above", 50, files.old, files.new)
    failed = stethos("diff", "--fail-above", "15%", files.old, files.new, status=1)
    assert "thirty" in failed.stdout and "thirty" in failed.stderr and "sixty" not in failed.stderr
    # By counts, a program that got slower as a whole fails, and one that got faster does not.
    by_count = ("diff", "-c", "ratio", "--fail-above", 25)
    assert "in all" in stethos(*by_count, files.old, files.new, status=1).stderr
    stethos(*by_count, files.new, files.old)


def test_keys_filters_and_order(stethos, files):
    both = (files.old, files.new)
    assert re.search(r"100.00% +\+0.00%~ known_split$", stethos("diff", "-s", "comm", *both).stdout)
    assert "fresh" not in rows(stethos, "-b", *both)
    assert list(rows(stethos, "-o", 0, *both))[:3] == ["sixty", "thirty", "ten"]
    assert list(rows(stethos, "-c", "delta", *both))[-1] == "sixty"
    only = rows(stethos, "-S", "sixty", "--percentage", "relative", *both)
    assert [side["percent"] for side in only.pop("sixty")] == [100, 100] and not only
    whole, half = (rows(stethos, *both, *more)["sixty"] for more in ([], ["--time", "50%/2"]))
    assert all(0 < part["samples"] < each["samples"] for part, each in zip(half, whole))


def test_it_takes_the_last_two_recordings_and_their_callers(stethos, build):
    assert "perf.data.old" in stethos("diff", status=1).stderr
    for _ in range(2):
        stethos("record", "-g", build("known_split.c", "-O2"), 30)
    assert all(side["percent"] > 60 for side in rows(stethos, "--children")["work"])


def test_different_events_are_not_compared_silently(stethos, files):
    said = stethos("diff", files.old, files.faults, status=1).stderr
    assert "cpu-clock:u" in said and "page-faults:u" in said and "--any-events" in said
    assert (
        "samples of page-faults" in stethos("diff", "--any-events", files.old, files.faults).stdout
    )


@pytest.mark.parametrize(
    "words, said",
    [
        (["-c", "wdiff:1"], "W1,W2"),
        (["-o", "2"], "0 to 1"),
        (["-s", "overhead"], "cannot be matched"),
        (["--fail-above", "much"], "not a percentage"),
        (["--fail-above", "1", "-S", "nothing"], "passes the filters"),
    ],
)
def test_mistakes_are_named(stethos, files, words, said):
    assert said in stethos("diff", *words, files.old, files.new, status=FAILURE).stderr
