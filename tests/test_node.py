"""JavaScript frames, read from a running node that was given no flags for it."""

import collections
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from pytest import approx
from support import ROOT, WORKLOADS
from support.marks import needs_root
from support.running import wait_for
from support.runtimes import remove_files_of, runtime, share, stacks

RECORD = ("record", "-g", "-F", 10000)
SHARES = WORKLOADS / "known_shares.js"
OLDEST, NEWEST = "node20", "node26"
BETWEEN = [pytest.param(f"node{each}", marks=pytest.mark.slow) for each in (22, 24, 25)]
TIERS = {
    "interpreted": ["--jitless"],
    "baseline": ["--always-sparkplug", "--max-optimized-bytecode-size=0", "--no-maglev"],
    "optimised": [],
}

pytestmark = pytest.mark.sampled


@pytest.fixture(params=[OLDEST, *BETWEEN, NEWEST])
def node(request):
    return runtime(request.param)


def assert_known_shares(found):
    work = share(found, "spin")
    assert work > 30
    for path, wanted in (["half"], 50), (["third"], 30), (["table.fifth", "each"], 20):
        assert 100 * share(found, "main", "cycle", *path, "spin") / work == approx(wanted, abs=2)
    assert share(found, "[truncated]", "spin") < work / 100


def lines_by_function(stethos):
    """How many samples have each line, for each function of known_shares.js."""
    lines = collections.defaultdict(collections.Counter)
    text = stethos("script", "-F", "ip,sym,srcline").stdout
    for name, line in re.findall(r"^\s*\w+ (\S+).*\n\s+\S*known_shares\.js:(\d+)", text, re.M):
        lines[name][int(line)] += 1
    return lines


@pytest.mark.parametrize("tier", TIERS)
def test_shares_and_lines_in_each_tier(stethos, node, tier, request):
    if tier == "optimised":
        request.getfixturevalue("unsanitized")
    # node 24's Maglev keeps neither lines nor inlined calls.
    flags = TIERS[tier] + ["--no-maglev"] * node.endswith("24")
    stethos(*RECORD, node, *flags, SHARES, 700, 2000 if tier == "optimised" else 500)
    assert_known_shares(stacks(stethos))
    lines = lines_by_function(stethos)
    for name, line in {"spin": 5, "half": 9, "third": 13, "table.fifth": 18, "each": 19}.items():
        assert lines[name][line] > 0.9 * lines[name].total(), (name, lines[name])
    calls = [100 * lines["cycle"][line] / lines["cycle"].total() for line in (23, 24, 25)]
    assert calls == approx([50, 30, 20], abs=4)


def attach_to(stethos, target, *how):
    wait_for(lambda: b"started" in target.so_far("stdout"))
    stethos(*RECORD, *how, target.pid, "--", "sleep", 1)
    return stacks(stethos)


def test_attached_to_a_stripped_copy_under_another_name(stethos, run, tmp_path):
    program = Path(runtime("node")).resolve()
    if program.stat().st_size < 10**7:
        pytest.skip("this node is only a front for a library")
    run("strip", "-o", "service", program)
    assert_known_shares(attach_to(stethos, run.start(tmp_path / "service", SHARES, 60000), "-p"))
    (tmp_path / "service").unlink()


def test_without_privileges(unprivileged):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("only root may profile here")
    script = shutil.copy(SHARES, unprivileged.directory)
    unprivileged(*RECORD, shutil.which("node", path="/usr/bin") or runtime("node"), script, 900)
    assert_known_shares(stacks(unprivileged))


@needs_root
def test_a_worker_of_a_forked_module_in_a_container(stethos, run, tmp_path, unsanitized):
    unshare = ("unshare", "--mount", "--pid", "--fork")
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    (tmp_path / "parent.mjs").write_text(
        f"""import {{ fork }} from "child_process";
        import {{ Worker }} from "worker_threads";
        if (process.send) new Worker("{SHARES}", {{ argv: [700] }}).on("exit", process.exit);
        else fork("parent.mjs");"""
    )
    stethos(*RECORD, "--", *unshare, runtime(NEWEST), "parent.mjs")
    found = stacks(stethos)
    assert_known_shares(found)
    assert share(found, "Worker::Run", "spin") > 0.99 * share(found, "spin")


