#include "commands/cli/screen_options.h"

#include "commands/cli/display_options.h"

struct screen {
    enum choice choice;
};

#define SETTINGS struct screen
const struct option screen_options[] = {
    OPTION_ACTION(0, "tui", choice, "Browse with the keyboard (the default on a terminal)",
                  option_yes),
    OPTION_ACTION(0, "stdio", choice, "Write text (the default elsewhere)", option_no),
    OPTION_REFUSED(0, "gtk", "Use --tui."),
    {0},
};

struct error *screen_settle(enum choice *screen, const char *text_option,
                            const struct invocation *call)
{
    if (text_option && *screen == CHOICE_YES)
        return usage_error(call, error_new("--tui does not go with %s", text_option));
    *screen = text_option ? CHOICE_NO : *screen;
    return NULL;
}

struct error *screen_open(struct ui *ui, enum choice screen, struct notes *notes)
{
    struct error *error = ui_open(ui, notes);
    if (!error || screen == CHOICE_YES)
        return error;
    ui_close(ui);
    note_warning(notes, "%s, so this is text\n%s", error->cause, error->remedy ?: "");
    error_free(error);
    return NULL;
}
