"""diff and flame --diff, on builds that differ in the names of the program and of a function."""

import json
import re

import pytest

from support import WORKLOADS

SOURCE = (WORKLOADS / "known_split.c").read_text()


def with_suffix(suffix):
    return f'void thirty(void) asm("thirty.{suffix}");\n' + SOURCE


@pytest.fixture(scope="module")
def made(runners, build, tmp_path_factory):
    programs = {
        "old": build(with_suffix("isra.0"), "-O2", name="svc-old"),
        "new": build(with_suffix("constprop.1"), "-O2", name="svc-new"),
        "bare": build(SOURCE, "-O2", "-s", name="svc-bare"),
    }
    with runners("stethos", tmp_path_factory.mktemp("builds")) as stethos:
        for name, program in programs.items():
            stethos("record", "-g", "-e", "cpu-clock:u", "-o", f"{name}.data", program, 60)
        yield stethos


def rows(made, *words):
    return json.loads(made("diff", "--json", *words).stdout)["events"][0]["rows"]


@pytest.mark.parametrize("options", [[], ["--children"], ["--sort=comm,symbol"]])
def test_diff_lists_each_function_once(made, options):
    found = rows(made, "--fail-above=20", *options, "old.data", "new.data")
    for name in ("sixty", "thirty", "ten"):
        (row,) = [row for row in found if row["symbol"].startswith(name)]
        assert row["symbol"] == name and row.get("dso", row.get("comm")) == "svc-old|svc-new"
        assert all(side["samples"] for side in row["recordings"])


def test_a_stripped_build_is_matched_as_a_whole(made):
    row = max(rows(made, "--sort=dso", "old.data", "bare.data"), key=samples)
    assert row["dso"] == "svc-old|svc-bare"


def samples(row):
    return sum(side["samples"] for side in row["recordings"])


def test_programs_with_other_functions_stay_apart(made, build):
    source = re.sub(r"\b(sixty|thirty|ten|work|descend)\(", r"my_\1(", SOURCE)
    made("record", "-e", "cpu-clock:u", "-o", "third.data", build(source, "-O2", name="third"), 20)
    assert {"svc-old", "third"} <= {row["dso"] for row in rows(made, "old.data", "third.data")}


@pytest.mark.parametrize("options", [[], ["--reverse"]])
@pytest.mark.sampled
def test_a_flame_graph_shows_little_change(made, options):
    svg = made("flame", "-n", *options, "--diff", "old.data", "new.data", "-o", "-").stdout
    titles = re.findall(r"<title>(.*?)</title>", svg)
    assert any(title.startswith("svc-old|svc-new ") for title in titles)
    for name in ("sixty", "thirty"):
        title = next(title for title in titles if title.startswith(f"{name} "))
        assert abs(float(re.search(r"([-+][\d.]+)%", title)[1])) < 20
