"""Reading stores whose contents are known exactly."""

import gzip
import json
import re
import shutil
import time

import pytest

from support import ROOT
from support.pages import LABELS, Page
from support.profiles import folded, report
from support.running import FAILURE
from support.stores import KERNEL, MARK, NATIVE, NOON, PERIOD, SECOND, SLEEPING, Segment, row

UTC = {"TZ": "UTC"}
KEPT = ROOT / "tests" / "recordings" / "v1-store"


@pytest.fixture
def store(tmp_path):
    """Two minutes of two hosts. After the first, api is upgraded and spends more in parse()."""
    for sender, host in enumerate(["web1", "web2"], 1):
        segment = Segment(tmp_path / "store", sender=sender)
        for interval in range(12):
            version = "1" if interval < 6 else "2"
            segment.add(
                row("main;parse", 10 if version == "1" else 60, host=host, version=version),
                row("main;reply", 30, host=host, version=version),
                row("main;vacuum", 5, host=host, service="db", process="db", cgroup="/db", pid=20),
            )
    return tmp_path / "store"


def counts(stethos, *options):
    """{innermost function: samples}"""
    text = stethos("collapse", "-i", "store", *options, env=UTC).stdout
    return {stack[-1]: weight / PERIOD for stack, weight in folded(text).items()}


def rows(stethos, key, *options):
    table = report(stethos, "-i", "store", "--no-children", "-g", "none", "-s", key, *options)
    return {each[key]: each["self"]["samples"] for each in table["events"][0]["rows"]}


@pytest.mark.parametrize(
    "options, expected",
    [
        ("", dict(parse=840, reply=720, vacuum=120)),
        ("--where service=db", dict(vacuum=120)),
        ("--where service!=db --where host=web2", dict(parse=420, reply=360)),
        (
            "--where service=db --where service=api --where version!=2",
            dict(parse=120, reply=360, vacuum=120),
        ),
        ("--where version=", dict(vacuum=120)),
        ("--time 12:00,12:01", dict(parse=120, reply=360, vacuum=60)),
        ("--since 12:01", dict(parse=720, reply=360, vacuum=60)),
        ("--time 2025-06-16T14:01+02:00,", dict(parse=720, reply=360, vacuum=60)),
        ("--time 12:00:53,12:00:54", dict(parse=20, reply=60, vacuum=10)),
        ("--time +50s,+70s --where service=api", dict(parse=140, reply=120)),
        ("--time 50%/2 --pid=20", dict(vacuum=60)),
        (f"--time {NOON // SECOND},{NOON // SECOND + 10} --comms db", dict(vacuum=10)),
        ("--host 2$ --cgroups db", dict(vacuum=60)),
        ("--focus parse|vacuum --ignore parse", dict(vacuum=120)),
    ],
)
def test_times_and_labels_choose(stethos, store, options, expected):
    assert counts(stethos, *options.split()) == expected


def test_since_counts_back_from_now(stethos, tmp_path):
    now = int(time.time()) * SECOND
    for name, hours in [("yesterday", 24.5), ("earlier", 3), ("lately", 0.5)]:
        Segment(tmp_path / "store", now - int(hours * 3600) * SECOND).add(row(name, 1))
    assert counts(stethos, "--since", "1h") == {"lately": 1}
    text = stethos("collapse", "-i", "store", "--since", "1h", "--diff", "1d").stdout
    assert text.splitlines() == [f"app;lately 0 {PERIOD}", f"app;yesterday {PERIOD} 0"]


def test_a_time_of_day_is_the_latest(stethos, tmp_path):
    for day in range(3):
        Segment(tmp_path / "store", NOON + day * 86400 * SECOND).add(row(f"day{day}", 1))
    assert counts(stethos, "--time", "12:00,12:01") == {"day2": 1}
    assert counts(stethos, "--time", "23:00,13:00") == {"day2": 1}


def test_labels_are_sort_keys(stethos, store):
    assert rows(stethos, "service") == {"api": 1560, "db": 120}
    assert rows(stethos, "host") == {"web1": 840, "web2": 840}
    assert rows(stethos, "version", "--where", "service=api") == {"1": 480, "2": 1080}
    assert len(rows(stethos, "time")) == 12


