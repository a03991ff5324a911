"""Text and packed files as people have them read right, or say what is ambiguous."""

import bz2
import gzip
import lzma
import re
import subprocess

import pytest

from support.pictures import cells, part
from support.profiles import THREADS, folded


def given(stethos, command, text, *options, **how):
    return stethos(command, *options, input=text if type(text) is bytes else text.encode(), **how)


# ---- Traces of latencies

GRID = ("--stepsec", 1, "--steplat", 10)
IN_MS = {("0–1 s", "0–10 ms"): 1, ("1–2 s", "10–20 ms"): 1, ("2–3 s", "20–30 ms"): 1}


def rows(form, times=(0, 1500, 2500)):
    return "".join(form.format(t=time, l=value) + "\n" for time, value in zip(times, (5, 15, 25)))


@pytest.mark.parametrize(
    "heading, form",
    [
        ("timeMs,latencyMs", "{t},{l}"),
        ("TIME_MS LATENCY_MS", "{t} {l}"),
        ("time_millis;duration_msec", "{t};{l}"),
        ("Time Us,Latency Ms", "{t}000,{l}"),
        ("Time Us  Latency Ms", "{t}000 {l}"),
        ("TIMENS latencyms", "{t}000000 {l}"),
        ("latency [milliseconds],ts_ms", "{l},{t}"),
        ("request_id,response_time_ms,timestamp_ms", "7,{l},{t}"),
        ("time,latency\n(ms),(ms)", "{t},{l}"),
        ("time latency\nms ms", "{t} {l}"),
        ("# time_ms latency_ms", "{t} {l}"),
    ],
)
def test_headings_give_the_columns_and_their_units(stethos, heading, form):
    result = given(stethos, "heatmap", f"{heading}\n{rows(form)}", *GRID)
    assert (cells(result.data), result.stderr) == (IN_MS, "")


@pytest.mark.parametrize("separator", ", ;")
@pytest.mark.parametrize(
    "times",
    [
        ("2024-02-29T23:59:59Z", "2024-03-01T00:00:00.5Z", "2024-03-01T02:00:01.5+02:00"),
        ("2024-02-29 23:59:59", "2024-03-01 00:00:00.500", "2024-03-01 00:00:01.5"),
        ("23:59:59", "00:00:00.5", "00:00:01.5"),
        ("2024-02-29 23:59:59 UTC", "2024-03-01 02:00:00.5 +0200", "2024-02-29 23:00:01.5 -01:00"),
        ("23:59:59 +0200", "00:00:00.5 +0200", "00:00:01.5 +0200"),
    ],
    ids=["iso", "spaced", "no-date", "zone", "zone-alone"],
)
def test_times_of_day(stethos, times, separator):
    text = f"ts,latency_ms\n{rows('{t},{l}', times)}".replace(",", separator)
    result = given(stethos, "heatmap", text, *GRID)
    assert (cells(result.data), result.stderr) == (IN_MS, "")


@pytest.mark.parametrize("form", ["{l},{t}", '"{l}","{t}"'])
def test_a_space_in_a_time_separates_nothing(stethos, form):
    times = [f"2024-05-03 13:04:0{second}" for second in range(3)]
    assert cells(given(stethos, "heatmap", "lat_ms,ts\n" + rows(form, times), *GRID).data) == IN_MS


@pytest.mark.parametrize(
    "text, status, words",
    [
        ("1;1.200\n2;1.350\n", 0, "marks thousands"),
        ("45415.54444,5\n45415.54446,7\n", 0, "spreadsheet's days"),
        ("time,latency\n1,12 ms\n", 1, "line 2 has '1' and '12 ms'"),
    ],
)
def test_what_a_spreadsheet_makes_doubtful_is_named(stethos, text, status, words):
    assert words in given(stethos, "heatmap", text, status=status).stderr


def test_the_picture_and_the_message_say_what_was_used(stethos, tmp_path):
    said = given(stethos, "heatmap", "latency,ts\n5,0.5\n9,1.5\n", "-o", "map.svg").stderr
    words = "time from 'ts', in s; latency from 'latency'"
    assert words in said and part((tmp_path / "map.svg").read_bytes(), "source").text == words


def test_unknown_headings_are_named_and_can_be_chosen(stethos):
    text = "host,a_ms,b_ms\n" + rows("3,{l},{t}")
    assert "'host' for the time" in given(stethos, "heatmap", text).stderr
    for choice in ("B_ms,a_ms", "3,2"):
        result = given(stethos, "heatmap", text, "--columns", choice, *GRID)
        assert (cells(result.data), result.stderr) == (IN_MS, "")
    assert "no column 'c'" in given(stethos, "heatmap", text, "--columns", "c,2", status=1).stderr
    assert "'01/02/2024" in given(stethos, "heatmap", "01/02/2024 10:00:00,5\n", status=1).stderr


@pytest.mark.parametrize(
    "start, ticks, unit",
    [(75_000_000, 10**3, "us"), (1_714_000_000_000, 1, "ms"), (1_714 * 10**15, 10**6, "ns")],
    ids=["latency-raw", "epoch-ms", "epoch-ns"],
)
def test_whole_numbers_that_cannot_be_seconds(stethos, start, ticks, unit):
    text = rows("{t} {l}", [start + ticks * time for time in (0, 1500, 2500)])
    result = given(stethos, "heatmap", text, "--unitslabel", "ms", *GRID)
    assert cells(result.data) == IN_MS and f"as {unit}, they span 2.5 seconds" in result.stderr


# ---- Folded stacks