def test_addons_builtins_and_waits(stethos, run, node, tmp_path):
    headers = Path(node).resolve().parents[1] / "include" / "node"
    run("gcc", "-O2", "-shared", "-fPIC", f"-I{headers}", "-o", "a.node", WORKLOADS / "addon.c")
    (tmp_path / "é.js").write_text(
        """const relay = require("./a.node"), text = "ab".repeat(20000);
        function 回调() { return /(?:a|b)*?c/y.test(text); }
        function encode() { return JSON.stringify(Array(3000).fill({ hush: "hush-hush" })); }
        function caller() { return relay(回调) + encode(); }
        function nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100); }
        for (const end = process.cpuUsage().user + 400000; process.cpuUsage().user < end; )
            caller();
        nap();"""
    )
    stethos("record", "--wall", "--no-compress", node, "é.js")
    found = stacks(stethos)
    assert share(found, "caller", "relay", "work_in_c") > 0.9 * share(found, "work_in_c")
    assert share(found, "caller", "relay", "napi_call_function", "回调", "(regular expression)") > 0
    assert share(found, "caller", "encode", "JsonStringify") > 0
    assert share(found, "nap") > 0 or os.geteuid() != 0
    assert b"hush" not in (tmp_path / "perf.data").read_bytes()


def test_code_that_is_replaced_never_gets_the_wrong_name(stethos, node, unsanitized):
    stethos(*RECORD, node, "--expose-gc", WORKLOADS / "recompiling.js", 1200)
    samples = stethos("script", "-F", "time,ip,sym").stdout.split("\n\n")
    numbers = [set(re.findall(r"(?:inner|outer)_(\d+)", sample)) for sample in samples]
    assert max(map(len, numbers)) == 1
    in_order = [int(each.pop()) for each in numbers if each]
    assert in_order == sorted(in_order) and len(set(in_order)) > 3


def test_a_map_shows_no_frame_twice(stethos, unsanitized):
    flags = ("--perf-basic-prof", "--interpreted-frames-native-stack")
    stethos(*RECORD, runtime(NEWEST), *flags, SHARES, 700)
    found = stacks(stethos)
    remove_files_of(stethos)
    assert_known_shares(found)
    assert max(sum("cycle" in frame for frame in stack) for stack in found if "half" in stack) == 1


def test_an_unknown_version_is_named_and_stays_native(stethos, build):
    source = """
        int major __asm__("_ZN2v88internal7Version6major_E") = 99;
        int minor __asm__("_ZN2v88internal7Version6minor_E") = 7;
        int v8dbg_SmiTag;
        int main() { for (volatile int i = 0; i < 100000000; i++); }"""
    said = stethos(*RECORD, build(source, "-rdynamic")).stderr
    assert "V8 99.7" in said and share(stacks(stethos), "main") > 90


def own_time_by_node(profile):
    """The share of each function of the compiler, among them all."""
    ticks = collections.Counter()
    frames = {node["id"]: node["callFrame"] for node in profile["nodes"]}
    for frame in map(frames.get, profile["samples"]):
        if frame["url"].endswith("tsc.js"):
            ticks[frame["functionName"] or "(anonymous)"] += 1
    return {name: 100 * count / ticks.total() for name, count in ticks.items()}


@pytest.mark.slow
def test_the_typescript_compiler_agrees_with_nodes_own_profiler(stethos, node, tmp_path):
    library = ROOT / "node_modules" / "typescript" / "lib"
    compiler = [library / "tsc.js", "--noEmit", "--lib", "esnext,dom", library / "typescript.d.ts"]
    flags = ("--cpu-prof", "--cpu-prof-name=own.json")
    stethos(
        "record", "-g", "-F", 2000, node, *flags, *compiler, stdout=subprocess.DEVNULL, status=None
    )
    theirs = own_time_by_node(json.loads((tmp_path / "own.json").read_text()))
    found = {stack: part for stack, part in stacks(stethos).items() if "[truncated]" not in stack}
    ours = collections.Counter()
    for stack, part in found.items():
        if not any("CollectGarbage" in frame for frame in stack):
            names = [frame.split(" (")[0] for frame in stack]
            ours[next((name for name in reversed(names) if name in theirs), None)] += part
    del ours[None]
    assert sum(found.values()) > 99
    for name in sorted(theirs, key=theirs.get)[-10:]:
        assert 100 * ours[name] / ours.total() == approx(theirs[name], abs=3), name
