// Settling for what a kernel will give, against kernels that are not here.
#include "capture/negotiate.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    A_DESCRIPTOR = 99
};

// Returns the errno with which the pretended kernel refuses an attr, or 0.
static int (*kernel)(const struct perf_event_attr *attr);

// Takes the place of the C library's. The only call made here is perf_event_open.
long syscall(long sysno, ...)
{
    va_list arguments;
    va_start(arguments, sysno);
    errno = kernel(va_arg(arguments, const struct perf_event_attr *));
    va_end(arguments);
    return errno ? -1 : A_DESCRIPTOR;
}

static int negotiate(struct event *event)
{
    return event_negotiate(event, (struct placement){0, -1, -1, 0}, true, NULL);
}

static struct event *recorded_cycles(struct event_list *events)
{
    struct event *event = event_list_add(events, "cycles:P");
    event->most_precise = event->is_default = true;
    event->attr.sample_type = PERF_SAMPLE_CALLCHAIN;
    event->attr.read_format = PERF_FORMAT_LOST | PERF_FORMAT_ID;
    event->attr.exclude_guest = event->attr.build_id = event->attr.ksymbol = 1;
    return event;
}

static int linux_5_10(const struct perf_event_attr *attr)
{
    if (attr->build_id || attr->read_format & PERF_FORMAT_LOST)
        return EINVAL;
    return attr->precise_ip > 2 ? EOPNOTSUPP : 0;
}

static void only_what_an_old_kernel_lacks_is_given_up(void **state)
{
    scoped(event_list_free) struct event_list events = {0};
    struct event *event = recorded_cycles(&events);
    kernel = linux_5_10;
    assert_int_equal(negotiate(event), A_DESCRIPTOR);
    assert_int_equal(event->attr.read_format, PERF_FORMAT_ID);
    assert_int_equal(event->attr.precise_ip, 2);
    assert_true(!event->attr.build_id && event->attr.ksymbol && event->attr.exclude_guest);
}

static void the_default_event_is_not_precise_when_stacks_are_unwound(void **state)
{
    scoped(event_list_free) struct event_list events = {0};
    kernel = linux_5_10;
    for (int is_default = 0; is_default <= 1; is_default++) {
        struct event *event = recorded_cycles(&events);
        event->is_default = is_default;
        event->attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        assert_int_equal(negotiate(event), A_DESCRIPTOR);
        assert_int_equal(event->attr.precise_ip, is_default ? 0 : 2);
        assert_string_equal(event->name, is_default ? "cycles" : "cycles:P");
    }
}

static int simple_pmu(const struct perf_event_attr *attr)
{
    return attr->exclude_guest ? EINVAL : 0;
}

static void a_pmu_that_knows_no_guests_costs_no_features(void **state)
{
    scoped(event_list_free) struct event_list events = {0};
    struct event *event = recorded_cycles(&events);
    kernel = simple_pmu;
    assert_int_equal(negotiate(event), A_DESCRIPTOR);
    assert_true(event->attr.build_id && !event->attr.exclude_guest);
}

static int paranoid_virtual_machine(const struct perf_event_attr *attr)
{
    if (!attr->exclude_kernel || !attr->exclude_callchain_kernel)
        return EACCES;
    return attr->type == PERF_TYPE_HARDWARE ? ENOENT : 0;
}

static void cycles_become_the_users_own_clock(void **state)
{
    scoped(event_list_free) struct event_list events = {0};
    struct event *event = recorded_cycles(&events);
    kernel = paranoid_virtual_machine;
    assert_int_equal(negotiate(event), A_DESCRIPTOR);
    assert_string_equal(event->name, "cpu-clock:u");
    assert_true(attr_is_clock(&event->attr) && !event->attr.precise_ip);
}

static void another_event_is_never_swapped_for_it(void **state)
{
    scoped(event_list_free) struct event_list events = {0};
    struct event *event = recorded_cycles(&events);
    event->attr.config = PERF_COUNT_HW_INSTRUCTIONS;
    kernel = paranoid_virtual_machine;
    assert_int_equal(negotiate(event), -1);
    assert_int_equal(errno, ENOENT);
}

// Unknown fields are refused before anything else is looked at.
static int paranoid_virtual_machine_on_5_10(const struct perf_event_attr *attr)
{
    return linux_5_10(attr) ?: paranoid_virtual_machine(attr);
}

static void an_old_kernel_hides_no_other_refusal(void **state)
{
    scoped(event_list_free) struct event_list events = {0};
    struct event *event = recorded_cycles(&events);
    kernel = paranoid_virtual_machine_on_5_10;
    assert_int_equal(negotiate(event), A_DESCRIPTOR);
    assert_string_equal(event->name, "cpu-clock:u");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_an_old_kernel_lacks_is_given_up),
        cmocka_unit_test(the_default_event_is_not_precise_when_stacks_are_unwound),
        cmocka_unit_test(a_pmu_that_knows_no_guests_costs_no_features),
        cmocka_unit_test(cycles_become_the_users_own_clock),
        cmocka_unit_test(another_event_is_never_swapped_for_it),
        cmocka_unit_test(an_old_kernel_hides_no_other_refusal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
