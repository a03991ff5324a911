// Standard error: where errors, warnings and progress are shown.
#pragma once

#include "base/error.h"
#include "base/notes.h"

struct console {
    struct notes notes; // hand this to the lower layers
    bool terminal;
    bool progress_shown;
    u64 progress_due; // when the progress line may next be drawn
};

void console_init(struct console *console);
void console_deinit(struct console *console);
void console_error(struct console *console, const struct error *error);
// A line of the command's own, such as a summary. Silent under -q.
PRINTF(2, 3) void console_say(struct console *console, const char *format, ...);
