"""Published recipes for perf, OProfile, FlameGraph and HeatMap, typed through the links.

Only the subjects are ours: ./app is workloads/errands.c, $PID is one that runs all along, and the
module is workloads/tiny_module.c. Each line comes with a pattern for what it must print. One that
begins with ^C is interrupted, and one that begins with ! needs hardware, and must be refused.
"""

import re
import shlex

import pytest

from support.aliases import LINKS
from support.probing import LOADER, MODULE_FLAGS, awk_pairs

pytestmark = pytest.mark.slow

PREPARE = f"""
    {LINKS}
    ip link set lo up
    [ -d /sys/module/tiny ] || ./load tiny.ko
    mount -t tmpfs none /lib/modules
    mkdir -p /lib/modules/$(uname -r)/extra
    cp tiny.ko /lib/modules/$(uname -r)/extra
    printf '#!/bin/sh\\nexec /tmp/test/errands 5 /etc/passwd /mnt/app\\n' >app
    chmod +x app
    ./errands 0 /sys/module/tiny/parameters/call /mnt/errands &
    export PID=$!
    interrupt() {{
        env --default-signal=INT sh -c "exec $1" &
        while [ -e /proc/$!/exe ] && ! ls -l /proc/$!/fd | grep -q perf_event; do sleep 0.2; done
        sleep 3
        kill -INT $!
        wait $! || [ $? = 130 ]
    }}
    set +e
"""
SOME = r"\b[1-9][\d,]* +"
WROTE = r"\[ perf record: Captured and wrote [\d.]+ MB perf.data \([1-9]\d* samples\) \]"
NO_COUNTERS = "this machine has no hardware counters"
DD = "dd if=/etc/passwd of=/mnt/bla conv=fsync"
DISK_PAIRS = (
    'awk \'{ gsub(/:/, "") } $5 ~ /issue/ { ts[$6, $10] = $4 } $5 ~ /complete/ { if (l = '
    'ts[$6, $9]) { printf "%.f %.f\\n", $4 * 1000000, ($4 - l) * 1000000; ts[$6, $10] = 0 } }\''
)
CALL = r"\( *[\d.]+ ms\): .*"

