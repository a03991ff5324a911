"""Deep stacks and waiting on real kernels, whose BPF verifiers and schedulers differ."""

import pytest

from support.profiles import share
from support.stacks import ENTRY_POINTS, PHASES, callers, having, truth_of, whole_share

pytestmark = pytest.mark.sampled


def test_deep_stacks_are_whole(guest):
    spin = guest.build("spin.c", "-O2", "-fomit-frame-pointer")
    guest(f"stethos record -g -F 100 sh -c '{spin} threads 200 500 1000; {spin} signal 200'")
    deep, handled = sorted(callers(guest.stacks(), "c"), key=len, reverse=True)
    assert deep[0] in ENTRY_POINTS and deep.count("recurse") == 500
    assert handled[0] == "_start" and "interrupted" in handled


def test_a_tracepoint_has_deep_stacks(guest):
    spin = guest.build("spin.c", "-O2", "-fomit-frame-pointer")
    # The emulated Cortex-A57 faults on a page that a child has not touched, and BPF cannot wait.
    how = "recursion" if guest.arch == "aarch64" else "fork"
    guest(f"stethos record -g -e raw_syscalls:sys_enter {spin} {how} 0 500 1000")
    [way] = callers(guest.stacks(), "c")
    assert way[0] == "_start" and way.count("recurse") == 500


def test_probes_have_deep_stacks(x86_guest):
    spin = x86_guest.build("spin.c", "-O2", "-fomit-frame-pointer")
    x86_guest(
        f"""perf probe -q -x {spin} c; perf probe -q __x64_sys_clock_gettime
        trap "perf probe -q -d '*:*'" EXIT
        stethos record -g -e 'probe_spin:*,probe:*' taskset 1 {spin} recursion 0 500 1000"""
    )
    for event in ("probe_spin:c", "probe:__x64_sys_clock_gettime"):
        [way] = callers(x86_guest.stacks(f"-e {event}"), "c")
        assert way[0] == "_start" and way.count("recurse") == 500


def test_a_thread_s_time_adds_up(guest):
    waits = guest.build("known_waits.c", "-O2")
    result = guest(f"stethos record --wall -F 100 {waits} 3 300")
    truth = truth_of(result)
    stacks = guest.stacks(f"--tid={truth['tid']}")
    assert stacks.total() == pytest.approx(truth["lifetime"], rel=0.1)
    assert all(whole_share(having(stacks, phase)) == 100 for phase in PHASES)
    assert having(stacks, "sleeps", "[sleeping]") and having(stacks, "sleeps", "[waiting for CPU]")


def test_the_whole_system_waits_where_it_stopped(guest):
    waits = guest.build("known_waits.c", "-O2")
    guest(
        f"""{waits} 1 1000 & sleep 0.5; kill -STOP $!
        stethos record -a --off-cpu -- sleep 0.3"""
    )
    stacks = guest.stacks()
    assert whole_share(having(stacks, "known_waits")) == 100
    assert share(having(stacks, "kthreadd"), "[sleeping]") > 99
    assert not having(stacks, "swapper") and share(stacks, "[waiting, stack unknown]") < 10


def test_a_user_who_may_sample_the_kernel_gets_the_stacks_of_waits(x86_guest):
    waits = x86_guest.build("known_waits.c", "-O2")
    x86_guest("echo 1 >/proc/sys/kernel/perf_event_paranoid")
    said = x86_guest(f"stethos record --off-cpu {waits} 2", unprivileged=True).stderr
    assert "wake-ups were not traced" in said
    assert whole_share(having(x86_guest.stacks(unprivileged=True), "waits_for_pipe")) == 100


def test_a_handler_on_its_own_stack(x86_guest):
    switches = x86_guest.build("switches.c", "-O2")
    x86_guest(f"stethos record -g -F 100 {switches} heap-handler 2000")
    assert whole_share(having(x86_guest.stacks(), "handler", "c")) > 40


def test_code_without_tables_or_frame_pointers(arm_guest):
    flags = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer"]
    spin = arm_guest.build("spin.c", "-O2", *flags)
    arm_guest(f"stethos record -g -F 100 {spin} recursion 300 5 5000")
    [way] = callers(arm_guest.stacks(), "c")
    assert way[0] == "_start" and way[-8:] == ("main", *["recurse"] * 5, "a", "b")
