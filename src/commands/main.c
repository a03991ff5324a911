#include "commands/cli/command.h"

#include <signal.h>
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

int main(int argc, char **argv)
{
    signal(SIGBUS, on_bus_error);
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
