// OProfile's profile specifications: which sessions, images, events and tasks a report is about.
#pragma once

#include "base/error.h"
#include "base/vec.h"

// Zero-initialise it. An empty list selects everything.
struct op_spec {
    string_vec sessions, sessions_out;
    string_vec images, images_out;       // an application, or an image that it ran code of
    string_vec libraries, libraries_out; // only the latter
    string_vec events, counts, masks;
    int_vec cpus, tgids, tids;
};

// Adds "TAG:VALUE,…", or the names of images.
MUST_CHECK struct error *op_spec_add(struct op_spec *spec, const char *word);
void op_spec_deinit(struct op_spec *spec);

bool op_spec_selects_event(const struct op_spec *spec, const char *name, const char *mask,
                           u64 count);
bool op_spec_selects_image(const struct op_spec *spec, const char *application, const char *image);
bool op_spec_selects_task(const struct op_spec *spec, i32 tgid, i32 tid, i32 cpu);

// Whether a text is one of the patterns, or fits one as a glob.
bool matches_any(const string_vec *patterns, const char *text);
// The same for a path, or its last part.
bool path_matches_any(const string_vec *patterns, const char *path);
