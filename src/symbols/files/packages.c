#include "symbols/files/packages.h"

#include "base/clock.h"
#include "base/file.h"
#include "symbols/files/paths.h"

#define DPKG_LISTS "/var/lib/dpkg/info"
#define LIST_SIZE_MAX (16 * MIB)
#define SEARCH_TIME_MAX (200 * MILLISECOND) // the lists may all have to come from disk

static const char *distribution_server(void)
{
    static const char *const servers[][2] = {
        {"debian", "https://debuginfod.debian.net"},
        {"ubuntu", "https://debuginfod.ubuntu.com"},
        {"fedora", "https://debuginfod.fedoraproject.org"},
        {"centos", "https://debuginfod.centos.org"},
        {"opensuse", "https://debuginfod.opensuse.org"},
        {"arch", "https://debuginfod.archlinux.org"},
    };
    autofree char *release = read_text("/etc/os-release");
    scoped(string_vec_free) string_vec lines = {0};
    string_vec_split(&lines, release ?: "", "\n");
    vec_each (line, &lines)
        for (size_t i = 0; starts_with(*line, "ID=") && i < ARRAY_SIZE(servers); i++)
            if (starts_with(*line + strlen("ID=") + ((*line)[strlen("ID=")] == '"'), servers[i][0]))
                return servers[i][1];
    return NULL;
}

// A package may list /lib/x for what is now /usr/lib/x.
static bool lists(const char *list, const char *path)
{
    autofree char *file = xasprintf(DPKG_LISTS "/%s", list);
    autofree char *line = xasprintf("\n%s\n", path);
    autofree char *old_line = xasprintf("\n%s\n", path + (starts_with(path, "/usr/") ? 4 : 0));
    autobuffer struct buffer text = {0};
    return read_file(file, &text, LIST_SIZE_MAX) == 0 &&
           (strstr(buffer_string(&text), line) || strstr(text.data, old_line));
}

// Packages whose names start as the file's does are tried first, with or without a library's "lib".
static char *dpkg_owner(const char *path)
{
    const char *base = path_base(path), *stem = base + (starts_with(base, "lib") ? 3 : 0);
    const struct {
        const char *start;
        size_t length;
    } likenesses[] = {{base, 5}, {stem, strcspn(stem, ".-")}, {base, 2}, {base, 0}};
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, DPKG_LISTS);
    u64 deadline = clock_now() + SEARCH_TIME_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(likenesses); i++) {
        vec_each (name, &names) {
            if (!ends_with(*name, ".list") ||
                strncmp(*name, likenesses[i].start, likenesses[i].length) != 0)
                continue;
            if (clock_now() > deadline)
                return NULL;
            if (lists(*name, path))
                return xstrndup(*name, MIN(strcspn(*name, ":"), strlen(*name) - strlen(".list")));
            **name = '\0';
        }
    }
    return NULL;
}

// A few packages are older than the automatic -dbgsym ones.
static const char *debug_package(struct arena *arena, const char *owner)
{
    const char *python = starts_with(owner, "libpython3.") ? owner + strlen("lib") : owner;
    if (streq(owner, "libc6"))
        return "libc6-dbg";
    if (starts_with(python, "python3."))
        return arena_format(arena, "%.*s-dbg", (int)(strcspn(python, "-") + (python - owner)),
                            owner);
    if (starts_with(owner, "openjdk-"))
        return arena_format(arena, "openjdk-%ld-dbg", strtol(owner + strlen("openjdk-"), NULL, 10));
    return arena_format(arena, "%s-dbgsym", owner);
}

// It may have been in a container, or upgraded since.
static bool is_installed_here(const struct image *image)
{
    struct binary *here = image->build_id.size && is_distribution_path(image->key.path)
                              ? binary_open(image->key.path)
                              : NULL;
    bool same = here && build_id_equal(&here->build_id, &image->build_id);
    binary_destroy(here);
    return same;
}

struct debug_origin image_debug_origin(struct image *image)
{
    if (!image->local.sought_origin && is_installed_here(image)) {
        autofree char *owner = dpkg_owner(image->key.path);
        image->local.debug_package =
            owner ? debug_package(&image->local.functions.names, owner) : NULL;
        image->local.debug_server = distribution_server();
    }
    image->local.sought_origin = true;
    return (struct debug_origin){image->local.debug_package, image->local.debug_server};
}
