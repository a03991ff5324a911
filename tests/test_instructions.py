"""x86 instructions of every age are decoded as objdump decodes them."""

import json
import platform
import re

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds x86 code")

# Each as we show it, which the assembler also accepts.
INSTRUCTIONS = [
    "vpmadd52luq 0x40(%rsi), %ymm3, %ymm17",
    "valignq $0x1, %ymm1, %ymm16, %ymm1",
    "vpternlogd $0x96, %zmm1, %zmm2, %zmm3",
    "vaesenc %zmm4, %zmm5, %zmm6",
    "vpclmulqdq $0x11, %zmm1, %zmm2, %zmm3",
    "vaddph %zmm1, %zmm2, %zmm3",
    "kmovd %k0, %eax",
    "tdpbf16ps %tmm1, %tmm2, %tmm3",
    "movzbl (%rdi), %eax",
    "movslq %eax, %rdx",
    "setne %al",
    "mulq 0x38(%rsi)",
    "movq 0x18(%rbx), %xmm0",
    "movb $0x1, (%rdi)",
    "lock xadd %eax, (%rdi)",
    "cltq ",
    "cmovg %rsi, %rdi",
    "call *%rax",
    "jmp *%rdx",
]


def test_modern_instructions_have_their_names(stethos, build):
    text = "; ".join(INSTRUCTIONS).replace("%", "%%")
    source = f"""int main() {{
        asm volatile("jmp 1f; {text}; 1:" ::: "eax");
        for (volatile long i = 0; i < 12000000; i++);
    }}"""
    stethos("record", build(source, "-O1"))
    (main,) = json.loads(stethos("annotate", "--json", "main").stdout)["functions"]
    shown = [f"{each['mnemonic']} {each['operands']}" for each in main["instructions"]]
    start = next(i for i, line in enumerate(shown) if re.match(r"jmp [0-9a-f]+ <main", line)) + 1
    assert shown[start : start + len(INSTRUCTIONS)] == INSTRUCTIONS
