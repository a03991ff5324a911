"""stethos heap through probes, on running processes and static programs."""

import signal

import pytest

from support.heaps import Puppet, assert_counts_match, by_leaf, known_heap, own_counts
from support.marks import needs_root
from support.running import wait_for

pytestmark = [needs_root]


def attach(stethos, puppet, *options):
    """The file gets its name once the probes are in place."""
    recorder = stethos.start("heap", *options, puppet.process.pid)
    wait_for(lambda: (stethos.directory / "perf.data").exists() or recorder.poll() is not None)
    return recorder


@pytest.mark.parametrize("flags", [[], ["-Wl,--no-as-needed", "-l:libjemalloc.so.2"]])
def test_a_running_process_is_counted_from_then_on(stethos, run, build, flags):
    puppet = Puppet(run, known_heap(build, *flags))
    puppet.act("cache")
    recorder = attach(stethos, puppet, "--exact", "-p")
    puppet.act("family", "mappings", "deep", "late_leaker", "report")
    recorder.send_signal(signal.SIGINT)
    assert "before it had its probes is unknown" in recorder.finish().stderr
    assert_counts_match(stethos, puppet.output.replace("cache", "not now"))
    assert not by_leaf(stethos, "heap-live")["cache"]
    puppet.act("leak")


def test_a_static_command(stethos, build):
    words = [known_heap(build, "-static", "-DSTATIC"), "family", "mappings", "late_leaker"]
    assert_counts_match(stethos, stethos("heap", "--probes", "--exact", *words).stdout)


@pytest.mark.sampled
def test_a_tree_is_sampled_in_the_kernel(stethos, run, build):
    puppet = Puppet(run, "sh", "-c", '"$0"; true', known_heap(build))
    puppet.act("report")
    recorder = attach(stethos, puppet, "--tree")
    for act in 5 * ["leak", "late_leaker"] + ["threads"]:
        puppet.act(act)
    truth = own_counts(puppet.finish().stdout)
    assert "0% lost" in recorder.finish().stderr
    live = by_leaf(stethos, "heap-live")
    for name in ("late_leaker", "leaker"):
        assert live[name] == pytest.approx(truth[name][2], rel=0.12)
    assert by_leaf(stethos, "heap-count")["worker"] == pytest.approx(60_000, rel=0.2)


def test_lost_records_make_no_leaks(stethos, run, build):
    puppet = Puppet(run, known_heap(build))
    puppet.act("report")
    recorder = attach(stethos, puppet, "--exact", "-p")
    puppet.act("late_leaker")
    recorder.send_signal(signal.SIGSTOP)
    puppet.act("summit", "summit", "summit", "loop=30000")
    recorder.send_signal(signal.SIGCONT)
    puppet.finish()
    assert "the totals are too low" in recorder.finish().stderr
    live = by_leaf(stethos, "heap-live")
    assert (live["late_leaker"], live["summit"], live["bare_loop"]) == (3_000_000, 0, 0)


def test_what_cannot_be_probed_is_refused(stethos, unprivileged, run, build):
    stripped = known_heap(build, "-static", "-DSTATIC", "-s")
    assert "not stripped" in stethos("heap", "--probes", stripped, status=1).stderr
    puppet = Puppet(run, stripped)
    puppet.act("report")
    assert "no symbol" in stethos("heap", "-p", puppet.process.pid, status=1).stderr
    assert not (run.directory / "perf.data").exists()
    assert "sudo" in unprivileged("heap", "-p", puppet.process.pid, status=1).stderr
