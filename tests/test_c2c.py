"""c2c beside perf's, on the corpus and on made-up accesses."""

import json
import os
import random
import re
import struct

import pytest

from support.counting import attrs
from support.machines import AMD, INTEL, sysfs
from support.made import ADDR, DATA_SRC, WEIGHT, MadeFile, feature_string
from support.marks import needs_root
from support.running import FAILURE

LOAD, STORE = 2, 4
HIT, MISS, L1, LFB, L2, L3, RAM, FAR_RAM, FAR_CACHE = (
    1 << bit for bit in (1, 2, 3, 4, 5, 6, 7, 8, 10)
)
NO_SNOOP, SHARED, MODIFIED, PEER = 2, 4, 16, 2 << 19


def source(operation, level, snoop=NO_SNOOP, locked=False):
    return operation | level << 5 | snoop << 19 | locked << 25


KINDS = [
    *[source(LOAD, HIT | L3, MODIFIED)] * 2,
    source(LOAD, HIT | FAR_CACHE, MODIFIED),
    source(LOAD, HIT | FAR_CACHE, SHARED),
    source(LOAD, HIT | FAR_CACHE, PEER),
    source(LOAD, HIT | L2, PEER),
    source(LOAD, HIT | L1),
    source(LOAD, HIT | LFB, locked=True),
    source(LOAD, HIT | RAM, SHARED),
    source(LOAD, HIT | FAR_RAM),
    source(LOAD, MISS | L3),
    source(STORE, HIT | L1),
    source(STORE, MISS | L1),
    source(STORE, 1),
    source(1, 1),
]


def machine_with(program, pids=(1,)):
    made = MadeFile(ADDR | WEIGHT | DATA_SRC, kind=4, config=0x1CD)
    made.features[7] = struct.pack("<II", 4, 4)
    nodes = (struct.pack("<IQQ", n, 9, 9) + feature_string(f"{2 * n}-{2 * n + 1}") for n in (0, 1))
    made.features[14] = struct.pack("<I", 2) + b"".join(nodes)
    for pid in pids:
        made.run(program, 0x401000, 0x1000, 0x1000, pid)
        made.map("//anon", 0x700000, 0x10000, pid=pid, protection=3)
    return made


@pytest.fixture
def accesses(build, tmp_path):
    made, chance = machine_with(build("known_split.c", "-O2")), random.Random(1)
    for _ in range(2000):
        made.sample(
            chance.choice([0x401210, 0x401250]),
            tid=chance.choice([1, 2]),
            cpu=chance.randrange(4),
            address=chance.choice([0x700000] * 4 + [0x700008] * 3 + [0x700048, 0x700140, 0x700140]),
            weight=chance.randrange(30, 300),
            source=chance.choice(KINDS),
        )
    made.write(tmp_path / "perf.data")


def totals_and_lines(text):
    """Where there were no misses, perf gives their shares as NaN."""
    head = text.replace(" -nan%", "  0.0%").split("Pareto")[0]
    return [line for line in head.splitlines() if re.match(r"  \S.* : +[\d.%]+$|^ +\d+ +0x", line)]


def users(text):
    rows = re.findall(r"^ +([\d.]+% .*?)  \[\.\] (\w+)", text.split("Pareto")[1], re.M)
    return sorted((figures.split(), name) for figures, name in rows)


@pytest.mark.parametrize(
    "flags", ["", "-d lcl", "-d rmt", "-d peer", "--double-cl", "-c pid,iaddr", "--show-all"]
)
def test_made_up_accesses_give_perfs_figures(stethos, newer_perf, accesses, flags):
    ours = stethos("c2c", "report", *flags.split()).stdout
    theirs = newer_perf("c2c", "report", "--stdio", *flags.split()).stdout
    assert totals_and_lines(ours) == totals_and_lines(theirs) and len(totals_and_lines(ours)) > 48
    assert users(ours) == users(theirs) and len(users(ours)) == 8


