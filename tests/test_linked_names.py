"""Names in what other languages' compilers write, and in what linkers drop, fold and leave bare."""

import platform

import pytest

from support.naming import (
    addr2line,
    chains,
    need,
    record,
    sources_by_address,
    stacks_in,
    symbol_addresses,
)
from support.profiles import self_shares


def write(directory, **files):
    for name, text in files.items():
        (directory / name.replace("_", ".")).write_text(text)


def places(stethos):
    """The distinct stacks in app, as functions and lines."""
    stacks, said = stacks_in(stethos, "app")
    assert said == []
    return {tuple((each["symbol"], each.get("line")) for each in stack) for stack in stacks}


# ---- Go

GO = """package main
type basket struct{ total int }
func stir(total, i int) int { return total*31 + i/7 }
func churn(total, i int) int { return stir(total, i) ^ i }
//go:noinline
func (b *basket) weigh() { for i := 0; i < 30000000; i++ { b.total = churn(b.total, i) } }
func main() { new(basket).weigh() }
"""
# lld leaves the table in no section of its own, and its pointers in relocations.
BY_LLD = ["-buildmode=pie", "-ldflags=-linkmode=external -extldflags=-fuse-ld=lld"]


@pytest.mark.parametrize("go, flags", [("go", []), ("go", BY_LLD), ("go1.26", [])])
@pytest.mark.thorough
def test_stripped_go_has_the_calls_and_lines_of_its_dwarf(stethos, run, tmp_path, go, flags):
    need(go)
    write(tmp_path, app_go=GO)
    run(go, "build", "-o", "whole", *flags, "app.go", timeout=300)
    run("strip", "whole", "-o", "app")
    assert record(stethos, "./app") == []
    (tmp_path / "app").unlink()
    calls = (("main.stir", 3), ("main.churn", 4), ("main.(*basket).weigh", 6), ("main.main", 7))
    assert calls in {stack[:4] for stack in places(stethos)}

    start = symbol_addresses(run, "whole")["main.main"]
    ours = sources_by_address(stacks_in(stethos, "app")[0], "main.main", start)
    ours = {at: steps for at, steps in ours.items() if steps[-1][0].startswith("main.")}
    assert ours == addr2line(run, "whole", ours, "llvm-addr2line")


# ---- Manglings

OCAML = """
let[@inline never] ( +| ) a n = let r = ref a in for i = 1 to n do r := !r * 3 + i done; !r
let () = ignore (Sys.opaque_identity (1 +| 50_000_000))
"""
FORTRAN = """
module grid
contains
  subroutine relax(total)
    integer :: i
    do i = 1, 20000000
      total = total / 2 + i
    end do
  end subroutine
end module
use grid
total = 0
call relax(total)
end
"""
ADA = """
procedure App is
   Total : Integer := 0 with Volatile;
   procedure Relax is
   begin
      for I in 1 .. 30_000_000 loop Total := Total / 2 + I; end loop;
   end Relax;
begin
   Relax;
end App;
"""


@pytest.mark.parametrize(
    "compiler, file, source, shown, linked",
    [
        ("ocamlopt", "app.ml", OCAML, "App.+|_", "camlApp__$2b$7c_"),
        ("gfortran", "app.f90", FORTRAN, "grid::relax", "__grid_MOD_relax"),
        ("gnatmake", "app.adb", ADA, "app.relax", "app__relax"),
    ],
    ids=["ocaml", "fortran", "ada"],
)
def test_other_languages(stethos, run, tmp_path, compiler, file, source, shown, linked):
    need(compiler)
    (tmp_path / file).write_text(source)
    run(compiler, file, "-o", "app")
    record(stethos, "./app")
    (tmp_path / "app").unlink()
    for options, wanted in ([], shown), (["--no-demangle"], linked):
        shares = self_shares(stethos, "symbol", *options)
        assert max(shares, key=shares.get).startswith(wanted)


# ---- Linkers

