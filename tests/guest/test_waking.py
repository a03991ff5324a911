"""Wakers on other kernels, whose verifiers differ and whose interrupts have other names."""

import re

import pytest

HANDS_OVER = """
import threading, time
def hand_over(lock): time.sleep(0.3); lock.release()
lock = threading.Lock()
for _ in range(4): lock.acquire(); threading.Thread(target=hand_over, args=[lock]).start()
"""


def test_wakers_are_told_apart(x86_guest):
    handoffs = x86_guest.build("handoffs.c", "-O1", "-pthread")
    x86_guest(f"stethos record --wall -F 100 {handoffs} loopback 200 100")
    stacks = x86_guest("stethos collapse --wakers").stdout
    assert re.search(r";get;.*\[woken by server\];.*;main;.*put;.*try_to_wake_up", stacks)
    assert re.search(r"usleep;.*\[woken by a timer\];", stacks)
    assert "long_work" in x86_guest("stethos collapse --critical-path").stdout


@pytest.mark.sampled
def test_the_oldest_verifier_takes_the_reader_of_a_wakers_python_frames(oldest_guest):
    oldest_guest(f"stethos record --wall -F 100 /usr/bin/python3 -c '{HANDS_OVER}'")
    stacks = oldest_guest("stethos collapse --wakers").stdout
    assert re.search(r"\[woken by python3\];.*hand_over", stacks)
