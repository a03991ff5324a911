"""Spends CPU time in known places, under any Python from 3.8 on.

known_python.py SECONDS SCENE... plays each scene for that long. A comment at the end of a line
names it for the tests.
"""

import os
import sys
import threading
import time

SECRET = "a value of the program, which no recording may hold"


def burn(seconds, secret=SECRET):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):  # loop
            seconds = (seconds * 3 + 1) % 7  # body


def sixty(seconds):
    burn(seconds * 0.6)  # sixty


def thirty(seconds):
    burn(seconds * 0.3)


def ten(seconds):
    burn(seconds * 0.1)


def shares(seconds):
    """Prints the time that each function really had."""
    spent = dict.fromkeys([sixty, thirty, ten], 0.0)
    for _ in range(10):
        for function in spent:
            began = time.thread_time()
            function(seconds / 10)  # shares
            spent[function] += time.thread_time() - began
    for function, time_spent in spent.items():
        print(function.__name__, time_spent, flush=True)


def callback(seconds):
    def key(item):
        burn(seconds / 2)
        return item

    sorted([1, 2], key=key)


def generator(seconds):
    def inner():
        yield burn(seconds)

    def outer():
        yield from inner()

    for _ in outer():
        pass


def coroutine(seconds):
    import asyncio

    async def leaf():
        await asyncio.sleep(0)
        burn(seconds)

    async def task():
        await leaf()

    asyncio.run(task())


def threads(seconds):
    def left():
        burn(seconds)

    def right():
        burn(seconds)

    started = [threading.Thread(target=each) for each in (left, right)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def descend(depth, seconds):
    return descend(depth - 1, seconds) if depth > 1 else burn(seconds)


def deep(seconds):
    descend(1000, seconds)


def bottomless(seconds):
    descend(5000, seconds)


def child(seconds):
    burn(seconds)
    os._exit(0)


def fork(seconds):
    os.waitpid(os.fork() or child(seconds), 0)


class Größe:
    def __init__(self, seconds):
        self.計算(seconds)

    def 計算(self, seconds):
        burn(seconds)


def names(seconds):
    for _ in range(100):  # until the call is specialised
        Größe(seconds / 100)


def generated(seconds):
    """Each function is freed before the next is made, which so gets its addresses."""

    def even(function):
        function(0.001)

    def odd(function):
        function(0.001)

    for number in range(1000, 1000 + int(seconds * 1000)):
        space = {"burn": burn}
        exec(f"def made_{number}(seconds): burn(seconds)", space)
        (odd if number % 2 else even)(space.pop(f"made_{number}"))


def flicker(seconds):
    """Calls so short that a reader which let them go on would mix their stacks."""

    def in_a():
        pass

    def in_b():
        pass

    def a():
        in_a()

    def b():
        in_b()

    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(1000):
            a()
            b()


def waits(seconds):
    def on_lock():
        lock.acquire()

    def on_input():
        os.read(0, 1)

    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=on_lock, daemon=True).start()
    print("waiting", flush=True)
    on_input()


def ready(seconds):
    print("ready", flush=True)


def main():
    sys.setrecursionlimit(10000)
    for scene in sys.argv[2:]:
        globals()[scene](float(sys.argv[1]))


if __name__ == "__main__":
    main()
