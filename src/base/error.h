// Errors are values. A function that can fail returns `struct error *`, NULL on success, and the
// caller passes it on with TRY() or ends it with error_free().
//
//     if (fd < 0)
//         return error_remedy(error_errno(errno, "cannot open %s", path), "Name one with -i.");
//
// The cause is a clause without a full stop; the remedy is whole sentences.
#pragma once

#include "base/base.h"

struct error {
    char *cause;
    char *remedy; // or NULL
    int number;   // the errno behind it, or 0
    int status;   // the exit status it deserves
};

enum {
    STATUS_FAILED = 1,
    STATUS_CANNOT_RUN = 126, // as in the shell
    STATUS_NOT_FOUND = 127,
    STATUS_USAGE = 129, // as in perf
};

#define MAKES_ERROR __attribute__((returns_nonnull, warn_unused_result))

MAKES_ERROR PRINTF(1, 2) struct error *error_new(const char *format, ...);
// Appends the text of errno `number` to the cause.
MAKES_ERROR PRINTF(2, 3) struct error *error_errno(int number, const char *format, ...);
// Adds a line to the remedy.
MAKES_ERROR PRINTF(2, 3) struct error *error_remedy(struct error *error, const char *format, ...);
// Puts "CONTEXT: " before the cause.
MAKES_ERROR PRINTF(2, 3) struct error *error_context(struct error *error, const char *format, ...);
MAKES_ERROR struct error *error_status(struct error *error, int status);
void error_free(struct error *error);

// Returns the first of two results that is an error, or NULL. If both are, it frees the second.
MUST_CHECK struct error *error_first(struct error *earlier, struct error *later);

// Frees the error, if there is one, and returns whether there was none.
static inline bool succeeded(struct error *error)
{
    bool fine = !error;
    error_free(error);
    return fine;
}

#define TRY(expression)                      \
    do {                                     \
        struct error *tried_ = (expression); \
        if (unlikely(tried_))                \
            return tried_;                   \
    } while (0)
