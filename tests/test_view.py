"""view, and its page in real Chromium."""

import os
import pty
import re
import shutil

import pytest

from support import ROOT
from support.pages import AXIS, ROW, Page
from support.profiles import THREADS, folded, report, shown_share
from support.running import wait_for

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = ["</script>&\"'", "\x1b[2J", "\udcff]]>", "[NET 0]", "<img src=x>", "<!--"]

# Runs first() and then second(), each for its argument's milliseconds of CPU time.
PHASES = r"""
#include <stdlib.h>
#include <time.h>
#define PHASE(name) __attribute__((noipa)) void name(long ms) { \
    for (clock_t end = clock() + ms * 1000; clock() < end;) \
        for (volatile int i = 0; i < 200000; i++) continue; }
PHASE(first)
PHASE(second)
__attribute__((noipa)) void again(int depth, long ms) {
    if (depth) again(depth - 1, ms); else second(ms);
    asm("");
}
int main(int argc, char **argv) {
    first(atoi(argv[1]));
    again(atoi(argv[3]), atoi(argv[2]));
    return 0;
}"""


@pytest.fixture(scope="module")
def made(runners, build, tmp_path_factory):
    """Runs stethos among some recordings, each of which has its page."""
    with runners("stethos", tmp_path_factory.mktemp("pages")) as stethos:

        def record(name, *words):
            stethos("record", "-g", "-o", f"{name}.data", *words)
            stethos("view", "-o", f"{name}.html", f"{name}.data")

        phases = build(PHASES, "-O1", name="phases")
        record("phases", phases, 60, 60, 3)
        record("deep", phases, 10, 30, 300)
        record("split", build("known_split.c", "-O2", "-g"), 40)
        record("waits", "--wall", build("known_waits.c", "-O2", "-g"), 2, 100)
        events = "cpu-clock,page-faults/period=1/"
        threads = build(THREADS, name="threads")
        record("hostile", "-e", events, threads, *(f"8={name}" for name in HOSTILE))
        yield stethos


@pytest.fixture
def show(browser, made):
    return lambda name, fragment="": Page(browser, made.directory / name, fragment)


def stacks_of(made, name, *options):
    return folded(made("collapse", "-i", f"{name}.data", *options).stdout)


def test_one_command_from_program_to_page(stethos, build, show, tmp_path):
    result = stethos("view", "--", build("known_split.c", "-O2", "-g"), 30)
    assert [path.name for path in tmp_path.iterdir()] == ["profile.html"]
    page = show(tmp_path / "profile.html")
    assert page.text("#title") == "known_split" and "0% lost" in page.text("#quality")
    lines = page.evaluate('document.getElementById("quality").innerText').splitlines()
    assert all(line.strip() in result.stderr for line in lines) and page.table()["main"][1] > 90


def test_the_graph_zooms_and_back_undoes_it(made, show):
    page, stacks = show("split.html"), stacks_of(made, "split")
    depth = page.depth_of("work") + 1
    assert page.frame(depth) == ("sixty", pytest.approx(shown_share(stacks, "sixty"), abs=0.06))
    assert page.frame(depth, x=700, click=True)[0] == "thirty"
    assert page.frame(depth)[0] == "thirty" == page.text("#details h3")
    assert re.search(r"CALLERS work [\d.]+% CALLEES spin", page.text("#details"))
    page.run("await page.goBack()")
    assert page.frame(depth)[0] == "sixty"
    page.click("text=Bottom-up")
    assert [page.frame(depth)[0] for depth in (1, 2)] == ["sixty", "work"]
    page.press("i")
    assert [page.frame(depth)[0] for depth in (1, 2, 3)] == ["spin", "sixty", "work"]


def test_a_search_gives_its_share_and_survives_a_reload(made, show):
    page, stacks = show("split.html"), stacks_of(made, "split")
    depth = page.depth_of("work") + 1
    plain = page.pixel("#graph", 300, 17 + ROW * depth)
    page.press("/", *"^(sixty|ten)$")
    assert page.pixel("#graph", 300, 17 + ROW * depth) != plain
    both = shown_share(stacks, "sixty") + shown_share(stacks, "ten")
    expected = f"{both:.1f}% in 2 functions, as a pattern"
    page.press("Enter", "3", "d")
    assert "theme=dark" in page.url()
    page.run("await page.reload()")
    page.wait()
    assert page.text("#matched") == expected and set(page.table()) == {"sixty", "ten"}
    assert page.run("return page.evaluate(() => document.documentElement.dataset.theme)") == "dark"
    page.press("/", "(")
    assert page.text("#matched") == "0.0% in 0 functions" and "No function" in page.text(
        "#functions"
    )