def test_every_reader_has_the_total(stethos, store, tmp_path):
    total = 1680 * PERIOD
    assert "1,680 samples" in stethos("flame", "store", "-o", "f.svg").stderr
    assert f"(approx.): {total}" in stethos("report", "-i", "store").stdout
    lines = stethos("script", "-i", "store", "--json").stdout.splitlines()
    assert sum(json.loads(line)["period"] for line in lines) == total
    query = "select sum(period) from samples"
    assert str(total) in stethos("sql", "-i", "store", query).stdout.replace(",", "")
    stethos("export", "--format", "pprof", "store")
    assert gzip.decompress((tmp_path / "profile.pb.gz").read_bytes())
    text = stethos("report", "-i", "profile.pb.gz").stdout
    assert f"(approx.): {total}" in text and "1,680 samples" in text
    for name in ("speedscope", "firefox", "chrome"):
        assert "vacuum" in stethos("export", "--format", name, "-o", "-", "store").stdout


def test_counts_beyond_32_bits_cost_nothing(stethos, tmp_path):
    Segment(tmp_path / "store").add(row("main", 10**10 + 1, period=10**17 + 3))
    assert rows(stethos, "symbol") == {"main": 10**10 + 1}
    assert stethos("collapse", "store").stdout == f"app;main {10**17 + 3}\n"


@pytest.mark.parametrize("parts", ["version=1 version=2", "12:00,12:01 12:01,12:02"])
def test_two_parts_compare(stethos, store, parts):
    before, after = parts.split()
    chosen = ["-i", "store", "--where", "service=api"]
    text = stethos("diff", *chosen, before, after, env=UTC).stdout
    assert re.search(r"25\.00% +\+41\.67% .* parse", text), text
    chosen += ["--where" if "=" in after else "--time", after, "--diff", before]
    text = stethos("collapse", *chosen, env=UTC).stdout
    assert f"app;main;parse {120 * PERIOD} {720 * PERIOD}" in text
    assert "66.67%; +55.56%" in stethos("flame", *chosen, "-o", "-", env=UTC).stdout


def test_frames_keep_their_kinds(stethos, tmp_path):
    stack = ["main", ("small", "app", NATIVE, 1), ("", "libz.so", NATIVE, 0)]
    stack += [("write", "[kernel.kallsyms]", KERNEL, 0), ("ext4_write", "[ext4]", KERNEL, 0)]
    Segment(tmp_path / "store").add(row(stack, 3), row([("[truncated]", "", MARK, 0), "deep"], 1))
    text = stethos("collapse", "--kernel", "store").stdout
    assert "app;main;small;[libz.so];write_[k];ext4_write_[k] " in text
    assert "small" not in stethos("collapse", "--no-inline", "store").stdout
    assert rows(stethos, "dso") == {"[ext4]": 3, "app": 1}
    assert "25.0% truncated" in stethos("report", "-i", "store").stdout


def test_waits_count_whole(stethos, tmp_path):
    """Many threads of one name wait for longer than the interval lasts."""
    wait = row("main;poll", 8, period=80 * SECOND, event=SLEEPING)
    Segment(tmp_path / "store").add(wait, row("main", 1, event=("cpu-clock", 1))).add(wait)
    text = stethos("collapse", "store", "--time", "+0s,+10s", "-e", "offcpu-time").stdout
    assert text == f"app;main;poll;[sleeping] {80 * SECOND}\n"
    assert counts(stethos, "-e", "cpu-clock") == {"main": 1}


def test_losses_are_shown(stethos, tmp_path):
    Segment(tmp_path / "store").add(row("main", 90), losses=(10, 3, 570, 570 * PERIOD))
    text = stethos("report", "-i", "store").stdout
    assert "10.0% lost" in text and "3 profiles dropped" in text and "570 samples" in text
    assert "3 profiles dropped" in stethos("collapse", "store").stderr
    assert report(stethos, "-i", "store")["quality"]["dropped_profiles"] == 3


