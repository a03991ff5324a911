"""Probes in the kernel and in a module, and the latency of disks."""

import json
import re

from support.probing import LOADER, MODULE_FLAGS, awk_pairs, hits

WRITE = "dd if=/dev/zero of=/mnt/probed bs=4096 count=5 oflag=direct status=none"


def test_kernel_functions_get_their_parameters_from_btf(newest_guest):
    guest = newest_guest
    added, listed, script, timing, rest = guest(
        f"""
        stethos probe 'sized=vfs_write count name=file->f_path.dentry->d_name.name:string'
        echo @@; stethos probe -l
        stethos record -qN -e probe:sized -e 'kprobe:ext4_file_write_iter iocb->ki_pos' {WRITE}
        echo @@; stethos script -F event,trace
        echo @@; stethos latency --json vfs_write --by count,retval -- {WRITE}
        echo @@; stethos probe --del 'siz*'; cat /sys/kernel/tracing/kprobe_events
        """
    ).stdout.split("@@\n")
    assert "probe:sized" in added and "(on vfs_write with count name)" in listed
    assert hits(script) == [
        hit
        for block in range(5)
        for hit in (
            ("sized", {"count": 4096, "name": "probed"}),
            ("ext4_file_write_iter", {"ki_pos": 4096 * block}),
        )
    ]
    (group,) = json.loads(timing)["groups"]
    assert (group["by"], group["count"]) == ({"count": "4096", "retval": "4096"}, 5)
    assert rest == "Removed event: probe:sized\n"


def test_a_module_with_debug_data(oldest_guest):
    guest = oldest_guest
    guest.build("tiny_module.c", *MODULE_FLAGS.split(), name="tiny.ko")
    guest.build(LOADER, name="load")
    pairs = awk_pairs("sync_in", "sync_out")
    lines, script, by_awk, raw, refusal, rest = guest(
        f"""
        ./load tiny.ko
        stethos probe -m ./tiny.ko -L tiny_sync
        stethos probe -qm ./tiny.ko --add 'sync_in=tiny_sync ID=request->handle.handle_id' \\
            --add 'inner=tiny_sync:5 id tiny_calls jiffies'
        stethos probe -q --add 'sync_out=tiny_sync%return $retval'
        stethos record -qN -e 'probe:*' -- cat /sys/module/tiny/parameters/call
        echo @@; stethos script | tee text
        echo @@; cat text | {pairs}
        echo @@; stethos latency -i perf.data --from sync_in --to sync_out --raw
        echo @@; stethos probe -qd 'probe:*'
        stethos probe -a vfs_read -a do_int3 2>&1 || true
        echo @@; cat /sys/kernel/tracing/kprobe_events
        """
    ).stdout.split("@@\n")
    assert re.search(r"^ +5 +tiny_calls \+= id;", lines, re.M)
    assert hits(script) == [
        hit
        for number, calls in ((1, 100), (2, 101), (3, 103))
        for hit in (
            ("sync_in", {"ID": number}),
            ("inner", {"id": number, "tiny_calls": calls, "jiffies": 42}),
            ("sync_out", {"arg1": number + 42}),
        )
    ]
    assert raw == by_awk and len(raw.splitlines()) == 3
    assert "the kernel refuses a probe on do_int3" in refusal and rest == ""


def test_disk_requests_pair_as_awk_pairs_them(oldest_guest):
    awk = (
        'awk \'{ gsub(/:/, "") } $5 ~ /issue/ { ts[$6, $10] = $4 } $5 ~ /complete/ '
        '{ if (l = ts[$6, $9]) { printf "%.f %.f\\n", $4 * 1000000, ($4 - l) * 1000000; '
        "ts[$6, $10] = 0 } }'"
    )
    read = "dd if=/dev/vda of=/dev/null bs=4096 count=20 iflag=direct status=none"
    live, by_awk, raw = oldest_guest(
        f"""
        sync
        stethos latency --block -a --json --by dev,comm -- {read}
        stethos record -qN -e block:block_rq_issue -e block:block_rq_complete -a -- {read}
        echo @@; stethos script | {awk}
        echo @@; stethos latency -i perf.data --block --raw
        """
    ).stdout.split("@@\n")
    ours = [group for group in json.loads(live)["groups"] if group["by"]["comm"] == "dd"]
    assert [group["count"] for group in ours] == [20]
    assert re.fullmatch(r"\d+,0", ours[0]["by"]["dev"])
    assert len(raw.splitlines()) >= 20 and set(by_awk.splitlines()) <= set(raw.splitlines())
    assert len(by_awk.splitlines()) >= 20


def test_flushes_of_a_disk_are_timed(x86_guest):
    script, timing = x86_guest(
        f"""
        sync
        stethos record -qN -e block:block_rq_issue,block:block_rq_complete -a -- {WRITE} conv=fsync
        stethos script -F event,trace
        echo @@; stethos latency -i perf.data --block --by rwbs --json
        """
    ).stdout.split("@@\n")
    ends = re.findall(r"block_rq_complete: \S+ (\w+) \(.*\) \d+ \+ (\d+)", script)
    real = [kind for kind, sectors in ends if kind == "FF" or int(sectors)]
    result = json.loads(timing)
    counts = {group["by"]["rwbs"]: group["count"] for group in result["groups"]}
    assert counts["FF"] == real.count("FF") > 0
    assert result["count"] + result["without_start"] == len(real) < len(ends)


def test_aarch64(arm_guest):
    program = arm_guest.build("probed.c", "-O0", "-g")
    script, timing = arm_guest(
        f"""
        stethos record -qN -e 'uprobe:{program}:many $params,kprobe:do_exit code' {program}
        stethos script -F event,trace
        echo @@; stethos latency --json -x {program} parse --by length -- {program}
        """
    ).stdout.split("@@\n")
    assert hits(script) == [("many", dict(zip("abcdefgh", range(1, 9)))), ("do_exit", {"code": 0})]
    (group,) = json.loads(timing)["groups"]
    assert (group["by"], group["count"]) == ({"length": "3"}, 1)
