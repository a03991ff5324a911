"""The terminal UI of report and annotate, in tmux. Its figures are checked against the text's."""

import json
import os
import re
import signal
import unicodedata

import pytest

from support.profiles import THREADS, report

WIDE, ESCAPE = "計算スレ", "a\x1b[31mb"
ANNOTATE_SIXTY = [*["Down"] * 7, "a"]  # from the root of the flame graph


@pytest.fixture(scope="module")
def recordings(runners, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ui")
    split, threads = build("known_split.c", "-O2", "-g"), build(THREADS, "-O1", "-pthread")
    with runners("stethos", directory) as stethos:
        stethos("record", "-g", "-e", "cpu-clock,page-faults", "-o", "split", split, 150)
        stethos("record", "-g", "-o", "threads", threads, "90=big", f"40={WIDE}", f"20={ESCAPE}")
        stethos("record", "-o", "flat", split, 30)
    return directory


@pytest.fixture
def browse(terminal, recordings):
    def start(name, *options, command="report", **how):
        screen = terminal(command, "-i", recordings / name, *options, **how)
        screen.wait("Samples: ")
        return screen

    return start


def rows_of(stethos, path, *options):
    return report(stethos, "-i", path, *options)["events"][0]["rows"]


def shares(text):
    """{symbol: [per cent, ...]} of the rows on a screen."""
    rows = re.findall(r"^[-+ ] ((?: *[\d.]+%)+) .*\[[.k]\] (.*?) *$", text, re.M)
    return {name: [float(each) for each in values.split("%")[:-1]] for values, name in rows}


def test_rows_are_those_of_the_text(browse, stethos, recordings):
    screen = browse("split")
    shown = shares(screen.press("o", until=r"\] main"))
    rows = {row["symbol"]: row for row in rows_of(stethos, recordings / "split")}
    for name in ("main", "sixty", "thirty", "ten"):
        expected = [rows[name][kind]["percent"] for kind in ("children", "self")]
        assert shown[name] == pytest.approx(expected, abs=0.011)
    screen.press("Tab", until=r"(?s)\A(?!.*sixty).*'page-faults' .2 of 2")
    screen.press("BTab", "?", until="Annotate this function")
    screen.press("q", "i", until="(?s)0% lost.*cmdline")
    assert screen.leave("q", "q") == 0


@pytest.mark.sampled
def test_call_graphs_open_close_and_turn_round(browse):
    screen = browse("split", "--no-inline")
    screen.press("/", "WORK", "Enter", until="Search: WORK")
    text = screen.press("+", until=r"- [\d.]+% work")
    callees = re.findall(r"([\d.]+)% (sixty|thirty|ten)$", text, re.M)
    assert [name for _, name in callees] == ["sixty", "thirty", "ten"]
    assert float(callees[0][0]) == pytest.approx(60, abs=10)
    assert "sixty" not in screen.press("v", until=r"% work\n +descend\n +main\n")
    screen.press("Down", "Down", "+", until=r"\+ [\d.]+% work")
    screen.press("C", until=r"^\+ .*\] work\n(?!   )")
    screen.press("Escape", until=r"\] sixty")
    screen.press("E", "Home", until=lambda text: not re.search(r"^\+|\+ \d", text, re.M))
    screen.press("End", "PPage", "NPage", "C", "Home", until=r"^\+ .*\] sixty")


@pytest.mark.sampled
def test_zooms_narrow_the_rows_and_come_off_in_turn(browse):
    screen = browse("threads", "--no-children")
    assert WIDE in screen.text()
    whole = shares(screen.press("t", until="Thread: big"))["spin"][0]
    assert WIDE not in screen.text() and whole == pytest.approx(60, abs=12)
    relative = shares(screen.press("F", until="Relative"))["spin"][0]
    assert relative > whole + 15
    assert "[k]" not in screen.press("F", "d", until="Thread: big, DSO: [^,]*$")
    screen.press("Enter", until="Zoom out of thread big")
    screen.press("Down", "Enter", until=f"(?s)clock', DSO.*{WIDE}")
    screen.press("Escape", until="Event count")
    assert "[.]" not in screen.press("k", until="DSO: the kernel")
    assert len(shares(screen.press("k", "L", "40", "Enter", until="Limit: 40%"))) == 1
    screen.press("L", "lots", "Enter", until="'lots' is not a percentage")
    screen.press("/", "no such name", "Enter", until="No row matches")
    screen.press("Down", "End", "+", "e", "t", "Enter", "v", "a", until="That needs a row")


def test_the_flame_graph_is_to_scale(browse, stethos, recordings):
    screen = browse("split", "--no-inline", size=(120, 30))
    line = re.search("▏sixty.*", screen.press("g", until="▏sixty"))[0]
    rows = {row["symbol"]: row for row in rows_of(stethos, recordings / "split")}
    sixty = rows["sixty"]["children"]
    assert line.index("▏ten") == pytest.approx(1.2 * sixty["percent"], abs=2)
    text = screen.press("/", "sixty", "Enter", until="'sixty' is in")
    assert float(re.search(r"is in ([\d.]+)%", text)[1]) == pytest.approx(
        sixty["percent"], abs=0.011
    )
    screen.press(*["Down"] * 7, until=f" {sixty['samples']:,} samples: sixty")
    assert "sixty " not in screen.press("Right", "Enter", until="^▏ten$").split("\n", 1)[1]
    screen.press("a", until="│ ten ")
    screen.press("q", "Escape", until="▏sixty")
    screen.press("Escape", until="Shared Object")


def test_the_flame_graph_keeps_to_the_thread(browse, stethos, recordings):
    big = rows_of(stethos, recordings / "threads", "--no-children", "-s", "comm")[0]
    screen = browse("threads", "--no-children")
    screen.press("t", "g", until=f"(?s)Thread: big.* {big['self']['samples']:,} samples: all")


def test_annotation_agrees_with_the_text_and_draws_jumps(browse, stethos, recordings):
    listing = stethos("annotate", "-i", recordings / "split", "--json", "sixty").stdout
    instructions = json.loads(listing)["functions"][0]["instructions"]
    counts = sorted((each["samples"] for each in instructions), reverse=True)
    screen = browse("split", "sixty", command="annotate")
    screen.press("t", "t", until="^Samples │ sixty")
    screen.wait_for_cursor(f"^ *{counts[0]} │")
    screen.press("Tab", until="sixty")
    screen.wait_for_cursor(f"^ *{counts[1]} │")
    text = screen.press("/", "jne", "Enter", until="└── +↑ jne")
    target = re.search(r"jne +(\w+)$", text, re.M)[1]
    assert re.search(rf"│┌─→ +{target}:", text)
    screen.press("Enter", until=lambda text: "└──" not in text)
    screen.wait_for_cursor(f" {target}: ")
    assert "6364136223846793005" in screen.text()
    screen.press("s", until=lambda text: "6364136223846793005" not in text and "imul" in text)
    assert "imul" not in screen.press("S", until=r"^ *\d+ │ \d+ +x = x \*")
    assert screen.leave("q") == 0


def test_calls_can_be_followed_and_returned_from(browse):
    screen = browse("split")
    screen.press("/", "work", "Enter", "a", until="│ work ")
    screen.press("/", "<thirty", "Enter", "Enter", until="│ thirty ")
    screen.press("/", "ret", "Enter", "Enter", until="│ work ")


def test_annotate_without_a_name_starts_at_the_hottest(browse):
    screen = browse("flat", command="annotate")
    screen.wait("│ sixty ")
    screen.press("q", "Down", "a", until="│ thirty ")
    screen.press("q", "g", until="no stacks")
    assert screen.leave("q") == 0


def test_merged_recordings_are_not_annotated(browse, recordings):
    browse("flat", recordings / "split").press("a", until="different builds")


def test_names_stay_text_and_in_their_columns(browse):
    text = browse("threads", "--no-children").text()
    assert "a\\x1b[31mb" in text and WIDE in text
    starts = {
        sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line[: line.index("[.] spin")])
        for line in text.splitlines()
        if "[.] spin" in line
    }
    assert len(starts) == 1


