// The frames of languages whose runtimes we read: a function, a file and a line, with no address.
#pragma once

#include "base/base.h"

// Recordings hold these numbers.
enum language {
    LANGUAGE_NONE, // native code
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

// From its lowest bit up, the offset of such a frame in its image is its line, these marks, and a
// hash of its function.
enum {
    LANGUAGE_LINE_MASK = (1 << 22) - 1,
    LANGUAGE_INLINED = 1 << 22,
    LANGUAGE_MACHINERY = 1 << 23,
    LANGUAGE_LABEL = 1 << 24,
    // The frames beyond this one were not read at the moment of those before it.
    LANGUAGE_DIVIDER = LANGUAGE_LABEL | LANGUAGE_MACHINERY,
    LANGUAGE_FUNCTION_SIZE = 1 << 25,
};

// "Python". Not for LANGUAGE_NONE.
static inline const char *language_name(enum language language)
{
    return language == LANGUAGE_PYTHON ? "Python"
           : language == LANGUAGE_JAVA ? "Java"
                                       : "JavaScript";
}
