"""The agent on programs that the tests start, and the store that it writes."""

import os
import re
import signal
import time

import pytest

from support.profiles import THREADS, folded, report, sampled
from support.running import FAILURE, wait_for
from support.runtimes import runtime
from support.stores import NOON, SECOND, Segment, row

pytestmark = [pytest.mark.sampled]

AGENT = ["agent", "--store", "store", "-v", "-F", 499, "--interval", "100ms"]


def handed_over(text):
    """(samples, nanoseconds) of each profile."""
    found = re.findall(r"^profile \d+: (\d+) samples, (\d+) ns\n", text, re.M)
    return [(int(samples), int(period)) for samples, period in found]


def total(profiles):
    return tuple(map(sum, zip(*profiles)))


def said(process):
    return process.so_far("stderr").decode(errors="replace")


def wait_for_profiles(agent, more):
    """That have samples."""

    def count():
        return sum(samples > 0 for samples, _ in handed_over(said(agent)))

    wanted = count() + more
    wait_for(lambda: count() >= wanted)


def stored(stethos, *options):
    (event,) = report(stethos, "-i", "store", "--no-children", "-s", "comm", *options)["events"]
    return total((each["self"]["samples"], each["self"]["period"]) for each in event["rows"])


def segments(tmp_path):
    return sorted((tmp_path / "store").glob("*.profiles"))


@pytest.fixture
def split(build):
    return build("known_split.c", "-O2", "-g")


@pytest.fixture
def busy(run, split):
    return run.start("nice", split, 10**8, 5).pid


def test_a_commands_stacks_and_labels(stethos, split, tmp_path):
    agent = stethos(*AGENT, "--label", "zone=a b", "--", split, 300, 30, 1000)
    assert stored(stethos) == total(handed_over(agent.stderr))
    chosen = ["--where", "zone=a b", "--where", f"host={os.uname().nodename}"]
    stacks = sampled(folded(stethos("collapse", "store", *chosen).stdout))
    whole = {s[-1]: w for s, w in stacks.items() if "main" in s and s.count("descend") == 30}
    assert whole["sixty"] / sum(stacks.values()) == pytest.approx(0.6, abs=0.15)
    assert stored(stethos, "--where", f"process={split.name[:15]}")
    assert (tmp_path / "store").stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in segments(tmp_path)} == {0o600}


def test_the_total_is_the_cpu_time(stethos, build):
    stethos(*AGENT, "--", build(THREADS, "-O1", "-pthread", name="threads"), "300=a", "150=b")
    assert stored(stethos)[1] == pytest.approx(0.45 * SECOND, rel=0.15)
    assert stored(stethos, "--where", "process=threads", "--comms", "a")[1] > 0.2 * SECOND


def test_three_agents_and_one_that_is_killed_add_up(stethos, busy):
    def start(name):
        return stethos.start(*AGENT, "--label", f"host={name}", "-p", busy)

    agents = {name: start(name) for name in ("a", "b", "killed")}
    wait_for_profiles(agents["killed"], 3)
    agents["killed"].kill()
    killed = handed_over(agents.pop("killed").finish(-signal.SIGKILL).stderr)
    agents["again"] = start("again")
    for agent in agents.values():
        wait_for_profiles(agent, 2)
    stored(stethos)  # while they write
    for agent in agents.values():
        agent.terminate()
    totals = {name: total(handed_over(agent.finish().stderr)) for name, agent in agents.items()}
    for name, expected in totals.items():
        assert stored(stethos, "--where", f"host={name}") == expected
    # The kill may fall between writing a profile and telling of it.
    lines = stethos("script", "-i", "store", "--where", "host=killed", "-G", "-F", "time,period")
    periods = {}
    for when, period in re.findall(r"([\d.]+): +(\d+)", lines.stdout):
        periods[when] = periods.get(when, 0) + int(period)
    told = [period for _, period in killed if period]
    assert told in (list(periods.values()), list(periods.values())[:-1])
    assert stored(stethos, "--where", "host!=killed") == total(totals.values())


def test_python_frames_and_waiting(stethos):
    script = "import time\ndef nap(): time.sleep(0.5)\ndef spin(): sum(range(10**7))\nspin(); nap()"
    stethos(*AGENT, "--wall", "--", runtime("python3"), "-c", script)
    running = folded(stethos("collapse", "store", "-e", "cpu-clock").stdout)
    assert any("spin" in stack for stack in running)
    waiting = folded(stethos("collapse", "store", "-e", "offcpu-time").stdout)
    assert 0.45 * SECOND < sum(waiting.values())


def test_lines_and_command_lines_only_when_asked_for(stethos, split):
    stethos(*AGENT, "--", split, 100, 1, 777)
    assert "no label cmdline" in stethos("flame", "store", "--where", "cmdline=a", status=1).stderr
    assert ";spin" not in stethos("collapse", "store").stdout
    stethos(*AGENT, "--lines", "--cmdlines", "--", split, 400, 1, 777)
    text = stethos("collapse", "store", "--srcline", "--cmdline", " 777$").stdout
    assert re.search(r";sixty:known_split.c:\d+;spin:known_split.c:\d+ ", text)


def test_the_oldest_go_beyond_the_size_and_the_age(stethos, split, tmp_path):
    hour = 3600 * SECOND
    old = [Segment(tmp_path / "store", NOON + n * hour).add(row("x" * 19000, 1)) for n in range(6)]
    (tmp_path / "store" / "notes.txt").write_text("mine")
    stethos(*AGENT, "--store-size", "64K", "--", split, 30)
    assert [each.path.exists() for each in old] == [False] * 3 + [True] * 3
    assert sum(path.stat().st_size for path in segments(tmp_path)) <= 65536
    os.utime(old[3].path, (0, time.time() - 7300))
    os.utime(old[4].path, (0, time.time() - 7000))
    stethos(*AGENT, "--store-age", "2h", "--", split, 30)
    assert [each.path.exists() for each in old[3:]] == [False, True, True]
    assert (tmp_path / "store" / "notes.txt").exists()