@pytest.mark.parametrize(
    "words, message",
    [
        ("flame -i store --where service=apo", "The values of service are api, db"),
        ("flame -i store --where colour=red", "no label colour, only .*service"),
        ("flame -i store --since 1h", "from 2025-06-16T12:00:00.000,2025-06-16T12:02:00.000"),
        ("flame -i store --where service", "not KEY=VALUE"),
        ("flame -i store --diff 1d", "no range of time to move back"),
        ("flame -i store --diff 41", "41: No such file"),
        ("flame -i store -i ./store/", "given twice"),
        ("report -i store -i store", "given twice"),
        ("report -i store --tid 10", "--tid does not apply"),
        ("report -i store --frames all", "--frames does not apply"),
        ("report -i store --stats", "needs the samples themselves"),
        ("annotate -i store", "needs the samples themselves"),
        ("explain -i store", "needs the samples themselves"),
        ("data convert --to-json x -i store", "needs the samples themselves"),
        ("export --format llvm -o x store", "needs the samples themselves"),
        ("heatmap store", "needs the samples themselves"),
        ("buildid-list -i store", "needs the samples themselves"),
        ("export --format perf store", "needs the samples themselves"),
        ("diff -i store version=1", "name two parts"),
        ("diff -i store version=1 version=3", "version=3: no profile in store"),
        ("report -i text.folded --where a=b", "has none"),
        ("flame text.folded --where a=b", "--where does not apply"),
        ("flame --where a=b -- true", "not for recording"),
    ],
)
def test_refusals(stethos, store, tmp_path, words, message):
    (tmp_path / "text.folded").write_text("a;b 1\n")
    assert re.search(message, stethos(*words.split(), status=FAILURE, env=UTC).stderr)


def test_a_profile_that_was_cut_off_is_left_out(stethos, tmp_path):
    segment = Segment(tmp_path / "store").add(row("first", 1))
    whole = segment.path.stat().st_size
    contents = segment.add(row("second", 1)).path.read_bytes()
    for size in (whole + 1, whole + 39, whole + 41, len(contents) - 1):
        segment.path.write_bytes(contents[:size])
        result = stethos("collapse", "store")
        assert result.stdout == f"app;first {PERIOD}\n" and "damaged" not in result.stderr


@pytest.mark.parametrize("offset", [0, 5, 8, 18, 26, 60])
def test_damage_is_named_and_the_rest_is_read(stethos, tmp_path, offset):
    Segment(tmp_path / "store", sender=2).add(row("other", 1))
    segment = Segment(tmp_path / "store").add(row("first", 1))
    second = segment.path.stat().st_size
    contents = bytearray(segment.add(row("second", 1)).add(row("third", 1)).path.read_bytes())
    contents[second + offset] ^= 0x10
    segment.path.write_bytes(contents)
    assert counts(stethos) == {"first": 1, "other": 1}
    result = stethos("report", "-i", "store")
    assert f"{segment.path.name} is damaged" in result.stderr and "damaged" in result.stdout


def test_a_later_format_is_refused_by_name(stethos, tmp_path):
    Segment(tmp_path / "store").add(row("first", 1)).add(row("second", 1), version=2)
    assert "format 2, from a later stethos" in stethos("collapse", "store", status=1).stderr


def test_a_store_of_format_1_opens_whole(stethos, tmp_path):
    shutil.copytree(KEPT, tmp_path / "store")
    text = stethos("collapse", "--kernel", "--srcline", "store").stdout
    assert text == gzip.decompress(KEPT.with_suffix(".folded.gz").read_bytes()).decode()
    assert set(rows(stethos, "service")) >= {"shop", "web"}
    assert set(rows(stethos, "release")) == {"1"}


@pytest.mark.xdist_group("browser")
def test_the_page_shows_services_over_time(stethos, store, browser, tmp_path):
    stethos("view", "store")
    page = Page(browser, tmp_path / "profile.html", "")
    assert page.samples() == 1680 and page.text("#title") == "api"
    assert page.texts("#time-bar [role=tab]:visible") == ["Services", "Timeline"]
    width = 1280 - LABELS - 70
    page.point("#services", (LABELS + width * 0.8, 90))
    assert "api 0.95 CPUs db 0.05 CPUs" in page.text("#tip")
    assert page.pixel("#services", LABELS + 9, 30)[3] == 0
    assert page.pixel("#services", LABELS + width - 9, 30)[3] == 255

    page.point("#services", (LABELS + width * 0.52, 90), (LABELS + width * 0.99, 90))
    assert page.samples() == 1140
    assert sum(counts(stethos, "--time", page.chosen_times()).values()) == 1140
    page.point("#services", (50, 37), click=True)
    assert page.samples() == 60 and page.frame(2)[0] == "vacuum"

    stethos("view", "store", "--where", "version=2", "--diff", "version=1")
    page = Page(browser, tmp_path / "profile.html", "")
    assert page.samples() == 1080 and 41.7 in page.changes("#details")
