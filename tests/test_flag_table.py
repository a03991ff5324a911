"""docs/perf.md's table of commands and flags, against the oldest perf and the newest."""

import re
import subprocess

import pytest

from support import ROOT
from support.running import FAILURE

PAGE = (ROOT / "docs/perf.md").read_text()
SECTION = PAGE.split("## Commands and flags")[1].split("\n## ")[0]
ROWS = {
    command: set(re.findall(r"`(--[\w-]+)`", absent))
    for command, absent in re.findall(r"^\| `([a-z0-9 -]+)` \|.*\|(.*)\|$", SECTION, re.M)
}
ABSENT = re.findall(r"`([\w -]+)`", re.search(r"^Absent commands:.*?\n\n", PAGE, re.M | re.S)[0])
# These commands leave their flags to a subcommand.
READERS = {"kmem": "kmem stat", "lock": "lock report", "mem": "mem report", "sched": "sched map"}
READERS |= {"check": "check feature", "data": "data convert"}
READERS |= {"c2c": "c2c report", "kwork": "kwork report"}
# These have no row, since they differ in nothing more than their command does.
UNLISTED = ["bench sched messaging", "bench syscall basic", "kwork report", "kwork latency"]
UNLISTED += ["lock info", "lock report", "mem report", "stat record", "stat report"]
# perf's help does not say truly whether these need a value.
OPTIONAL = {"--stdio-color", "--funcs", "--list", "--call-graph", "--pf"}
# The table says that these letters mean something else here.
OTHER_LETTERS = {("kwork timehist", "-k")}
FLAG = r"^    (?:(-\w)(?:, )?|    (?=--))(--[\w-]+)?( [^ \n])?"


@pytest.fixture(params=["perf", "newer_perf"])
def theirs(request):
    return request.getfixturevalue(request.param)


def test_each_command_is_here_or_refused_by_name(stethos, theirs):
    def listed(program, *words):
        return program(*words, "--list-cmds", status=None).stdout.split()

    here = {"help", "version", "--help", "--version", "--paginate", "--no-pager"}
    here |= {"--list-cmds", "--list-opts", *(row.split()[0] for row in ROWS)}
    assert {*listed(theirs), *theirs("--list-opts").stdout.split()} <= {*here, *ABSENT}
    for command in "data kmem kwork lock mem sched script stat timechart trace".split():
        for name in listed(theirs, command):
            if f"{command} {name}" not in ABSENT:
                assert "Usage:" in stethos(command, name, "--help").stdout
    for name in ABSENT:
        said = stethos(*name.split(), "--help", status=FAILURE).stderr
        assert f"perf's {name} is not supported" in said


def answer(binary, command, *words):
    """The help, or the first line of the complaint. It never runs the command."""
    line = [binary, *command.split(), *words, "--help"]
    done = subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return done.stdout if done.returncode == 0 else done.stderr.partition("\n")[0]


def flags_of(program, row):
    """{(letter, name, whether it takes a value)}; the first two may be empty."""
    if row == "archive":
        return set()
    result = program(*row.split(), "-h", status=None)
    found = re.findall(FLAG, result.stdout + result.stderr, re.M)
    return {(letter, name, bool(value)) for letter, name, value in found}


def check_flag(binary, command, flag, takes_value, is_absent):
    said = answer(binary, command, flag, "--nonsense")
    assert f"unknown option {flag}" not in said and "ambiguous" not in said, flag
    assert (f"{flag} is not supported" in said) == is_absent, flag
    if not is_absent and takes_value is not None and flag != "--exclude-perf":
        assert ("unknown option --nonsense" not in said) == takes_value, flag


@pytest.mark.thorough
@pytest.mark.parametrize("row", [*ROWS, *UNLISTED])
def test_each_flag_is_accepted_or_listed_and_refused(binary, perf, newer_perf, row):
    flags = flags_of(perf, row) | flags_of(newer_perf, row)
    assert flags or row == "archive"
    command = READERS.get(row, row)
    absent = ROWS.get(row, set()) | ROWS.get(row.split()[0], set())
    shown = answer(binary, command)
    for letter, name, takes_value in flags:
        for flag in filter(None, [letter, name]):
            check_flag(
                binary, command, flag, None if name in OPTIONAL else takes_value, name in absent
            )
        ours = re.search(rf"^  {letter}, (--[\w-]+)", shown, re.M)
        assert not ours or ours[1] == name or (row, letter) in OTHER_LETTERS, letter
        # A complaint about a value names the flag that a prefix was taken for.
        if name and not re.search(rf"{name}(?![\w-])", shown):
            said = answer(binary, command, f"{name}=?")
            assert "Usage:" in said or re.search(rf"{name}(?![\w-])", said), name


@pytest.mark.parametrize("row", [row for row in ROWS if ROWS[row]])
def test_each_listed_flag_is_refused(binary, row):
    for flag in ROWS[row]:
        check_flag(binary, READERS.get(row, row), flag, None, is_absent=True)
