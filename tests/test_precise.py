"""Stacks of precise events, whose instruction is older than their stack pointer."""

import random
import statistics
import struct

import pytest

from support.marks import needs_root

# Each leaf has one caller. Their frames are alike, so a mixture of two looks like a whole stack.
WORKLOAD = r"""
#define KEEP __attribute__((noipa))
volatile int sink;
#define LEAF(name) KEEP void name(void) { for (int i = 0; i < 2000; i++) sink++; }
LEAF(leaf_a) LEAF(leaf_b) LEAF(leaf_c)
KEEP void jumps_to_c(void) { sink++; leaf_c(); }
KEEP void calls_a(void) { leaf_a(); sink++; }
KEEP void calls_b(void) { leaf_b(); sink++; }
KEEP void calls_c(void) { jumps_to_c(); sink++; }
int main(void) { for (int i = 0; i < 25000; i++) calls_a(), calls_b(), calls_c(); }
"""
SAMPLE, USER, CONTEXT_USER = 9, 2, 2**64 - 512
IP_INDEX = 8  # among the registers that perf samples on x86-64


def skid(path, precise=True, keep_interrupt=False):
    """Gives half of the samples another's instruction, as the kernel does for PEBS and IBS."""
    data = bytearray(path.read_bytes())
    attr, _, start, size = struct.unpack_from("<4Q", data, 24)
    if precise:
        struct.pack_into("<I", data, attr, 0)  # cycles
        data[attr + 42] |= 1  # precise_ip 2
    places, at = [], start
    while at < start + size:
        kind, misc, length = struct.unpack_from("<IHH", data, at)
        if kind == SAMPLE and misc & 7 == USER:
            chain = at + 8 + 5 * 8  # after the ip, ids, time, address and period
            (frames,) = struct.unpack_from("<Q", data, chain)
            places.append((at + 8, chain + 8 * (frames + 2 + IP_INDEX), chain, at + length))
        at += length
    # The program's own only. The loader calls through pointers, which no code can rule out.
    addresses = [struct.unpack_from("<Q", data, ip)[0] for ip, *_ in places]
    middle = statistics.median(addresses)
    places = [place for place, ip in zip(places, addresses) if abs(ip - middle) < 4096]
    ips = [bytes(data[ip : ip + 8]) for ip, *_ in places]
    assert all(data[place[1] : place[1] + 8] == ip for place, ip in zip(places, ips))
    choice = random.Random(1).choice
    for number, (ip, register, chain, end) in enumerate(places):
        if number % 2:
            data[ip : ip + 8] = data[register : register + 8] = choice(ips)
        if keep_interrupt:  # the chain takes its room from the far end of the stack's copy
            assert data[chain : chain + 8] == bytes(8)
            stack = register + 8 * (20 - IP_INDEX)
            (room,) = struct.unpack_from("<Q", data, stack)
            (used,) = struct.unpack_from("<Q", data, stack + 8 + room)
            data[chain : stack + 16 + room] = (
                struct.pack("<2Q", 2, CONTEXT_USER)
                + ips[number]
                + data[chain + 8 : stack]
                + struct.pack("<Q", room - 16)
                + data[stack + 8 : stack + room - 8]
                + struct.pack("<Q", min(used, room - 16))
            )
    path.write_bytes(data)


def shares(result):
    """Of the stacks that end in a leaf: those with its true caller, with another, and with none."""
    counts = {"right": 0, "wrong": 0, "cut": 0}
    for line in result.stdout.splitlines():
        stack, weight = line.rsplit(" ", 1)
        *_, caller, leaf = ["", *stack.split(";")]
        if leaf.startswith("leaf_"):
            right = caller == leaf.replace("leaf", "calls")
            counts["cut" if "[truncated]" in stack else "right" if right else "wrong"] += int(
                weight
            )
    return {kind: count / sum(counts.values()) for kind, count in counts.items()}


@pytest.fixture
def recording(perf, build, tmp_path):
    program = build(WORKLOAD, "-O2")
    perf("record", "-e", "cpu-clock:u", "--call-graph", "dwarf,2048", "-o", "perf.data", program)
    return tmp_path / "perf.data"


def test_the_mixture_misleads_a_plain_walk(stethos, recording):
    skid(recording, precise=False)
    assert shares(stethos("collapse"))["wrong"] > 0.2


def test_stacks_that_the_code_rules_out_are_cut(stethos, recording):
    skid(recording)
    result = stethos("collapse")
    found = shares(result)
    assert found["wrong"] == 0 and 0.2 < found["cut"] < 0.45
    assert "calls_c;leaf_c" in result.stdout  # after a tail call
    assert result.stderr.count("this event is precise") == 1


def test_the_interrupts_instruction_is_used_where_the_file_has_it(stethos, recording):
    skid(recording, keep_interrupt=True)
    assert shares(stethos("collapse"))["right"] > 0.99


@needs_root
def test_the_recorder_walks_from_the_registers_that_bpf_saw(stethos, build):
    stethos("record", "-g", "-e", "cpu-clock:upp", build(WORKLOAD, "-O2"))
    result = stethos("collapse")
    assert shares(result)["right"] > 0.99 and "precise" not in result.stderr
