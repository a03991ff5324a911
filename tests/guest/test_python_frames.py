"""CPython's frames under other kernels' verifiers, and on Arm."""

import pytest

from support import WORKLOADS
from support.profiles import folded

pytestmark = pytest.mark.sampled


def test_python_frames_are_read_at_the_sample(guest):
    script = guest.put(WORKLOADS / "bare_python.py")
    record = f"stethos record -N -g -e cpu-clock -F 100 /usr/bin/python3 -S {script}"
    stacks = folded(guest(f"{record} && stethos collapse").stdout)
    ways = {
        stack[stack.index("<module> (bare_python.py)") + 1 : stack.index("burn")]
        for stack in stacks
        if "burn" in stack and "[truncated]" not in stack
    }
    assert ways - {("child",)} == {("callback",), ("descend",) * 1000}
    # The emulated Cortex-A57 hides the outer pages of a child's stack until it touches them.
    assert ("child",) in ways or guest.arch == "aarch64"