RECIPES = {
    "tcp": [
        ("perf list", r"context-switches OR cs +\[Software event\]"),
        ("^C perf stat -ae 'tcp:*,sock:*'", f"'system wide'(?s:.*){SOME}sock:inet_sock_set_state"),
        ("^C perf record -ae 'sock:inet_sock_set_state' --call-graph dwarf", WROTE),
        ("perf report", r"Children +Self(?s:.*)tcp_close"),
        ("perf script", r"family=AF_INET protocol=IPPROTO_TCP(?s:.*)tcp_v4_connect(?s:.*) main\+"),
    ],
    "oprofile": [
        ("^C operf --pid $PID", "Profiler started(?s:.*)Profiling done"),
        ("opreport -l -dg |less", r"linenr info(?s:.*)errands.c:\d+ .*compute"),
        ("opannotate --source |less", r"Total samples for file(?s:.*)\d :    for \(volatile"),
        ("^C operf -s", "Profiling done"),
        ("opreport |less", r"\d errands\n(?s:.*)\d kallsyms"),
        ("opreport -l -d -g /tmp/test/errands -f |less", r"/errands.c:\d+ .*compute"),
    ],
    "trace's manual": [
        ("^C perf trace -o calls; head -200 calls", CALL),
        ("perf trace record ./app", WROTE),
        ("perf trace -i perf.data -T --comm", CALL + r"errands/\d+ connect\("),
        ("perf record -e 'raw_syscalls:*' ./app", WROTE),
        ("perf trace --input perf.data -s", r"connect +5 "),
        ("^C perf trace --no-syscalls -F", r"\A(?!(?s:.*)(minfault|read\())"),
        ("^C perf trace -F all -o calls; grep -m1 minfault calls", r"minfault \[.*\] => "),
        ("perf trace -a --filter-pids=$PID -m 1M --expr connect ./app", CALL + "connect"),
        ("perf trace -C 0-1 -u root -e connect -S --tool_stats -- sleep 2", CALL + "connect"),
        ("perf trace -p $PID --duration 50 --no-comm --sched -- sleep 2", CALL + "nanosleep"),
        ("perf trace -t $PID --no-inherit -v -e '!read' -- sleep 2", CALL + "connect"),
        (
            "perf trace --syscalls --pf=min --proc-map-timeout 900 --event 'sched:*exit' true",
            "exit",
        ),
    ],
    "trace with tracepoints": [
        (f"perf trace -e read,write,block:* {DD}", r"dd/\d+ write\((?s:.*)block:block_rq_issue"),
        (
            f"perf trace --no-syscalls -e block:*rq_issue/call-graph=dwarf,max-stack=10/ {DD}",
            r"block:block_rq_issue.*\n.*\(\[kernel.kallsyms\]\)",
        ),
        (
            "perf trace --no-syscalls -e ext4:*write*/call-graph=dwarf/,"
            f"block:*rq_issue/call-graph=dwarf/ {DD} |& tail -18",
            r"__libc_start_main",
        ),
        (
            "perf trace -e *sync -e ext4:*write*/call-graph=dwarf/,"
            f"block:*rq_issue/call-graph=dwarf/ {DD} |& tail -18",
            r"fsync\(.*\) += 0",
        ),
    ],
    "sampling": [
        ("^C perf top", r"Overhead(?s:.*)\[k\]"),
        ("^C perf top -p $PID", "compute"),
        ("perf stat -d ./app", "task-clock(?s:.*)L1-dcache-loads"),
        ("^C perf stat -d -p $PID", f"process id(?s:.*){SOME}context-switches"),
        ("perf stat -d -p $PID -- sleep 5", f"process id(?s:.*){SOME}context-switches"),
        ("^C perf stat -d -a", f"system wide(?s:.*){SOME}context-switches"),
        ("perf record -F 1000 ./app", WROTE),
        ("perf record -F 100 -g dwarf ./app", WROTE),
        ("perf report", "compute"),
        ("perf script", r" compute\+(.*\n).* main\+"),
        ("perf report -n", "Samples(?s:.*)compute"),
        ("perf report -n --stdio", "Samples(?s:.*)compute"),
        ("perf annotate --source compute", r"volatile int i(?s:.*)cmp"),
        ("perf script | ./stackcollapse-perf.pl > out.perf-folded; cat out.*d", r"main;compute \d"),
        ("./flamegraph.pl out.perf-folded > perf-kernel.svg; cat *.svg", "<svg(?s:.*)compute"),
        ("! perf record -F 100 --call-graph lbr ./app", NO_COUNTERS),
        ("perf stat -e cs,faults ./app", f"{SOME}cs(?s:.*){SOME}faults"),
        ("perf stat -e r80a2 ./app", "<not supported> +r80a2"),
        ("! perf record -e L1-dcache-loads-misses -g ./app", NO_COUNTERS),
        ("perf record -e faults -c 1000 -g dd if=/dev/zero of=/dev/null bs=16M count=1", "wrote"),
        (
            "perf stat -e task-clock,cycles,instructions,cache-references,cache-misses ./app",
            r"\d msec task-clock(?s:.*)<not supported> +cache-misses",
        ),
        (
            "^C perf stat -e L1-dcache-loads,L1-dcache-load-misses,L1-dcache-stores,cs",
            "<not supported> +L1-dcache-stores",
        ),
    ],
    "tracepoints": [
        ("^C perf stat -e 'syscalls:sys_enter_*'", f"{SOME}syscalls:sys_enter_connect"),
        ("^C perf stat -e 'block:*' -a", f"{SOME}block:block_rq_issue"),
        ("^C perf record -e 'syscalls:*' -a", WROTE),
        (
            "^C perf record -e 'syscalls:sys_enter_read' --filter 'count == 1 || count == 8' -a",
            WROTE,
        ),
        ("perf script", r"\A(.*count: 0x0*[18]\n)+\Z"),
        (
            "perf stat -e syscalls:sys_enter_read --filter 'count < 1024'"
            " -e syscalls:sys_enter_read --filter 'count >= 1024 && count < 1048576'"
            " -e syscalls:sys_enter_read --filter 'count > 1048576' -a -- sleep 5",
            f"{SOME}syscalls:sys_enter_read(?s:.*) 0 +syscalls:sys_enter_read",
        ),
        ("^C perf record -e sched:sched_process_exec -a", WROTE),
        ("^C perf record -e syscalls:sys_enter_connect -a", WROTE),
        ("^C perf record -e 'skb:consume_skb' -ag", "Captured and wrote"),
        ("perf record -e block:block_rq_issue -e block:block_rq_complete -a -- sleep 5", WROTE),
        (f"perf script | {DISK_PAIRS} > out.lat_us; cat out.lat_us", r"\A(\d+ \d+\n)+\Z"),
        (
            "./trace2heatmap.pl --unitstime=us --unitslat=us --maxlat=50000 --unitstime ms"
            " out.lat_us > out.svg; head -c 2000 out.svg",
            "<svg",
        ),
    ],
    "analyses": [
        ("perf timechart record -- sleep 1", WROTE),
        ("perf timechart; grep -c errands output.svg", r"output.svg(?s:.*)^[1-9]"),
        ("! perf mem -t load record ./app", "cannot sample loads"),
        ("! perf mem record", "cannot sample loads"),
        ("perf mem record --faults ./app", WROTE),
        ("perf mem -t load report", "Data Object|Region"),
        ("perf mem -t load report --sort mem", "Memory access"),
        ("perf mem report -t store", "Overhead"),
        ("perf bench", "sched(?s:.*)mem"),
        ("perf bench mem memcpy", r"[\d.]+ [GM]B/sec"),
        ("perf sched record -p $PID -- sleep 5", WROTE),
        ("perf sched latency --sort max", r"errands:.*\| +[\d.]+ ms"),
        ("perf sched map", r"\*A0 .* secs"),
        ("perf sched trace", "sched:sched_switch"),
        ("perf sched replay", r"#10 *: [\d.]+"),
        ("perf kmem record -- sleep 1", WROTE),
        ("perf kmem stat --caller --slab", r"Callsite(?s:.*)\w\+[\dxa-f]+ +\|"),
        ("perf kmem stat --caller --page", r"Callsite(?s:.*)SUMMARY \(page"),
        ("perf kmem stat --alloc", "Alloc Ptr(?s:.*)0xffff"),
        ("perf lock record -- sleep 1", "Captured and wrote"),
        ("perf lock info -t", "Thread ID"),
        ("perf lock report", "acquired +contended"),
    ],
    "probes": [
        ("perf probe --add tcp_sendmsg", "probe:tcp_sendmsg"),
        ("perf probe -l", r"probe:tcp_sendmsg +\(on tcp_sendmsg"),
        ("perf record -e probe:tcp_sendmsg -ag -- sleep 5", WROTE),
        ("perf probe --del tcp_sendmsg", "Removed event: probe:tcp_sendmsg"),
        ("perf probe --add tiny_ioctl_in=tiny_sync", "probe:tiny_ioctl_in"),
        ("perf probe --add tiny_ioctl_out=tiny_sync%return", "probe:tiny_ioctl_out"),
        ("perf record -p $PID -e probe:tiny_ioctl_in -e probe:tiny_ioctl_out -- sleep 5", WROTE),
        (
            f"perf script | {awk_pairs('ioctl_in', 'ioctl_out')} > out.lat_us; cat out.lat_us",
            r"\A(\d+ \d+\n)+\Z",
        ),
        (
            "./trace2heatmap.pl --unitstime=us --unitslat=us --maxlat=50 --unitstime ms out.lat_us"
            " > out.svg; head -c 2000 out.svg",
            "<svg",
        ),
        ("perf probe --del tiny_ioctl_in", "Removed event"),
        ("perf probe --del tiny_ioctl_out", "Removed event"),
        ("perf probe -m tiny --add 'sync_in=tiny_sync ID=request->handle.handle_id'", "with ID"),
        ("perf probe -m tiny --add 'sync_out=tiny_sync:5 ID=id'", "with ID"),
        ("perf record -p $PID -e probe:sync_in -e probe:sync_out -- sleep 5", WROTE),
        ("perf script", r"sync_in: .* ID=2\n.*sync_out: .* ID=2\n"),
        ("perf probe -x /tmp/test/errands compute", "probe_errands:compute"),
        ("perf probe -F | grep -x tcp_sendmsg", "tcp_sendmsg"),
        ("perf probe -m tiny -L tiny_sync", r" 5 +tiny_calls \+= id"),
        ("perf probe -m tiny -V tiny_sync:5", r"int\s+id"),
        ("perf probe --del 'probe*:*'", "Removed event"),
    ],
}


