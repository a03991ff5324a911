"""Copies that leave out a stack's outer frames, and walks on the draining threads, stay true."""

import re

import pytest

from support.marks import needs_root
from support.stacks import ENTRY_POINTS, callers, having, stacks_of, whole_share

pytestmark = pytest.mark.sampled

PRELUDE = """
#include <time.h>
#define KEEP __attribute__((noinline, noipa))
volatile int sink;
#define LEAF(name) KEEP void name(void) { for (int i = 0; i < 200000; i++) sink++; }
#define FOR_A_WHILE while (clock() < CLOCKS_PER_SEC / 2)
"""
POINTERS = ["-fomit-frame-pointer", "-fno-omit-frame-pointer"]


def record(stethos, program):
    """Returns how many stacks the draining threads walked, and for how many threads it planned."""
    said = stethos("record", "-v", "-g", program).stderr
    return map(int, re.search(r"(\d+) stacks were walked by .* (\d+) plans", said).groups())


@needs_root
@pytest.mark.parametrize("pointers", POINTERS)
def test_a_huge_frame_with_changing_callees(stethos, build, pointers):
    source = """
        LEAF(left) LEAF(right)
        KEEP void between(void) { volatile char held[300 + sink % 2]; *held = 0, right(), sink++; }
        KEEP void huge(void) {
            volatile char held[100000];
            for (int i = 0; i < sizeof held; i += 1000) held[i] = 0;
            FOR_A_WHILE left(), between();
        }
        int main(void) { huge(); sink++; }"""
    _, plans = record(stethos, build(PRELUDE + source, "-O2", pointers))
    assert plans
    stacks = stacks_of(stethos)
    for leaf, way in {"left": ("main", "huge"), "right": ("main", "huge", "between")}.items():
        [found] = callers(stacks, leaf)
        assert found[0] in ENTRY_POINTS and found[-len(way) :] == way


@needs_root
def test_frames_that_have_ended_are_never_taken_for_live_ones(stethos, build):
    """second() is called from where first() is, and its callee leaves that one's frames intact."""
    source = """
        LEAF(in_first) LEAF(in_second)
        KEEP void chain(int depth) {
            volatile char held[1000];
            held[0] = 0, depth ? chain(depth - 1) : in_first(), sink++;
        }
        KEEP void first(void) { volatile char held[2000]; held[0] = 0, chain(40), sink++; }
        KEEP void cover(void) { volatile char held[90000]; held[0] = 0, in_second(), sink++; }
        KEEP void second(void) { cover(), sink++; }
        void (*volatile next)(void);
        int main(void) {
            FOR_A_WHILE next = clock() / 60000 % 2 ? second : first, next();
        }"""
    _, plans = record(stethos, build(PRELUDE + source, "-O2", "-fomit-frame-pointer"))
    assert plans
    stacks = stacks_of(stethos)
    truth = {
        "in_first": ("main", "first", *["chain"] * 41),
        "in_second": ("main", "second", "cover"),
    }
    for leaf, way in truth.items():
        for found in callers(stacks, leaf):
            inner = found[1:] if found[0] == "[truncated]" else found[found.index("main") :]
            assert inner == way[len(way) - len(inner) :]
        assert whole_share(having(stacks, leaf)) > 0


@pytest.mark.parametrize("user", ["stethos", "unprivileged"])
def test_known_stacks_are_walked_by_the_draining_threads(request, build, user):
    stethos = request.getfixturevalue(user)
    source = """
        LEAF(left) LEAF(right)
        KEEP void between(void) { right(), sink++; }
        int main(void) { while (clock() < CLOCKS_PER_SEC) left(), between(); }"""
    walked, _ = record(stethos, build(PRELUDE + source, "-O2", "-fomit-frame-pointer"))
    assert walked
    stacks = stacks_of(stethos)
    [left], [right] = callers(stacks, "left"), callers(stacks, "right")
    assert left[0] in ENTRY_POINTS and left[-1] == "main" and right == (*left, "between")
