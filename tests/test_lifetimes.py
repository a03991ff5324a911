"""Memory when binaries come and go or recordings are merged, and what is said when it runs out."""

import re
import shutil
import signal
import subprocess
import time

import pytest

from support.profiles import names, report, samples
from support.running import TIMEOUT

RECORD = ("record", "-g", "-e", "cpu-clock", "-F", 4000)
COUNT, SPINS = 2000, 200000


def passing_samples(stethos, path):
    """The names in the stacks that the copies spun in. Every address in a copy must have one."""
    found = []
    for sample in samples(stethos, "-i", path):
        if "passing" in names(sample):
            found.append(names(sample))
    shares = report(stethos, "-i", path, "--no-children", "-g", "none", "-s", "dso,symbol")
    rows = [row for event in shares["events"] for row in event["rows"]]
    assert [r for r in rows if r["dso"].startswith("copy") and r["symbol"][:2] == "0x"] == []
    return found


@pytest.mark.sampled
@pytest.mark.parametrize(
    "way", [(), ("--switch-output=1s",), ("--overwrite", "-m", "32"), ("--overwrite",)]
)
def test_binaries_that_were_forgotten_keep_their_names(stethos, build, tmp_path, way):
    churn = build("churn.c", "-O1", "-g")
    stethos(*RECORD, *way, churn, 700, SPINS, env={"STETHOS_CACHE_SIZE": 0})
    for copy in tmp_path.glob("copy*"):
        copy.unlink()
    stacks = [s for path in tmp_path.glob("perf.data*") for s in passing_samples(stethos, path)]
    assert len(stacks) > 10
    whole = [stack for stack in stacks if "inlined;passing;main" in ";".join(stack)]
    assert len(whole) > 0.9 * len(stacks)


@pytest.mark.sampled
@pytest.mark.parametrize("way", [(), ("--overwrite",)])
def test_a_recording_lists_the_build_ids_of_forgotten_binaries(stethos, build, way):
    stethos(*RECORD, *way, build("churn.c", "-O1", "-g"), 700, SPINS)
    listed = set(re.findall(r"copy\d+", stethos("buildid-list").stdout))
    sampled = set(re.findall(r"/(copy\d+)\)", stethos("script").stdout))
    assert len(sampled) > 100 and sampled <= listed


@pytest.mark.parametrize("way", [(), ("--switch-output=1s",), ("--overwrite",)])
def test_a_recorder_stays_flat_while_binaries_come_and_go(stethos, build, unsanitized, way):
    churn = build("churn.c", "-O1", "-g")
    run = stethos(*RECORD, *way, churn, COUNT, SPINS, env={"STETHOS_CACHE_SIZE": 0})
    half, whole = map(int, run.stdout.split())
    assert whole - half < COUNT / 2 * 25  # kB; one that is never released takes over 50


def test_top_follows_a_busy_child_while_it_forgets(stethos, run, build):
    churn = build("churn.c", "-O1", "-g")
    script = f"read go; {churn} 0 {10**12} & {churn} 1500 1000 >/dev/null; touch done; wait"
    shell = run.start("sh", "-c", script, stdin=subprocess.PIPE)
    top = stethos.start("top", "--stdio", "-g", "-d", 0.2, "-p", shell.pid)

    def await_pictures(count, ready=lambda: True):
        deadline = time.monotonic() + TIMEOUT
        while not ready() or top.so_far("stdout").count(b"# stethos top") < count:
            assert time.monotonic() < deadline and top.poll() is None
            time.sleep(0.05)
        return top.so_far("stdout").decode().split("# stethos top: ")[1:]

    await_pictures(1)
    shell.stdin.close()
    pictures = await_pictures(1, (run.directory / "done").exists)
    later = await_pictures(len(pictures) + 10)[len(pictures) + 3 : -1]
    assert any(not text.startswith("0 samples/s") and "passing" in text for text in later)
    top.send_signal(signal.SIGINT)
    top.finish(None)


@pytest.fixture
def copies(stethos, build, tmp_path):
    stethos(*RECORD, "-o", "0.data", build("churn.c", "-O1", "-g"), 0, 50 * SPINS)
    return lambda count: [
        shutil.copy(tmp_path / "0.data", tmp_path / f"{n + 1}.data").name for n in range(count)
    ]


def test_merged_recordings_add_up_and_look_for_each_file_once(stethos, copies):
    def counts(*files):
        lines = stethos("collapse", *files).stdout.splitlines()
        return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}

    assert counts(*copies(3)) == {stack: 3 * count for stack, count in counts("0.data").items()}
    said = stethos("report", "--stdio", "-v", *copies(3)).stderr
    found = re.findall(r"tried (\S+): found", said)
    assert found and len(found) == len(set(found))


@pytest.mark.sampled
def test_more_recordings_merge_than_could_be_open_at_once(stethos, copies, unsanitized):
    limits = ("prlimit", "--nofile=32", f"--as={1 << 30}")
    merged = stethos("report", "--stdio", *copies(600), under=limits)
    assert merged.stderr == "" and "passing" in merged.stdout


def test_running_out_of_memory_or_descriptors_is_said_so(stethos, copies, unsanitized):
    words = ("report", "--stdio", *copies(2))
    whole, complaints = stethos(*words).stdout, 0
    limits = [f"--as={size << 19}" for size in range(16, 140, 3)]
    for limit in limits + [f"--nofile={count}" for count in range(4, 9)]:
        run = stethos(*words, status=None, under=("prlimit", limit))
        if run.returncode == 127 or run.stdout == whole:  # 127 is the dynamic linker's failure
            continue
        assert "damaged" not in run.stderr, limit
        assert re.search("memory|files are open|open files", run.stderr), limit
        complaints += 1
    assert complaints
