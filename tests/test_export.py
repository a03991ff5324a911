"""export, judged by the programs that read each format; and recordings merged by name."""

import collections
import gzip
import json
import re
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from support.browsing import MODULES
from support.profiles import THREADS, folded, report, sample_count
from support.running import wait_for

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = ["</script>&\"'", "\x1b[2J", "\udcff]]>", "[NET 0]"]


@pytest.fixture(scope="module")
def made(runners, build, tmp_path_factory):
    """A directory of recordings. In `other.data` the same functions lie at other addresses."""
    directory = tmp_path_factory.mktemp("recordings")
    with runners("stethos", directory) as stethos:

        def record(name, *words):
            stethos("record", "-g", "-o", f"{name}.data", *words)

        record("split", build("known_split.c", "-O2", "-g"), 60)
        record("other", build("known_split.c", "-O1", "-g", "-no-pie"), 30)
        record("waits", "--wall", build("known_waits.c", "-O2", "-g"), 2, 100)
        record("hostile", build(THREADS, name="threads"), *(f"10={name}" for name in HOSTILE))
        record(
            "two", "-e", "cpu-clock,page-faults/period=1/", build(THREADS, name="threads"), "9=a"
        )
    return directory


def export(stethos, kind, *words):
    return stethos("export", "--format", kind, "-o", "-", *words).data


def totals(stacks):
    """{function: the weight of the stacks that have it}"""
    found = collections.Counter()
    for stack, weight in stacks.items():
        found.update(dict.fromkeys(stack, weight))
    return found


def truth(stethos, *words):
    """collapse's stacks, without their threads."""
    stacks = collections.Counter()
    for stack, weight in folded(stethos("collapse", *words).stdout).items():
        stacks[stack[1:]] += weight
    return stacks


def assert_same_split(stacks, expected, **tolerance):
    for function in ("main", "sixty", "thirty", "ten"):
        assert totals(stacks)[function] == pytest.approx(totals(expected)[function], **tolerance)
        assert totals(expected)[function] > 0


@pytest.fixture
def pprof(run):
    if not shutil.which("go"):
        pytest.skip("go is not installed")
    return lambda *words: run("go", "tool", "pprof", *words, "profile.pb.gz").stdout


@pytest.fixture
def samply():
    return shutil.which("samply") or pytest.skip(
        "this needs samply, which './dev peers' takes from conda-forge"
    )


def test_pprof_has_our_weights_inlines_and_lines(stethos, made, pprof):
    assert "wrote profile.pb.gz" in stethos("export", "--format=pprof", made / "split.data").stderr
    top = pprof("-top", "-unit=ns", "-nodefraction=0")
    assert "File: known_split" in top and "Type: cpu" in top
    cumulative = {name: int(ns) for ns, name in re.findall(r"(\d+)ns +\S+% +([a-z].*)", top)}
    expected = totals(truth(stethos, "-i", made / "split.data"))
    for function in ("main", "sixty", "thirty", "ten"):
        assert cumulative[function] == expected[function]
    assert "spin (inline)" in cumulative
    assert re.search(r"spin \S*known_split.c:1[67]", pprof("-top", "-lines"))


def test_pprof_labels_states_and_keeps_events_apart(stethos, made, pprof):
    stethos("export", "--format=pprof", made / "waits.data")
    tags = pprof("-tags")
    assert all(word in tags for word in ("waiter", "sleeping", "running", "host:", "tid:"))
    stethos("export", "--format=pprof", made / "two.data")
    faults = report(stethos, "-i", made / "two.data")["events"][1]["period"]
    types = re.search(r"Samples:\n(.*)", pprof("-raw"))[1].split()
    assert types[:2] == ["samples/count", "cpu/nanoseconds[dflt]"]
    assert f"of {faults} total" in pprof("-top", "-sample_index=3")


def test_speedscope_holds_every_stack(stethos, made):
    file = json.loads(export(stethos, "speedscope", made / "split.data"))
    (profile,), frames = file["profiles"], file["shared"]["frames"]
    stacks = collections.Counter()
    for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
        stacks[tuple(frames[frame]["name"] for frame in stack)] += weight
    expected = truth(stethos, "-i", made / "split.data")
    assert_same_split(stacks, expected, abs=0)
    assert profile["endValue"] == expected.total() and profile["unit"] == "nanoseconds"


@pytest.mark.parametrize("kind", ["speedscope", "chrome"])
@pytest.mark.thorough
@pytest.mark.sampled
def test_speedscope_itself_shows_the_split(stethos, made, browser, tmp_path, kind):
    stethos("export", "--format", kind, "-o", "out.json", made / "split.data")
    browser.open(MODULES / "speedscope/dist/release/index.html")
    rows = browser(
        """await page.setInputFiles("#file", path);
           await page.getByText("Sandwich").click();
           await page.getByText("sixty", { exact: true }).waitFor();
           return page.locator("tr").allInnerTexts();""",
        path=str(tmp_path / "out.json"),
    )
    (row,) = [row for row in rows if row.split()[-1] == "sixty"]
    expected = truth(stethos, "-i", made / "split.data")
    share = 100 * totals(expected)["sixty"] / expected.total()
    assert float(re.search(r"\(([\d.]+)%\)", row)[1]) == pytest.approx(share, abs=5)


