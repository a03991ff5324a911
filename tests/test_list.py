"""list shows what -e accepts."""

import json
import platform
import re
from pathlib import Path

import pytest

from support.machines import INTEL, sysfs
from support.marks import needs_root


def names(result):
    return set(re.findall(r"^  (\S.*?) +\[", result.stdout, re.M))


@needs_root
@pytest.mark.parametrize("word", ["sw", "sched:*", "syscalls:sys_enter_open*"])
def test_it_lists_what_perf_does(stethos, perf, word):
    assert names(stethos("list", word)) == names(perf("list", word)) != set()


@needs_root
def test_everything_is_there_with_its_kind(stethos, perf):
    everything = stethos("list")
    assert names(perf("list", "tracepoint")) <= names(everything)
    assert f"  {'context-switches OR cs':50} [Software event]\n       [Times" in everything.stdout
    assert "\n       [" not in stethos("list", "--no-desc").stdout


def test_a_pattern_is_a_glob_or_a_part_of_a_name(stethos):
    assert {"major-faults", "page-faults OR faults"} <= names(stethos("list", "FAULT"))
    assert names(stethos("list", "m??or-faults")) == {"major-faults", "minor-faults"}
    assert "no event matches 'zzzz'" in stethos("list", "zzzz", status=1).stderr


def test_metric_groups_are_those_of_the_metrics(stethos):
    groups = stethos("list", "--raw-dump", "metricgroups").stdout.split()
    metrics = json.loads(stethos("list", "--json", "metricgroups").stdout)
    assert sorted(groups) == sorted({metric["MetricGroup"] for metric in metrics})
    assert "System" in groups


def test_each_listed_name_is_accepted(stethos):
    listed = stethos("list", "--raw-dump", "hw", "sw", "cache").stdout.split()
    result = stethos("stat", "-x,", "-e", ",".join(listed), "true")
    assert len(result.stderr.splitlines()) == len(listed) >= 15
    for metric in stethos("list", "--raw-dump", "metric").stdout.split():
        assert metric in stethos("stat", "-M", metric, "--metric-only", "true").stderr


@needs_root
def test_a_tracepoints_fields_are_the_kernels(stethos):
    (entry,) = json.loads(stethos("list", "-v", "--json", "sched:sched_switch").stdout)
    text = Path("/sys/kernel/tracing/events/sched/sched_switch/format").read_text()
    fields = re.findall(r"(\w+)(?:\[\w+\])?;\toffset:(\d+);\tsize:(\d+)", text)
    own = [(name, int(at), int(size)) for name, at, size in fields if "common_" not in name]
    assert [(each["Name"], each["Offset"], each["Size"]) for each in entry["Fields"]] == own
    assert re.search(r"next_pid +pid_t", stethos("list", "-v", "sched_switch").stdout)


def test_a_pmus_events_come_with_their_terms_and_units(stethos, tmp_path):
    env = sysfs(tmp_path, INTEL)
    assert json.loads(stethos("list", "--json", "uncore_imc_1/*", env=env).stdout) == [
        {
            "Unit": "uncore_imc_1",
            "EventName": "uncore_imc_1/cas_count_read/",
            "ScaleUnit": "6.103515625e-5MiB",
            "EventType": "Kernel PMU event",
            "Encoding": "uncore_imc_1/event=0x04,umask=0x03/",
        }
    ]
    assert "tma_retiring" in names(stethos("list", "TopdownL1", env=env))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libpfm4's x86 tables")
def test_vendor_events_come_with_descriptions(stethos, tmp_path):
    env = sysfs(tmp_path, INTEL) | {"LIBPFM_FORCE_PMU": "skl"}
    listed = json.loads(stethos("list", "--json", "vendor", env=env).stdout)
    described = {entry["EventName"]: entry["BriefDescription"] for entry in listed}
    assert "L1" in described["mem_load_retired.l1_miss"]
