"""What every command has in common: help, and the way options are read."""

import re

from support.profiles import samples
from support.running import FAILURE


def test_every_command_has_help_with_examples(stethos):
    commands = re.findall(r"^  ([a-z][\w-]+)  +\S", stethos("--help").stdout, re.M)
    assert {"record", "report", "stat"} <= set(commands)
    for command in commands:
        assert "stethos " in stethos(command, "--help").stdout.split("Examples:")[1]
        assert "--verbsoe" in stethos(command, "--verbsoe", status=FAILURE).stderr


def test_flags_bundle_abbreviate_and_follow_operands(stethos, build):
    stethos("record", "-qgF999", "--out=mine", build("known_split.c", "-O2", "-g"), 30)
    assert {each["period"] for each in samples(stethos, "--inp", "mine")} == {10**9 // 999}
    assert ";spin " in stethos("collapse", "mine").stdout
    assert ";spin " not in stethos("collapse", "mine", "--no-inl").stdout
    said = stethos("report", "--s", status=FAILURE).stderr
    assert "ambiguous" in said and "--sort" in said


def test_what_follows_a_command_is_the_commands(stethos):
    assert stethos("record", "echo", "-g", "--help").stdout == "-g --help\n"
