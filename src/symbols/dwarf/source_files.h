// The text of source files, found wherever they have been moved to and read once.
#pragma once

#include "base/buffer.h"
#include "base/new_file.h"
#include "symbols/image.h"

enum {
    SOURCE_FILE_MAX = 256 * MIB
};

// Where to look, in this order, before the path that the debug data gives.
struct source_search {
    string_vec prefix_maps; // "OLD=NEW"
    const char *prefix;     // replaces the first `prefix_strip` directories of a path
    u64 prefix_strip;
    string_vec directories; // each is tried with ever shorter ends of the path
};

struct source_file {
    const char *name; // as the debug data has it
    char *path;       // where it was found; NULL if nowhere
    bool newer;       // it was changed after its binary was built
    struct stat status;
    struct buffer text;
    u32_vec line_starts;
};

// Fills in the text, its lines and `status`. Returns 0 or an errno, which is EILSEQ for UTF-16.
MUST_CHECK int source_file_read(struct source_file *file, const char *path);
void source_file_deinit(struct source_file *file);

// Fill in the first three fields and zero the rest.
struct source_files {
    const struct source_search *search;
    struct notes *notes;
    struct new_file *page; // that their text goes into, or NULL
    struct interner names;
    VEC(struct source_file *) list;
};

// The file that the debug data of `image` calls `name`. Warns if it is newer than the image.
const struct source_file *source_files_get(struct source_files *files, struct image *image,
                                           const char *name);
// Whether the file's text may go into `page`, which is made private if that is what it takes.
bool source_files_may_copy(struct source_files *files, const struct source_file *file);
// Names those that were not found, if any. `remedy` says how to point to them.
void source_files_warn_of_missing(const struct source_files *files, const char *remedy);
void source_files_deinit(struct source_files *files);
void source_search_deinit(struct source_search *search);

// A line, counted from 1, without its end; NULL if the file has no such line.
static inline const char *source_file_line(const struct source_file *file, u32 number)
{
    return number - 1 < file->line_starts.count
               ? file->text.data + file->line_starts.items[number - 1]
               : NULL;
}
