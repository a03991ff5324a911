"""What the tests of sched, timechart, kmem and lock share: readers, and checks against perf."""

import json
import re
from collections import Counter
from xml.etree import ElementTree


from support.pictures import SVG

WORKLOAD = ("known_kernel.c", "-O2", "-g", "-pthread")
MS = 10**6


def table(stethos, *words):
    return json.loads(stethos(*words, "--json").stdout)


def lines(stethos, *words):
    return [json.loads(line) for line in stethos(*words, "--json").stdout.splitlines()]


def by_comm(rows):
    return {row["comm"]: row for row in rows}


def lanes(svg):
    """A timechart's rows by their names: how many pixels of each class cover them."""
    found = {}
    for group in ElementTree.fromstring(svg).iter(f"{SVG}g"):
        areas = found.setdefault(group.find(f"{SVG}text").text, Counter())
        for box in group.iter(f"{SVG}rect"):
            areas[box.get("class")] += float(box.get("width")) * float(box.get("height"))
        for path in group.iter(f"{SVG}path"):
            boxes = re.findall(r"h(\d+)v-(\d+)", path.get("d"))
            areas[path.get("class")] += sum(int(width) * int(height) for width, height in boxes)
    return found


def lane(found, comm):
    return sum((areas for name, areas in found.items() if name.startswith(f"{comm} ")), Counter())


def events_by_perf(perf, *words):
    """Each tracepoint as perf decodes it: (name, CPU, nanoseconds, fields)."""
    text = perf("script", "--ns", "-G", "-F", "cpu,time,event,trace", *words).stdout
    for cpu, time, name, rest in re.findall(
        r"^ *\[(\d+)\] +([\d.]+): +\w+:(\w+)\S*: (.*)", text, re.M
    ):
        yield name, int(cpu), int(time.replace(".", "")), dict(re.findall(r"(\w+)=(\S+)", rest))


def check_spinners(stethos, *words):
    """Each of two spinners of 200 ms waits while the other runs, and for whatever else does."""
    tasks = by_comm(table(stethos, "sched", "latency", *words)["tasks"])
    sums = by_comm(lines(stethos, "sched", "timehist", "-s", *words)[0]["tasks"])
    for one, other in ("spinner-a", "spinner-b"), ("spinner-b", "spinner-a"):
        assert 190 * MS < tasks[one]["runtime_ns"] < 260 * MS
        assert sums[one]["run_ns"] > 190 * MS
        assert tasks[one]["total_delay_ns"] == sums[one]["delay_ns"] > 0.6 * sums[other]["run_ns"]
    assert max(sums[name]["delay_ns"] for name in ("spinner-a", "spinner-b")) > 180 * MS


def check_delays(stethos, perf, *words):
    """Every delay is that between the events that perf decodes.

    perf 6.1's own table is no oracle for tasks that were preempted: it takes R+ for a sleep.
    """
    ready, delays, running, left = {}, {}, set(), {}
    for name, _, time, fields in events_by_perf(perf, *words):
        if name in ("sched_waking", "sched_wakeup_new") and fields["pid"] not in running:
            ready.setdefault(fields["pid"], time)
        elif name == "sched_switch":
            running = running - {fields["prev_pid"]} | {fields["next_pid"]}
            ready.pop(fields["prev_pid"], None)
            left[fields["prev_pid"]] = time
            if fields["next_pid"] in left:  # with no wakeup since, it was woken before it left
                ready.setdefault(fields["next_pid"], left[fields["next_pid"]])
            if fields["prev_state"].startswith("R"):
                ready[fields["prev_pid"]] = time
            if fields["next_pid"] in ready:
                delays.setdefault(int(fields["next_pid"]), []).append(
                    time - ready.pop(fields["next_pid"])
                )
    tasks = table(stethos, "sched", "latency", "-p", *words)["tasks"]
    ours = [task for task in tasks if re.match("spinner|napper|ping|pong", task["comm"])]
    assert len(ours) == 5
    for task in ours:
        known = sorted(delays[task["tid"]])
        assert (task["count"], task["total_delay_ns"], task["max_delay_ns"]) == (
            len(known),
            sum(known),
            known[-1],
        )
        assert 1 <= task["p99_delay_ns"] / known[-(-len(known) * 99 // 100) - 1] < 1.01


def check_slab(stethos, perf, *words):
    """Callers' rows and the totals are perf's, but for frees that perf counts twice."""

    def rows(text):
        found = re.findall(
            r"^ (0x\w+) +\| +(\S+) +\| +(\S+) +\| +(\d+) \| +\d+ \| +(\S+)", text, re.M
        )
        return sorted(found), re.findall(r"^(?:Total bytes (?:req|all|was)|Internal).*", text, re.M)

    options = ("kmem", *words, "--caller", "--alloc", "--raw-ip", "stat")
    ours = rows(stethos(*options).stdout)
    assert ours == rows(perf(*options).stdout) and len(ours[0]) > 50 and len(ours[1]) == 4

    held, freed, crossed, unmatched = {}, 0, 0, 0
    for name, cpu, _, fields in events_by_perf(perf, *words):
        if fields.get("ptr") in (None, "(nil)", "0x0", "0x10"):
            continue
        if "bytes_alloc" in fields:
            held[fields["ptr"]] = int(fields["bytes_alloc"]), cpu
        elif fields["ptr"] in held:
            size, home = held.pop(fields["ptr"])
            freed, crossed = freed + size, crossed + (home != cpu)
        else:
            unmatched += 1
    summary = table(stethos, "kmem", "stat", *words)["slab"]["summary"]
    assert (summary["freed_bytes"], summary["cross_cpu_frees"], summary["unmatched_frees"]) == (
        freed,
        crossed,
        unmatched,
    )
    assert summary["held_bytes"] == sum(size for size, _ in held.values())


def check_pages(stethos, perf, *words):
    def totals(text):
        return re.findall(r"^Total (?:allocation|free|alloc\+freed).*", text, re.M)

    ours = totals(stethos("kmem", *words, "--page", "stat").stdout)
    assert ours == totals(perf("kmem", *words, "--page", "stat").stdout) and len(ours) == 5
    # perf swaps the names of the movable and the reclaimable type.
    callers = table(stethos, "kmem", "stat", "--page", "--caller", *words)["page"]["callers"]
    types = {row["migrate_type"] for row in callers if "GFP_HIGHUSER_MOVABLE" in row["gfp_flags"]}
    assert "MOVABLE" in types and "RECLAIM" not in types
    assert not [row for row in callers if re.match(r"_*alloc_(frozen_)?page|0x|\[", row["caller"])]


def check_pipes(stethos, count, *words):
    """A pipe takes two blocks from alloc_pipe_info(), and the workload has two pipes of its own."""
    callers = table(stethos, "kmem", "stat", "--caller", *words)["slab"]["callers"]
    assert [row["hits"] for row in callers if row["caller"].startswith("alloc_pipe_info+")] == [
        count + 2
    ] * 2


def check_locks(stethos, perf, *words):
    """The figures of each lock and of each thread are perf's."""

    def figures(text):
        return sorted(re.findall(r"(\d+) +(\d+)" + r" +([\d.]+ \w+)" * 4, text))

    for options in [], ["-t"]:
        theirs = perf("lock", "report", *options, *words)
        ours = figures(stethos("lock", "report", *options, *words).stdout)
        assert ours and ours == figures(theirs.stdout + theirs.stderr)