@pytest.mark.parametrize("flags", [[], ["--show-all"], ["--stats"]])
def test_the_corpus(stethos, newer_perf, shared, flags):
    words = ["c2c", "report", "--stdio", *flags, "-f", "-i"]
    words.append(shared / "corpus/perf-data/mem-load-latency-weight-struct.data")
    ours, theirs = (totals_and_lines(program(*words).stdout) for program in (stethos, newer_perf))
    assert ours[:48] == theirs[:48] and ours[0].endswith(" 14")
    # The lines all tie, so their order is chance.
    assert {tuple(row.split()[1:]) for row in ours} == {tuple(row.split()[1:]) for row in theirs}


def test_json_and_one_address_in_two_processes(stethos, build, tmp_path):
    made = machine_with(build("known_split.c", "-O2"), pids=(1, 5))
    for pid, count in (1, 3), (5, 1):
        for _ in range(count):
            made.sample(0x401210, pid, address=0x700010, weight=80, source=KINDS[0])
    made.write(tmp_path / "perf.data")
    result = json.loads(stethos("c2c", "report", "--json", "-c", "pid").stdout)
    assert result["totals"]["local_hitm"] == 4
    assert [(line["address"], line["share"]) for line in result["lines"]] == [
        ("0x700000", 75),
        ("0x700000", 25),
    ]
    (user,) = result["lines"][1]["accesses"]
    assert (user["pid"], user["offset"], user["local_cycles"]) == (5, "0x10", 80)


def test_a_recording_without_accesses_is_refused(stethos):
    stethos("record", "true")
    assert "stethos c2c record" in stethos("c2c", "report", status=FAILURE).stderr
    assert "not tot, lcl" in stethos("c2c", "report", "-d", "x", status=FAILURE).stderr


# ---- record

STORING = {"cpu": INTEL["cpu"] | {"events/mem-stores": "event=0xd0,umask=0x82"}}


@needs_root
@pytest.mark.parametrize(
    "machine, words, expected",
    [
        (STORING, "true", {"type": 4, "config": 0x1CD, "config1": 30}),
        (STORING, "-u -l 50 -- -c 7 true", {"config1": 50, "exclude_kernel": 1}),
        (STORING, "-k -e ldlat-stores true", {"config": 0x82D0, "exclude_user": 1}),
        (STORING, f"-p {os.getpid()} -- true", {"config": 0x1CD}),
        (AMD, "true", {"type": 920, "config": 0}),
    ],
    ids="usual user stores pid ibs".split(),
)
def test_the_events_that_are_recorded(stethos, tmp_path, machine, words, expected):
    env = sysfs(tmp_path, machine)
    result = stethos("c2c", "record", "-vv", "--dry-run", *words.split(), env=env, status=None)
    assert expected.items() <= attrs(result)[0].items()
    fields = {"ADDR", "CPU", "DATA_SRC", "PHYS_ADDR", "WEIGHT_STRUCT"}
    assert fields <= set(re.findall(r"\w+", result.stderr))


def test_the_dashes_among_a_commands_own_words_stay(stethos, tmp_path):
    # A software event stands in for the hardware's, so that the command runs.
    machine = {"cpu": {"type": "1", "format/event": "config:0-7", "format/ldlat": "config1:0-15"}}
    machine["cpu"] |= {"events/mem-loads": "event=0", "events/mem-stores": "event=0"}
    result = stethos("c2c", "record", "echo", "a", "--", "-b", env=sysfs(tmp_path, machine))
    assert result.stdout == "a -- -b\n"


def test_without_the_hardware_nothing_is_recorded(stethos, tmp_path):
    result = stethos("c2c", "record", "echo", "ran", env=sysfs(tmp_path, {}), status=1)
    assert "PEBS" in result.stderr and not result.stdout and not (tmp_path / "perf.data").exists()
