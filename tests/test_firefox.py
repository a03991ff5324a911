"""The page and the flame graph in Firefox. The other tests of both use Chromium."""

import pytest

from support.firefox import ENTER, started
from support.pages import AXIS, LABELS, ROW
from support.profiles import folded, report, shown_share

pytestmark = pytest.mark.xdist_group("firefox")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with started(tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture
def stacks(stethos, build):
    stethos("record", "-g", build("known_split.c", "-O2", "-g"), 40)
    return folded(stethos("collapse").stdout)


def test_the_page_zooms_searches_and_chooses_a_range(firefox, stethos, stacks, tmp_path):
    stethos("view", "perf.data")
    firefox.open(tmp_path / "profile.html")
    firefox.wait_for('document.querySelector(".whole") !== null')
    graph = firefox.place("#graph")
    depth = stacks.most_common(1)[0][0].index("sixty")
    firefox.click((graph["x"] + 20, graph["y"] + 17 + ROW * depth))
    assert firefox.text("#details h3") == "sixty"
    firefox.evaluate("history.back()")
    firefox.wait_for('!document.querySelector("#details h3")')

    firefox.press("/thirty" + ENTER + "3")
    matched = firefox.text("#matched").removesuffix("% in 1 function")
    assert abs(float(matched) - shown_share(stacks, "thirty")) < 0.06
    assert firefox.text("tbody .name") == "thirty"
    firefox.press("4")
    assert "x = x *" in firefox.text("#source")

    y = firefox.place("#timeline")["y"] + AXIS + 9
    firefox.click((LABELS + 100, y), (LABELS + 800, y))
    times = firefox.text(".option").split()[1]
    samples = report(stethos, "--time", times, "-g", "none")["events"][0]["samples"]
    assert f"{samples:,} samples" in firefox.text("#details")
    firefox.press("h")
    assert firefox.evaluate("[document.activeElement.id, window.problems]") == ["heat", []]


def test_the_flame_graph_zooms_and_keeps_that(firefox, stethos, stacks, tmp_path):
    stethos("flame", "-o", "flame.svg", "perf.data")
    firefox.open(tmp_path / "flame.svg")
    thirty = """[...document.querySelectorAll("#frames > g")]
        .find((box) => box.firstChild.textContent.startsWith("thirty "))
        .querySelector("rect").getBoundingClientRect()"""
    box, window = firefox.evaluate(thirty), firefox.evaluate("innerWidth")
    assert 100 * box["width"] / window == pytest.approx(shown_share(stacks, "thirty"), abs=2)
    firefox.click((box["x"] + 5, box["y"] + 5))
    assert firefox.evaluate(thirty)["width"] > 0.95 * window
    assert "thirty" in firefox.text("#details") and firefox.evaluate("window.problems") == []
    firefox.wait_for("location.search + location.hash")
    firefox.send("Refresh")
    assert firefox.evaluate(thirty)["width"] > 0.95 * window
