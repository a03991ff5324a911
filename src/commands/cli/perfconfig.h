// perf's files of settings: /etc/perfconfig, and then ~/.perfconfig; or $PERF_CONFIG alone. They
// apply only under the name perf.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/notes.h"
#include "base/vec.h"

#define SYSTEM_PERFCONFIG "/etc/perfconfig"

struct setting {
    char *key, *value; // "report.children", "false"
    size_t start, end; // of its line, in the file that gave it last
};

// Zero-initialise it.
struct perfconfig {
    VEC(struct setting) settings;
    struct buffer text; // of the file that was read last
};

// The user's file, for the caller to free; NULL without a home.
char *perfconfig_path(void);
// Adds a file's settings, which replace those that it has. A missing file has none.
MUST_CHECK struct error *perfconfig_read(struct perfconfig *config, const char *path);
MUST_CHECK struct error *perfconfig_read_all(struct perfconfig *config);
void perfconfig_deinit(struct perfconfig *config);
// NULL if it is not set.
const struct setting *perfconfig_find(const struct perfconfig *config, const char *key);

// Changes one setting of a file, and leaves its other lines as they are.
MUST_CHECK struct error *perfconfig_set(const char *path, const char *key, const char *value);

// Adds the flags that the settings stand for in a command, and warns of those it cannot follow.
MUST_CHECK struct error *perfconfig_flags(const char *command, string_vec *flags,
                                          struct notes *notes);