def test_a_store_remembers_its_limits(stethos, split, tmp_path):
    old = Segment(tmp_path / "store", NOON).add(row("x", 1))
    os.utime(old.path, (0, time.time() - 20 * 86400))
    stethos(*AGENT, "--store-age", "90d", "--", split, 30)
    stethos(*AGENT, "--", split, 30)
    assert old.path.exists()
    stethos(*AGENT, "--store-age", "14d", "--", split, 30)
    assert not old.path.exists()


def test_a_running_agent_keeps_to_the_age_and_replaces_what_is_deleted(stethos, busy, tmp_path):
    agent = stethos.start(*AGENT, "--store-age", "1s", "-p", busy)
    wait_for_profiles(agent, 1)
    first = segments(tmp_path)[0]
    wait_for(lambda: not first.exists())
    for path in segments(tmp_path):
        path.unlink(missing_ok=True)
    wait_for_profiles(agent, 2)
    agent.terminate()
    agent.finish()
    assert stored(stethos)


def test_a_full_disk_drops_and_counts(stethos, run, busy, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("mounting needs root")
    (tmp_path / "disk").mkdir()
    mounted = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=64k x disk; exec "$@"',
        "-",
    ]
    agent = stethos.start(*AGENT, "--store", "disk/store", "-p", busy, under=mounted)
    wait_for_profiles(agent, 1)
    disk = f"/proc/{agent.pid}/cwd/disk"
    run("dd", "if=/dev/zero", f"of={disk}/filler", status=FAILURE)
    wait_for(lambda: "No space left" in said(agent))
    wait_for_profiles(agent, 2)
    os.unlink(f"{disk}/filler")
    wait_for_profiles(agent, 2)
    directory = os.open(disk, os.O_RDONLY)  # which keeps the file system
    agent.terminate()
    profiles = handed_over(agent.finish().stderr)
    run("cp", "-r", f"/proc/{os.getpid()}/fd/{directory}/store", "store")
    os.close(directory)
    quality = report(stethos, "-i", "store")["quality"]
    assert quality["dropped_profiles"] >= 2 and not quality["cut_short"]
    assert stored(stethos)[0] + quality["dropped_samples"] == total(profiles)[0]


def test_what_cannot_be_written_at_the_end_is_an_error(stethos, split):
    limited = ["sh", "-c", 'prlimit --fsize=20 "$@" 2>&1 | cat', "-"]
    text = stethos(*AGENT, "--", split, 30, under=limited).stdout
    assert re.search(r"the last \d+ of the profiles are not in store: File too large", text)
    assert "no profiles yet" in stethos("flame", "store", status=1).stderr


def test_the_usual_store(stethos, tmp_path):
    stethos("agent", "--", "true", env={"XDG_STATE_HOME": tmp_path})
    assert list(tmp_path.glob("stethos/store/*.profiles"))


def test_directories_that_are_not_ours_are_left_alone(stethos, tmp_path):
    (tmp_path / "store").mkdir(0o755)
    (tmp_path / "store" / "thesis.txt").touch()
    assert "has other files" in stethos(*AGENT, "--", "touch", "ran", status=1).stderr
    assert os.listdir(tmp_path / "store") == ["thesis.txt"] and not (tmp_path / "ran").exists()
    if os.geteuid() == 0:
        os.chown(tmp_path / "store", 1234, 1234)
        assert "another user" in stethos(*AGENT, "--", "true", status=1).stderr


@pytest.mark.parametrize(
    "option",
    ["--label=x", "--label=9=a", "--interval=0", "--store-size=1K", "--store-age=7", "--off-cpu"],
)
def test_bad_options(stethos, option):
    assert option.split("=")[0] in stethos(*AGENT, option, "--", "true", status=129).stderr


def test_binaries_that_come_and_go_are_named(stethos, build):
    stethos(*AGENT, "--", build("churn.c", "-O1"), 150, 1000000)
    stacks = sampled(folded(stethos("collapse", "store").stdout))
    assert len({stack[0] for stack in stacks if stack[-2:] == ("main", "passing")}) > 10


def test_debug_data_takes_no_memory(stethos, run, split, tmp_path):
    with open(tmp_path / "ballast", "wb") as ballast:
        ballast.truncate(60 << 20)
    run("objcopy", "--add-section", ".debug_ballast=ballast", split, "heavy")
    peaks = []
    for program in (split, "./heavy"):
        agent = stethos.start(*AGENT, "--", program, 10**8)
        wait_for_profiles(agent, 3)
        with open(f"/proc/{agent.pid}/status") as status:
            peaks.append(int(re.search(r"VmHWM:\s+(\d+)", status.read())[1]) << 10)
        agent.terminate()
        agent.finish()
    assert peaks[1] < peaks[0] + (40 << 20)
    assert ";work;sixty" in stethos("collapse", "store", "--where", "process=heavy").stdout


def test_sampling_goes_on_after_time_that_was_not_sampled(unprivileged, split):
    """Without privileges, that is all the time in the kernel."""
    script = f"timeout 1 dd if=/dev/zero of=/dev/null bs=1M; sleep 1; {split} 200"
    unprivileged("agent", "--store", "store", "-F", 499, "--", "sh", "-c", script)
    stacks = folded(unprivileged("collapse", "store").stdout)
    assert any(stack[-1] == "sixty" for stack in stacks)
