// The sink of top: it shows a picture of the profile every so often.
#pragma once

#include "commands/cli/screen_options.h"
#include "profile/builder.h"
#include "record/session.h"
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

// Fill in the first four fields and zero the rest.
struct top_session {
    struct top_settings *settings;
    const struct columns *columns;
    struct live_session *live;
    struct notes *notes;

    struct ui ui;
    struct browser_source source;
    struct output out; // if the UI is not open
    struct buffer status;
    u64 pictures;
    bool frozen;

    struct sink sink;
    struct profile_request request;
    struct profile_builder builder;
    struct profile profiles[2]; // the one that is shown, and the one that is being built
    struct profile *shown, *growing;
    struct histogram histogram;
    struct annotator annotator;
    u64 shown_at, due;
    u64 new_samples, new_in_kernel; // since then
};

// Shows the live session until the user, a signal or the target's end stops it.
MUST_CHECK struct error *session_run(struct top_session *session);
