"""Marks that skip a test for what the machine lacks."""

import os
from pathlib import Path

import pytest

# Read from the kernel, so that no test takes the word of the program that it judges.
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="this needs root")
kernel_is_hidden = pytest.mark.skipif(PARANOIA < 2, reason="every user may sample this kernel")
