"""Servers that fork: --tree, attaching in mid-fork, and probes among children that exit."""

import os
import re
import shutil
import time

import pytest

from support import forking
from support.probing import need_uprobes
from support.running import FAILURE

GONE = 4194304  # no process has an id this high


@pytest.fixture
def shell(run, binary, build, tmp_path):
    """Runs a script that has `stethos` and ./server."""
    shutil.copy(build(*forking.SERVER), tmp_path / "server")
    return lambda text: run("sh", "-ec", f'stethos() {{ "{binary}" "$@"; }}\n{text}')


def start(run, build, directory, mode):
    server = run.start(build(*forking.SERVER), mode, cwd=directory)
    while not (directory / "ready").exists():
        assert server.poll() is None
        time.sleep(0.01)
    return server


@pytest.mark.parametrize("target", [None, "-p", "--tree"])
@pytest.mark.parametrize("way", ["stat", "record", "latency", "trace"])
def test_probes_outlast_siblings(stethos, shell, way, target):
    need_uprobes(stethos)
    result = shell(forking.script(way, "siblings gated" if target else "siblings", target))
    assert forking.counted(way, result.stdout) == ("", 1000)


@pytest.mark.parametrize("way", forking.WAYS)
def test_children_forked_while_attaching_count_once(stethos, shell, way):
    need_uprobes(stethos)
    result = shell(forking.script(way, "swarm", "--tree"))
    workers, count = forking.counted(way, result.stdout)
    assert count == int(workers) > 0
    assert "missed" not in result.stderr


def test_a_probe_sees_no_other_process(stethos, shell):
    need_uprobes(stethos)
    stranger = "./server prefork & stranger=$!; trap 'kill $stranger' EXIT\n"
    result = shell(stranger + forking.script("record", "siblings"))
    assert forking.counted("record", result.stdout) == ("", 1000)


def test_tree_has_the_workers_and_pid_says_so(unprivileged, run, build):
    directory = unprivileged.directory
    identity = {k: v for k, v in unprivileged.options.items() if k != "cwd"}
    server = run.start(
        shutil.copy(build(*forking.SERVER), directory), "prefork", cwd=directory, **identity
    )
    while not (directory / "ready").exists():
        time.sleep(0.01)
    briefly = [server.pid, "--", "sleep", "0.3"]
    advice = f"Use --tree {server.pid} in place of -p."
    assert advice in unprivileged("stat", "-p", *briefly).stderr
    assert advice not in unprivileged("stat", "-x,", "-p", *briefly).stderr
    assert advice in unprivileged("record", "-p", *briefly).stderr
    unprivileged("record", "-e", "dummy:u", "-p", *briefly)
    assert "--tree" in unprivileged("flame", "perf.data", status=FAILURE).stderr

    assert "--tree" not in unprivileged("record", "--tree", *briefly).stderr
    assert re.search(r"\bhit\b", unprivileged("report", "--stdio").stdout)


def test_tree_lasts_as_long_as_an_orphan(stethos, run, build, tmp_path):
    need_uprobes(stethos)
    server = start(run, build, tmp_path, "heir")
    probe = f"uprobe:{server.args[0]}:hit"
    opener = ["sh", "-c", "touch gate; exec sleep 50"]
    result = stethos("record", "-e", probe, "--tree", server.pid, "--", *opener, timeout=40)
    assert "all of the targets have ended, so the recording ends here" in result.stderr
    assert stethos("script", "-F", "ip,sym").stdout.split().count("hit") == 7


def test_a_recording_says_that_its_process_ended(stethos, run, build, tmp_path):
    server = start(run, build, tmp_path, "heir")
    opener = ["sh", "-c", "touch gate; exec sleep 50"]
    result = stethos("record", "-p", f"{GONE},{server.pid}", "--", *opener, timeout=40)
    assert f"there is no process {GONE}, so it is skipped" in result.stderr
    assert f"process {server.pid} has ended, so the recording ends here" in result.stderr


def test_tree_leaves_out_the_tool_and_its_command(shell):
    spin = "sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done'"
    result = shell(f"stethos stat -x, -e page-faults --tree $$ -- {spin}")
    assert result.stderr.split(",")[0] in ("<not counted>", "0")


def test_every_command_with_a_target_has_tree(stethos):
    commands = "record stat top trace latency flame view operf ocount".split()
    commands += [f"{each} record" for each in "trace sched lock kmem timechart mem stat".split()]
    for command in [*commands, "lock contention"]:
        words = command.split()
        assert "--tree" in stethos(*words, "--help").stdout, command
    assert f"there is no process {GONE}\n" in stethos("stat", "--tree", GONE, status=FAILURE).stderr


def test_tree_is_refused_for_a_file(stethos):
    stethos("record", "true")
    for words in (["flame", "perf.data"], ["trace", "-i", "perf.data"]):
        assert "--tree" in stethos(*words, "--tree", os.getpid(), status=FAILURE).stderr
