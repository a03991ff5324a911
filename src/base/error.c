#include "base/error.h"

#include "base/buffer.h"

#define FORMATTED(format)                        \
    ({                                           \
        struct buffer text_ = {0};               \
        va_list arguments_;                      \
        va_start(arguments_, format);            \
        put_vformat(&text_, format, arguments_); \
        va_end(arguments_);                      \
        buffer_string(&text_);                   \
    })

static struct error *error_create(char *cause, int number)
{
    struct error *error = xmalloc(sizeof *error);
    *error = (struct error){.cause = cause, .number = number, .status = STATUS_FAILED};
    return error;
}

struct error *error_new(const char *format, ...)
{
    return error_create(FORMATTED(format), 0);
}

struct error *error_errno(int number, const char *format, ...)
{
    autofree char *attempt = FORMATTED(format);
    return error_create(xasprintf("%s: %s", attempt, strerror(number)), number);
}

struct error *error_remedy(struct error *error, const char *format, ...)
{
    autofree char *line = FORMATTED(format);
    autofree char *before = error->remedy;
    error->remedy = before ? xasprintf("%s\n%s", before, line) : take(line);
    return error;
}

struct error *error_context(struct error *error, const char *format, ...)
{
    autofree char *context = FORMATTED(format);
    autofree char *cause = error->cause;
    error->cause = xasprintf("%s: %s", context, cause);
    return error;
}

struct error *error_status(struct error *error, int status)
{
    error->status = status;
    return error;
}

void error_free(struct error *error)
{
    if (!error)
        return;
    free(error->cause);
    free(error->remedy);
    free(error);
}

struct error *error_first(struct error *earlier, struct error *later)
{
    if (!earlier)
        return later;
    error_free(later);
    return earlier;
}
