"""Probes in servers that fork, on kernels with and without a way to stop the swapping of events."""

import pytest

from support import forking


@pytest.mark.parametrize(
    "way, target", [("stat", None), ("record", "-p"), ("latency", "--tree"), ("trace", None)]
)
def test_probes_outlast_siblings(x86_guest, way, target):
    x86_guest.build(*forking.SERVER, name="server")
    stranger = "mkdir other; (cd other; while :; do nice ../server siblings; done) &\n"
    script = forking.script(way, "siblings gated" if target else "siblings", target)
    result = x86_guest(f"{stranger}({script})")
    assert forking.counted(way, result.stdout) == ("", 1000)


@pytest.mark.parametrize("way", ["stat", "syscalls"])
def test_children_forked_while_attaching_count_once(x86_guest, way):
    x86_guest.build(*forking.SERVER, "-DSLOWNESS=50", name="server")
    workers, count = forking.counted(way, x86_guest(forking.script(way, "swarm", "--tree")).stdout)
    assert count == int(workers) > 0
