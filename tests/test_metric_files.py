"""A vendor's metrics, from JSON in perf's format."""

import json
import re

import pytest

from support.machines import AMD, INTEL, sysfs
from support.running import FAILURE

# Made-up counts: a metric with an event's name stands in for that event.
COUNTS = {"cycles": 1000, "starved": 900, "starved.all": 100, "ops": 3000, "retired": 2400}
TREE = [
    ("slots", "6 * cycles", ""),
    ("frontend", "d_ratio(starved, slots)", "PipelineL1"),
    ("wrong", "max(0, (ops - retired) / slots)", "PipelineL1"),
    ("retiring", "retired / slots if #num_cpus > 0 else no_such_event", "PipelineL1;Other"),
    ("backend", "1 - (frontend + wrong + retiring)", "PipelineL1"),
    ("latency", "6 * starved.all / slots", "PipelineL2;frontend_group"),
    ("bandwidth", "frontend - latency", "PipelineL2"),
]


def write(directory, metrics, events=(), scale="100%"):
    listed = [
        {"MetricName": name, "MetricExpr": str(formula), "MetricGroup": groups, "ScaleUnit": scale}
        for name, formula, groups in metrics
    ]
    (directory / "metrics.json").write_text(json.dumps(listed))
    (directory / "events.json").write_text(json.dumps(list(events)))


def figures(stethos, *words):
    printed = stethos("stat", "--metrics-dir", ".", *words, "true").stderr
    return {name: float(value) for value, name in re.findall(r"# +(-?[\d.]+)\W+(\w+)", printed)}


def test_topdown_to_the_second_level(stethos, tmp_path):
    write(tmp_path, TREE + [(name, count, "") for name, count in COUNTS.items()])
    first = {"frontend": 15, "wrong": 10, "retiring": 40, "backend": 35}
    assert figures(stethos, "-M", "pipelinel1") == first
    both = figures(stethos, "-e", "duration_time", "--topdown", "--td-level", 2)
    assert both == first | {"latency": 10, "bandwidth": 5}


def test_formulas_get_a_clock_in_nanoseconds(stethos, tmp_path):
    clock = r"software@{0}\-clock\,name\={0}\-clock@".format
    write(
        tmp_path,
        [("ms", f"({clock('cpu')} if #target_cpu else {clock('task')}) / 1e6", "")],
        scale="",
    )
    printed = stethos("stat", "--metrics-dir", ".", "-M", "ms", "true").stderr
    shown, derived = re.search(r"([\d.]+) msec task-clock\S* +# +([\d.]+)", printed).groups()
    assert shown == derived != "0.00"


@pytest.mark.parametrize(
    "formula, value",
    [
        ("2 + 3 * 4 - 6 / 4", 12.5),
        ("10 - 3 - 2", 5),
        ("-2 * -(1 + .5e1) % 5", 2),
        ("1 if 2 < 1 else 2 if 1 > 0 & 0 | 1 else 3", 2),
        ("min(3, 2) + d_ratio(1, 0) + (1 ^ 1)", 2),
        ("has_event(page\\-faults) + 2 * has_event(no_such_event)", 1),
        ("7 if page\\-faults > 0 else 8", 7),
        ("(page\\-faults + page\\-faults) / page\\-faults * (duration_time < 100)", 2),
    ],
)
def test_arithmetic(stethos, tmp_path, formula, value):
    write(tmp_path, [("answer", formula, "")], scale="")
    assert figures(stethos, "-M", "answer") == {"answer": value}


@pytest.mark.parametrize(
    "machine, name, config",
    [
        (AMD, "cpu@a.b\\,cmask\\=0x6@", 0x1060001A0),
        (AMD, "A.B:k", 0x1000001A0),
        (INTEL, "C.D", 0x1840E0E),
    ],
)
def test_a_listed_event_is_encoded(stethos, tmp_path, machine, name, config):
    events = [
        {"EventName": "a.b", "EventCode": "0x1a0", "UMask": "0x01"},
        {"EventName": "C.D", "EventCode": "0x0E", "UMask": "0xe", "CounterMask": "1"}
        | {"Invert": "1", "EdgeDetect": "1"},
    ]
    write(tmp_path, [("m", name, "")], events)
    words = ["stat", "-vv", "--metrics-dir", ".", "-M", "m", "true"]
    said = stethos(*words, env=sysfs(tmp_path / "sys", machine), status=None).stderr
    assert re.search(rf"config +{config:#x}\b", said)


