"""--focus and its like, against go tool pprof, perf and stacks whose answer is known."""

import json
import re
import shutil

import pytest

from support.pages import Page
from support.profiles import THREADS, folded, quality, report, samples

pytestmark = pytest.mark.sampled

# Six callers that hold everything, a mutual recursion, an inlined call and a library's callback.
PROGRAM = r"""
#include <stdlib.h>
#define KEEP __attribute__((noipa))
static volatile long sink;
static inline __attribute__((always_inline)) void spin(long steps) { while (steps--) sink++; }
KEEP void leaf(void) { spin(1000000); }
KEEP void odd(int depth);
KEEP void even(int depth) { if (depth) odd(depth - 1); else leaf(); sink++; }
KEEP void odd(int depth) { even(depth - 1); sink++; }
KEEP int compare(const void *a, const void *b) { spin(20000); return *(int *)a - *(int *)b; }
KEEP void sorts(void) { int all[32] = {3, 1, 2}; qsort(all, 32, sizeof *all, compare); sink++; }
KEEP void third(void) { even(6); sorts(); leaf(); sink++; }
KEEP void second(void) { third(); sink++; }
KEEP void first(void) { second(); sink++; }
int main(void) { for (int i = 0; i < 40; i++) first(); }"""

IDLERS = r"""
#include <poll.h>
#include <pthread.h>
#include <unistd.h>
__attribute__((noipa)) void *has_no_work(void *none) { poll(0, 0, 200); return none; }
__attribute__((noipa)) void *ProcSleep(void *none) { poll(0, 0, 200); return none; }
int main(void) {
    pthread_t idle, blocked;
    pthread_create(&idle, 0, has_no_work, 0);
    pthread_create(&blocked, 0, ProcSleep, 0);
    pthread_join(idle, 0);
    pthread_join(blocked, 0);
}"""

TEXT = "main;a;b;a;b;a;c 10\nmain;a;d 20\nmain;lib_x;lib_y;e 30\nother;c 40\n"


@pytest.fixture(scope="module")
def made(runners, build, tmp_path_factory):
    with runners("stethos", tmp_path_factory.mktemp("shaping")) as stethos:
        program = build(PROGRAM, "-O1", "-g", "-fno-omit-frame-pointer", name="shapes")
        stethos("record", "-g", "-e", "cpu-clock", program)
        stethos("export", "--format", "pprof")
        yield stethos


def stacks(stethos, *options):
    return folded(stethos("collapse", *options).stdout)


def totals(stacks):
    """{function: (self, total)}, without the threads' names."""
    return {
        name: (
            sum(weight for stack, weight in stacks.items() if stack[-1] == name),
            sum(weight for stack, weight in stacks.items() if name in stack[1:]),
        )
        for name in {name for stack in stacks for name in stack[1:]}
    }


@pytest.mark.parametrize(
    "options",
    [
        {"focus": "^odd$"},
        {"focus": r"libc\.so", "ignore": "sorts"},
        {"hide": "^spin$|even"},
        {"hide": "^leaf$"},
        {"show": r"\.c$", "hide": "libc"},
        {"show": "^(?:spin|main)$"},
        {"show-from": "even|compare"},
        {"show-from": "spin"},
        {"prune-from": "odd|^leaf"},
        {"focus": "leaf", "hide": "odd", "show-from": "third", "prune-from": "even"},
    ],
    ids=str,
)
def test_totals_are_those_of_pprof(made, run, options):
    if not shutil.which("go"):
        pytest.skip("go is not installed")
    theirs = run(
        *"go tool pprof -top -unit=ns -nodefraction=0 -nodecount=9999 -symbolize=none".split(),
        *(f"-{name.replace('-', '_')}={value}" for name, value in options.items()),
        made.directory / "profile.pb.gz",
    ).stdout
    rows = re.findall(
        r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)ns +\S+% +(.*?)(?: \(.*\))?$", theirs, re.M
    )
    ours = totals(stacks(made, *(f"--{name}={value}" for name, value in options.items())))
    assert rows and ours == {name: (int(own), int(total)) for own, total, name in rows}


