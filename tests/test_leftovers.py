"""However a run ends, nothing hangs and no probe, BPF program or child is left behind."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from support.probing import need_uprobes, probes_on
from support.running import session_of, wait_for

TICKER = """
    #include <stdlib.h>
    #include <unistd.h>
    __attribute__((noinline)) void tick(void) { usleep(1000); }
    int main(int argc, char **argv) { for (int i = atoi(argv[1]); i > 0; i--) tick(); }
"""
FOREVER = 10**8
RUNS = [
    "trace",
    "trace record -e uprobe:./app:tick",
    "latency -x app tick --slowest 1",
    "stat -e uretprobe:./app:tick",
    "record -g -e cpu-clock,uprobe:./app:tick",
    "record --wall",
]


@pytest.fixture
def app(stethos, build, tmp_path):
    need_uprobes(stethos)
    return shutil.copy(build(TICKER, "-O1", "-g"), tmp_path / "app")


def assert_nothing_is_left(process, app):
    """BPF programs are held by descriptors alone, so they go with the session's processes."""
    wait_for(lambda: not session_of(process))
    assert probes_on(app) == []


@pytest.mark.parametrize("words", RUNS)
def test_sigkill_at_any_moment(stethos, app, words):
    chance = random.Random(words)
    for kill in (os.kill, os.killpg) * 2:
        victim = stethos.start(*words.split(), app, 50)
        time.sleep(chance.random() ** 2 * 0.2)
        kill(victim.pid, signal.SIGKILL)
        victim.finish(None)
        assert_nothing_is_left(victim, app)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_sigkill_with_probes_in_use_spares_the_target(stethos, run, app, kill):
    target = run.start(app, FOREVER)
    victim = stethos.start("latency", "-x", app, "tick", "--raw", "-p", target.pid)
    wait_for(lambda: victim.so_far("stdout"))
    assert len(probes_on(app)) == 2
    kill(victim.pid, signal.SIGKILL)
    assert_nothing_is_left(victim, app)
    assert target.poll() is None


@pytest.mark.parametrize("words", RUNS)
def test_the_target_dies_during_the_attach(stethos, run, app, words):
    for delay in (0.002, 0.02, 0.1):
        target = run.start(app, FOREVER)
        attached = stethos.start(*words.split(), "-p", target.pid)
        time.sleep(delay)
        target.end()
        result = attached.finish(None)
        said = result.stderr
        assert result.returncode == 0 or str(target.pid) in said or "target ended" in said
        assert_nothing_is_left(attached, app)


@pytest.mark.parametrize(
    "words",
    [
        "trace -o - -e uprobe:./app:tick,clock_nanosleep",
        "latency -x app tick --raw",
        "stat -I 10 -o - -e uprobe:./app:tick",
        "record -g -o - -e uprobe:./app:tick",
        "record --wall -o -",
    ],
)
def test_a_closed_pipe_ends_the_run(stethos, run, app, words):
    target = run.start(app, FOREVER)
    writer = stethos.start(*words.split(), "-p", target.pid, stdout=subprocess.PIPE)
    assert writer.stdout.read(1)
    writer.stdout.close()
    writer.stdout = None
    writer.finish(None)
    assert_nothing_is_left(writer, app)
    assert target.poll() is None


@pytest.mark.slow
def test_the_kernel_keeps_no_kprobe_and_no_bpf_program(newest_guest):
    if not shutil.which("bpftool", path=os.environ["PATH"] + ":/usr/sbin"):
        pytest.skip("bpftool is not installed")
    script = """
        stethos probe -l
        held() {
            /usr/sbin/bpftool prog
            /usr/sbin/bpftool link
            cat /sys/kernel/tracing/kprobe_events
            grep -l '^Name:.stethos' /proc/[0-9]*/status 2>/dev/null || true
        }
        before=$(held)
        for words in 'trace -e kprobe:vfs_read,read' 'latency vfs_read' 'record -g' \\
            'record --wall' 'stat -e kretprobe:vfs_read'; do
            rm -f started
            stethos $words -- sh -c 'echo $$ >started; exec sleep 100' >/dev/null 2>&1 &
            until [ -s started ]; do kill -0 $!; sleep 0.1; done
            [ "$(held)" != "$before" ]
            kill -9 $!
            until [ "$(held)" = "$before" ]; do sleep 0.1; done
            kill "$(cat started)"
        done
    """
    newest_guest(script, timeout=300)
