// The one way to write a file. It holds the promises of docs/files.md for every command.
//
//     TRY(new_file_create(&file, path, FILE_PLAIN));   // nameless so far
//     write_all(file.fd, …);
//     TRY(new_file_publish(&file, notes));             // now it has the name, and may still grow
//     new_file_deinit(&file);
//
// So a failure or a kill costs nothing that was there before, and leaves nothing behind. A symbolic
// link under the name is replaced, not followed. A terminal, a FIFO, /dev/null or /dev/fd/N is
// written in place.
#pragma once

#include "base/file.h"
#include "base/notes.h"

#include <sys/stat.h>

enum file_kind {
    FILE_PLAIN,     // as readable as the umask allows
    FILE_PRIVATE,   // holds a program's data, so its mode is 0600
    FILE_LOG,       // private, and the file that had the name is kept as NAME.old
    FILE_RECORDING, // the same, and the only kind that may take the name of a recording
};

struct new_file {
    int fd;
    char *path;    // NULL in a zeroed one
    bool in_place; // not a file of our making

    // The rest is private.
    enum file_kind kind;
    int directory;
    mode_t mode;
    bool is_published;
};

// Fails at once if the name may not be taken. Call new_file_deinit() whether or not this works.
MUST_CHECK struct error *new_file_create(struct new_file *file, const char *path,
                                         enum file_kind kind);
// Takes away the rights of all but its owner. Call it before it is published.
void new_file_make_private(struct new_file *file);
bool new_file_is_private(const struct new_file *file);
// Gives the file its name, unless it has it. If a run that overlaps ours has the name of a log or a
// recording, `path` becomes the first free one of NAME.1, NAME.2 and so on, and `notes` hear of it.
MUST_CHECK struct error *new_file_publish(struct new_file *file, struct notes *notes);
// Moves a published file within its directory. Returns 0 or an errno: EEXIST if the name is taken.
MUST_CHECK int new_file_rename(struct new_file *file, const char *path);
// Closes the file, which vanishes if it was never published. Does nothing if it is still zeroed.
void new_file_deinit(struct new_file *file);

// All of that in an open directory, for contents that are at hand. The last part of `path` is the
// name; the rest is for messages.
MUST_CHECK struct error *write_new_file(int directory, const char *path, enum file_kind kind,
                                        const void *data, size_t size);

// Opens a file to add text to it, unless it is a symbolic link or a recording.
MUST_CHECK struct error *open_appending(const char *path, int *fd);

// Whether a regular file is a perf.data, packed or not.
bool holds_recording(int fd);

// Marks a file as an input of this process, which no output may then destroy.
void new_files_spare(const struct stat *input);