def test_a_number_at_the_end_of_a_name_is_no_count(stethos):
    text = "app;phase 1 12\napp;phase 2 7\n"
    result = given(stethos, "collapse", text)
    assert result.stdout == text and "--trailing-counts 2" in result.stderr
    assert given(stethos, "collapse", text, "--trailing-counts", 2).stdout == "app;phase 3 19\n"

    text = "app;read 1 12\napp;write 2 7\n"
    assert "--trailing-counts 1" in given(stethos, "flame", text).stderr
    result = given(stethos, "flame", text, "--trailing-counts", 1)
    assert "read 1 (12 samples" in result.stdout and result.stderr == ""


def test_a_thread_named_like_a_comment_is_kept(stethos, build):
    stethos("record", "-g", build(THREADS, name="threads"), "20=# pool", "20=other")
    direct = stethos("collapse").stdout
    assert "# pool;" in direct
    assert given(stethos, "collapse", "# run 2; version 3\n" + direct).stdout == direct
    again = folded(given(stethos, "collapse", stethos("script", "--header").data).stdout)
    assert again.total() == folded(direct).total()


# ---- Script text

SCRIPT = """\
app 100 10.000001: 3 cycles:
\t    7f0000001000  (/usr/lib/libalpha.so)
\t          400500 main+0x10 (/usr/bin/app)

app 100 10.000002: 4 cycles:
\t    7f0000101000  (/usr/lib/libbeta.so)
\t          400500 main+0x10 (/usr/bin/app)

"""


@pytest.mark.parametrize(
    "text",
    [
        SCRIPT,
        re.sub(r"(?m)^[ \t]+", "", SCRIPT),
        re.sub(r"(?m)^[ \t]+", "", SCRIPT).replace("  ", " ").replace("\n\n", "\n"),
        re.sub(r"(?m)^[ \t]+", "", SCRIPT).replace("app)\n", "app)\napp.c:7\n"),
    ],
    ids=["indented", "flush", "squeezed", "srcline"],
)
def test_blank_symbols_and_lost_indentation(stethos, text):
    result = given(stethos, "collapse", text)
    assert result.stdout == "app;main;[libalpha.so] 3\napp;main;[libbeta.so] 4\n"
    assert result.stderr == ""


@pytest.mark.parametrize("stacks", [["-g"], []])
@pytest.mark.parametrize("fields", ["+pid", "comm,tid,time,period,event,ip,sym,symoff"])
def test_perfs_text_folds_alike_once_pasted(stethos, perf, build, stacks, fields):
    perf("record", "--all-user", *stacks, build("known_split.c", "-O1"), 20)
    text = perf("script", "-F", fields).stdout
    pasted = "".join(" ".join(line.split()) + "\n" for line in text.splitlines())
    assert given(stethos, "collapse", pasted).stdout == given(stethos, "collapse", text).stdout


@pytest.mark.parametrize(
    "symbol, module, name",
    [
        ("Ljava/io/File;::exists", "/tmp/perf-1.map", "java/io/File:::exists"),
        ("Ljava/io/File::exists", "/tmp/perf-1.map", "java/io/File::exists"),
        ("Ljava/io/File;::exists", "/opt/aot.so", "java/io/File:::exists"),
        ("LazyCompile:~/srv/a.js:1", "/tmp/perf-1.map", "LazyCompile:~/srv/a.js:1"),
        ("Lib/pkg.Run", "/bin/go-app", "Lib/pkg.Run"),
    ],
)
def test_a_java_class_loses_its_l(stethos, symbol, module, name):
    text = f"java 1 2.5: cycles:\n\t10 {symbol} ({module})\n\n"
    assert given(stethos, "collapse", text).stdout == f"java;{name} 1\n"


# ---- Packed files


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, zstd], ids=["gzip", "xz", "zstd"])
def test_packed_recordings_and_texts(stethos, build, tmp_path, pack):
    stethos("record", "-g", build("known_split.c", "-O2", "-g"), 10)
    recording = (tmp_path / "perf.data").read_bytes()
    (tmp_path / "packed").write_bytes(pack(recording[:999]) + pack(recording[999:]))
    assert stethos("report", "-i", "packed").stdout == stethos("report").stdout

    text = "".join(f"main;f{i * i} 1000\n" for i in range(50_000)).encode()
    assert given(stethos, "collapse", pack(text)).data == given(stethos, "collapse", text).data
    cut = given(stethos, "collapse", pack(text)[:-20_000])
    assert "is cut short" in cut.stderr and set(folded(cut.stdout).values()) == {1000}
    damaged = pack(text)[:50] + b"\xff" * 999 + pack(text)[1049:]
    assert "damaged" in given(stethos, "collapse", damaged, status=1).stderr


def test_what_is_not_read_is_named(stethos, build, tmp_path):
    stethos("record", build("known_split.c", "-O2", "-g"), 10)
    stethos("archive")
    (tmp_path / "perf.data.bz2").write_bytes(bz2.compress((tmp_path / "perf.data").read_bytes()))
    for command in ("report", "flame"):
        assert "tar xf" in stethos(command, "-i", "perf.data.tar.zst", status=1).stderr
        assert "with bzip2" in stethos(command, "-i", "perf.data.bz2", status=1).stderr


def test_source_lines_that_the_text_lacks_are_missed_aloud(stethos):
    text = "app 1 1.0: 1 cycles:\n\t10 main (/app)\n\n"
    assert "no source lines" in given(stethos, "collapse", text, "--srcline").stderr


@pytest.mark.parametrize("form", ["{t} +1{l:03}", "2024-05-01 {t} +0200 CEST 1{l:03}"])
def test_a_zone_is_told_from_a_signed_latency(stethos, form):
    text = rows(form, ("12:00:00", "12:00:01.5", "12:00:02.5"))
    drawn = cells(given(stethos, "heatmap", text, *GRID).data)
    assert sorted(row[:4] for _, row in drawn) == ["1000", "1010", "1020"]
