"""C++ and Rust names give way in the middle: in pictures, the terminal UI and report."""

import re

import pytest

from support.pictures import SVG, part
from support.profiles import THREADS

VECTOR = "std::vector<std::pair<int, app::Row>, std::allocator<std::pair<int, app::Row> > >"
DROP = "<alloc::vec::Vec<app::Row, A> as core::ops::drop::Drop>::drop"
SORT = "core::slice::sort::stable::quicksort::partition"
SHORTENED = [
    (f"{VECTOR}::push_back", 92, f"{VECTOR}::push_back"),
    (
        f"{VECTOR}::push_back",
        70,
        "std::vector<…pair<int, …Row>, …allocator<…pair<…> > >::push_back",
    ),
    (f"{VECTOR}::push_back", 50, "std::vector<…pair<…>, …allocator<…> >::push_back"),
    (f"{VECTOR}::push_back", 25, "std::vector<…>::push_back"),
    (f"{VECTOR}::push_back", 24, "…::vector<…>::push_back"),
    (f"{VECTOR}::push_back", 12, "…::push_back"),
    (f"{VECTOR}::push_back", 9, "push_back"),
    (f"{VECTOR}::push_back", 5, "push…"),
    (f"{VECTOR}::operator<", 30, "std::vector<…>::operator<"),
    (f"{VECTOR}::operator->", 14, "…::operator->"),
    (f"{VECTOR}::operator<< <app::Log>", 17, "…::operator<< <…>"),
    (f"{VECTOR}::operator std::string", 23, "…::operator std::string"),
    (
        "app::Table::find(app::Key)::{lambda(int)#1}::operator()",
        38,
        "…::find(…)::{lambda(…)#1}::operator()",
    ),
    (DROP, 29, "<…Vec<…> as …Drop>::drop"),
    ("llvm::ModuleToFunctionPassAdaptor::run", 25, "…FunctionPassAdaptor::run"),
    ("librustc_driver-4c3beb75.so+0x9643b0", 16, "librus…+0x9643b0"),
    (DROP, 10, "…::drop"),
    (SORT, 40, "core::…::stable::quicksort::partition"),
    (SORT + "::{{closure}}", 26, "…::partition::{{closure}}"),
    (SORT + "::h0123456789abcdef", 12, "partition::…"),
    ("core::ptr::drop_in_place::<fn(u8) -> app::Row>", 24, "…::drop_in_place::<…>"),
    ("größe::änderung::über", 17, "…::änderung::über"),
    ("never::closed<bracket::here", 12, "never::clos…"),
    ("entry_SYSCALL_64_after_hwframe", 12, "entry_SYSCA…"),
]


def test_boxes_are_shortened_alike_with_and_without_the_script(stethos, browser, tmp_path):
    # Each unit of a count is as wide as a letter, and each box has one letter of padding.
    text = "".join(f"{at:02};{name} {room + 1}\n" for at, (name, room, _) in enumerate(SHORTENED))
    width = 20 + 10 * sum(room + 1 for _, room, _ in SHORTENED)
    options = ("--width", width, "--fontsize", 10, "--fontwidth", 1, "-o", "names.svg")
    stethos("flame", *options, input=text.encode())
    expected = [shown for _, _, shown in SHORTENED]
    groups = part((tmp_path / "names.svg").read_bytes(), "frames")
    assert [group.find(f"{SVG}text").text for group in groups[2::2]] == expected
    browser.open(tmp_path / "names.svg")
    assert browser('return page.locator("#frames text").allTextContents()')[2::2] == expected


def test_the_details_line_keeps_the_function_and_its_figures(stethos, browser, tmp_path):
    name = f"app::Table<{', '.join([VECTOR] * 20)}>::find"
    stethos("flame", "-o", "long.svg", input=f"main;{name} 3\nmain 1\n".encode())
    browser.open(tmp_path / "long.svg", "?s=find")
    shown, end, matched, tip = browser(
        """await page.hover("#frames g:last-child rect");
        const [line, matched] = await Promise.all(
            ["#details", "#matched"].map((id) => page.locator(id).boundingBox()));
        return [await page.textContent("#details"), line.x + line.width, matched.x,
            await page.textContent("#frames g:last-child title")]"""
    )
    assert shown == "Function: app::Table<…>::find (3 samples, 75.00%)"
    assert end < matched and tip.startswith(name)


# ---- On a terminal

TEMPLATES = """
#include <map>
#include <string>
#include <vector>
using Rows = std::map<std::string, std::vector<std::map<std::string, std::string>>>;
namespace app {
static inline __attribute__((always_inline)) void count(volatile long &n) { while (--n) {} }
template <class A, class B> struct Table {
    __attribute__((noinline)) static void find_row() { volatile long n = 200000000; count(n); }
};
}
int main() { app::Table<Rows, Rows>::find_row(); return 0; }
"""


@pytest.fixture(scope="module")
def recorded(runners, build, tmp_path_factory):
    home = tmp_path_factory.mktemp("templates")
    program = build(TEMPLATES, "-O1", "-g", name="templates", language="c++")
    with runners("stethos", home) as stethos:
        stethos("record", "-g", "--all-user", program)
    return home / "perf.data"


def test_reports_heading_is_short_and_a_pipe_gets_whole_names(stethos, recorded):
    lines = stethos("report", "-i", recorded, "-g", "none").stdout.splitlines()
    assert max(len(line) for line in lines if line.startswith("#") and "Quality" not in line) < 200
    assert [line for line in lines if len(line) > 2000 and line.endswith("::find_row")]


def test_report_fits_a_terminal(terminal, recorded):
    options = ("--stdio", "-g", "none", "--no-children", "-s", "symbol,dso")
    screen = terminal("report", "-i", recorded, *options, env={"PAGER": "cat"})
    text = screen.wait("ended with")
    assert re.search(r"^ +[\d.]+%  \[\.\] app::Table<.*>::find_row +templates", text, re.M)


def test_the_terminal_ui_shows_the_function_and_then_all_of_its_name(terminal, recorded):
    screen = terminal("report", "-i", recorded, "--no-children")
    screen.wait(r"%.*\[\.\] app::Table<.*>::find_row$")
    screen.press("n", until=r"Name[^$]*app::Table<std::map<std::__cxx11::basic_string")
    screen.press("End", until=r"::find_row +│")
    screen.press("q", "a", until=r"Percent │ app::Table<.*>::find_row")
    screen.press("q", "g", until=r"▏app::Table<.*>::find_row")
    screen.press("End", until=r"\(self 0\.00%\).*count \(inlined\)$")
    # As in the table, its own time includes that of the call that was inlined.
    screen.press("Up", until=r"\(self (9\d|100)\.\d+%\), [\d,]+ samples: app::Table<.*>::find_row$")


# ---- In a spreadsheet


def test_a_name_is_no_formula_in_separated_output(stethos, build):
    names = ["=1+1", "+x", "-bash", "@SUM(A1)", "plain"]
    stethos("record", build(THREADS, name="threads"), *(f"20={name}" for name in names))
    guarded = {f"'{name}" for name in names[:-1]} | {"plain"}
    for command in (["report"], ["diff", "perf.data", "perf.data"]):
        text = stethos(*command, "-s", "comm", "-t", ",").stdout
        cells = {cell.strip() for line in text.splitlines() for cell in line.split(",")}
        assert guarded <= cells and not cells & set(names[:-1])
    assert "'=" not in stethos("report", "-s", "comm").stdout
    said = stethos("stat", "-x", ",", "-e", "cpu-clock/name='@now'/", "true").stderr
    assert ",'@now," in said
