#include "base/notes.h"

#include "base/buffer.h"

static PRINTF(3, 0) void say(struct notes *notes, enum note_kind kind, const char *format,
                             va_list arguments)
{
    if (!notes || notes->verbosity < (kind == NOTE_DETAIL))
        return;
    autobuffer struct buffer text = {0};
    put_vformat(&text, format, arguments);
    pthread_mutex_lock(&notes->lock);
    size_t known = notes->said.entries.count;
    if (kind != NOTE_WARNING || intern(&notes->said, buffer_string(&text)) == known)
        notes->listener(notes, kind, buffer_string(&text));
    pthread_mutex_unlock(&notes->lock);
}

#define DEFINE_NOTE(name, kind)                             \
    void name(struct notes *notes, const char *format, ...) \
    {                                                       \
        va_list arguments;                                  \
        va_start(arguments, format);                        \
        say(notes, kind, format, arguments);                \
        va_end(arguments);                                  \
    }
static PRINTF(2, 3) void progress(struct notes *notes, const char *format, ...);
DEFINE_NOTE(note_warning, NOTE_WARNING)
DEFINE_NOTE(note_detail, NOTE_DETAIL)
DEFINE_NOTE(progress, NOTE_PROGRESS)

void note_progress(struct notes *notes, const char *activity, u64 done, u64 total)
{
    if (total)
        progress(notes, "%s: %.0f%%", activity, percent(done, total));
    else
        progress(notes, "%s: %" PRIu64, activity, done);
}

void note_progress_end(struct notes *notes)
{
    progress(notes, "%s", "");
}