def test_dragging_in_the_timeline_filters_as_time_does(made, show):
    page = show("phases.html")
    whole = page.samples()
    page.drag_time(0.1, 0.6)
    times = page.chosen_times()
    event = report(made, "-i", "phases.data", "--time", times, "-g", "none")["events"][0]
    assert page.samples() == event["samples"] and page.samples() < whole
    expected = shown_share(stacks_of(made, "phases", "--time", times), "first")
    assert page.table()["first"][1] == pytest.approx(expected, abs=1)
    page.click("#magnify")
    assert "window=" in page.url()
    page.click("#range")
    assert page.samples() == whole


def test_dragging_in_the_heat_map_filters_too(made, show):
    page = show("phases.html")
    page.click("text=Heat map")
    page.point("#heat", (100, 150), (600, 30))
    times = page.chosen_times()
    event = report(made, "-i", "phases.data", "--time", times, "-g", "none")["events"][0]
    assert page.samples() == event["samples"] and page.samples() > 0


def test_the_table_sorts_and_counts_a_recursion_once(made, show):
    page, stacks = show("deep.html"), stacks_of(made, "deep")
    assert page.table()["again"][1] == pytest.approx(shown_share(stacks, "again"), abs=0.06)
    assert list(page.table())[0] == "second"
    page.click("th >> text=Function")
    assert page.texts("tbody .name") == sorted(page.texts("tbody .name"))
    page.click("tbody >> text=again")
    callers = re.search(r"CALLERS (.*) CALLEES", page.text("#details"))[1].split()
    assert set(callers[::2]) == {"again", "main"} and callers[1] == callers[3]


def test_keys_reach_the_bottom_of_a_deep_stack_and_choose_a_range(show):
    page = show("deep.html")
    page.run(
        """await page.locator("#graph").evaluate((graph) => {
               const spoken = document.getElementById("spoken");
               for (let i = 0; i < 400 && !spoken.textContent.startsWith("second"); i++)
                   graph.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
           })"""
    )
    page.press("ArrowUp", "ArrowDown", "Enter")
    assert page.text("#details h3") == "second" and page.url().count("-") > 300
    page.press("Escape", "t", "ArrowRight", "ArrowRight", "Shift+ArrowRight")
    start, end = map(int, re.search(r"#range=(\d+)-(\d+)$", page.url()).groups())
    assert end == 3 * start
    page.press("?")
    assert "Zoom in to a frame" in page.text("dialog[open]")


def test_hot_lines_show_their_source_unless_it_is_private(made, show, stethos, tmp_path):
    page = show("split.html", "#tab=source")
    assert re.search(r"% 17 x = x \* 6364136223846793005UL", page.text("article"))
    shutil.copy(ROOT / "tests/workloads/known_split.c", tmp_path)
    (tmp_path / "known_split.c").chmod(0o600)
    for option, warning in (("--source-dir=.", "is private"), ("--no-source", "")):
        assert warning in stethos("view", option, made.directory / "split.data").stderr
        text = show(tmp_path / "profile.html", "#tab=source").text("article")
        assert "known_split.c:17" in text and "636413" not in text


def test_states_and_threads_can_be_chosen(made, show):
    page = show("waits.html")
    (label,) = [text for text in page.texts("#thread option") if text.startswith("waiter")]
    stacks = stacks_of(made, "waits", f"--tid={label.split()[1]}")
    page.choose("#thread", label)
    assert page.table()["[sleeping]"][1] == pytest.approx(
        shown_share(stacks, "[sleeping]"), abs=0.06
    )
    page.choose("#state", "Running")
    assert "[sleeping]" not in page.table()
    page.choose("#state", "All states")
    page.point("#timeline", (600, AXIS + 50))
    assert re.search(r"(running|sleeping|waiting for CPU) for [\d.]+", page.text("#tip"))
    page.point("#timeline", (50, AXIS + 10), click=True)
    assert "thread=" not in page.url()


def test_a_wait_counts_only_as_far_as_it_is_in_the_range(show):
    """A thread's running and waiting add up to any stretch of its life."""
    page = show("waits.html")
    (label,) = [text for text in page.texts("#thread option") if text.startswith("waiter")]
    page.choose("#thread", label)
    page.drag_time(0.4, 0.7)
    start, end = map(int, re.search(r"range=(\d+)-(\d+)", page.url()).groups())
    number, unit = page.text(".whole").split()
    total = float(number) * {"ms": 1e3, "s": 1e6}[unit]
    assert total == pytest.approx(end - start, rel=0.02, abs=2000)


