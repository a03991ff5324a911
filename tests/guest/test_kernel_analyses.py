"""sched, timechart, kmem and lock on one recording of a whole machine, analysed on the host."""

import re

from support import kernel
from support.kernel import WORKLOAD, by_comm, lane, lanes, lines, table

STACKS = "/call-graph=fp/"
OTHERS = [
    f"kmem:kmalloc{STACKS}",
    f"kmem:kmem_cache_alloc{STACKS}",
    "kmem:kfree",
    "kmem:kmem_cache_free",
    f"kmem:mm_page_alloc{STACKS}",
    "kmem:mm_page_free",
    f"lock:contention_begin{STACKS}",
    "lock:contention_end",
]


def compare_with_perf(stethos, perf):
    def turns(text):
        # perf 6.1 knows no delay after a preemption, and no name for a thread that is ending.
        return set(
            re.findall(
                r"^ *([\d.]+ \[\d+\]) +(?:spinner|napper|p[io]ng).*\] +(\S+) +\S+ +(\S+)",
                text,
                re.M,
            )
        )

    def runtimes(text):
        return sorted(re.findall(r"^  ((?:spinner|napper|p[io]ng)\S*) +\| +(\S+) ms", text, re.M))

    def switches(text):
        return [line.split("secs")[0].split() for line in text.splitlines() if "secs" in line]

    theirs = turns(perf("sched", "timehist").stdout)
    assert len(theirs) > 100 and theirs <= turns(stethos("sched", "timehist").stdout)
    assert runtimes(stethos("sched", "latency").stdout) == runtimes(perf("sched", "latency").stdout)
    assert switches(stethos("sched", "map").stdout) == switches(perf("sched", "map").stdout)
    kernel.check_delays(stethos, perf)


def test_one_recording_of_the_whole_machine(x86_guest, stethos, perf, tmp_path):
    program = x86_guest.build(*WORKLOAD)
    x86_guest(
        f"""stethos timechart record -e '{",".join(OTHERS)}' -- sh -c '
            {program} spinners 200 naps 5 volleys 100 pipes 100 faults 150
            dd if=/dev/zero of=/mnt/file bs=64k count=8 oflag=direct'""",
        timeout=300,
    )
    (tmp_path / "perf.data").write_bytes(x86_guest.get("perf.data"))

    compare_with_perf(stethos, perf)
    kernel.check_spinners(stethos)
    summary = lines(stethos, "sched", "timehist", "-s")[0]
    assert by_comm(summary["tasks"])["dd"]["iowait_ns"] > 0
    assert [cpu["cpu"] for cpu in summary["idle"]] == [0, 1]
    found = lanes(stethos("timechart", "-o", "-", "-n", 100).stdout)
    assert (
        found["idle states"]["nap"]
        and lane(found, "dd")["blocked"]
        and lane(found, "napper")["sleeping"]
    )

    kernel.check_pipes(stethos, 100)
    kernel.check_slab(stethos, perf)
    kernel.check_pages(stethos, perf)

    # perf takes every CPU's idle task for one thread, so only the workload's lock is compared.
    lock = next(
        row for row in table(stethos, "lock", "report")["rows"] if row["type"].startswith("rwsem")
    )
    [line] = [
        line for line in stethos("lock", "report").stdout.splitlines() if lock["address"] in line
    ]
    theirs = perf("lock", "report")
    assert " ".join(line.split()[1:11]) in " ".join((theirs.stdout + theirs.stderr).split())
    callers = {row["caller"].split("+")[0] for row in table(stethos, "lock", "contention")["rows"]}
    assert callers & {"vm_mmap_pgoff", "__vm_munmap"}
