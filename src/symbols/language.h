// The frames of languages whose runtimes we read: a function, a file and a line, with no address.
#pragma once

#include "base/base.h"

// Recordings hold these numbers.
enum language {
    LANGUAGE_NONE, // of a label, which says why a stack ends
    LANGUAGE_PYTHON,
    LANGUAGE_JAVA,
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_COUNT,
};

enum {
    LANGUAGE_NAME_MAX = 1024 // bytes of a function's or a file's name; the rest is cut off
};

// Frames of the same language, function, file and first line are one function in every view, so a
// name says nothing of a process, a tier or a compilation.
struct language_frame {
    enum language language;
    const char *function; // UTF-8: "Flask.wsgi_app", "java.util.HashMap.get", "(anonymous)"
    const char *file;     // as the process knows it: "/srv/app.py", "java/util/Map.java"; or NULL
    u32 first_line;       // of the function, which tells namesakes in one file apart; or 0
    u32 line;             // being run; or 0
    bool inlined;         // into the frame that calls it
    bool is_machinery;    // a stub or an adapter, which `--frames language` hides
};
