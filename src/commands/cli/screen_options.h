// Whether a command opens the terminal UI or writes text.
#pragma once

#include "commands/cli/command.h"
#include "events/event.h"
#include "views/tui/ui.h"

// --tui and --stdio, for an OPTION_GROUP on an `enum choice`.
extern const struct option screen_options[];

// `text_option` names one that was given and that only text can honour, or is NULL.
MUST_CHECK struct error *screen_settle(enum choice *screen, const char *text_option,
                                       const struct invocation *call);
// Opens the terminal UI. Unless --tui was given, a failure is only a warning, so check
// ui_is_open().
MUST_CHECK struct error *screen_open(struct ui *ui, enum choice screen, struct notes *notes);

static inline bool screen_is_wanted(enum choice screen)
{
    return screen == CHOICE_YES || (screen == CHOICE_UNSET && terminal_is_ours());
}
