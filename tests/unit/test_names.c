// Names as compilers write them, and what they stand for.
#include "symbols/demangle.h"
#include "symbols/files/paths.h"
#include "symbols/stable_name.h"

#include <setjmp.h>

#include <cmocka.h>

static void assert_stable(const char *name, const char *wanted)
{
    autobuffer struct buffer stable = {0};
    put_stable_name(&stable, name);
    assert_string_equal(buffer_string(&stable), wanted);
}

static void test_what_a_compiler_adds_is_dropped(void **state)
{
    static const char *const pairs[][2] = {
        {"parse.isra.0", "parse"},
        {"parse.constprop.0.isra.0.cold", "parse"},
        {"parse.part.3.lto_priv.0", "parse"},
        {"parse.__uniq.1234567890.llvm.987", "parse"},
        {"parse.127", "parse"},
        {"parse.cold.1_[k]", "parse_[k]"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"memcpy@GLIBC_2.2.5", "memcpy"},
        {"run._omp_fn.1.cold", "run._omp_fn.1"},
        {"_Z4nameB5cxx11v.isra.0", "name"},
        {"std::__1::sort[abi:ne180100]<int*>", "std::__1::sort<int*>"},
        {"run(int) [clone .constprop.1] [clone .cold]", "run(int)"},
        {"_ZN3app3run17h0123456789abcdefE.llvm.42", "app::run"},
        {"app::run::h0123456789abcdef", "app::run"},
        {"app[1f2e3d4c5b6a7988]::run", "app::run"},
        {"runtime.memmove.abi0", "runtime.memmove"},
        {"main.(*Set[go.shape.[]int_0]).Add", "main.(*Set[...]).Add"},
        {"Shapes.area_271", "Shapes.area"},
        {"julia_area_1204", "julia_area"},
        {"mem.eql__anon_3871", "mem.eql"},
        {"JS:*area app.js:3:14", "JS:area app.js:3:14"},
        {"LazyCompile:~area app.js:3", "JS:area app.js:3"},
        {"void App$$Lambda$14/0x00007f3c00c03000.run()", "void App$$Lambda.run()"},
        {"void [App] App::Run()[OptimizedTier1]", "void [App] App::Run()"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
        assert_stable(pairs[i][0], pairs[i][1]);
}

static void test_what_tells_functions_apart_stays(void **state)
{
    static const char *const names[] = {
        "",
        ".cold",
        "_[k]",
        "main.run.func1.2",
        "runtime.init.0",
        "puts@plt",
        "run._omp_fn.1",
        "sha_256",
        "main.sha_256",
        "Hot.work_1",
        "[libc.so.6]",
        "libz.so.1+0x3a40",
        "operator[]",
        "Function::call",
        "app::hash",
        "scold",
        "py::run:/a@B1/x.py y",
        "run.avx2",
    };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_stable(names[i], names[i]);
}

static void test_each_language_is_demangled(void **state)
{
    static const char *const pairs[][2] = {
        {"_ZN2ns1fEi@plt", "ns::f@plt"},
        {"_RNvCs1234_3app3run", "app::run"},
        {"_GLOBAL__I_main", "global constructors keyed to main"},
        {"_D3app4Grid5relaxMxFiAdZv", "app.Grid.relax"},
        {"_D3app__T3maxTiZQhFiiZi.isra.0", "app.max!(int).max"},
        {"_Dmain", "D main"},
        {"camlStdlib__List__map_482", "Stdlib.List.map_482"},
        {"camlShapes.$2b$7c_84", "Shapes.+|_84"},
        {"__grid_MOD_relax", "grid::relax"},
        {"__grid_MOD_relax.constprop.0", "grid::relax.constprop.0"},
        {"grid_mp_relax_", "grid::relax"},
        {"_QMgridFsweepPrelax", "grid::sweep::relax"},
        {"_QPrelax", "relax"},
        {"Ljava/lang/StringLatin1;equals([B[[Ljava/lang/Object;J)Z",
         "java.lang.StringLatin1.equals(byte[], java.lang.Object[][], long)"},
        {"LHot;<init>()V", "Hot.<init>()"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        autofree char *plain = demangle(pairs[i][0]);
        assert_string_equal(plain ?: "not demangled", pairs[i][1]);
    }
    autofree char *full = demangle_with_parameters("_D3app5relaxFiAdZv");
    assert_string_equal(full, "app.relax(int, double[])");
}

static void test_other_names_are_left_alone(void **state)
{
    static const char *const names[] = {
        "",           "caml_alloc",    "evsel__open", "_DYNAMIC",      "_GLOBAL_OFFSET_TABLE_",
        "_QQmain",    "__MOD_",        "__X_MOD_y",   "gf_mp_add",     "LHot;run(I",
        "LHot;run([", "LHot;run(LHot", "LHot;::run",  "Lazy (a;b(I)V",
    };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_null(demangle(names[i]));
}

static void test_ada_needs_a_sign_from_its_binary(void **state)
{
    autofree char *plain =
        demangle_symbol(&(struct symbol){.name = "grid__Oadd__2", .may_be_ada = true});
    assert_string_equal(plain, "grid.\"+\"");
    assert_null(demangle_symbol(&(struct symbol){.name = "grid__relax"}));
    assert_null(demangle_symbol(&(struct symbol){.name = "aSO__aSO__aSO", .may_be_ada = true}));
}

static void test_paths_are_judged_by_whole_parts(void **state)
{
    static const char *const libraries[] = {"libc.so.6", "/opt/_ssl.cpython-311.so", "a.socket.so",
                                            "libm.so (deleted)"};
    static const char *const programs[] = {"app.socket", "io.solver", "/opt/x.so.d/app", "also"};
    for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
        assert_true(is_library_path(libraries[i]));
        assert_false(is_library_path(programs[i]));
    }
    assert_true(is_distribution_path("/lib64/libc.so.6"));
    assert_false(is_distribution_path("/library/app"));
    assert_false(is_distribution_path("/usr/local/bin/app"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_a_compiler_adds_is_dropped),
        cmocka_unit_test(test_what_tells_functions_apart_stays),
        cmocka_unit_test(test_each_language_is_demangled),
        cmocka_unit_test(test_other_names_are_left_alone),
        cmocka_unit_test(test_paths_are_judged_by_whole_parts),
        cmocka_unit_test(test_ada_needs_a_sign_from_its_binary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
