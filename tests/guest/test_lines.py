"""annotate and OProfile's commands on the kernel, the whole system and aarch64."""

import collections
import json
import re

import pytest

from support.oprofile import images, symbols

pytestmark = pytest.mark.sampled

RATE = "/proc/sys/kernel/perf_event_max_sample_rate"


def test_iperf_system_wide_and_the_kernels_code(newest_guest):
    guest = newest_guest
    said = guest(
        f"""ip link set lo up || busybox ip link set lo up
        iperf -s -B 127.0.0.1 >/dev/null &
        rate=$(cat {RATE}); trap "echo $rate >{RATE}" EXIT; echo 250 >{RATE}
        stethos operf -s 2>said & operf=$!
        until grep -qs started said; do sleep 0.1; done
        until iperf -c 127.0.0.1 -t 1 | grep -q bits/sec; do sleep 0.1; done
        dd if=/dev/zero of=/mnt/filler bs=256 count=40000 2>/dev/null; rm /mnt/filler
        kill -INT $operf; wait $operf; cat said"""
    ).stdout
    assert "WARNING: Profiling rate was throttled back by the kernel" in said
    found = images(guest("stethos opreport").stdout)
    assert list(found["iperf"][1])[0] == "kallsyms"
    assert {"ext4", "jbd2"} & set(found["dd"][1])
    listed = symbols(guest("stethos opreport -l /usr/bin/iperf").stdout)
    assert sum(listed.values()) == found["iperf"][0] and any("tcp" in name for name in listed)

    recording = "-i oprofile_data/samples/current/perf.data"
    result = guest(f"stethos annotate {recording} --json -d '[kernel.kallsyms],[ext4],[jbd2]'")
    functions = json.loads(result.stdout)["functions"]
    assert {each["code_from"] for each in functions} == {"/proc/kcore"}
    instructions = [each for function in functions for each in function["instructions"]]
    assert any(each.get("callee", "").startswith("tcp_") for each in instructions)
    script = guest(f"stethos script {recording} -F ip,dso").stdout
    assert {each["address"]: each["samples"] for each in instructions if each["samples"]} == (
        collections.Counter(
            f"0x{at}" for at in re.findall(r"(\w+) .*(?:kallsyms|ext4|jbd2)", script)
        )
    )


def test_cpus_are_counted_apart(newest_guest):
    script = "stethos ocount -s -c -b sleep 0.1; stethos ocount -C 1 -c -e cs -b sleep 0.1"
    assert re.fullmatch(
        r"0,task-clock,\d{8,},100.00\n1,task-clock,\d{8,},100.00\n1,cs,\d+,100.00\n",
        newest_guest(script).stdout,
    )


def test_counters_and_instructions_on_aarch64(arm_guest, run):
    program = arm_guest.compiler("inlines.c", "-O2", "-g")
    path = arm_guest.put(program)
    counts = arm_guest(f"stethos ocount -b -e CPU_CLK_UNHALTED,INST_RETIRED:0:0:1 {path} 5").stdout
    assert re.fullmatch(r"CPU_CLK_UNHALTED,\d{4,},100.00\nINST_RETIRED:u,\d{4,},100.00\n", counts)
    # A low rate, because the emulated counter may stop for good once the kernel throttles it.
    text = arm_guest(f"stethos operf -e CPU_CYCLES:2999999 {path} 90; stethos opreport -l").stdout
    assert "Counted CPU_CYCLES events" in text and list(symbols(text))[0] == "c"

    listing = arm_guest("stethos annotate -i oprofile_data/samples/current/perf.data --json c")
    (function,) = json.loads(listing.stdout)["functions"]
    assert function["samples"] == symbols(text)["c"]
    dump = run("aarch64-linux-gnu-objdump", "--disassemble=c", program).stdout
    theirs = re.findall(r"^ +(\w+):\t\w+ \t(\S{1,3})(?:.*?(\w+) <c\+)?", dump, re.M)
    assert any(target for _, _, target in theirs)
    assert [
        (each["address"][2:], each["mnemonic"][:3], each.get("target", "")[2:])
        for each in function["instructions"]
    ] == theirs
