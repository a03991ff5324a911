#include "symbols/dwarf/source_files.h"

#include "base/file.h"

#include <errno.h>

enum {
    MISSING_NAMED_MAX = 5
};

// Lines end as compilers see them end: at LF, CRLF or CR.
static void split_lines(struct source_file *file)
{
    char *text = buffer_string(&file->text), *end = text + file->text.size;
    for (char *at = text + (starts_with(text, "\xef\xbb\xbf") ? 3 : 0); at < end;) {
        vec_push(&file->line_starts, at - text);
        for (at += strcspn(at, "\r\n"); at < end && !*at; at += strcspn(at, "\r\n"))
            *at = ' ';
        size_t ending = starts_with(at, "\r\n") ? 2 : 1;
        *at = '\0';
        at += ending;
    }
}

// Files of /proc and /sys claim to be empty, and so are never read.
int source_file_read(struct source_file *file, const char *path)
{
    autoclose int fd = open_regular(path);
    if (fd < 0 || fstat(fd, &file->status) != 0)
        return errno;
    if (!file->status.st_size || (u64)file->status.st_size > SOURCE_FILE_MAX)
        return file->status.st_size ? EFBIG : ENODATA;
    file->text.size = 0;
    int failure = read_all(fd, &file->text, SOURCE_FILE_MAX);
    const char *text = buffer_string(&file->text);
    bool is_encoded = starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff") ||
                      starts_with(text, "\x1f\x8b");
    if (failure || is_encoded)
        return failure ?: EILSEQ;
    split_lines(file);
    return 0;
}

void source_file_deinit(struct source_file *file)
{
    free(file->path);
    buffer_free(&file->text);
    vec_free(&file->line_starts);
}

PRINTF(3, 4)
static void try_path(struct source_files *files, struct source_file *file, const char *format, ...)
{
    if (file->path)
        return;
    autobuffer struct buffer path = {0};
    va_list arguments;
    va_start(arguments, format);
    put_vformat(&path, format, arguments);
    va_end(arguments);
    int failure = source_file_read(file, buffer_string(&path));
    note_detail(files->notes, "source %s: %s", path.data, failure ? strerror(failure) : "found");
    if (!failure)
        file->path = buffer_take(&path);
    else if (failure == EILSEQ)
        note_warning(files->notes, "%s is UTF-16 or compressed, which no compiler read", path.data);
    else if (failure == EACCES || failure == EFBIG)
        note_warning(files->notes, "cannot read %s: %s", path.data, strerror(failure));
}

// A path without its first directory, or NULL if it has none.
static const char *strip_directory(const char *path)
{
    const char *slash = strchr(path + strspn(path, "/"), '/');
    return slash ? slash + strspn(slash, "/") : NULL;
}

static void search(struct source_files *files, struct source_file *file)
{
    const struct source_search *where = files->search;
    const char *name = file->name;
    vec_each (map, &where->prefix_maps) {
        size_t length = strcspn(*map, "=");
        if (strncmp(name, *map, length) == 0)
            try_path(files, file, "%s/%s", *map + length + 1,
                     name + length + (name[length] == '/'));
    }
    const char *rest = name;
    for (u64 i = 0; rest && i < where->prefix_strip; i++)
        rest = strip_directory(rest);
    if (where->prefix && rest)
        try_path(files, file, "%s/%s", where->prefix, rest);
    for (rest = name + strspn(name, "/"); rest; rest = strip_directory(rest)) {
        // A project's "time.h" is not to be taken for the system's.
        if (rest == path_base(name) && starts_with(name, "/usr/"))
            try_path(files, file, "%s", name);
        vec_each (directory, &where->directories)
            try_path(files, file, "%s/%s", *directory, rest);
    }
    try_path(files, file, "%s", name);
}

// A copy of a binary is younger than the binary, but none is younger than its recording.
static bool is_newer(const struct source_file *file, struct image *image)
{
    const struct binary *binary = image_binary(image) ?: image_debug(image);
    i64 built = binary ? binary->status.st_mtime : 0, recorded = image->all->recorded_at;
    i64 changed = file->status.st_mtime;
    return (built && changed > built) || (recorded && changed > recorded);
}

const struct source_file *source_files_get(struct source_files *files, struct image *image,
                                           const char *name)
{
    u32 id = intern(&files->names, name);
    if (id < files->list.count)
        return files->list.items[id];
    struct source_file *file = *vec_push(&files->list, xcalloc(1, sizeof *file));
    file->name = interned(&files->names, id);
    search(files, file);
    if (!file->path)
        return file;
    file->newer = is_newer(file, image);
    if (file->newer)
        note_warning(files->notes, "%s is newer than %s, so its lines may not be those that ran",
                     file->path, image->name);
    return file;
}

// A recording may name any file, and a page is made to be passed on. Most sources lie in a home
// directory that is closed to others; a file that is itself closed was meant to be.
bool source_files_may_copy(struct source_files *files, const struct source_file *file)
{
    struct new_file *page = files->page;
    if (!file->path || others_can_read(file->path, &file->status))
        return file->path;
    if (!(file->status.st_mode & S_IROTH)) {
        note_warning(files->notes, "%s is private (see its mode), so the page has none of its text",
                     file->path);
        return false;
    }
    if (!page->path || page->in_place) {
        note_warning(files->notes,
                     "%s is in a private directory, so the page has none of its text.\n"
                     "To include it, name a file with -o.",
                     file->path);
        return false;
    }
    new_file_make_private(page);
    return true;
}

void source_files_warn_of_missing(const struct source_files *files, const char *remedy)
{
    autobuffer struct buffer names = {0};
    size_t count = 0;
    vec_each (file, &files->list)
        if (!(*file)->path && count++ < MISSING_NAMED_MAX)
            put_format(&names, "%s%s", names.size ? ", " : "", (*file)->name);
    if (count > MISSING_NAMED_MAX)
        put_format(&names, " and %zu more", count - MISSING_NAMED_MAX);
    if (count)
        note_warning(files->notes, "source not found: %s\n%s", buffer_string(&names), remedy);
}

void source_files_deinit(struct source_files *files)
{
    vec_each (file, &files->list) {
        source_file_deinit(*file);
        free(*file);
    }
    vec_free(&files->list);
    interner_deinit(&files->names);
}

void source_search_deinit(struct source_search *search)
{
    string_vec_free(&search->prefix_maps);
    string_vec_free(&search->directories);
}
