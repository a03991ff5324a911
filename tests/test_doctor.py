"""doctor on this machine. That its fixes work is tested in guest/, where settings may change."""

import json
from pathlib import Path


def findings(program):
    result = program("doctor", "--json", status=None)
    return {finding["topic"]: finding for finding in json.loads(result.stdout)}


def test_each_lack_has_a_fix(unprivileged):
    found = findings(unprivileged)
    text = unprivileged("doctor", status=None).stdout
    assert {"hardware counters", "locked memory", "tracefs", "BPF", "container"} <= set(found)
    assert not found["BPF"]["ok"]
    for finding in found.values():
        assert (finding["fix"] is None) == finding["ok"] and finding["finding"] in text


def test_it_agrees_with_what_can_be_counted(stethos, perf):
    has_counters = "<not supported>" not in perf("stat", "-e", "cycles", "true").stderr
    found = findings(stethos)
    assert found["hardware counters"]["ok"] == has_counters
    paranoid = Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
    assert f"perf_event_paranoid is {paranoid}" in found["own programs"]["finding"]
