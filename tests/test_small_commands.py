"""check, config, kallsyms, buildid-cache, data convert and the dumps of records, beside perf 7."""

import json
import os
import re
import shutil
import struct

import pytest

from support.made import CGROUP, MadeFile, padded
from support.marks import needs_root
from support.running import FAILURE


@pytest.fixture(scope="module")
def app(build):
    return build("known_split.c", "-O2", "-g", "-fno-omit-frame-pointer", "-Wl,--build-id")


@pytest.fixture
def as_perf(run, binary, tmp_path):
    (tmp_path / "perf").symlink_to(binary)
    return lambda *words, **options: run(tmp_path / "perf", *words, **options)


def test_check(stethos):
    assert stethos("check", "feature", "zstd,HAVE_LIBELF_SUPPORT").stdout.count("[ on  ]") == 2
    assert "[ OFF ]" in stethos("check", "feature", "zstd,libperl", status=1).stdout
    assert stethos("check", "feature", "-q", "libperl", status=1).stdout == ""
    assert "no feature 'x'" in stethos("check", "feature", "x", status=1).stderr


@needs_root
def test_kallsyms(stethos, newer_perf):
    names = ["schedule", "vfs_read", "no_such_function"]
    assert stethos("kallsyms", *names).stdout == newer_perf("kallsyms", *names).stdout


def test_config_changes_one_line_and_perf_reads_it(stethos, newer_perf, tmp_path):
    path = tmp_path / "settings"
    env = {"PERF_CONFIG": str(path)}
    path.write_text('# mine\n[report]\n\tchildren = true ; why\n[pager]\n  report = "a # b"\n')
    stethos("config", "report.children=false", "report.group=no", "tui.top=x; y", env=env)
    assert path.read_text().startswith(
        "# mine\n[report]\n\tchildren = false\n\tgroup = no\n[pager]"
    )
    listed = stethos("config", env=env).stdout
    assert listed == "report.children=false\nreport.group=no\npager.report=a # b\ntui.top=x; y\n"
    assert newer_perf("config", "-l", env=env).stdout == listed
    assert stethos("config", "tui.top", "tui.report", env=env).stdout == "tui.top=x; y\n"
    path.write_bytes(b"\xef\xbb\xbf[report]\r\n\r\n  children = no\r\n")
    assert stethos("config", env=env).stdout == "report.children=no\n"
    path.write_text("[report]\n= 3\n")
    assert "settings:2: this is no setting" in stethos("config", env=env, status=FAILURE).stderr


def test_settings_apply_as_perf_unless_a_flag_says_otherwise(stethos, as_perf, app, tmp_path):
    (tmp_path / "settings").write_text("[report]\nchildren=false\nsort_order=dso\nqueue-size=9\n")
    env = {"PERF_CONFIG": str(tmp_path / "settings")}

    def headings(program, *flags):
        printed = program("report", "-g", "none", *flags, env=env).stdout
        return re.search(r"^# (Overhead|Children).*", printed, re.M)[0].split()[1:]

    stethos("record", "-g", "--", app, 30)
    assert headings(as_perf) == ["Overhead", "Shared", "Object"]
    assert headings(as_perf, "--children", "-s", "comm") == ["Children", "Self", "Command"]
    assert headings(stethos)[:3] == ["Children", "Self", "Command"]
    assert "report.queue-size is not supported" in as_perf("report", env=env).stderr


def test_the_cache_names_a_binary_that_is_gone(stethos, app, tmp_path):
    copy = shutil.copy(app, tmp_path / "app")
    identity = stethos("buildid-list", "-i", copy).stdout.strip()
    stethos("record", "-N", "--", copy, 30)
    assert f"{identity} {copy}\n" in stethos("buildid-cache", "-M", "perf.data").stdout
    stethos("buildid-cache", "--add", copy)
    assert stethos("buildid-cache", "-l").stdout.split()[0] == identity
    assert identity not in stethos("buildid-cache", "-M", "perf.data").stdout
    copy.unlink()
    assert (
        "imul" in stethos("annotate", "--stdio", "sixty").stdout or os.uname().machine != "x86_64"
    )
    stethos("buildid-cache", "--remove", app)
    assert "is not in the cache" in stethos("buildid-cache", "-r", app, status=1).stderr
    stethos("buildid-cache", "--update", app)
    assert stethos("buildid-cache", "--purge-all", "--list").stdout == ""
    assert "not an ELF file" in stethos("buildid-cache", "-a", "perf.data", status=1).stderr


@pytest.fixture
def perfs_recording(newer_perf, app):
    flags = ["--namespaces", "--all-cgroups", "--switch-events"] if os.geteuid() == 0 else []
    events = "cpu-clock:u,page-faults:u"
    newer_perf("record", "-g", "-F", 500, "--sample-cpu", *flags, "-e", events, "--", app, 30)


@needs_root
def test_cgroups_come_from_perfs_records(stethos, newer_perf, perfs_recording):
    theirs = newer_perf("script", "-G", "-F", "cgroup").stdout.split()
    assert stethos("script", "-G", "-F", "cgroup").stdout.split() == theirs
    assert theirs[0].startswith("/")
    assert f" {theirs[0]}" in stethos("report", "--stdio", "-s", "cgroup", "-g", "none").stdout


