"""That the page agrees with report, keeps its state, and stays legible."""

import re

import pytest

from support.pages import AXIS, ROW, Page
from support.profiles import folded, report, shown_share

pytestmark = pytest.mark.xdist_group("browser")

# Has 300 callers of `leaf`, two operators, and a name of some 400 letters.
NAMES = r"""
#include <map>
#include <string>
#include <utility>
#include <vector>
#define KEEP __attribute__((noipa))
#define SPIN(n) for (volatile int i = 0; i < n; i = i + 1) continue
KEEP void leaf() { SPIN(700000); }
template <int N> KEEP void caller() { leaf(); asm(""); }
template <int... N> void call(std::integer_sequence<int, N...>) { (caller<N>(), ...); }
namespace shop::stock {
template <class T> struct Shelf {
    KEEP void operator()() { SPIN(10000000); }
    KEEP void operator[](int) { SPIN(20000000); }
    KEEP void restock() { SPIN(30000000); }
};
}
int main() {
    shop::stock::Shelf<std::map<std::string, std::vector<std::pair<std::string, long>>>> shelf;
    shelf(), shelf[0], shelf.restock();
    call(std::make_integer_sequence<int, 300>());
}"""

# The main thread lives longer, but only the other works.
WAITS = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <unistd.h>
void *work(void *unused) {
    pthread_setname_np(pthread_self(), "busy");
    for (volatile int i = 0; i < 30000000; i++) continue;
    return 0;
}
__attribute__((noipa)) void doze(void) { usleep(300000); asm(""); }
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, work, 0);
    doze();
    return pthread_join(thread, 0);
}"""


@pytest.fixture(scope="module")
def made(runners, build, tmp_path_factory):
    with runners("stethos", tmp_path_factory.mktemp("read")) as stethos:
        for name, *words in (
            ("split", build("known_split.c", "-O2", "-g"), 40),
            ("names", build(NAMES, "-O1", "-std=c++17", name="names", language="c++")),
            ("waits", "--wall", build(WAITS, "-O1", "-pthread", name="waits")),
        ):
            stethos("view", f"--keep={name}.data", "-o", f"{name}.html", *words)
        yield stethos


@pytest.fixture
def show(browser, made):
    return lambda name, fragment="": Page(browser, made.directory / f"{name}.html", fragment)


def test_self_is_that_of_report_until_inlined_calls_are_set_apart(made, show):
    rows = report(made, "-i", "split.data", "-g", "none", "--no-children")["events"][0]["rows"]
    sixty = next(row["self"]["percent"] for row in rows if row["symbol"] == "sixty")
    page = show("split", "#routine=sixty")
    assert page.table()["sixty"][0] == pytest.approx(sixty, abs=0.06)
    assert page.table()["spin"][0] == 0 and "17 x = x *" in page.text("#details")
    page.choose("#inlined", "Inlined: on their own")
    assert page.table()["spin"][0] > 80 and page.table()["sixty"][0] < 5
    page.press("4")
    assert len([line for line in page.texts(".line") if "x = x *" in line]) == 1


def test_pointing_and_clicking_agree_on_the_self_of_a_wait(show):
    page = show("waits", "#thread=waits&state=sleeping")
    selves = {}
    for depth in range(page.depth_of("doze"), 30):
        name, _ = page.frame(depth, click=True)
        page.frame(depth)
        pointed, clicked = (
            re.search(r"self <?([\d.]+)%", page.text(at)) for at in ("#tip", "aside")
        )
        selves[name] = float(pointed[1]), float(clicked[1])
        if name == "[sleeping]" or selves[name][1]:
            break
    pointed, clicked = selves.pop(name)
    assert "nanosleep" in name and pointed == pytest.approx(clicked, abs=1) and clicked > 10
    assert set(selves.values()) == {(0, 0)}


def test_busy_threads_come_first_and_a_wait_shows_the_program(show):
    page = show("waits")
    assert page.texts("#thread option")[1].startswith("busy")
    page.point("#timeline", (300, AXIS + 34 + 10))
    assert page.text("#tip h3") == "busy"
    page.point("#timeline", (300, AXIS + 2 * 34 + 10))
    assert re.search(r"\[sleeping\] .*doze main", page.text("#tip"))


@pytest.mark.parametrize(
    "name, text", [("names", "operator()"), ("names", "operator[]"), ("waits", "[sleeping]")]
)
def test_text_in_a_name_is_matched_literally(made, show, name, text):
    stacks = folded(made("collapse", "-i", f"{name}.data").stdout)
    (function,) = {frame for stack in stacks for frame in stack if text in frame}
    page = show(name)
    page.press("/", *text)
    matched = page.text("#matched").removesuffix("% in 1 function")
    assert abs(float(matched) - shown_share(stacks, function)) < 0.06


def test_back_undoes_one_step(show):
    page = show("split")
    steps = []
    for keys in (
        ["/", *"six", "Enter"],
        ["/", *"t", "Enter"],
        ["3"],
        ["ArrowDown"] * 4,
        ["t", "ArrowRight", "ArrowRight", "Shift+ArrowRight"],  # last, as the range may be empty
    ):
        steps.append(page.url().partition("#")[2])
        page.press(*keys)
    page.press("d")
    while steps:
        page.back()
        assert re.sub("theme=dark&?", "", page.url().partition("#")[2]) == steps.pop()
    assert page.evaluate("document.documentElement.dataset.theme") == "dark"


def test_an_old_address_finds_the_same_function_or_none(made, show):
    page = show("split")
    depth = page.depth_of("work") + 1
    name, _ = page.frame(depth, x=700, click=True)
    fragment = "#" + page.url().partition("#")[2]
    made("view", "-o", "more.html", "names.data", "split.data")
    page = show("more", fragment)
    assert page.text("#details h3") == name == page.frame(depth)[0]
    page = show("names", fragment)
    assert not page.texts("#details h3") and page.evaluate("unzoom.hidden")


def test_long_names_keep_their_end_at_any_width(made, show):
    made("view", "-o", "both.html", "--diff", "split.data", "names.data")
    for name in ("names", "both"):
        page = show(name, "#tab=functions&search=restock")
        for width in (640, 800, 960, 1280):
            page.resize(width)
            assert page.text("tbody .name").endswith("restock")
            assert page.evaluate(
                """[...document.querySelectorAll(".routine")].every((label) =>
                       label.scrollWidth <= label.clientWidth)"""
            )
            assert page.evaluate('document.querySelector("tbody .name").clientWidth') > 200
    page.click("tbody tr")
    assert page.text("#details h3").endswith("::restock") and "…" in page.text("#details h3")
    page.click("text=Whole name")
    assert "std::allocator<char>" in page.text("#details code")


def test_a_box_shows_the_end_of_a_long_name_and_its_share(show):
    page = show("names", "#tab=bottom-up")
    x = next(x for x in range(930, 0, -20) if page.frame(1, x)[0].endswith("restock"))
    page.evaluate(
        """{ window.written = [];
             CanvasRenderingContext2D.prototype.fillText = (text) => written.push(text); 0 }"""
    )
    page.point("#graph", (x, 17 + ROW), click=True)
    name, figure = page.evaluate("written")[2:4]
    assert "…" in name and name.endswith("::restock") and figure.endswith("%")


def test_all_callers_open_and_the_focus_is_never_lost(show):
    page = show("names", "#routine=leaf&tab=functions")

    def focused():
        return page.evaluate(
            """{ const at = document.activeElement;
                 const ring = getComputedStyle(at.querySelector("canvas") ?? at).outlineStyle;
                 ring === "none" ? "no ring" : at.id || at.className || at.tagName }"""
        )

    def enter(selector):
        page.run("await page.locator(selector).first().focus()", selector=selector)
        page.press("Enter")

    page.press("t")
    assert focused() == "timeline"
    page.press("h")
    assert focused() == "heat"
    enter("#functions > button")
    assert focused() == "TR"
    while page.texts(".further"):
        enter(".further")
        assert "entry" in focused()
    callers = [name for name in page.texts("#details .routine") if "caller<" in name]
    assert len(callers) == len([name for name in page.texts("tbody .name") if "caller<" in name])
    assert len(callers) > 12
