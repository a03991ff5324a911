#include "host/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

static struct {
    atomic_uint arrived, caught; // a bit for each signal
    int fd;
} flag = {.fd = -1};

static void wake(void)
{
    u64 one = 1;
    (void)!write(flag.fd, &one, sizeof one);
}

static void on_signal(int number)
{
    int saved = errno;
    flag.arrived |= 1U << number;
    wake();
    errno = saved;
}

void interrupt_catch_also(int number)
{
    flag.caught |= 1U << number;
    sigaction(number, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
}

struct error *interrupt_catch(void)
{
    if (flag.fd < 0 && (flag.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_errno(errno, "cannot prepare for signals");
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
        struct sigaction before;
        sigaction(stop_signals[i], NULL, &before);
        if (stop_signals[i] != SIGHUP || before.sa_handler != SIG_IGN)
            interrupt_catch_also(stop_signals[i]);
    }
    return NULL;
}

int interrupt_fd(void)
{
    return flag.fd;
}

int interrupted(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        if (flag.arrived & 1U << stop_signals[i])
            return stop_signals[i];
    return 0;
}

bool interrupt_take(int number)
{
    u64 wakes;
    (void)!read(flag.fd, &wakes, sizeof wakes);
    unsigned bit = 1U << number, before = atomic_fetch_and(&flag.arrived, ~bit);
    if (before & ~bit)
        wake();
    return before & bit;
}

void interrupt_release(void)
{
    for (int number = 1; number < 32; number++)
        if (flag.caught & 1U << number)
            signal(number, SIG_DFL);
}
