"""The stacks that BPF copies for traced system calls, under each kernel."""

import re

from support import WORKLOADS


def test_a_traced_call_has_its_python_frames(guest):
    script = guest.put(WORKLOADS / "mixed.py")
    trace = "stethos trace --call-graph dwarf -e clock_nanosleep -o -"
    calls = guest(f"{trace} /usr/bin/python3 {script} 300").stdout
    naps = re.findall(r"nap \(\S+mixed\.py\)\n +main ", calls)
    assert len(naps) == calls.count("clock_nanosleep(") > 0