def test_each_sample_has_its_own_cgroup(stethos, tmp_path):
    file = MadeFile(CGROUP)
    for number, path in (5, "/a"), (6, "/b"):
        file.aside(19, struct.pack("<Q", number) + padded(path))
    for number in [5, 6, 7, 6] * 50:
        file.sample(0x1000, tid=10 + number, cgroup=number)
    file.write(tmp_path / "perf.data")
    assert stethos("script", "-F", "cgroup").stdout.split() == ["/a", "/b", "unknown", "/b"] * 50
    assert re.search(r"50.00% +/b", stethos("report", "--stdio", "-s", "cgroup").stdout)
    assert len(stethos("script", "--cgroups", "/a").stdout.splitlines()) == 50


def test_a_bad_file_does_not_keep_the_others_out_of_the_cache(stethos, app):
    assert "nothing" in stethos("buildid-cache", "-a", f"nothing,{app}", status=1).stderr
    assert len(stethos("buildid-cache", "--list").stdout.splitlines()) == 1


def test_an_event_without_samples_gets_an_empty_file(stethos, app, tmp_path):
    stethos("record", "-e", "cpu-clock,emulation-faults", app, 10)
    stethos("script", "--per-event-dump")
    [empty] = tmp_path.glob("perf.data.emulation-faults*.dump")
    assert not empty.read_bytes()


@needs_root
def test_events_of_one_name_share_their_file(stethos, tmp_path):
    writes = ("-e", "syscalls:sys_enter_write", "--filter")
    stethos("record", *writes, "fd == 1", *writes, "fd == 9", "echo")
    stethos("script", "--per-event-dump")
    assert [len(path.read_text().splitlines()) for path in tmp_path.glob("*.dump")] == [1]


def test_json_has_what_perfs_has(stethos, newer_perf, perfs_recording, tmp_path):
    def converted(program, name):
        program("data", "convert", "--to-json", name)
        whole = json.loads((tmp_path / name).read_text())
        for sample in whole["samples"]:
            sample["callchain"] = [
                each for each in sample["callchain"][:2] if each.get("dso") == "known_split"
            ]
        return whole

    ours = converted(stethos, "ours")
    assert ours == converted(newer_perf, "theirs")
    assert any(each["callchain"] for each in ours["samples"])


@pytest.mark.parametrize("name", ["damon-tracepoint-5.12", "sched-switch-dwarf-zstd-5.18"])
def test_json_has_perfs_values_for_fields(stethos, newer_perf, shared, tmp_path, name):
    def converted(program):
        path = shared / f"corpus/perf-data/{name}.data"
        program("data", "convert", "-f", "-i", path, "--to-json", "out")
        samples = json.loads((tmp_path / "out").read_text())["samples"]
        return [each | {"callchain": None, "comm": None} for each in samples]

    assert converted(stethos) == converted(newer_perf) != []


def test_a_setting_that_makes_no_sense_is_named(as_perf, stethos, app, tmp_path):
    stethos("record", "-g", app, 10)
    (tmp_path / "settings").write_text("[report]\nchildren = maybe\n")
    result = as_perf("report", "--stdio", env={"PERF_CONFIG": "settings"})
    assert "Children" in result.stdout and "report.children is neither" in result.stderr
    assert "is empty" in stethos("config", "a.b=", status=FAILURE).stderr


def test_a_dump_has_perfs_bytes_and_fields(stethos, newer_perf, perfs_recording):
    def kernels_records(program):
        printed = re.sub(r" \(PERF_CONTEXT_\w+\)", "", program("script", "-D", "-F", "comm").stdout)
        records = re.findall(
            r"^0x\w+@\S+ \S+ event: (\d+)\n(.*?\n\n.*?)(?=\n\n|\Z)", printed, re.M | re.S
        )
        return [text.strip() for kind, text in records if int(kind) in (3, 4, 9, 10, 14, 16, 19)]

    ours = kernels_records(stethos)
    assert len(ours) > 10 and sorted(ours) == sorted(kernels_records(newer_perf))


@pytest.mark.parametrize("kind", ["namespace", "cgroup", "bpf"])
def test_script_shows_other_records_as_perf_does(stethos, newer_perf, perfs_recording, kind):
    def shown(program):
        printed = program("script", f"--show-{kind}-events", "-G").stdout
        return re.findall(r"PERF_RECORD_.*(?:\n\t\t.*)*", printed)

    assert shown(stethos) == shown(newer_perf)
    assert shown(stethos) or kind == "bpf" or os.geteuid() != 0


def test_each_event_gets_a_file(stethos, app, tmp_path):
    stethos("record", "-e", "cpu-clock,page-faults/period=1/", "--", app, 30)
    lines = stethos("script").stdout.splitlines()
    assert stethos("script", "--per-event-dump").stdout == ""
    clock, faults = (path.read_text().splitlines() for path in sorted(tmp_path.glob("*.dump")))
    assert clock == [line for line in lines if "cpu-clock" in line] != []
    assert faults == [line for line in lines if "page-faults" in line] != []


@pytest.mark.parametrize("name", ["c2c", "kwork"])
def test_without_a_recording_the_recorder_is_named(stethos, name):
    assert f"'stethos {name} record -- COMMAND'" in stethos(name, "report", status=1).stderr
