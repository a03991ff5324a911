// Matches functions across builds.
//
// Compilers add to a function's name what changes from one build, or one way of compiling it, to
// the next. Its *stable name* is what is left without that:
//
//     parse.isra.0, parse.cold, parse.llvm.8841, parse@@V2   parse
//     to_string[abi:cxx11], run() [clone .constprop.1]       to_string, run()
//     app::run::h0123456789abcdef, app[1f2e3d4c5b6a7988]::run    app::run
//     runtime.memmove.abi0, main.Max[go.shape.int]           runtime.memmove, main.Max[...]
//     Shapes.area_271, julia_area_1204                       Shapes.area, julia_area
//     JS:*area app.js:3, LazyCompile:~area app.js:3          JS:area app.js:3
//     App$$Lambda$14/0x00007f3c00c03000.run                  App$$Lambda.run
//
// What tells two functions of the source apart stays: main.run.func1.2, run._omp_fn.1, puts@plt.
#pragma once

#include "base/buffer.h"

// Appends the stable name. `name` may be mangled, demangled, or a frame of folded text, whose
// "_[k]" or the like is kept.
//
// It is judged by its text alone, so Go's function main.cold is taken for a part of C's main. Use
// the result as a key, and show it only in place of several names that it has joined.
void put_stable_name(struct buffer *out, const char *name);
