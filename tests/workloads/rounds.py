"""rounds.py steady|recompile MILLISECONDS: works for that long, and prints how many rounds it did.

With "recompile", each round compiles its functions anew and drops the old ones.
"""

import sys
import time

SOURCE = """
def inner(n):
    total = 0
    for i in range(n):
        total += i * i
    return total

def nested(depth):
    return nested(depth - 1) if depth else inner(5000)
"""


def compiled():
    names = {}
    exec(compile(SOURCE, "<rounds>", "exec"), names)
    return names["nested"]


def main():
    print("ready", flush=True)
    work, rounds = compiled(), 0
    end = time.monotonic() + int(sys.argv[2]) / 1000
    while time.monotonic() < end:
        (compiled() if sys.argv[1] == "recompile" else work)(30)
        rounds += 1
    print("rounds", rounds)


main()