def test_every_command_agrees_and_says_what_is_left(made, tmp_path):
    whole, options = stacks(made), ["--focus", "^odd$", "--hide", "leaf|spin"]
    kept = sum(weight for stack, weight in whole.items() if "odd" in stack)
    left = 100 * kept / sum(whole.values())
    said = f"--focus '^odd$' --hide 'leaf|spin': {left:.1f}% left"
    for command in ["report"], ["collapse"], ["script"], ["flame"], ["diff", *["perf.data"] * 2]:
        result = made(*command, *options)
        assert said.replace("'", "") in re.sub("'|&#39;|&apos;", "", result.stdout + result.stderr)
        assert not re.search(r"\bleaf\b(?!\|)", result.stdout) and "even" in result.stdout
    for command in ["view", "--no-open"], ["export", "--format", "speedscope"]:
        assert said in made(*command, "-o", tmp_path / "out", *options).stderr
    assert json.loads((tmp_path / "out").read_text())["name"].endswith(said)
    assert sum(sample["period"] for sample in samples(made, *options)) == kept
    assert quality(made, *options)["left_percent"] == pytest.approx(left, abs=0.01)
    rows = report(made, "--no-children", "-g", "none", *options)["events"][0]["rows"]
    assert sum(row["self"]["period"] for row in rows) == kept and rows[0]["symbol"] == "even"


def test_folding_recursion_keeps_every_total(made):
    whole, short = stacks(made), stacks(made, "--fold-recursion")
    assert max(stack.count("odd") for stack in whole) == 3
    assert max(stack.count("odd") for stack in short) == 1
    assert totals(short) == totals(whole)


def test_a_library_collapses_to_its_entry(made):
    shaped = stacks(made, "--collapse-library", r"libc\.so", "--focus", "^compare$")
    assert {stack.index("compare") - stack.index("sorts") for stack in shaped} <= {2} and shaped


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--focus ^c$ --ignore other", "main;a;b;a;b;a;c 10"),
        ("--focus ^b --fold-recursion", "main;a;b;a;c 10"),
        ("--focus ^b --prune-from ^a", "main;a;b;a;b;a 10"),
        ("--focus ^a --ignore-callees ^a", "main;a 30"),
        ("--focus lib --collapse-library ^lib_", "main;lib_x;e 30"),
        ("--show-from ^c", "c 50"),
        ("--focus main --focus d --hide (?i)MAIN", "a;d 20"),
    ],
)
def test_folded_text(stethos, options, expected):
    assert stethos("collapse", *options.split(), input=TEXT).stdout == expected + "\n"


def test_threads_are_joined(stethos, build):
    threads = build(THREADS, name="pool2")
    stethos("record", "-g", threads, "20=pool-1-worker7", "20=pool-12-worker8", "20=other")
    names = {stack[0] for stack in stacks(stethos, "--join-threads")}
    assert names - {"pool2"} == {"pool-*-worker*", "other"}


def test_idle_waits_go_and_waits_for_locks_stay(stethos, build):
    stethos("record", "--wall", build(IDLERS, "-O1"))

    def sleepers(*options):
        return {name for s in stacks(stethos, *options) if s[-1] == "[sleeping]" for name in s}

    if "has_no_work" not in sleepers():
        pytest.skip("waits have stacks only with privileges")
    assert sleepers("--no-idle") & {"has_no_work", "ProcSleep", "main"} == {"ProcSleep", "main"}


def test_a_dropped_wait_is_not_drawn_as_running(stethos, build):
    stethos("record", "--wall", build("known_waits.c", "-O2"), 3, 100)

    def running(*options):
        trace = json.loads(stethos("export", "--format", "chrome", "-o", "-", *options).stdout)
        return sum(each["dur"] for each in trace["traceEvents"] if each["name"] == "running")

    assert 0 < running("--ignore", "^sleeps$") < running() + 50e3  # 105 ms of sleep are dropped


def test_top_is_shaped(stethos, run, build):
    busy = run.start(build("known_split.c", "-O2"), 1000000)
    words = "top -g -d 0.5 --iterations 2 -E 50 --focus sixty --show-from work -p".split()
    shown = stethos(*words, busy.pid).stdout
    assert "sixty" in shown and "% left" in shown and not re.search(r"\b(thirty|main)\b", shown)


# ---- perf's flags


