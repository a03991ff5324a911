#include "commands/cli/command.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

// Recordings and binaries are mapped, and touching a page that has left its file is a bus error.
static void on_bus_error(int number)
{
    static const char message[] = "stethos: a file shrank or failed while it was being read\n"
                                  "  Try again once nothing is writing to it.\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(STATUS_FAILED);
}

// A handler rather than SIG_IGN, which the programs we start would inherit.
static void let_the_write_fail(int number)
{
}

// libdw crashes when it cannot allocate a hash table. A crash is put down to that only if the last
// call that failed did so for lack of memory, and there is still none to be had.
static void on_crash(int number)
{
    if (errno == ENOMEM && mmap(NULL, 16 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                                -1, 0) == MAP_FAILED)
        out_of_memory();
    raise(number);
}

// A sanitizer's handler stays.
static void catch_crash(int number)
{
    struct sigaction before,
        action = {.sa_handler = on_crash, .sa_flags = SA_RESETHAND | SA_NODEFER};
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
        sigaction(number, &action, NULL);
}

int main(int argc, char **argv)
{
    signal(SIGBUS, on_bus_error);
    catch_crash(SIGSEGV);
    catch_crash(SIGABRT);
    signal(SIGPIPE, let_the_write_fail);
    signal(SIGXFSZ, let_the_write_fail);

    struct console console;
    console_init(&console);
    int status = 0;
    struct error *error = command_dispatch(argv, &console, &status);
    if (error) {
        console_error(&console, error);
        status = error->status;
        error_free(error);
    }
    console_deinit(&console);
    return status;
}
