"""Stacks on a CPU with SVE and pointer authentication. It takes a boot of its own."""

import pytest

from support.guests import Guest
from support.profiles import folded
from support.stacks import having, whole_share

# The size of the frame of `holds_vectors` depends on the length of a vector.
WORKLOAD = r"""
#include <arm_sve.h>
#include <stdlib.h>
#include <sys/prctl.h>
#define KEEP __attribute__((noipa))
KEEP void spins(void *vectors) { for (volatile int i = 0; i < 20000000; i++); }
KEEP void holds_vectors(void) { svint32_t a = svdup_s32(1), b = a; spins(&a); spins(&b); }
int main(int argc, char **argv) {
    if (argc > 1 && prctl(PR_SVE_SET_VL, atoi(argv[1])) < 0) return 1;
    holds_vectors();
    return 0;
}"""
FLAGS = "-O2", "-march=armv8.3-a+sve", "-mbranch-protection=pac-ret", "-fomit-frame-pointer"


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.xdist_group("aarch64-6.1-sve")
@pytest.mark.parametrize("event, length", [("cycles", ""), ("cycles", 16), ("cpu-clock", "")])
def test_signed_returns_and_scalable_frames_are_walked(machines, build, event, length):
    guest = Guest(machines("aarch64-6.1-sve"), build.cache)
    program = guest.build(WORKLOAD, *FLAGS)
    guest(f"stethos record -g -F 200 -e {event} {program} {length}")
    inside = having(folded(guest("stethos collapse --no-inline").stdout), "spins")
    assert inside and whole_share(inside) == 100
    assert having(inside, "main", "holds_vectors") == inside
