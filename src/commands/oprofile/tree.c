#include "commands/oprofile/tree.h"

#include "base/new_file.h"
#include "base/sudo.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// The parts of a path, with each ".." taking away the one before it, if there is one.
static void split_path(const char *path, string_vec *parts)
{
    scoped(string_vec_free) string_vec pieces = {0};
    string_vec_split(&pieces, path, "/");
    vec_each (piece, &pieces) {
        if (streq(*piece, "..") && parts->count)
            free(vec_pop(parts));
        else if (!streq(*piece, "..") && !streq(*piece, "."))
            vec_push(parts, take(*piece));
    }
    if (!parts->count)
        vec_push(parts, xstrdup("source"));
}

// Returns the directory, or -1 with errno set.
static int make_directories(int top, char *const *parts, size_t count, int flags)
{
    int at = openat(top, ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; at >= 0 && i < count; i++) {
        autoclose int parent = at;
        at = mkdir_for_user(parent, parts[i], 0777) == 0 || errno == EEXIST
                 ? openat(parent, parts[i], O_PATH | O_DIRECTORY | O_CLOEXEC | flags)
                 : -1;
    }
    return at;
}

static bool is_source(const struct op_sources *sources, const struct stat *status)
{
    vec_each (file, &sources->annotator->files.list)
        if ((*file)->path && is_same_file(&(*file)->status, status))
            return true;
    return false;
}

static bool may_replace(const struct op_sources *sources, int directory, const char *name)
{
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;
    if (!S_ISREG(status.st_mode) || is_source(sources, &status))
        return false;
    autoclose int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    autobuffer struct buffer old = {0};
    return fd >= 0 && read_all(fd, &old, 4 * (size_t)SOURCE_FILE_MAX) == 0 &&
           strstr(buffer_string(&old), "*/\n\n\n" OP_LISTING_MARK);
}

// Its line numbers are those of the source, so what is said about it comes last.
static struct error *write_listing(int top, const struct op_sources *sources,
                                   const struct op_row *file, struct interner *written)
{
    scoped(string_vec_free) string_vec parts = {0};
    split_path(op_source_file(sources, file)->name, &parts);
    autobuffer struct buffer path = {0}, text = {0};
    vec_each (part, &parts)
        put_format(&path, "%s%s", path.size ? "/" : "", *part);
    while (interner_find(written, path.data, path.size) != NO_ID) // as "a.c" and "../a.c" would
        put_char(&path, '~');
    const char *shown = intern_text(written, buffer_string(&path)), *name = path_base(shown);

    autoclose int directory = make_directories(top, parts.items, parts.count - 1, O_NOFOLLOW);
    if (directory < 0)
        return errno == ENOTDIR ? error_new("the way to %s has a link or a file in it", shown)
                                : error_errno(errno, "cannot make the directory of %s", shown);
    if (!may_replace(sources, directory, name))
        return error_new("%s is there and is not an earlier listing, so it is left alone", shown);
    put_op_file_lines(&text, sources, file);
    put_op_file_total(&text, sources, file);
    put_op_introduction(&text, sources);
    const struct source_file *source = op_source_file(sources, file);
    bool is_public = others_can_read(source->path, &source->status);
    return write_new_file(directory, shown, is_public ? FILE_PLAIN : FILE_PRIVATE, text.data,
                          text.size);
}

struct error *write_annotated_tree(const char *directory, const struct op_sources *sources)
{
    // All are read first, so that none can be taken for a listing.
    size_t found = 0;
    vec_each (file, &sources->chosen)
        found += op_source_file(sources, *file)->path != NULL;
    if (!found)
        return error_new("none of the source files was found");
    scoped(string_vec_free) string_vec parts = {0};
    if (*directory == '/')
        vec_push(&parts, xstrdup("/"));
    string_vec_split(&parts, directory, "/");
    autoclose int top = make_directories(AT_FDCWD, parts.items, parts.count, 0);
    if (top < 0)
        return error_errno(errno, "cannot make %s", directory);
    scoped(interner_deinit) struct interner written = {0};
    vec_each (file, &sources->chosen) {
        struct error *error = op_source_file(sources, *file)->path
                                  ? write_listing(top, sources, *file, &written)
                                  : NULL;
        if (error)
            return error_remedy(error_context(error, "in %s", directory),
                                "Name a new directory with -o.");
    }
    return NULL;
}
