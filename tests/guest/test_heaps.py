"""The samplers of heaps under other kernels' verifiers and probes, and on Arm."""

import pytest

from support.heaps import own_counts


@pytest.mark.parametrize("how", ["preloaded", "probed"])
def test_exact_bytes_are_the_programs_own_count(guest, how):
    flags, option = ([], "") if how == "preloaded" else (["-static", "-DSTATIC"], "--probes")
    program = guest.build("known_heap.c", "-O2", "-pthread", "-fno-builtin", "-w", *flags)
    script = f"stethos heap -N --exact {option} {program} family mappings deep && stethos collapse"
    output = guest(script).stdout
    truth = own_counts(output)
    assert len(truth) == 3
    for name, (_, _, held) in truth.items():
        [stack] = [line for line in output.splitlines() if line.endswith(f";{name} {held}")]
        assert ";main;act;" in stack and "[truncated]" not in stack
