"""Spends the given milliseconds in outer -> middle -> inner, and with "fork", so does a child."""

import os
import sys
import time


def inner(n):
    return sum(range(n))


def middle(n):
    return inner(n) + 1


def outer(n):
    return middle(n) + 1


def only_in_child(n):
    return outer(n)


def main():
    outer(1)
    child = os.fork() if "fork" in sys.argv else None
    while time.process_time() < int(sys.argv[1]) / 1000:
        (only_in_child if child == 0 else outer)(20000)
    if child:
        os.wait()


main()
