"""Three known stacks, for an emulated machine: it imports nothing that would be compiled."""

import posix
import sys


def burn(item):
    for _ in range(400_000):
        item = item * 3 % 7
    return item


def callback():
    sorted([1], key=burn)


def descend(depth):
    return descend(depth - 1) if depth > 1 else burn(1)


def child():
    burn(1)
    posix._exit(0)


sys.setrecursionlimit(2000)
callback()
descend(1000)
posix.waitpid(posix.fork() or child(), 0)
