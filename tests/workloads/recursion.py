"""Spins at the bottom of a recursion in which every level passes through C.

Usage: python3 recursion.py DEPTH ROUNDS
"""
import sys


def descend(depth):
    if depth:
        return sum(map(descend, [depth - 1]))
    return sum(i * i for i in range(100000))


sys.setrecursionlimit(100000)
for _ in range(int(sys.argv[2])):
    descend(int(sys.argv[1]))
