"""The event grammar: encodings against perf's, and errors that point at the fault."""

import platform
import re

import pytest

from support.counting import attrs, counts
from support.machines import AMD, HYBRID, INTEL, sysfs, write_tree
from support.marks import needs_root

IDENTITY = """type config config1 config2 bp_type exclude_user exclude_kernel exclude_hv
    exclude_idle exclude_host pinned exclusive precise_ip""".split()
pytestmark = needs_root
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="libpfm4's x86 tables")


def encoded(program, event, env=None):
    result = program("stat", "-vv", "-e", event, "true", env=env, status=None)
    assert attrs(result), result.stderr
    return attrs(result)


def identity(attr):
    return {field: attr[field] for field in IDENTITY if attr.get(field)}


@pytest.mark.parametrize(
    "event",
    """cycles cpu-cycles:u instructions:k branches:uk ref-cycles:h idle-cycles-backend:I
    cache-misses:D cycles:pp cycles:G cycles:H cycles:e cs faults:u major-faults task-clock dummy
    L1-dcache-loads-misses L1-dcache-load-misses L1-icache-prefetches LLC-stores dTLB-misses
    l1d-write-miss iTLB-loads branch-load-misses node-prefetch-misses r80a2 r1a8:u
    mem:0x1000 mem:0x1000:rw mem:0x1000/8:w mem:0x1000:x mem:4096:w:u mem:0x1000:u
    sched:sched_switch syscalls:sys_enter_read:u {cs,faults}:u {cs:k,faults}:u {cs,faults}:D
    cycles/name=mine/u""".split(),
)
def test_it_is_encoded_as_perf_does(stethos, perf, event):
    ours, theirs = encoded(stethos, event), encoded(perf, event)
    assert [identity(attr) for attr in ours] == [identity(attr) for attr in theirs]


@pytest.mark.parametrize(
    "machine, event",
    [
        (INTEL, "cpu/event=0xa8,umask=0x1,inv,cmask=2/u"),
        (INTEL, "cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc000491/"),
        (INTEL, "cpu/mem-loads/pp"),
        (INTEL, "cpu/r1a8/k"),
        (INTEL, "cpu/config=0x1234,config1=5,config2=6/"),
        (INTEL, "mem-loads:u"),
        (INTEL, "uncore_imc_1/cas_count_read/"),
        (AMD, "cpu/event=0x28f,umask=3/"),
        (AMD, "cpu/event=0xfff,cmask=255/"),
        (AMD, "ibs_op/cnt_ctl=1/"),
    ],
)
def test_a_pmus_terms_are_encoded_as_perf_does(stethos, perf, tmp_path, machine, event):
    env = sysfs(tmp_path, machine)
    assert identity(encoded(stethos, event, env)[0]) == identity(encoded(perf, event, env)[0])


@pytest.mark.parametrize(
    "machine, event, codes",
    [
        (HYBRID, "cycles", {(0, 4 << 32), (0, 908 << 32)}),
        (HYBRID, "LLC-load-misses", {(3, 4 << 32 | 0x10002), (3, 908 << 32 | 0x10002)}),
        (HYBRID, "r3c", {(4, 0x3C), (908, 0x3C)}),
        (HYBRID, "cpu_atom/cycles/", {(0, 908 << 32)}),
        (HYBRID, "cpu_atom/event=0x3c/", {(908, 0x3C)}),
        (HYBRID, "topdown-retiring", {(4, 0x400), (4, 0x8000), (908, 0xC2)}),
        (INTEL, "imc/cas_count_read/", {(910, 0x304), (911, 0x304)}),
        (INTEL, "cas_count_read", {(910, 0x304), (911, 0x304)}),
    ],
)
def test_one_name_stands_for_each_pmu_that_has_it(stethos, tmp_path, machine, event, codes):
    found = encoded(stethos, event, sysfs(tmp_path, machine))
    assert {(attr["type"], attr["config"]) for attr in found} == codes


def test_a_term_replaces_that_of_a_named_event(stethos, tmp_path):
    for event in ("cpu/mem-loads,ldlat=28/", "cpu/ldlat=28,mem-loads/", "mem-loads/ldlat=28/"):
        attr = encoded(stethos, event, sysfs(tmp_path, INTEL))[0]
        assert (attr["config"], attr["config1"]) == (0x1CD, 28)


def test_core_types_are_one_row_unless_split(stethos, tmp_path):
    env = sysfs(tmp_path, HYBRID)

    def names(*options):
        result = stethos("stat", "-x,", *options, "-e", "{cycles:u,branches}", "true", env=env)
        return [name for name, _ in counts(result)]

    assert names() == ["cycles:u", "branches"]
    assert names("--no-merge") == [
        "cpu_atom/cycles/u",
        "cpu_atom/branches/",
        "cpu_core/cycles/u",
        "cpu_core/branches/",
    ]


def test_a_named_event_brings_its_scale_and_unit(stethos, tmp_path):
    faults = {"events/pages": "config=2", "events/pages.scale": "4", "events/pages.unit": "KiB"}
    env = sysfs(tmp_path, {"memory": {"type": 1, **faults}})
    result = stethos("stat", "-x,", "-e", "faults,memory/pages/", "true", env=env)
    (_, plain), (_, scaled) = counts(result)
    assert plain > 0 and scaled == 4 * plain and ",KiB,memory/pages/," in result.stderr