@pytest.mark.parametrize(
    "options",
    [
        "-s sym --parent ^(odd|sorts)$",
        "-s sym --parent ^odd$ -x",
        "-s comm,sym --symbol-filter lea",  # without comm, perf ignores it
        "-s sym --ignore-callees ^third$ -g folded,100,callee",
        "-s time,sym --time-quantum 20ms",
        "-s comm,dso,sym --hierarchy",
    ],
)
def test_rows_are_those_of_perf(made, runners, options):
    words = ["report", "--stdio", "--no-children", "--no-inline", "-n", "-g", "none", "-q"]

    def rows(runner):
        lines = runner(*words, *options.split()).stdout.splitlines()
        own = (
            line.rstrip() for line in lines if re.search(r"%.*(\[\.\] [a-z]{3,7}\b|shapes)", line)
        )
        return sorted(line if "--hierarchy" in options else line.split() for line in own)

    with runners("newer-perf", made.directory) as perf:
        assert rows(made) == rows(perf) != []


# ---- Bad input


@pytest.mark.parametrize(
    "expression, column",
    [("ab(cd", 2), ("ab)", 2), ("a[bc", 1), ("*a", 0), ("a{x}", 1), (r"a\q", 1), ("a{99}{99}", 5)],
)
def test_a_wrong_expression_is_pointed_at(made, expression, column):
    lines = made("report", "--focus", expression, status=129).stderr.splitlines()
    assert "--focus: not a regular expression" in lines[0]
    assert lines[2].index("^") - lines[1].index(expression) == column


@pytest.mark.parametrize("command", ["report", "script", "collapse", "view"])
@pytest.mark.parametrize(
    "option, typed, near",
    [
        ("--focus", "^sorst$", "sorts"),
        ("--symbols", "laef", "leaf"),
        ("--comms", "shaps", "shapes"),
    ],
)
def test_a_filter_that_leaves_nothing_lists_near_names(made, command, option, typed, near):
    assert f"'{near}'" in made(command, option, typed, status=1).stderr


def test_an_expression_that_matches_nothing_is_named(made, stethos):
    assert "'laef' matches nothing" in made("collapse", "--hide", "laef").stderr
    assert "'other'" in stethos("collapse", "--focus", "otehr", input=TEXT, status=1).stderr
    assert "no filter" in made("export", "--format", "perf", "--hide", "x", status=129).stderr


# ---- The terminal UI and the page


def test_keys_shape_and_undo(made, terminal):
    screen = terminal("report", "-i", made.directory / "perf.data", "-s", "symbol")
    first = screen.wait(r"\] third +o: \d callers")
    assert "] main" not in first
    screen.press("o", until=r"\] main")
    screen.press("/", "sorts", "Enter", until="Search: sorts")
    left = quality(made, "--focus", "^sorts$")["left_percent"]
    screen.press("O", "Escape", until=lambda text: "left by" in text and "Search" not in text)
    shaped = screen.wait(rf"{left:.1f}% left by --focus")
    assert "] compare" in shaped and "] leaf" not in shaped
    assert "left by" not in screen.press("u", until=r"\] leaf")
    assert screen.leave("q") == 0


@pytest.mark.xdist_group("browser")
def test_the_page_shapes_and_undoes(made, browser):
    made("view", "--no-open")
    page = Page(browser, made.directory / "profile.html", "")
    before = page.table()
    for name, rule in ("odd", "Focus"), ("leaf", "Hide"):
        page.click(f"#functions tbody tr:has-text('{name}')")
        page.click(f".rules button:text-is('{rule}')")
    options = ["--focus", "^odd$", "--hide", "^leaf$"]
    expected = json.loads(made("report", "--json", "--percentage", "relative", *options).stdout)
    shaped = page.table()
    assert "leaf" not in shaped and "sorts" not in shaped
    for row in expected["events"][0]["rows"]:
        if row["symbol"] in ("even", "main", "spin"):
            shares = row["self"]["percent"], row["children"]["percent"]
            assert shaped[row["symbol"]] == pytest.approx(shares, abs=0.06)
    assert f"{expected['quality']['left_percent']:.1f}% left: Focus odd" in page.text("#shape")
    fragment = "#" + page.url().split("#")[1]
    page = Page(browser, made.directory / "profile.html", fragment)
    assert page.table() == shaped
    page.press("u", "u")
    assert page.table() == before
