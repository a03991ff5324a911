"""How many samples a recording of ours holds, and how many it lost."""

import re

from bench.rows import Bench
from bench.running import Failure


def samples_and_losses(bench: Bench, recording: str) -> tuple[int, int]:
    """As perf counts them, so that stethos is not its own judge."""
    script = bench.perfs("script", "-i", recording, "-F", "tid", "-G", "--show-lost-events")[0]
    run = bench.runner.run(script, keep_output=True)
    if run.status != 0:
        raise Failure(f"perf cannot read our recording: {run.stderr.strip()}")
    losses = re.findall(r"PERF_RECORD_LOST lost (\d+)", run.stdout)
    return run.stdout.count("\n") - len(losses), sum(map(int, losses))
