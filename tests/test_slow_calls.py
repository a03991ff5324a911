"""Why a call was slow: latency's splits, fields and flame graphs, and its markers and Go calls."""

import json
import re
import shutil

import pytest

from support import WORKLOADS
from support.probing import hits, need_uprobes, probes_on

pytestmark = [pytest.mark.sampled]

MS = 1_000_000
STATES = ("running_ns", "runnable_ns", "sleeping_ns", "unknown_ns")
MARKERS = r"""
    #include <unistd.h>
    #define MARK(name, operands, ...) __asm__ volatile( \
        "1: nop\n.pushsection .note.stapsdt,\"\",\"note\"\n.balign 4\n" \
        ".4byte 8, 3f-2f, 3\n.asciz \"stapsdt\"\n" \
        "2: .8byte 1b, 0, 0\n.asciz \"db\", \"" #name "\", \"" operands "\"\n" \
        "3: .balign 4\n.popsection" : : __VA_ARGS__ : "memory")
    char quick[] = "select 1", slow[] = "select\n\"sleep\"";
    int main(void) {
        for (int i = 0; i < 4; i++) {
            char *volatile text = i == 2 ? slow : quick;
            text[0] = 's'; // a probe reads only pages that are in memory
            MARK(query__start, "8@%0 -4@%1 8@%2", "r"(text), "r"(-i), "m"(text));
            usleep(i == 2 ? 200000 : 0);
            MARK(query__done, "-4@%0", "r"(i));
        }
    }
"""


@pytest.fixture
def own(stethos, tmp_path):
    """Makes a copy of a program that no other test probes."""
    need_uprobes(stethos)
    yield lambda program: shutil.copy(program, tmp_path / "app")
    assert probes_on(tmp_path / "app") == []


@pytest.fixture
def program(own, build):
    return own(build("known_causes.c", "-O1", "-g", "-pthread"))


def timed(stethos, *words):
    return json.loads(stethos("latency", "--json", *words).stdout)


def total(split):
    return sum(split[state] for state in STATES)


def longest(split, state):
    return next(place for place in split["places"] if place["state"] == state)


def titles(path):
    return re.findall(r"<title>(.*?)</title>", path.read_text())


def test_each_slow_call_has_its_cause(stethos, program):
    words = ["-x", program, "handle kind:auto", "--by", "retval", "--slowest", 43, "--json"]
    result = stethos("latency", *words, "--", program, "calls")
    slowest = json.loads(result.stdout)["slowest"]
    assert [total(call["split"]) for call in slowest] == [call["duration_ns"] for call in slowest]
    calls = {call["start_fields"]["kind"]: call for call in slowest}
    assert {kind: int(call["by"]["retval"]) for kind, call in calls.items()} == {
        kind: len(kind) for kind in ("quick", "doze", "ask", "crunch")
    }

    sleep = longest(calls["doze"]["split"], "sleeping")
    assert sleep["stack"][1:] == ["doze", "handle", "calls", "main"]
    assert sleep["time_ns"] >= 199 * MS and sleep["waker"]["kind"] == "timer"

    sleep = longest(calls["ask"]["split"], "sleeping")
    assert sleep["stack"][1:3] == ["ask", "handle"]
    assert (sleep["waker"]["comm"], sleep["waker"]["stack"][1:]) == ("answerer", ["answer"])

    split = calls["crunch"]["split"]
    assert split["running_ns"] >= 115 * MS and longest(split, "running")["stack"][0] == "crunch"
    run_delay = int(re.search(r"run_delay (\S+)", result.stderr)[1])
    if run_delay > 0:  # the scheduler's own figure, which a kernel may lack
        assert split["runnable_ns"] == pytest.approx(run_delay, rel=0.1, abs=20 * MS)


def test_the_flame_graph_has_only_the_insides_of_slow_calls(stethos, program, tmp_path):
    words = ["-x", program, "handle", "--above", "110ms", "--flame", "slow.svg"]
    result = timed(stethos, *words, "--", program, "calls")
    slow, fast = result["slow"], result["fast"]
    assert slow["count"] >= 3 and slow["count"] + fast["count"] == 43
    assert (total(slow["split"]), total(fast["split"])) == (slow["total_ns"], fast["total_ns"])
    assert longest(fast["split"], "running")["stack"][:2] == ["crunch", "handle"]
    shares = {}
    for title in titles(tmp_path / "slow.svg"):
        if box := re.match(r"(.*) \(.*?([\d.]+)%", title):
            shares[box[1]] = shares.get(box[1], 0) + float(box[2])
    assert min(shares["main"], shares["handle"]) > 95
    assert {"doze", "ask", "crunch", "[woken by answerer]"} <= set(shares)
    assert not {"rival", "answer"} & set(shares)


def test_slow_calls_are_compared_with_fast_ones(stethos, program, tmp_path):
    words = ["-x", program, "handle", "--above", "110ms", "--flame", "slow.svg", "--diff"]
    text = stethos("latency", *words, "--slowest", 3, "--", program, "calls").stdout
    assert re.search(r"Above 110.00 ms: \d+ of 43", text) and "Up to 110.00 ms" in text
    assert re.search(r"in \w+ < doze < handle.*\n +woken by a timer", text)
    assert re.search(r"woken by answerer \d+ in \w+ < answer\n", text)
    (doze,) = [title for title in titles(tmp_path / "slow.svg") if title.startswith("doze ")]
    share, change = re.search(r"([\d.]+)%;.*; \+([\d.]+)%", doze).groups()
    assert share == change  # no fast call dozes


