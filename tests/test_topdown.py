"""How stat arranges top-down events, for CPUs that are not here."""

import re

import pytest

from support.machines import AMD, HYBRID, INTEL, SKYLAKE_SMT, sysfs, write_tree
from support.running import FAILURE

ONE_CORE = {f"cpu{cpu}/topology/core_id": 0 for cpu in (0, 1)}


def names(stethos, env, *events):
    words = [word for each in events for word in ("-e", each)]
    text = stethos("stat", "-x;", "--no-merge", *words, "true", env=env).stderr
    return [line.split(";")[2] for line in text.splitlines() if line.count(";") > 4]


@pytest.mark.parametrize(
    "given, counted",
    [
        (["topdown-retiring"], "slots topdown-retiring"),
        (["topdown-retiring:u"], "slots:u topdown-retiring:u"),
        (["topdown-bad-spec,cs", "slots,r8000"], "slots topdown-bad-spec r8000 cs"),
        (["cs,{instructions,topdown-retiring,slots}"], "cs slots instructions topdown-retiring"),
        (
            ["{topdown-retiring,cs},topdown-be-bound"],
            "slots topdown-retiring cs slots topdown-be-bound",
        ),
        (["cs,slots"], "cs slots"),
    ],
)
def test_slots_leads(stethos, tmp_path, given, counted):
    assert names(stethos, sysfs(tmp_path, INTEL), *given) == counted.split()


def test_slots_leads_only_where_it_exists(stethos, tmp_path):
    found = names(stethos, sysfs(tmp_path / "hybrid", HYBRID), "topdown-retiring")
    assert found == ["cpu_atom/topdown-retiring/", "cpu_core/slots/", "cpu_core/topdown-retiring/"]
    assert names(stethos, sysfs(tmp_path / "amd", AMD), "r8000") == ["r8000"]


def test_the_shares_join_the_group_of_slots(stethos, tmp_path):
    """Here the events are software ones in alias, which the kernel does open."""
    env = sysfs(tmp_path, {"cpu": {**INTEL["cpu"], "type": 1}})
    write_tree(env["SYSFS_PATH"], {"bus/event_source/devices/cpu/events/slots": "event=2"})
    text = stethos("stat", "-vv", "-e", "topdown-retiring", "true", env=env, status=None).stderr
    groups = dict(re.findall(r"attr of (\S+?)(?::u)?:\n(?:.*\n)*?.* group (-?\d+):", text))
    assert groups["slots"] == "-1" and int(groups["topdown-retiring"]) > 2


@pytest.mark.parametrize(
    "words, remedy",
    [
        ([], "Use -a"),
        (["-a", "-A"], "Use --per-core"),
        (["-C", "1"], "both CPUs of each core"),
    ],
)
def test_older_cores_with_two_threads_are_not_split(stethos, tmp_path, words, remedy):
    env = sysfs(tmp_path, SKYLAKE_SMT, ONE_CORE)
    text = stethos("stat", "--topdown", *words, "true", env=env, status=FAILURE).stderr
    assert "only for a whole core" in text and remedy in text


def test_older_cores_with_one_thread_need_nothing(stethos, tmp_path):
    alone = {name: str(text).replace(",any=1", "") for name, text in SKYLAKE_SMT["cpu"].items()}
    result = stethos("stat", "--topdown", "true", env=sysfs(tmp_path, {"cpu": alone}))
    assert "% tma_retiring" in result.stderr