def firefox_stacks(thread):
    def names(stack):
        if stack is None:
            return ()
        function = thread["frameTable"]["func"][thread["stackTable"]["frame"][stack]]
        name = thread["stringArray"][thread["funcTable"]["name"][function]]
        return (*names(thread["stackTable"]["prefix"][stack]), name)

    stacks = collections.Counter()
    for stack, weight in zip(thread["samples"]["stack"], thread["samples"]["weight"]):
        stacks[names(stack)] += round(weight * 1e6)
    return stacks


def test_firefox_tables_are_whole(stethos, made):
    stethos("export", "--format=firefox", "-o", "a.json.gz", made / "split.data")
    profile = json.loads(gzip.decompress((stethos.directory / "a.json.gz").read_bytes()))
    assert all(each["name"] and each["color"] for each in profile["meta"]["categories"])
    (thread,) = profile["threads"]
    assert_same_split(firefox_stacks(thread), truth(stethos, "-i", made / "split.data"), abs=0)
    assert 1 in thread["frameTable"]["inlineDepth"] and 17 in thread["frameTable"]["line"]
    threads = json.loads(export(stethos, "firefox", made / "waits.data", made / "two.data"))[
        "threads"
    ]
    assert len({thread["tid"] for thread in threads}) == len(threads)
    for table in (table for thread in threads for table in thread.values() if type(table) is dict):
        assert {len(column) for column in table.values() if type(column) is list} == {
            table["length"]
        }
    assert all(each["samples"]["time"] == sorted(each["samples"]["time"]) for each in threads)


@pytest.mark.thorough
@pytest.mark.sampled
def test_the_firefox_profilers_own_loader_shows_the_split(stethos, made, run):
    program = MODULES / ".bin/profiler-cli"
    if not program.exists():
        pytest.skip("this needs 'npm ci', which './dev test' runs")
    stethos("export", "--format=firefox", made / "split.data")
    with tempfile.TemporaryDirectory() as sockets:
        # Its "load" allows the daemon only half a second to start, so that is started here.
        env, deadline = {"PROFILER_CLI_SESSION_DIR": sockets}, time.monotonic() + 60
        run.start(program, "--daemon", "profile.firefox.json", "--session", "one", env=env)
        # The first question waits until the daemon listens.
        wait_for(lambda: any(each.is_socket() for each in Path(sockets).rglob("*")))
        words = [program, "thread", "samples-top-down", "--session", "one"]
        while not (tree := run(*words, env=env, status=None).stdout):
            assert time.monotonic() < deadline
            time.sleep(0.5)
    expected = truth(stethos, "-i", made / "split.data")
    share = 100 * totals(expected)["sixty"] / expected.total()
    assert float(re.search(r"!sixty \[total: ([\d.]+)%", tree)[1]) == pytest.approx(share, abs=0.1)


def test_samply_serves_the_firefox_profile(stethos, made, run, samply, tmp_path):
    stethos("export", "--format=firefox", made / "split.data")
    server = run.start(samply, "load", "--no-open", "profile.firefox.json", stdout=subprocess.PIPE)
    link = urllib.parse.unquote(server.stdout.readline().decode())
    address = re.search(r"http://127\.0\.0\.1:\d+/\w+/profile\.json", link)[0]
    served = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()
    assert served == (tmp_path / "profile.firefox.json").read_bytes()


def test_chrome_slices_nest_and_states_add_up(stethos, made):
    events = json.loads(export(stethos, "chrome", made / "waits.data"))["traceEvents"]
    opened, reached, states = collections.defaultdict(list), {}, collections.Counter()
    for event in events:
        if event["ph"] in "BEX":
            assert event["ts"] >= reached.get(event["tid"], 0) - 0.002
            reached[event["tid"]] = event["ts"] + event.get("dur", 0)
        if event["ph"] == "B":
            opened[event["tid"]].append(event["name"])
        elif event["ph"] == "E":
            assert opened[event["tid"]].pop() == event["name"]
        elif event["ph"] == "X":
            states[event["name"]] += event["dur"] * 1000
    assert opened and not any(opened.values())
    expected = totals(truth(stethos, "-i", made / "waits.data"))
    assert states["sleeping"] == pytest.approx(expected["[sleeping]"], rel=0.001)
    assert states["running"] > 0


