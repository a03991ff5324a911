#!/usr/bin/env python3
"""Writes a C header that holds a file's bytes and a NUL: embed.py INPUT HEADER."""

import re
import sys
from pathlib import Path

BYTES_A_LINE = 24


def header(name: str, data: bytes) -> str:
    lines = [
        "#pragma once",
        # Aligned, because libelf reads an embedded object in place.
        f'static const char {name}[] __attribute__((aligned(8))) = ""',
    ]
    for start in range(0, len(data), BYTES_A_LINE):
        escaped = "".join(f"\\{byte:03o}" for byte in data[start : start + BYTES_A_LINE])
        lines.append(f'    "{escaped}"')
    return "\n".join(lines) + ";\n"


def main() -> None:
    source, target = map(Path, sys.argv[1:])
    target.write_text(header(re.sub(r"\W", "_", source.name), source.read_bytes()))


if __name__ == "__main__":
    main()
