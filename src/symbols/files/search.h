// One search for a file: it tries path after path until one holds what it wants, and with -v says
// what it found at each. Once it has a file, further tries do nothing.
#pragma once

#include "symbols/image.h"

#define DEBUG_ROOT "/usr/lib/debug"

struct search {
    struct image *image;
    struct build_id build_id; // of the wanted file, if known
    // What else speaks against a file, or NULL. A search without a build id must have one.
    const char *(*objection)(struct search *search, struct binary *candidate);
    void *context;
    u64 mapped_offset; // if not 0, a file of another format may have the wanted one around here

    struct binary *found;
    char *impostor; // the first path that held another build
    char *wreck;    // and the first that held a damaged file
};

// The objections that a file is of another build, and that it is damaged. The first path to get
// each is kept in `impostor` and `wreck`.
#define ANOTHER_BUILD "another build"
#define DAMAGED "damaged, or not an ELF file"

PRINTF(2, 3) void search_try(struct search *search, const char *format, ...);
// Tries a file that is open already, and takes ownership of it.
void search_try_open(struct search *search, struct binary *candidate);
// An absolute path as the recorded process saw it: under --symfs, or in its container.
PRINTF(2, 3) void search_try_rooted(struct search *search, const char *format, ...);
// The first try for an image's own file: archived_path() beside the recording.
void search_try_archive(struct search *search);
// The directories that the user named.
void search_try_directories(struct search *search, const char *name);
// Where debug packages put a file by its build id.
void search_try_installed(struct search *search);
// Our cache, an unpacked archive, and perf's cache.
void search_try_caches(struct search *search, enum kept_kind kind);
// Our cache, for an image whose build id does not tell it from others.
void search_try_fingerprint(struct search *search);
// debuginfod's cache, and then its servers.
void search_try_server(struct search *search, enum kept_kind kind);
// Returns what was found, or NULL.
struct binary *search_end(struct search *search);

// The objection for an image's own file, by its fingerprint if the recording has that.
const char *doubt_own_file(struct search *search, struct binary *candidate);
// The objection for a file without a build id, from whatever else the recording says about it.
const char *doubt_unidentified(struct search *search, struct binary *candidate);
// Where an archive has a binary that its recording gives no build id for, as perf's do not for
// modules, or for what only stacks pass through.
char *archived_path(const struct image *image);
// Adds the paths at which an unpacked archive or perf's cache would have a file.
void perf_cache_paths(const struct images *images, const struct build_id *id, enum kept_kind kind,
                      string_vec *paths);