def test_chrome_shows_other_events_as_instants(stethos, made):
    events = json.loads(export(stethos, "chrome", made / "two.data"))["traceEvents"]
    faults = report(stethos, "-i", made / "two.data")["events"][1]["samples"]
    assert sum(event["ph"] == "i" for event in events) == faults > 0


def test_a_killed_recording_is_repaired_for_perf(stethos, perf, build):
    recorder = stethos.start("record", "-g", build("known_split.c", "-O2", "-g"), 10**6)
    while not sample_count(stethos("report", "--stats", status=None)):
        time.sleep(0.1)
    recorder.send_signal(signal.SIGKILL)
    recorder.end()
    assert "cut short" in stethos("export", "--format=perf").stderr
    stats = perf("report", "--stats", "-i", "perf.plain.data")
    assert sample_count(stats) == sample_count(stethos("report", "--stats"))
    assert "COMPRESSED" not in stats.stdout
    assert "sixty" in perf("report", "--stdio", "--no-inline", "-i", "perf.plain.data").stdout


def test_samply_imports_the_plain_recording(stethos, made, run, samply, tmp_path):
    stethos("export", "--format=perf", made / "split.data")
    run(samply, "import", "--save-only", "-o", "out.json", "perf.plain.data")
    threads = json.loads((tmp_path / "out.json").read_text())["threads"]
    count = sample_count(stethos("report", "--stats", made / "split.data"))
    assert sum(thread["samples"]["length"] for thread in threads) == count


def test_hostile_names_stay_text(stethos, made, pprof):
    for kind in ("speedscope", "firefox", "chrome"):
        text = json.dumps(json.loads(export(stethos, kind, made / "hostile.data").decode()))
        assert "</script>&\\\"'" in text and "\\\\xff]]>" in text
    stethos("export", "--format=pprof", made / "hostile.data")
    assert "\\x1b[2J" in pprof("-tags")


def test_refusals_name_their_cause_and_lose_nothing(stethos, made, tmp_path):
    def refusal(*words, status=129):
        return stethos("export", *words, status=status).stderr

    shutil.copy(made / "split.data", tmp_path / "perf.data")
    (tmp_path / "profile.pb.gz").write_text("precious")
    assert "choose a --format" in refusal()
    assert "'svg' is not pprof" in refusal("--format=svg")
    assert "cannot merge" in refusal("--format=perf", "perf.data", made / "other.data")
    assert "no filter" in refusal("--format=perf", "--comms=x")
    assert "would replace" in refusal("--format=pprof", "-o", "perf.data", status=1)
    assert "filters" in refusal("--format=pprof", "--comms=x", status=1)
    assert "twice" in refusal("--format=pprof", "perf.data", "./perf.data", status=1)
    assert "missing" in refusal("--format=pprof", "perf.data", "missing", status=1)
    assert (tmp_path / "profile.pb.gz").read_text() == "precious"


def test_two_builds_merge_by_name(stethos, made):
    files = [made / "split.data", made / "other.data"]
    expected = sum((truth(stethos, "-i", file) for file in files), collections.Counter())
    assert truth(stethos, "-i", files[0], "-i", files[1]) == expected
    merged = report(stethos, "-g", "none", *files)
    (event,) = merged["events"]
    (sixty,) = [row for row in event["rows"] if row["symbol"] == "sixty"]
    assert sixty["children"]["period"] == totals(expected)["sixty"]
    assert event["period"] == expected.total() and merged["quality"]["samples"] == event["samples"]
    assert f"{event['samples']:,} samples" in stethos("flame", *files).stdout
    profiles = json.loads(export(stethos, "speedscope", *files))["profiles"]
    assert profiles[0]["endValue"] == expected.total() and "other.data" in profiles[2]["name"]


def test_a_share_of_time_is_of_each_recording(stethos, made):
    def count(*files):
        return report(stethos, "-g", "none", "--time", "0%-50%", *files)["events"][0]["samples"]

    first, second = made / "split.data", made / "other.data"
    assert count(first, second) == count(first) + count(second)


def test_other_events_are_not_added_together(stethos, made):
    result = stethos("report", "--json", "-g", "none", made / "split.data", made / "two.data")
    assert len(json.loads(result.stdout)["events"]) == 2 and "kept apart" in result.stderr


def test_recordings_of_other_machines_merge(stethos, shared):
    names = [
        "armv7-3.4",
        "callgraph-3.8",
        "i686-3.4",
        "hybrid-alderlake",
        "sched-switch-dwarf-zstd-5.18",
    ]
    files = [shared / f"corpus/perf-data/{name}.data" for name in names]
    counts = [report(stethos, "-f", "-s", "comm", file)["quality"]["samples"] for file in files]
    assert report(stethos, "-f", "-s", "dso", *files)["quality"]["samples"] == sum(counts) > 0
    for kind in ("speedscope", "firefox", "chrome"):
        assert json.loads(export(stethos, kind, "-f", *files))
