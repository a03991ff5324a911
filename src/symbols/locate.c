#include "symbols/locate.h"

#include "base/file.h"
#include "host/kernel.h"

#include <libdeflate.h>

#define DEBUG_ROOT "/usr/lib/debug"

// A search tries path after path, until one holds the file it wants.
struct search {
    struct image *image;
    struct build_id build_id; // of the wanted file, if known
    bool (*accepts)(const struct search *search, const struct binary *candidate); // otherwise
    u32 checksum;
    struct binary *found;
    char *impostor; // the first path that held another file
};

static PRINTF(2, 3) void try_path(struct search *search, const char *format, ...)
{
    if (search->found)
        return;
    autobuffer struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    put_vformat(&text, format, arguments);
    va_end(arguments);

    const char *path = buffer_string(&text), *verdict = "nothing there";
    struct binary *candidate = binary_open(path);
    if (candidate &&
        (search->build_id.size ? build_id_equal(&search->build_id, &candidate->build_id)
                               : search->accepts(search, candidate))) {
        search->found = take(candidate);
        verdict = "found";
    } else if (candidate) {
        search->impostor = search->impostor ?: xstrdup(path);
        verdict = "another build";
    }
    note_detail(search->image->all->notes, "%s: tried %s: %s", search->image->name, path, verdict);
    binary_destroy(candidate);
}

static const char *root_of(const struct search *search)
{
    return search->image->all->options.symfs ?: "";
}

static void try_build_id(struct search *search)
{
    struct build_id_text id = build_id_text(&search->build_id);
    if (search->build_id.size)
        try_path(search, "%s" DEBUG_ROOT "/.build-id/%.2s/%s.debug", root_of(search), id.hex,
                 id.hex + 2);
}

char *locate_in_perf_cache(const struct build_id *id, const char *kind)
{
    struct build_id_text text = build_id_text(id);
    const char *chosen = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
    if (!id->size || !(chosen || home))
        return NULL;
    return xasprintf("%s%s/.build-id/%.2s/%s/%s", chosen ?: home, chosen ? "" : "/.debug", text.hex,
                     text.hex + 2, kind);
}

static void try_perf_cache(struct search *search, const char *kind)
{
    autofree char *path = locate_in_perf_cache(&search->build_id, kind);
    if (path)
        try_path(search, "%s", path);
}

static struct binary *conclude(struct search *search)
{
    free(search->impostor);
    return search->found;
}

// ---- Programs and libraries

// Without a build id there is little to go by.
static bool could_be_the_file(const struct search *search, const struct binary *candidate)
{
    const struct image *image = search->image;
    const struct images *images = image->all;
    if (images->live)
        return !image->key.inode || image->key.inode == candidate->status.st_ino;
    if (images->options.symfs)
        return true;
    if (image->stored.present || images->foreign)
        return false;
    if (images->recorded_at && candidate->status.st_mtime > images->recorded_at)
        note_warning(images->notes,
                     "%s is newer than the recording, which has no build id for it, so its names "
                     "may be wrong",
                     candidate->path);
    return true;
}

static struct binary *locate_file(struct image *image)
{
    struct search search = {image, image->build_id, .accepts = could_be_the_file};
    const char *path = image->key.path;
    autoclose int pinned = pins_take(&image->all->pins, &image->key);
    if (pinned >= 0)
        try_path(&search, "/proc/self/fd/%d", pinned);
    if (image->all->live && image->seen.pid > 0) {
        // These reach into containers, and the second to files that have been deleted.
        try_path(&search, "/proc/%d/root%s", image->seen.pid, path);
        try_path(&search, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, image->seen.pid,
                 image->seen.start, image->seen.end);
        if (image->key.inode || image->build_id.size)
            try_path(&search, "/proc/%d/exe", image->seen.pid);
    }
    try_path(&search, "%s%s", root_of(&search), path);
    if (image->all->options.symfs && image->build_id.size)
        try_path(&search, "%s/%s", root_of(&search), path_base(path));
    try_perf_cache(&search, "elf");
    if (!search.found && search.impostor && !image->stored.present && !image->all->foreign)
        note_warning(image->all->notes,
                     "%s is not the build that was recorded, so its code has no names.\n"
                     "Put the recorded build under a directory and name that with --symfs.",
                     path);
    return conclude(&search);
}

