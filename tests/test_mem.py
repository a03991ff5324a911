"""mem: on page faults, which any machine has; on files from others; and its choice of events."""

import json
import os
import re
import struct

import pytest

from support.counting import attrs
from support.machines import AMD, HYBRID, INTEL, sysfs
from support.marks import needs_root


def rows(stethos, keys, *options):
    """{(cell, ...): (samples, weight)} of the first event."""
    event = json.loads(stethos("mem", *options, "report", "--json", "-s", keys).stdout)["events"][0]
    return {
        tuple(row[key] for key in keys.split(",")): (
            row["self"]["samples"],
            row["self"]["period"],
        )
        for row in event["rows"]
    }


def table(program, keys, *options):
    """The cells of the text report, which perf has too."""
    text = program("mem", "report", "--stdio", "--sort", keys, "-x", "|", *options).stdout
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    count = 2 + len(keys.split(","))  # perf may add an empty column for IPC
    return sorted(tuple(cell.strip() for cell in line.split("|")[:count]) for line in lines)


# ---- Page faults


@pytest.mark.skipif(os.sysconf("SC_PAGE_SIZE") != 4096, reason="the workload counts pages of 4 KB")
@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-static"]], ids=str)
def test_faults_go_to_the_data_that_was_touched(stethos, build, flags):
    stethos("mem", "record", "--faults", build("touches.c", "-O2", *flags, name="touches"))
    found = rows(stethos, "symbol,region,dso_daddr")
    assert found["fill_variables", "table", "touches"] == (300, 300)
    assert found["fill_variables", "greeting", "touches"] == (50, 50)
    counts = {(code, data): count for (code, _, data), (count, _) in found.items()}
    assert counts["fill_mapping", "anon"] == 200
    assert counts["fill_stack", "[stack]"] in range(150, 162)  # a compiler may probe the rest
    assert counts.get(("fill_heap", "anon"), 0) + counts.get(("fill_heap", "[heap]"), 0) == 100
    addresses = {name for (name,) in rows(stethos, "symbol_daddr") if name.startswith("table")}
    assert addresses == {f"table+{page * 4096:#x}" for page in range(300)}


def test_faults_with_a_period_stacks_and_page_sizes(stethos, build):
    program = build("touches.c", "-O2", name="touches")
    stethos("mem", "record", "--faults", "-g", "-c", 10, "--data-page-size", program)
    assert rows(stethos, "region")["table",] == pytest.approx((30, 300), rel=0.1)
    text = stethos("mem", "report", "--data-page-size").stdout
    assert "Data Region" in text and "Data Page Size" in text and " main\n" in text
    assert "do not tell loads from stores" in stethos("mem", "report", "-t", "load").stderr
    assert "--phys-data" in stethos("mem", "report", "-p", status=1).stderr


def test_a_recording_without_addresses_names_the_command_that_makes_one(stethos):
    stethos("record", "true")
    assert "stethos mem record" in stethos("mem", "report", status=1).stderr


# ---- Loads and stores

LOAD, STORE, OTHER = 2, 4, 1


def source(operation, level, snoop=2, lock=0, tlb=0x0A, number=0):
    return operation | level << 5 | snoop << 19 | lock << 24 | tlb << 26 | number << 33


# (address, weight, data source)
ACCESSES = [
    (0x1000, 5, source(LOAD, 0x0A)),
    (0x1008, 5, source(LOAD, 0x0A)),
    (0x2000, 70, source(LOAD, 0x42, snoop=0x10, lock=2)),
    (0x3000, 320, source(LOAD, 0x82, snoop=0x08, tlb=0x14)),
    (0x3000, 0, source(STORE, 0x0C, snoop=1)),
    (0x4000, 600, source(LOAD, 0x02, number=0x0E) | 1 << 37),
    (0, 0, source(OTHER, 1, snoop=1, lock=1, tlb=1)),
]