@on_x86
@pytest.mark.parametrize(
    "model, event, config",
    [
        ("skl", "inst_retired.any_p", 0xC0),
        ("skl", "MEM_LOAD_RETIRED:L1_MISS", 0x8D1),
        ("skl", "cpu/br_misp_retired.all_branches/u", 0xC5),
        ("skl", "uops_issued.any/cmask=2/", 0x200010E),
        ("amd64_fam17h_zen2", "retired_instructions:u", 0xC0),
    ],
)
def test_vendor_names_have_the_manuals_codes(stethos, tmp_path, model, event, config):
    env = sysfs(tmp_path, INTEL) | {"LIBPFM_FORCE_PMU": model}
    attr = encoded(stethos, event, env)[0]
    assert (attr["type"], attr["config"]) == (4, config)
    assert attr.get("exclude_kernel", 0) == event.endswith("u")


def test_libpfm_is_loaded_only_for_a_name_that_needs_it(stethos):
    def loads_it(event):
        result = stethos("stat", "-e", event, "true", env={"LD_DEBUG": "files"}, status=None)
        return "libpfm" in result.stderr

    assert not loads_it("cycles,cs,r1,sched:sched_switch") and loads_it("inst_retired.any_p")


def test_globs_expand_to_the_tracepoints_that_perf_finds(stethos, perf):
    words = ["stat", "-x,", "-e", "sock:inet_s*,sch?d:sched_wake[u]*", "true"]
    ours = sorted(name for name, _ in counts(stethos(*words)))
    assert len(ours) >= 3 and ours == sorted(name for name, _ in counts(perf(*words)))


def test_a_tracepoints_name_may_look_like_modifiers(stethos, tmp_path):
    write_tree(tmp_path / "tracefs/events", {"header_page": "", "probe/keep/id": 65000})
    (attr,) = encoded(stethos, "probe:keep:u", {"TRACEFS_PATH": tmp_path / "tracefs"})
    assert (attr["type"], attr["config"], attr["exclude_kernel"]) == (2, 65000, 1)


def assert_points_at(stderr, marked):
    """`marked` is the text with a | before the offending character."""
    text = marked.replace("|", "", 1)
    assert f"\n  {text}\n  {' ' * marked.index('|')}^\n" in stderr


@pytest.mark.parametrize(
    "marked, words",
    [
        ("|cylces", "Did you mean 'cycles'?"),
        ("cs,|fauts", "'faults'"),
        ("|L1-dcache-lods", "'L1-dcache-loads'"),
        ("|sched_switch", "'sched:sched_switch'"),
        ("|shed:*", "'sched:*'"),
        ("sched:|sched_swich", "'sched:sched_switch'"),
        ("tcp:|,sock:", "'tcp:*'"),
        ("cs:u|x", "not a modifier"),
        ("r80a2:|z", "not a modifier"),
        ("sched:sched_switch:|q", "not a modifier"),
        ("cycles:ppp|p", "precise"),
        ("cycles:|b", "not supported"),
        ("|cpuu/event=1/", "'cpu'"),
        ("cpu/event=1,|umsk=2/", "'umask'"),
        ("cpu/|mem-lods/", "'mem-loads'"),
        ("cpu/event=|0x100/", "0xff"),
        ("cpu/event=1|", "'/'"),
        ("cs/period=|often/", "not a number"),
        ("cs/call-graph=|deep/", "fp, dwarf, lbr or no"),
        ("cs/|colour=1/", "The terms are"),
        ("cs/|percore/", "--per-core"),
        ("cs/name=|'open/", "never closed"),
        ("{cs,faults|", "'}'"),
        ("{cs,|{faults}}", "nest"),
        ("cs,|", "name of an event"),
        ("cs |faults", "','"),
        ("mem:|here", "address"),
        ("mem:0x1000/|9", "length"),
        ("mem:0x1000:r|x", "r, w, rw or x"),
    ],
)
def test_an_error_points_at_the_fault(stethos, tmp_path, marked, words):
    event, env = marked.replace("|", ""), sysfs(tmp_path, INTEL)
    result = stethos("stat", "-e", event, "touch", "ran", env=env, status=129)
    assert_points_at(result.stderr, marked)
    assert words in result.stderr and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "marked, words",
    [
        ("|cont < 3", "Did you mean 'count'?"),
        ("fd == 1 && count < |many", "expected a number"),
        ("comm |> 3", "comm is a string"),
        ("(count < 3|", "')'"),
        ("count < 3 |fd", "&&"),
    ],
)
def test_a_filters_error_points_at_the_fault(stethos, tmp_path, marked, words):
    event = ["-e", "syscalls:sys_enter_read", "--filter", marked.replace("|", "")]
    result = stethos("stat", *event, "touch", "ran", status=1)
    assert_points_at(result.stderr, marked)
    assert words in result.stderr and not (tmp_path / "ran").exists()


def test_a_filter_needs_a_tracepoint_before_it(stethos):
    assert "no event to filter" in stethos("stat", "--filter", "a", "true", status=129).stderr
    result = stethos("stat", "-e", "cs", "--filter", "a", "true", status=129)
    assert "cs is not a tracepoint" in result.stderr


def test_a_breakpoint_counts_each_access(stethos, build, run):
    source = """volatile int watched;
        int main(void) { for (int i = 0; i < 700; i++) watched = i; return watched != 699; }"""
    program = build(source, "-no-pie")
    address = re.search(r"(\w+) B watched", run("nm", program).stdout)[1]
    result = stethos("stat", "-x,", "-e", f"mem:0x{address}:w:u,mem:0x{address}:rw:u", program)
    assert [count for _, count in counts(result)] == [700, 701]