def test_two_ranges_compare(show):
    page = show("phases.html")
    page.drag_time(0.0, 0.15)
    page.click("#pin")
    page.drag_time(0.85, 0.999)
    changes = page.text("#details")
    assert re.search(r"second \+\d\d", changes) and re.search(r"first −\d\d", changes)
    red, _, blue, _ = page.pixel("#graph", 300, 17 + ROW * page.depth_of("second"))
    assert red > blue + 40
    page.click("#baseline")
    assert "HOTTEST" in page.text("#details")


def test_two_processes_compare(made, show):
    made("view", "-o", "both.html", "phases.data", "split.data")
    page = show("both.html", "#process=phases")
    page.click("#pin")
    menu = page.texts("#process option")
    page.choose("#process", next(label for label in menu if label.startswith("known_split")))
    changes = page.text("#details")
    assert re.search(r"first −\d\d", changes) and re.search(r"sixty \+\d\d", changes)
    assert page.text("#baseline") == "Baseline: phases"


def test_two_recordings_merge_or_compare(made, show):
    before, after = stacks_of(made, "phases"), stacks_of(made, "deep")
    made("view", "--diff", "phases.data", "deep.data")
    page = show("profile.html", "#tab=functions&search=^first$")
    change = re.search(r"−([\d.]+) first", page.text("tbody"))[1]
    assert float(change) == pytest.approx(
        shown_share(before, "first") - shown_share(after, "first"), abs=0.06
    )
    page.choose("#against", "Compare with…")
    page.choose("#origin", "All recordings")
    page.run('await page.focus("#functions")')
    assert page.table()["first"][1] == pytest.approx(shown_share(before + after, "first"), abs=0.06)


def test_hostile_names_stay_text_and_events_apart(made, show):
    made("view", "--title", HOSTILE[0], "hostile.data")
    page = show("profile.html")
    names = {text.rsplit(" ", 1)[0] for text in page.texts("#thread option")}
    assert {HOSTILE[0], "\\x1b[2J", "\\xff]]>", *HOSTILE[3:]} <= names
    assert page.text("#title") == HOSTILE[0] and not page.texts("img")
    clock, faults = report(made, "-i", "hostile.data", "-g", "none")["events"]
    assert page.samples() == clock["samples"]
    page.choose("#event", page.texts("#event option")[1])
    assert page.samples() == faults["samples"]


def test_a_damaged_link_or_file_still_explains_itself(made, show, browser, tmp_path):
    nonsense = "#tab=x&measure=9&zoom=1-a&range=5&thread=1e9&routine=0.5&__proto__=1&window=2-1"
    assert show("split.html", nonsense).samples() == show("split.html").samples()
    whole = (made.directory / "split.html").read_text()
    (tmp_path / "cut.html").write_text(whole[:-600])
    browser.open(tmp_path / "cut.html")
    browser('await page.getByText("cut short").waitFor()')


def test_a_browser_opens_only_at_a_terminal(made, stethos, tmp_path):
    recording, env = made.directory / "split.data", {"BROWSER": "cp %s opened"}
    stethos("view", "-o", "no terminal.html", "--title=no", recording, env=env)
    leader, follower = pty.openpty()
    stethos("view", "-q", "--no-open", "--title=no", recording, env=env, stderr=follower)
    assert not (tmp_path / "opened").exists()
    stethos("view", "-q", "-o", "a $b.html", recording, env=env, stderr=follower)
    os.close(leader), os.close(follower)
    opened, page = tmp_path / "opened", (tmp_path / "a $b.html").read_bytes()
    wait_for(lambda: opened.exists() and opened.read_bytes() == page)


def test_refusals_lose_nothing(made, stethos, tmp_path):
    (tmp_path / "profile.html").write_text("precious")
    recording = made.directory / "split.data"
    assert "no samples" in stethos("view", "-c", 10**12, "--", "true", status=1).stderr
    assert "menus" in stethos("view", "-e", "cpu-clock", recording, status=129).stderr
    assert "cannot read" in stethos("view", "--diff", "nothing", "--", "true", status=1).stderr
    words = ["--comms=phases", "--diff", recording, made.directory / "deep.data"]
    assert "nothing to compare" in stethos("view", *words, status=1).stderr
    assert (tmp_path / "profile.html").read_text() == "precious"
