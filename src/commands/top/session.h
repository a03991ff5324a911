// What top does with the samples that the recorder hands it.
#pragma once

#include "commands/cli/screen_options.h"
#include "profile/live.h"
#include "record/recorder.h"
#include "views/text/report.h"
#include "views/tui/browser.h"

struct top_settings {
    struct symbol_options symbols;
    struct source_search search;
    struct filter filter;
    struct report_style style;
    string_vec sort, fields;
    bool children, show_samples, show_period, no_demangle, intel_syntax;
    bool zeroes, hides_unsampled;
    u64 max_stack;
    u64 delay;      // between pictures
    u64 iterations; // 0 for no end
    enum choice screen;
};

// Zero-initialise all but the first three.
struct session {
    struct top_settings *settings;
    const struct columns *columns;
    struct notes *notes;

    // What outlives a recorder.
    struct ui ui;
    struct browser_source source;
    struct output out; // if the UI is not open
    struct buffer status;
    u64 pictures;
    bool frozen;

    // Set by session_run() if it should be called again, with a fresh request.
    bool renews;

    struct watcher watcher;
    struct recorder *recorder;
    struct profile_request request;
    struct live_profile live;
    struct profile shown;
    struct histogram histogram;
    struct annotator annotator;
    size_t first_images;
    u64 shown_at, due;
    u64 new_samples, new_in_kernel; // since then
};

// Samples until the user, a signal or the target's end stops it. Names of processes that are long
// gone pile up in a recorder, so after very many this ends too, and asks to be renewed.
MUST_CHECK struct error *session_run(struct session *session, struct record_request *request);
MUST_CHECK struct error *session_close(struct session *session);
