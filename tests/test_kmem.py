"""kmem, on a workload of our own and on made-up recordings."""

import re

import pytest

from support.kernel import WORKLOAD, check_pages, check_pipes, check_slab, table
from support.marks import needs_root
from support.running import FAILURE
from support.tracefiles import TraceFile


@pytest.fixture(scope="module")
def recorded(runners, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("kmem")
    with runners("stethos", directory) as stethos:
        stethos("kmem", "record", "--no-all-cpus", build(*WORKLOAD), "pipes", 100)
    return "-i", directory / "perf.data"


def bytes_of(svg, name):
    return sum(
        int(size.replace(",", "")) for size in re.findall(rf"<title>{name} \(([\d,]+) bytes", svg)
    )


@needs_root
def test_pipes_make_a_known_number_of_allocations(stethos, recorded):
    check_pipes(stethos, 100, *recorded)


@needs_root
def test_figures_are_perfs(stethos, perf, recorded):
    check_slab(stethos, perf, *recorded)
    check_pages(stethos, perf, *recorded)


@needs_root
def test_flame_graphs_show_bytes_allocated_and_held(stethos, tmp_path, recorded):
    slab = table(stethos, "kmem", "stat", "--caller", *recorded)["slab"]
    stethos("kmem", "flame", *recorded)
    svg = (tmp_path / "kmem.svg").read_text()
    assert bytes_of(svg, "all") == slab["summary"]["allocated_bytes"]
    assert bytes_of(svg, "piper") > 100 * 640
    held = stethos("kmem", "flame", "--live", "-o", "-", *recorded).stdout
    assert bytes_of(held, "all") == slab["summary"]["held_bytes"]
    pages = stethos("kmem", "flame", "--page", "-o", "-", *recorded).stdout
    assert (
        bytes_of(pages, "all")
        == table(stethos, "kmem", "stat", "--page", *recorded)["page"]["allocations"]["bytes"]
    )


@needs_root
def test_one_allocator_can_be_recorded(stethos):
    stethos("kmem", "--page", "record", "--no-all-cpus", "true")
    assert "page allocator" in stethos("kmem", "stat").stdout
    assert "kmem:kmalloc" in stethos("kmem", "stat", "--slab", status=1).stderr


@needs_root
def test_the_recording_keeps_the_machines_nodes(stethos, perf, tmp_path):
    for name, text in {"online": "0-1", "node0/cpulist": "0", "node1/cpulist": "1"}.items():
        path = tmp_path / "sys/devices/system/node" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    stethos("kmem", "record", "--no-all-cpus", "true", env={"SYSFS_PATH": tmp_path / "sys"})
    assert "node1 cpu list : 1" in perf("report", "--header-only", "-I").stdout


def test_slab_accounts_for_every_block(stethos, tmp_path):
    trace = TraceFile()

    def allocate(time, site, pointer, requested, event="kmem:kmalloc", **more):
        trace.sample(
            event, time, call_site=site, ptr=pointer, bytes_req=requested, bytes_alloc=64, **more
        )

    allocate(0, 0xA0, 0x1000, 48)
    allocate(1, 0xA0, 0x2000, 48)
    allocate(2, 0xB0, 0x3000, 64, "kmem:kmalloc_node", node=1)
    allocate(3, 0xB0, 0, 500)  # it failed
    trace.sample("kmem:kfree", 4, cpu=1, ptr=0x1000)
    trace.sample("kmem:kfree", 5, ptr=0x1000)  # a second time
    trace.sample("kmem:kfree", 6, ptr=0x9000)
    trace.sample("kmem:kfree", 7, ptr=0)
    allocate(8, 0xC0, 0x3000, 16)  # with no free since the last time
    trace.write(tmp_path / "perf.data")

    def rows(key, *words):
        found = table(stethos, "kmem", "stat", *words)["slab"][key]
        return [
            (row["address"], row["hits"], row["cross_cpu_frees"], row["fragmentation_percent"])
            for row in found
        ]

    assert rows("callers", "--caller") == [
        ("0xc0", 1, 0, 75),
        ("0xa0", 2, 1, 25),
        ("0xb0", 1, 0, 0),
    ]
    assert rows("callers", "--caller", "--live") == [("0xc0", 1, 0, 75), ("0xa0", 1, 0, 25)]
    assert rows("callers", "--caller", "-s", "hit", "-l", 1) == [("0xa0", 2, 1, 25)]
    assert rows("callers", "--caller", "--time", "1.000002,1.000003") == [("0xb0", 1, 0, 0)]
    assert [row[:2] for row in rows("blocks", "--alloc", "-s", "ptr")] == [
        ("0x3000", 2),
        ("0x2000", 1),
        ("0x1000", 1),
    ]
    summary = table(stethos, "kmem", "stat")["slab"]["summary"]
    known = {
        "allocated_bytes": 256,
        "freed_bytes": 64,
        "held_bytes": 128,
        "unmatched_frees": 2,
        "unseen_frees": 1,
        "failures": 1,
        "cross_node_allocations": 1,
    }
    assert {name: summary[name] for name in known} == known
    assert "pingpong" in stethos("kmem", "stat", "-s", "order", status=FAILURE).stderr


def test_pages_have_the_recorded_machines_size(stethos, tmp_path):
    trace = TraceFile(page_size=65536)
    trace.sample("kmem:mm_page_alloc", 0, pfn=1, order=1, migratetype=1)
    trace.sample("kmem:mm_page_alloc", 1, pfn=8)
    trace.sample("kmem:mm_page_alloc", 2, pfn=2**64 - 1, order=3)
    trace.sample("kmem:mm_page_alloc", 3, pfn=9, order=4000)
    trace.sample("kmem:mm_page_free", 4, pfn=8)
    trace.sample("kmem:mm_page_free", 5, pfn=77)
    trace.write(tmp_path / "perf.data")
    page = table(stethos, "kmem", "stat", "--alloc", "--live")["page"]
    assert [
        (row["pfn"], row["allocated_bytes"], row["migrate_type"]) for row in page["blocks"]
    ] == [(1, 131072, "MOVABLE")]
    assert [
        page[name]["count"] for name in ("allocations", "failures", "held", "unmatched_frees")
    ] == [3, 1, 1, 1]
    assert [sum(order.values()) for order in page["orders"][:3]] == [0, 1, 0]