LOOP = "{ for (unsigned i = 0; i < 30000000; i++) sink += i; }"


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_lines_of_discarded_code_hide_no_live_ones(stethos, run, tmp_path, linker):
    source = f"volatile unsigned sink;\nint main() {LOOP}\nvoid dead(void) {{\n"
    write(tmp_path, app_c=source + "sink++;\n" * 1500 + "}")
    flags = f"-O2 -g -fPIE -pie -ffunction-sections -Wl,--gc-sections -fuse-ld={linker}"
    run("gcc", *flags.split(), "app.c", "-o", "app")
    record(stethos, "./app")
    assert {stack[0] for stack in places(stethos) if stack and stack[0][0] == "main"} == {
        ("main", 2)
    }


def twin(name):
    return (
        f"static inline __attribute__((always_inline)) void {name}_loop(void) {LOOP}\n"
        f"__attribute__((noipa)) void {name}(void) {{ {name}_loop(); }}\n"
    )


@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("first, second", [("apple", "pear"), ("pear", "apple")])
def test_folded_twins_do_not_mix(stethos, run, tmp_path, linker, first, second):
    main = "int main(int count) { count > 5 ? apple() : pear(); return sink & 0; }"
    write(tmp_path, app_c=f"volatile unsigned sink;\n{twin(first)}{twin(second)}{main}")
    flags = f"-O2 -g -ffunction-sections -Wl,--icf=all -fuse-ld={linker}"
    run("gcc", *flags.split(), "app.c", "-o", "app")
    addresses = symbol_addresses(run, "app")
    assert addresses["apple"] == addresses["pear"]
    record(stethos, "./app")
    found = {stack[:2] for stack in places(stethos) if stack and "_loop" in stack[0][0]}
    assert found in (
        {((f"{first}_loop", 2), (first, 3))},
        {((f"{second}_loop", 4), (second, 5))},
    )


def test_twins_are_not_taken_for_aliases_of_a_third(stethos, run, tmp_path):
    twins = "".join(map(twin, ["hash_key", "hash_value", "hash"]))
    main = "int main(int n) { n > 5 ? hash_key() : n > 4 ? hash() : hash_value(); return 0; }"
    write(tmp_path, app_c=f"volatile unsigned sink;\n{twins}{main}")
    run("gcc", *"-O2 -g -ffunction-sections -Wl,--icf=all -fuse-ld=gold app.c -o app".split())
    record(stethos, "./app")
    [(inlined, function)] = {
        (s[0][0], s[1][0]) for s in places(stethos) if s and "_loop" in s[0][0]
    }
    assert inlined == f"{function}_loop"


def test_merged_builds_have_one_row_for_a_function_whose_suffix_changed(stethos, build):
    source = f"volatile unsigned sink; void spin(void) asm(NAME); void spin(void) {LOOP}"
    for name in "spin.isra.0", "spin.constprop.1":
        program = build(source + "int main() { spin(); }", f'-DNAME="{name}"')
        stethos("record", "-e", "cpu-clock:u", "-o", name, program)
    shares = self_shares(stethos, "symbol", "-i", "spin.isra.0", "-i", "spin.constprop.1")
    assert shares["spin.isra.0"] > 90


# As in musl: no sizes and no unwind data, and a hidden function after an exported one.
SIZELESS = r"""
asm(".text; .globl shown; .type shown, @function\n"
    "shown: test %edi, %edi; jnz 1f; ret\n"
    "1: dec %edi; jnz 1b; ret\n"
    "hidden: dec %edi; jnz hidden; ret\n");
void shown(int), hidden(int);
int main() { shown(100000000); hidden(300000000); }
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the assembly is for x86-64")
def test_a_symbol_without_a_size_does_not_take_the_code_after_it(stethos, run, build):
    whole = build(SIZELESS, "-rdynamic")
    run("strip", whole, "-o", "app")
    record(stethos, "./app")
    stacks = [stack[:1] for stack in stacks_in(stethos, "app")[0] if stack]
    assert ("shown",) in chains(stacks) and len(chains(stacks)) > 1
    addresses = symbol_addresses(run, whole)
    size = addresses["hidden"] - addresses["shown"]
    assert all(top["offset"] < size for (top,) in stacks if top["symbol"] == "shown")


def test_hiding_the_stacks_does_not_hide_inlined_calls_from_a_filter(stethos, build):
    source = f"volatile unsigned sink;\n{twin('work')}int main() {{ work(); }}"
    stethos("record", "-g", build(source, "-O2", "-g"))
    assert " work+" in stethos("script", "-G", "--symbols", "work_loop").stdout
