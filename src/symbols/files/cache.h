// Binaries kept by build id, for when a recording outlives them: ~/.cache/stethos/binaries.
//
// The least recently recorded go when it outgrows STETHOS_CACHE_SIZE. We may be root in somebody
// else's home, so it is used only if every step of its path belongs to us or to root, and no link
// inside it is followed.
#pragma once

#include "base/notes.h"
#include "symbols/elf/binary.h"

enum kept_kind {
    KEPT_BINARY,
    KEPT_DEBUG,
    KEPT_VDSO,     // only in perf's cache and in archives
    KEPT_KALLSYMS, // likewise
};

// An O_PATH descriptor, or -1 and errno, which is EPERM if a step belongs to another user.
int open_own_directory(const char *path, bool create);

// For messages. NULL without a home.
char *cache_path(const struct build_id *id, enum kept_kind kind);
// As binary_open() would.
struct binary *cache_open(const struct build_id *id, enum kept_kind kind);

struct kept_file {
    const struct binary *binary;
    enum kept_kind kind;
    u64 fingerprint; // or 0
};

// Keeps those that fit: by their fingerprint if they have no build id, or if other code is kept
// under that. -v says what became of each.
void cache_keep(const struct kept_file *kept_files, size_t count, struct notes *notes);

// False if it was not there.
bool cache_remove(const struct build_id *id, enum kept_kind kind);
void cache_empty(void);
// Adds the path of each file that is kept.
void cache_list(string_vec *paths);

// perf's cache is this directory in the home; an archive has one too.
#define PERF_CACHE ".debug"
// A file's path within it: ".build-id/12/3456…/elf".
char *perf_cache_entry(const struct build_id *id, enum kept_kind kind);