static struct binary *locate_vdso(struct image *image)
{
    size_t size;
    void *ours = host_vdso(&size);
    struct binary *binary = ours ? binary_from_memory(ours, size, image->name) : NULL;
    bool is_wide = image->seen.start > UINT32_MAX;
    if (binary && (image->build_id.size ? build_id_equal(&image->build_id, &binary->build_id)
                                        : is_wide && !image->all->foreign))
        return binary;
    binary_destroy(binary);
    struct search search = {image, image->build_id};
    try_perf_cache(&search, "vdso");
    return conclude(&search);
}

// ---- The kernel

static bool anything(const struct search *search, const struct binary *candidate)
{
    return true;
}

static u64 link_address_of_symbol(const struct binary *binary, const char *wanted)
{
    GElf_Shdr header;
    Elf_Data *table = elf_getdata(binary_section(binary, ".symtab", &header), NULL);
    GElf_Sym symbol;
    for (int i = 0; table && gelf_getsym(table, i, &symbol); i++)
        if (streq(elf_strptr(binary->elf, header.sh_link, symbol.st_name) ?: "", wanted))
            return symbol.st_value;
    return 0;
}

static struct binary *locate_vmlinux(struct image *image)
{
    const struct images *images = image->all;
    struct search search = {image, image->build_id, .accepts = anything};
    if (images->options.vmlinux) {
        try_path(&search, "%s", images->options.vmlinux);
        if (search.impostor)
            note_warning(images->notes, "%s is not the kernel that was recorded, so it is not used",
                         search.impostor);
    } else if (image->build_id.size) {
        const char *root = root_of(&search);
        try_build_id(&search);
        try_path(&search, "%s" DEBUG_ROOT "/boot/vmlinux-%s", root, images->release);
        try_path(&search, "%s" DEBUG_ROOT "/lib/modules/%s/vmlinux", root, images->release);
        try_path(&search, "%s/boot/vmlinux-%s", root, images->release);
        try_path(&search, "%s/lib/modules/%s/build/vmlinux", root, images->release);
        try_perf_cache(&search, "elf");
    }
    u64 anchor = search.found ? link_address_of_symbol(search.found, images->kernel_anchor) : 0;
    image->local.slide = anchor && image->seen.start ? image->seen.start - anchor : 0;
    return conclude(&search);
}

struct binary *locate_binary(struct image *image)
{
    switch (image->key.kind) {
    case IMAGE_FILE:
        return locate_file(image);
    case IMAGE_VDSO:
        return locate_vdso(image);
    case IMAGE_KERNEL:
        return locate_vmlinux(image);
    default:
        return NULL;
    }
}

// ---- Debug data

static bool has_the_checksum(const struct search *search, const struct binary *candidate)
{
    size_t size;
    const char *contents = elf_rawfile(candidate->elf, &size);
    return contents && libdeflate_crc32(0, contents, size) == search->checksum;
}

static bool is_same_file(const struct binary *a, const struct binary *b)
{
    return a->status.st_dev == b->status.st_dev && a->status.st_ino == b->status.st_ino;
}

struct binary *locate_debug(struct image *image, const struct binary *binary)
{
    struct search search = {image, binary->build_id, .accepts = has_the_checksum};
    try_build_id(&search);

    struct bytes link = binary_section_bytes(binary, ".gnu_debuglink");
    const char *name = get_cstring(&link), *path = image->key.path;
    get_bytes(&link, -(strlen(name) + 1) % 4);
    search.checksum = get_u32(&link);
    int directory = (int)(path_base(path) - path);
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
    for (size_t i = 0; !link.overrun && i < ARRAY_SIZE(places); i++) {
        try_path(&search, "%s%s%.*s%s%s", root_of(&search), places[i][0], directory, path,
                 places[i][1], name);
        if (search.found && is_same_file(search.found, binary))
            binary_destroy(take(search.found));
    }
    if (binary->build_id.size) {
        try_path(&search, "%s" DEBUG_ROOT "%s.debug", root_of(&search), path);
        try_perf_cache(&search, "debug");
    }
    return conclude(&search);
}

struct binary *locate_shared_debug(struct image *image, const struct binary *debug)
{
    struct bytes link = binary_section_bytes(debug, ".gnu_debugaltlink");
    const char *name = get_cstring(&link);
    struct search search = {image, build_id_of(link.at, link.left)};
    if (!search.build_id.size)
        return NULL;
    try_build_id(&search);
    if (*name == '/')
        try_path(&search, "%s%s", root_of(&search), name);
    else
        try_path(&search, "%.*s%s", (int)(path_base(debug->path) - debug->path), debug->path, name);
    return conclude(&search);
}
