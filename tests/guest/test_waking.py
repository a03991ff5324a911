"""Wakers on other kernels, whose verifiers differ and whose interrupts have other names."""

import re


def test_wakers_are_told_apart(guest):
    handoffs = guest.build("handoffs.c", "-O1", "-pthread")
    guest(f"stethos record --wall -F 100 {handoffs} loopback 200 100")
    stacks = guest("stethos collapse --wakers").stdout
    assert re.search(r";get;.*\[woken by server\];.*;main;.*put;.*try_to_wake_up", stacks)
    assert re.search(r"usleep;.*\[woken by a timer\];", stacks)
    assert "long_work" in guest("stethos collapse --critical-path").stdout
