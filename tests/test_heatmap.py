"""heatmap: latencies over time, and the offsets of samples within each second."""

import collections
import gzip

import pytest

from support.pictures import cells, part
from support.profiles import samples

POINTS = [(100.0, 5), (100.3, 5), (100.9, 15), (101.0, 10), (103.5, 29.5)]
TRACE = "".join(f"{time} {latency}\n" for time, latency in POINTS)
GRID = ("--stepsec", 1, "--steplat", 10, "--unitslabel", "us")
COUNTED = {
    ("0–1 s", "0–10 µs"): 2,
    ("0–1 s", "10–20 µs"): 1,
    ("1–2 s", "10–20 µs"): 1,
    ("3–4 s", "20–30 µs"): 1,
}


def draw(stethos, text, *options, **how):
    data = text if isinstance(text, bytes) else text.encode()
    return stethos("heatmap", *options, input=data, **how)


@pytest.mark.parametrize(
    "text",
    [
        TRACE,
        TRACE.replace(" ", ","),
        TRACE.replace(" ", ", "),
        TRACE.replace(" ", "\t").replace("\n", "\r\n"),
        TRACE.replace("\n", "\r"),
        '\ufeff"time";"latency"\n\n' + TRACE.replace(" ", ";").rstrip(),
        "# a comment\n" + "".join(reversed(TRACE.splitlines(True))),
        "latency,pid,time\n,,\n" + "".join(f"{value},7,{time}\n" for time, value in POINTS),
        "time (s) latency (us)\n" + TRACE,
        TRACE.encode("utf-16"),
        gzip.compress(TRACE.encode()),
    ],
    ids="plain commas spaced tabs returns headed unsorted reordered units utf-16 gzip".split(),
)
def test_every_point_is_in_its_cell_however_the_trace_was_saved(stethos, text):
    result = draw(stethos, text, *GRID)
    assert cells(result.data) == COUNTED and result.stderr == ""


def test_options_abbreviate_and_the_last_one_wins(stethos, tmp_path):
    (tmp_path / "out.lat_us").write_text("0 10\n1500 50\n2000 51\n")
    line = "--unitstime=us --unitslat=us --maxlat=50 --unitstime ms out.lat_us --stepsec 1"
    svg = stethos("heatmap", *line.split()).data
    assert cells(svg) == {("0–1 s", "10–11 µs"): 1, ("1–2 s", "49–50 µs"): 1}
    assert part(svg, "subtitle").text == "2 events; 1 above the range not shown"


def test_the_range_and_the_look_can_be_chosen(stethos):
    options = "--minlat 10 --maxlat 30 --rows 2 --stepsec 0.1 --maxcol 20 --boxsize 5 --grid"
    svg = draw(stethos, TRACE, *options.split(), "--title", "<&>").data
    assert cells(svg) == {("0.9–1 s", "10–20"): 1, ("1–1.1 s", "10–20"): 1}
    assert part(svg, "subtitle").text.endswith(
        "2 below the range not shown; 1 later ones not shown"
    )
    assert (part(svg, "plot").get("width"), part(svg, "plot").get("height")) == (
        "100",
        "10",
    )
    assert part(svg, "title").text == "<&>" and b'class="grid"' in svg


def test_outliers_get_a_row_and_wide_spreads_a_logarithmic_scale(stethos):
    steady = "".join(f"{i} {100 + i % 50}\n" for i in range(1000))
    counted = cells(draw(stethos, steady + "500 1000000\n").data)
    assert sum(counted.values()) == 1001 and len({rows for _, rows in counted}) > 20
    assert [count for (_, rows), count in counted.items() if "and higher" in rows] == [1]

    wide = "".join(f"{i} {10 ** (i % 5)}\n" for i in range(1000))
    rows = [{rows for _, rows in cells(draw(stethos, wide, *o).data)} for o in ([], ["--linear"])]
    assert len(rows[0]) == 5 and len(rows[1]) == 3


def test_latencies_that_are_all_too_high_are_shown_as_that(stethos):
    result = draw(stethos, TRACE, "--maxlat", 2)
    assert {rows for _, rows in cells(result.data)} == {"2 and higher"}
    assert "from 5 to 29.5" in result.stderr


def test_a_real_trace_with_units_in_its_headings(stethos, shared):
    path = shared / "corpus/heatmap/disk-latency-trace.txt"
    times = [int(line.split()[0]) for line in path.read_text().splitlines()[1:]]
    seconds = collections.Counter((time - times[0]) // 10**6 for time in times)
    columns = collections.Counter()
    for (span, _), count in cells(stethos("heatmap", path).data).items():
        columns[int(span.split("–")[0])] += count
    assert columns == seconds


def test_skipped_lines_are_counted(stethos):
    result = draw(stethos, "1 2\n\nnonsense\n3 4\n5 nan\n6\n")
    assert "skipped 3 lines" in result.stderr and "line 3" in result.stderr
    assert sum(cells(result.data).values()) == 2


@pytest.mark.parametrize(
    "text, options, cause",
    [
        ("time latency\n", [], "no line with a time and a latency"),
        ("1,5;2,5\n", [], "line 1 of standard input has a comma"),
        (TRACE, ["--minlat", 1000], "from 5 to 29.5"),
        (TRACE, ["--stepsec", 1e-9], "--stepsec"),
        (TRACE, ["--steplat", 1e-9], "--steplat"),
    ],
)
def test_nothing_usable_is_an_error(stethos, tmp_path, text, options, cause):
    assert cause in draw(stethos, text, "-o", "map.svg", *options, status=1).stderr
    assert not (tmp_path / "map.svg").exists()


def test_samples_fall_at_their_offsets(stethos):
    times = ["7.000000", "7.010000", "7.250000", "9.999000"]
    text = "".join(f"app 1 {time}: cpu-clock:\n\t1 f (a)\n\n" for time in times)
    assert cells(draw(stethos, text, "--stepsec", 1).data) == {
        ("0–1 s", "0–20 ms"): 2,
        ("0–1 s", "240–260 ms"): 1,
        ("2–3 s", "0.98–1 s"): 1,
    }


def test_a_recording_and_its_text_show_the_same_samples(stethos, build):
    stethos("record", build("known_split.c", "-O2", "-g"), 60)
    counted = cells(stethos("heatmap").data)
    assert sum(counted.values()) == len(samples(stethos))
    assert cells(draw(stethos, stethos("script", "--ns").data).data) == counted
    assert "latencies" in stethos("heatmap", "--log", status=129).stderr


def test_a_cell_is_described_under_the_pointer(stethos, browser, tmp_path):
    draw(stethos, TRACE, *GRID, "-o", "map.svg")
    browser.open(tmp_path / "map.svg")
    said = browser('await page.hover("#cells rect"); return page.textContent("#details")')
    assert said == "0–1 s, 0–10 µs: 2 events (67% of the column, 67% up to here)"