def as_script(line):
    line = line.replace("|less", "|cat")
    if line.startswith("^C "):
        command, _, rest = line[3:].partition("; ")
        run = f"interrupt {shlex.quote(command)} && {rest or 'true'}"
    else:
        run = f"bash -e -o pipefail -c {shlex.quote(line.removeprefix('! '))}"
    return f"({run}) >output 2>&1; echo @@ $?; head -c 300000 output"


@pytest.mark.parametrize("name", RECIPES)
def test_every_line_works(oldest_guest, name):
    guest = oldest_guest
    guest.build("errands.c", "-O2", "-g", name="errands")
    guest.build("tiny_module.c", *MODULE_FLAGS.split(), name="tiny.ko")
    guest.build(LOADER, name="load")
    script = "\n".join([PREPARE, *(as_script(line) for line, _ in RECIPES[name])])
    printed = guest(f"unshare -m sh -ec {shlex.quote(script)}", timeout=900).stdout
    _, *pieces = re.split(r"@@ (\d+)\n", printed)
    failures = [
        f"{line}\nexited with {status}; expected {pattern} in:\n{output[:1500]}"
        for (line, pattern), status, output in zip(
            RECIPES[name], pieces[::2], pieces[1::2], strict=True
        )
        if (status != "0") != line.startswith("!") or not re.search(pattern, output, re.M)
    ]
    assert not failures, "\n\n".join(failures)