@pytest.fixture
def generated(tmp_path):
    """perf.data with one event for all operations, as AMD's is."""
    ip, tid, address, weight, data_source = 1, 2, 8, 1 << 14, 1 << 15
    fields = ip | tid | address | weight | data_source
    attr = struct.pack("<IIQQQ", 4, 64, 0x1CD, 1000, fields).ljust(64, b"\0") + bytes(16)
    data = b"".join(struct.pack("<IHHQIIQQQ", 9, 2, 48, 0x400000, 7, 7, *a) for a in ACCESSES)
    sections = (104, len(attr), 104 + len(attr), len(data), 0, 0)
    header = struct.pack("<8s8Q", b"PERFILE2", 104, len(attr), *sections).ljust(104, b"\0")
    (tmp_path / "perf.data").write_bytes(header + attr + data)


def test_accesses_weigh_their_latency(stethos, generated):
    assert rows(stethos, "mem,snoop,tlb", "-t", "load") == {
        ("L1 hit", "None", "L1 hit"): (2, 10),
        ("L3 hit", "HitM", "L1 hit"): (1, 70),
        ("Local RAM hit", "Miss", "L2 miss"): (1, 320),
        ("Remote PMEM hit", "None", "L1 hit"): (1, 600),
    }
    assert rows(stethos, "op,mem", "-t", "store") == {("STORE", "L1 miss"): (1, 1)}
    assert rows(stethos, "dcacheline")["0x0000000000001000",] == (2, 10)
    before = stethos("mem", "-t", "store", "report").stdout
    assert before == stethos("mem", "report", "-t", "store").stdout and "Snoop" not in before


@pytest.mark.parametrize("keys", ["snoop", "locked", "local_weight", "symbol_daddr"])
def test_perf_reads_the_generated_file_alike(stethos, perf, generated, keys):
    assert table(stethos, keys) == table(perf, keys) != []


def test_real_load_latencies_are_perfs(stethos, perf, shared):
    file = ("-i", shared / "corpus/perf-data/mem-load-latency-weight-struct.data")
    keys = "local_weight,symbol_daddr,snoop,tlb,locked"
    assert table(stethos, keys, *file) == table(perf, keys, *file)
    assert table(stethos, "mem", *file) == [
        ("23.88%", "4", "L1 hit"),
        ("29.39%", "4", "L3 hit"),
        ("4.46%", "1", "L2 hit"),
        ("42.26%", "5", "LFB/MAB hit"),
    ]


# ---- Choosing events

STORES = {"events/mem-stores": "event=0xd0,umask=0x82"}
AUXILIARY = {"events/mem-loads-aux": "event=0x03,umask=0x82"}


def with_files(machine, pmu, files):
    return {**machine, pmu: {**machine[pmu], **files}}


@needs_root
@pytest.mark.parametrize(
    "machine, words, first",
    [
        (INTEL, "-t load record", (4, 0x1CD, 30)),
        (INTEL, "record -e ldlat-loads --ldlat 100", (4, 0x1CD, 100)),
        (with_files(INTEL, "cpu", STORES), "record -t store", (4, 0x82D0, 0)),
        (with_files(INTEL, "cpu", AUXILIARY), "record", (4, 0x8203, 0)),
        (HYBRID, "record", (908, 0x1CD, 30)),
        (AMD, "record", (920, 0, 0)),
    ],
    ids="loads ldlat stores auxiliary hybrid ibs".split(),
)
def test_events_are_chosen_from_sysfs(stethos, tmp_path, machine, words, first):
    result = stethos(
        "mem", *words.split(), "-vv", "true", env=sysfs(tmp_path, machine), status=None
    )
    attr = attrs(result)[0]
    assert (attr["type"], attr.get("config", 0), attr.get("config1", 0)) == first
    assert {"ADDR", "DATA_SRC", "WEIGHT_STRUCT"} <= set(re.findall(r"\w+", result.stderr))


@pytest.mark.parametrize("machine", [{}, with_files(INTEL, "cpu", {"caps/max_precise": 0})])
def test_without_the_hardware_faults_are_offered(stethos, tmp_path, machine):
    env = sysfs(tmp_path, machine)
    said = stethos("mem", "-t", "load", "record", "true", env=env, status=1).stderr
    assert "cannot sample loads" in said and "mem record --faults" in said
    assert not (tmp_path / "perf.data").exists()
