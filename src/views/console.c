#include "views/console.h"

#include "base/clock.h"
#include "views/escape.h"
#include "views/output.h"

#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static void begin(struct console *console, struct output *out)
{
    output_open_fd(out, STDERR_FILENO);
    output_make_live(out); // so that a signal ends the wait for a full pipe
    if (console->progress_shown)
        put_text(&out->text, ERASE_LINE);
    console->progress_shown = false;
}

static void put_lines(struct output *out, const char *text, const char *indent)
{
    for (;; text++) {
        size_t length = strcspn(text, "\n");
        put_printable_bytes(&out->text, text, length);
        put_char(&out->text, '\n');
        if (!*(text += length))
            return;
        put_text(&out->text, indent);
    }
}

static void show(struct console *console, enum colour colour, const char *label, const char *text)
{
    struct output out;
    begin(console, &out);
    if (*label) {
        output_colour(&out, colour);
        put_text(&out.text, label);
        output_colour(&out, COLOUR_PLAIN);
    }
    put_lines(&out, text, *label ? "  " : "");
    error_free(output_close(&out));
}

// Work shows nothing in its first second, and after that ten updates a second.
static void show_progress(struct console *console, const char *text)
{
    u64 now = clock_now();
    if (!console->progress_due)
        console->progress_due = now + SECOND;
    if (!console->terminal || (*text && now < console->progress_due))
        return;
    struct output out;
    begin(console, &out);
    put_printable(&out.text, text);
    error_free(output_close(&out));
    console->progress_shown = *text;
    if (*text)
        console->progress_due = now + SECOND / 10;
}

static void listen(struct notes *notes, enum note_kind kind, const char *text)
{
    struct console *console = (struct console *)notes;
    if (kind == NOTE_PROGRESS)
        show_progress(console, text);
    else
        show(console, COLOUR_YELLOW, kind == NOTE_WARNING ? "stethos: warning: " : "", text);
}

void console_init(struct console *console)
{
    *console = (struct console){
        .notes = {.listener = listen, .lock = PTHREAD_MUTEX_INITIALIZER},
        .terminal = isatty(STDERR_FILENO),
    };
}

void console_deinit(struct console *console)
{
    note_progress_end(&console->notes);
    interner_deinit(&console->notes.said);
}

void console_error(struct console *console, const struct error *error)
{
    autofree char *text =
        xasprintf("%s%s%s", error->cause, error->remedy ? "\n" : "", error->remedy ?: "");
    show(console, COLOUR_RED, "stethos: ", text);
}

void console_say(struct console *console, const char *format, ...)
{
    if (console->notes.verbosity < 0)
        return;
    autobuffer struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    put_vformat(&text, format, arguments);
    va_end(arguments);
    show(console, COLOUR_PLAIN, "", buffer_string(&text));
}