def test_nested_calls_count_once(stethos, own, build):
    program = own(build("known_latencies.c", "-O0", "-g"))
    result = timed(stethos, "-x", program, "descend", "--above", "1ns", program, "recursion")
    assert result["slow"]["count"] == 64
    assert total(result["slow"]["split"]) == result["groups"][0]["max_ns"]
    sleeps = [place for place in result["slow"]["split"]["places"] if place["state"] == "sleeping"]
    assert sum(place["time_ns"] for place in sleeps) == result["slow"]["split"]["sleeping_ns"]


def test_a_recording_is_split_if_it_has_waits(stethos, program, tmp_path):
    events = ["-e", f"uprobe:{program}:handle,uretprobe:{program}:handle"]
    stethos("record", "-N", "--off-cpu", *events, "--", program, "calls")
    words = ["-i", "perf.data", "handle", "--above", "110ms"]
    result = timed(stethos, *words)
    assert result["slow"]["split"]["sleeping_ns"] >= 199 * MS
    assert len(stethos("latency", *words, "--raw").stdout.splitlines()) == result["slow"]["count"]
    nothing = stethos("latency", *words[:3], "--above", "1000s", "--flame", "none.svg")
    assert "Lower --above" in nothing.stderr and not (tmp_path / "none.svg").exists()

    stethos("record", "-N", "-g", *events, "--", program, "calls")
    assert timed(stethos, *words)["slow"]["split"] is None
    assert "not split into running and waiting" in stethos("latency", *words).stdout
    assert "record --off-cpu" in stethos("latency", *words, "--flame", "f.svg", status=1).stderr


def test_a_markers_arguments_are_read_by_name(stethos, own, build):
    program = own(build(MARKERS, "-O1"))
    event = f"usdt:{program}:query__start arg1:string arg2:x again=arg3:string sign=arg2"
    stethos("record", "-N", "-e", event, program)
    _, fields = hits(stethos("script").stdout)[1]
    assert fields.pop("arg3") > 0
    assert fields == dict(arg1="select 1", arg2=0xFFFFFFFF, again="select 1", sign=-1)

    between = ["-x", program, "--from", "%query__start", "--to", "%query__done"]
    result = timed(stethos, *between, "--by", "arg1:string", "--slowest", 1, program)
    counts = {group["by"]["arg1:string"]: group["count"] for group in result["groups"]}
    assert counts == {"select 1": 3, 'select\n"sleep"': 1}
    assert result["slowest"][0]["start_fields"]["arg2"] == "-2"

    between[3] += " arg1:string"
    text = stethos("latency", *between, "--slowest", 1, "--no-split", program).stdout
    assert r'start: arg1="select\n\"sleep\"" arg2=-2' in text and "end: arg1=2" in text
    assert "sleeping" not in text

    for probe, message in [
        ("%query__start arg0:string", "It has arg1, arg2, arg3."),
        ("%query__start arg1->next", "does not say what arg1 points at"),
        ("%query__start arg1:text", "'text' is not a type"),
        ("query__start", "is written %query__start"),
    ]:
        assert message in stethos("probe", "-x", program, "-D", probe, status=1).stderr


@pytest.mark.parametrize(
    "go, flags",
    [("go", []), pytest.param("go1.26", ["-ldflags=-s -w"], marks=pytest.mark.thorough)],
)
def test_go_calls_are_timed_across_threads_and_stacks(stethos, own, run, tmp_path, go, flags):
    if not shutil.which(go):
        pytest.skip(f"{go} is not installed")
    run(go, "build", "-o", "built", *flags, WORKLOADS / "moving_calls.go", timeout=300)
    program = own(tmp_path / "built")
    handle = "main.(*server).handle"
    result = stethos(
        "latency", "--json", "-x", program, f"{handle},main.descend,main.risky", program
    )
    found = json.loads(result.stdout)
    groups = {group["by"]["function"]: group for group in found["groups"]}
    counts = {name: group["count"] for name, group in groups.items()}
    assert counts == {handle: 30, "main.descend": 600, "main.risky": 29}
    assert (found["without_end"], found["without_start"]) == (1, 0)  # the one that panics
    inside = int(re.search(r"^\d+$", result.stderr, re.M)[0])
    assert groups[handle]["total_ns"] >= inside

    found = timed(stethos, "-x", program, handle, "--by", "retval", "--slowest", 1, program)
    groups = {group["by"]["retval"]: group for group in found["groups"]}
    assert (groups["0"]["count"], groups["1"]["count"]) == (20, 10)
    assert groups["1"]["min_ns"] >= 30 * MS and found["slowest"][0]["split"] is None
    assert found["slowest"][0]["stack"][0]["symbol"] == handle
    for flag, message in [("--return-probes", "would crash"), ("--flame=f.svg", "goroutine")]:
        assert message in stethos("latency", "-x", program, handle, flag, program, status=1).stderr


@pytest.mark.parametrize(
    "words, message",
    [
        ("--above 10", "with its unit"),
        ("--above 0ms", "with its unit"),
        ("--above 1ms --diff", "--diff needs"),
        ("--no-split", "--no-split needs"),
        ("--no-split --above 1ms --flame f.svg", "excludes --flame"),
        ("--flame f.svg --heatmap f.svg", "different files"),
        ("--flame -", "different files"),
    ],
)
def test_mistakes_are_explained(stethos, words, message):
    result = stethos("latency", "--syscall", "read", *words.split(), "true", status=129)
    assert message in result.stderr
