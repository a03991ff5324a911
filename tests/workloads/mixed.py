"""mixed.py MILLISECONDS: Python, a C library under it, and sleep. The tests know its lines."""

import sys
import time
import zlib


def spin(n):
    total = 0
    for i in range(n):
        total += i * i
    return total


def pack(data):
    return zlib.compress(data)


def nap():
    time.sleep(0.002)


def main():
    data = bytes(i * i % 251 for i in range(1000)) * 100
    print("ready", flush=True)
    end = time.process_time() + int(sys.argv[1]) / 1000
    while time.process_time() < end:
        spin(30000)
        pack(data)
        nap()


main()
