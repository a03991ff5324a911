"""The page of `view`, in Chromium, on a made-up recording."""

import json
import random
import shutil
import statistics
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.rows import WORKLOADS, Bench, Skipped, Verdict
from bench.running import Failure

SAMPLES = 1_000_000
STACKS = 200_000
FUNCTIONS = 5_000
DEEP_STACKS, DEEPEST = 100, 3_000
THREADS = 16
TEXT = 0xFFFFFFFF81000000
FUNCTION_SIZE = 256
IN_KERNEL = -128  # the mark before a call chain's kernel part

# Times the load, then clicks on frames ever deeper. Each time ends once a frame has been shown.
SCRIPT = """
await page.goto("about:blank");
await page.addInitScript(() => {
    const timed = (start) => new Promise((resolve) =>
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start))));
    onclick = (event) => (window.zoomed = timed(event.timeStamp));
    window.drawn = new Promise((resolve) => addEventListener("focusin", () => resolve(timed(0))));
});
await page.goto(url);
const drawn = await page.evaluate("drawn");
const zooms = [];
for (let depth = 1; depth <= 9; depth++) {
    await page.click("#graph canvas", { position: { x: 9, y: 17 + 19 * depth } });
    zooms.push(await page.evaluate("zoomed"));
    const name = await page.innerText("#details h3");
    if (!name.startsWith("function_") || page.url().split("zoom=")[1].split("-").length !== depth)
        throw new Error(`a click zoomed to ${name}, at ${page.url()}`);
}
return { drawn, zooms };
"""


def make_stacks(chance: random.Random) -> list[bytes]:
    """Distinct call chains, innermost first. Each branches off from one before it."""
    addresses = [struct.pack("<Q", TEXT + FUNCTION_SIZE * n + 8) for n in range(FUNCTIONS)]

    def frames(count: int) -> bytes:
        return b"".join(chance.choices(addresses, k=count))

    stacks = [frames(16)]
    known = set(stacks)
    while len(stacks) < STACKS - DEEP_STACKS:
        older = chance.choice(stacks)
        stack = (
            frames(chance.randint(1, 12)) + older[8 * chance.randrange(min(len(older) // 8, 12)) :]
        )
        if stack not in known:
            known.add(stack)
            stacks.append(stack)
    return stacks + [frames(DEEPEST - 16) + stacks[0] for _ in range(DEEP_STACKS)]


def write_recording(path: Path, names: Path, stacks: list[bytes]) -> None:
    """In perf's pipe format. Samples fall evenly on the stacks, which compresses worst."""

    def record(kind: int, body: bytes) -> bytes:
        return struct.pack("<IHH", kind, 1, 8 + len(body)) + body

    symbols = (f"{TEXT + FUNCTION_SIZE * n:x} T function_{n}\n" for n in range(FUNCTIONS + 1))
    names.write_text(f"{TEXT:x} T _text\n" + "".join(symbols))
    chance = random.Random(1)
    order = stacks + chance.choices(stacks, k=SAMPLES - len(stacks))
    chance.shuffle(order)
    ip_tid_time_chain_period, cpu_clock = 0x127, struct.pack("<IIQ", 1, 64, 0)
    attr = (cpu_clock + struct.pack("<QQ", 250_000, ip_tid_time_chain_period)).ljust(64, b"\0")
    kernel = struct.pack("<iiQQQ", -1, 0, TEXT, 1 << 24, TEXT) + b"[kernel.kallsyms]_text\0\0"
    with path.open("wb") as file:
        file.write(b"PERFILE2" + struct.pack("<Q", 16) + record(64, attr) + record(1, kernel))
        for index, stack in enumerate(order):
            time = 10**9 + index * 250_000 // THREADS + chance.randrange(10_000)
            fields = (100, 100 + index % THREADS, time, 250_000, len(stack) // 8 + 1, IN_KERNEL)
            file.write(record(9, stack[:8] + struct.pack("<iiQQQq", *fields) + stack))


def view_page(bench: Bench) -> Iterator[Verdict]:
    """the page of a million samples and 200,000 distinct stacks"""
    chromium = shutil.which("chromium")
    if not chromium:
        raise Skipped("the page needs chromium")
    directory = bench.runner.directory
    write_recording(
        directory / "many.data", directory / "many.kallsyms", make_stacks(random.Random(2))
    )
    run = bench.runner.once(bench.stethos("view", "--kallsyms", "many.kallsyms", "many.data"))
    bench.log(f"stethos {run.seconds:.3f} s, {run.peak_bytes / 1e6:.0f} MB")
    page = directory / "profile.html"
    size = page.stat().st_size / 1e6
    yield Verdict("under 15 MB", f"{size:.1f} MB", size < 15)

    question = json.dumps({"code": SCRIPT, "values": {"url": page.as_uri()}}) + "\n"
    driver = ["node", str(WORKLOADS.parent / "support" / "browser.mjs"), chromium]
    lines = subprocess.check_output(driver, input=question * 3, text=True).splitlines()
    answers = [json.loads(line) for line in lines]
    for answer in answers:
        if answer["problems"]:
            raise Failure(answer["problems"][0])
    drawn = statistics.median(answer["result"]["drawn"] for answer in answers) / 1000
    zoom = statistics.median(max(answer["result"]["zooms"]) for answer in answers)
    yield Verdict("drawn within 2 s", f"{drawn:.2f} s", drawn < 2)
    yield Verdict("zooms within 100 ms", f"{zoom:.0f} ms at worst", zoom < 100)


ROWS = [view_page]
