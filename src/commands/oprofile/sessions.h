// Where operf keeps its recordings: DIR/samples/current, and DIR/samples/previous for the session
// before. A session is a directory of perf.data, and perf.data.2 and so on if it was appended to.
#pragma once

#include "base/file.h"

#define SESSION_DIRECTORY "oprofile_data"

struct new_session {
    int samples, current; // directories
    char *path;           // for the recording
    bool appends;
};

// Makes the directories, and keeps another operf out of them. Deinitialise it in any case.
MUST_CHECK struct error *new_session_init(struct new_session *session, const char *directory,
                                          bool appends);
// Once recording has begun: makes the current session the previous one, unless it is appended to.
MUST_CHECK struct error *new_session_begin(struct new_session *session);
void new_session_deinit(struct new_session *session);

// Adds the paths of a session's recordings, oldest first.
MUST_CHECK struct error *session_list(const char *directory, const char *name, string_vec *paths);