def test_an_ascii_terminal_gets_ascii(browse):
    screen = browse("threads", "--no-children", env={"LC_ALL": "C"})
    assert "????" in screen.text() and screen.text().isascii()
    for key, sign in (("a", "Percent"), ("?", "Keys")):
        assert screen.press(key, until=sign).isascii()


def test_no_color_is_obeyed(browse):
    colour = r"\x1b\[(\d+;)*[34][0-8][;m]"
    assert re.search(colour, browse("split").text("-e"))
    screen = browse("split", env={"NO_COLOR": 1})
    for keys, sign in ((["Home"], "sixty"), (["g"], r"sixty\.\.\."), (ANNOTATE_SIXTY, "Percent")):
        screen.press(*keys, until=sign)
        assert not re.search(colour, screen.text("-e"))


def test_every_view_survives_any_size(browse):
    screen = browse("split", "--no-children")
    screen.resize(50, 10)
    assert len(screen.wait(r"^\+ .*sixty\n(.*\n)*\? help.*…$").splitlines()) == 10
    for opening, sign in ((["e"], "Overhead"), (["g"], "Flame"), (ANNOTATE_SIXTY, "Percent")):
        screen.press(*opening, until=sign)
        for size in ((1, 1), (3, 2), (12, 4)):
            screen.resize(*size)
            screen.tmux("send-keys", "NPage", "Right", "Left", "Home", "?")
            screen.tmux("send-keys", "End", "q")
        screen.resize(150, 40)
        screen.wait(rf"(?s){sign}.*\? help[^…]*\Z")
    assert screen.leave("C-c") == 0


@pytest.mark.parametrize("name", ["SIGTERM", "SIGQUIT", "SIGABRT", "SIGBUS"])
def test_a_signal_restores_the_terminal(browse, name):
    screen = browse("flat")
    os.kill(screen.pid, signal.Signals[name])
    status = screen.leave()
    assert status == {"SIGTERM": 0, "SIGBUS": 1}.get(name, 128 + signal.Signals[name])


def test_keys_come_from_the_terminal_when_the_recording_is_piped(terminal, recordings):
    screen = terminal("report", "-i", "-", input=recordings / "flat")
    screen.wait("sixty")
    assert screen.leave("q") == 0


def test_text_is_written_where_it_is_asked_for_or_needed(terminal, stethos, recordings):
    flat = ["report", "-i", recordings / "flat"]
    unknown = {"TERM": "unheard-of", "ASAN_OPTIONS": "detect_leaks=0"}  # ncurses leaks on that
    for options, env in ((["--stdio"], {}), (["-t", ","], {}), ([], unknown)):
        screen = terminal(*flat, *options, env={"PAGER": "cat", **env})
        assert screen.leave() == 0 and "# Overhead" in screen.text("-S", "-")
    assert "unheard-of" in screen.errors
    assert "--stdio" in stethos(*flat, "--tui", status=1).stderr
    assert "does not go with --json" in stethos(*flat, "--tui", "--json", status=129).stderr
