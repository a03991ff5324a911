// The tables of system calls, against this machine's headers and against each other.
#include "arch/syscalls/choice.h"
#include "arch/syscalls/tables.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <cmocka.h>

static void test_numbers_are_the_kernels(void **state)
{
    static const struct constant known[] = {
        K(SYS_read),   K(SYS_openat), K(SYS_futex),      K(SYS_execve),      K(SYS_accept4),
        K(SYS_statx),  K(SYS_rseq),   K(SYS_exit_group), K(SYS_epoll_pwait), K(SYS_getrandom),
        K(SYS_clone3), K(SYS_fsync),  K(SYS_prlimit64),  K(SYS_futex_waitv),
    };
    struct utsname host;
    struct syscalls syscalls;
    assert_int_equal(uname(&host), 0);
    assert_true(syscalls_init(&syscalls, host.machine));
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        assert_string_equal(syscall_find(&syscalls.tables[0], (i64)known[i].value)->name,
                            known[i].name + strlen("SYS_"));
    assert_null(syscall_find(&syscalls.tables[0], -1));
}

static void check_table(const struct syscall_table *table, syscall_names names)
{
    for (int number = 0; number < SYSCALL_NUMBERS; number++) {
        const struct signature *call = syscall_find(table, number);
        assert_string_equal(call ? call->name : "", names[number] ?: "");
        for (size_t i = 0; call && i < ARGUMENTS_MAX && call->arguments[i].name; i++) {
            const struct type *type = &syscall_types[call->arguments[i].type];
            assert_int_not_equal(type->form, FORM_ABSENT);
            assert_in_range(type->chosen_by, 0, i);
        }
    }
}

static void test_every_call_has_typed_arguments(void **state)
{
    struct syscalls syscalls;
    assert_true(syscalls_init(&syscalls, "x86_64"));
    check_table(&syscalls.tables[0], x86_64_names);
    check_table(&syscalls.tables[1], i386_names);
    assert_true(syscalls_init(&syscalls, "aarch64"));
    check_table(&syscalls.tables[0], aarch64_names);
    check_table(&syscalls.tables[1], arm_names);
}

static void test_words_choose_in_both_widths(void **state)
{
    scoped(syscall_words_free) struct syscall_words words = {0};
    string_vec_split(&words.wanted, "%file,*sync", ",");
    string_vec_split(&words.unwanted, "access", ",");
    struct syscall_choice choice;
    assert_true(succeeded(syscall_choose(&choice, "x86_64", &words)));
    assert_true(choice.wanted[0][2] && choice.wanted[1][5]);    // open
    assert_true(choice.wanted[0][74] && choice.wanted[1][118]); // fsync
    assert_false(choice.wanted[0][21] || choice.wanted[1][33]); // access
    assert_false(choice.wanted[0][0] || choice.wanted[0][SYSCALL_NUMBERS]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_are_the_kernels),
        cmocka_unit_test(test_every_call_has_typed_arguments),
        cmocka_unit_test(test_words_choose_in_both_widths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