@pytest.mark.parametrize(
    "formula, cause",
    [
        ("m + 1", "refers to itself"),
        ("(1 + 2", "')' is missing"),
        ("1 2", "'2' is not understood"),
        ("#nonsense", "#nonsense is not known"),
        ("no_such_event", "no_such_event"),
        ("(" * 500, "nested more than"),
    ],
)
def test_a_bad_formula(stethos, tmp_path, formula, cause):
    write(tmp_path, [("m", formula, "")])
    said = stethos("stat", "--metrics-dir", ".", "-M", "m", "true", status=FAILURE).stderr
    assert "the metric m" in said and cause in said


def test_bad_directories(stethos, tmp_path):
    def refusal(*words):
        return stethos("stat", *words, "true", status=FAILURE).stderr

    assert "--metrics-dir" in refusal("--topdown", "--td-level", 2)
    assert "has no metrics" in refusal("--metrics-dir", ".", "-M", "m")
    (tmp_path / "bad.json").write_text("[\n{,}]")
    assert "bad.json: line 2 is not JSON" in refusal("--metrics-dir", ".", "-M", "m")
    (tmp_path / "bad.json").write_bytes(b'\xef\xbb\xbf[{"MetricName":"m",\r\n"MetricExpr":"3"}]')
    assert figures(stethos, "-M", "m") == {"m": 3}


@pytest.mark.parametrize("core, value", [(0x410FD493, 7), (0x411FD490, 7), (0x410FD491, 5)])
def test_what_the_architecture_defines(stethos, tmp_path, core, value):
    """Arm's CPUs take events and metrics from two levels up, and tell revisions apart."""
    own = tmp_path / "arm64/arm/core"
    own.mkdir(parents=True)
    event = {"EventName": "OP_SPEC", "EventCode": "0x3B"}
    write(own.parents[1], [("a", "1 / 0", "TopdownL1"), ("b", "OP_SPEC", "")], [event], "2%")
    entries = [{"ArchStdEvent": name} for name in ("a", "b", "OP_SPEC")]
    entries[0]["MetricExpr"] = "7 if strcmp_cpuid_str(0x410fd493) else #slots"
    (own / "all.json").write_text(json.dumps(entries))
    pmu = {"type": 908, "cpus": "0-1", "format/event": "config:0-15", "caps/slots": "0x00000005"}
    identity = {"cpu0/regs/identification/midr_el1": f"{core:#018x}"}
    env = sysfs(tmp_path / "sys", {"armv8_pmuv3_0": pmu}, identity)

    def said(*words, status=0):
        return stethos("stat", "--metrics-dir", own, *words, "true", env=env, status=status).stderr

    assert "beside mapfile.csv" in said("--topdown", status=FAILURE)
    (own.parents[1] / "mapfile.csv").touch()
    assert re.search(rf"# +{2 * value}\.0+ % +a\b", said("-M", "TopdownL1"))
    assert re.search(r"config +0x3b\b", said("-vv", "-M", "b", status=None))


@pytest.mark.parametrize("formula, config", [("reads", 0x70105), ("reads@thresh\\=2@", 0x2070105)])
def test_an_event_of_a_memory_controller(stethos, tmp_path, formula, config):
    event = {"EventName": "reads", "EventCode": "0x05", "RdWrMask": "0x1", "Unit": "UMCPMC"}
    write(tmp_path, [("m", formula, "")], [event | {"Filter": "bank=7"}])
    bits = {"event": "0-7", "rdwrmask": "8-9", "bank": "16-19", "thresh": "24-31"}
    pmu = {"type": 930} | {f"format/{term}": f"config:{place}" for term, place in bits.items()}
    env = sysfs(tmp_path / "sys", {"amd_umc_0": pmu})
    said = stethos("stat", "-vv", "--metrics-dir", ".", "-M", "m", "true", env=env, status=None)
    assert re.search(rf"config +{config:#x}\b", said.stderr)


def test_the_shares_follow_slots_in_a_group_that_may_be_broken_up(stethos, tmp_path):
    write(
        tmp_path, [("m", "instructions + topdown\\-retiring + cycles + topdown\\-fe\\-bound", "")]
    )
    words = ["stat", "-x,", "--metrics-dir", ".", "-M", "m", "true"]
    printed = stethos(*words, env=sysfs(tmp_path / "sys", INTEL)).stderr
    names = re.findall(r",(slots|topdown-[\w-]+|instructions|cycles)[:,]", printed)
    assert names == ["slots", "topdown-retiring", "topdown-fe-bound", "instructions", "cycles"]
