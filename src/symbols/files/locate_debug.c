#include "base/file.h"
#include "symbols/elf/fingerprint.h"
#include "symbols/files/locate.h"
#include "symbols/files/search.h"
#include "symbols/kernel/kernel.h"

#include <libdeflate.h>

// ---- Separate debug files

struct wanted {
    const struct binary *binary;
    u32 checksum; // for a binary that has no build id
};

static const char *doubt_debug_file(struct search *search, struct binary *candidate)
{
    const struct wanted *wanted = search->context;
    struct bytes contents = binary_contents(candidate);
    if (!search->build_id.size &&
        libdeflate_crc32(0, contents.at, contents.left) != wanted->checksum)
        return ANOTHER_BUILD;
    bool adds_symbols = binary_section(candidate, ".symtab", NULL) &&
                        !(wanted->binary && binary_section(wanted->binary, ".symtab", NULL));
    if (!adds_symbols && !binary_has_dwarf(candidate))
        return candidate->damaged ? DAMAGED : "no debug data in it";
    if (search->image->key.kind != IMAGE_FILE || candidate->damaged)
        return NULL;
    if (wanted->binary)
        return wanted->binary->damaged || binary_is_described_by(wanted->binary, candidate)
                   ? NULL
                   : ANOTHER_BUILD;
    return doubt_own_file(search, candidate);
}

static void try_debug_link(struct search *search, struct wanted *wanted)
{
    struct bytes link = binary_section_bytes(wanted->binary, ".gnu_debuglink");
    const char *name = get_cstring(&link), *path = search->image->key.path;
    get_bytes(&link, -(strlen(name) + 1) % 4);
    wanted->checksum = get_u32(&link);
    if (link.overrun)
        return;
    search_try_rooted(search, "%.*s%s", DIRECTORY_OF(path), name);
    search_try_rooted(search, "%.*s.debug/%s", DIRECTORY_OF(path), name);
    search_try_rooted(search, DEBUG_ROOT "%.*s%s", DIRECTORY_OF(path), name);
    if (search->image->all->options.symfs)
        search_try_rooted(search, "/%s", name);
}

// Debian and Fedora keep a module's debug data under its own path, less the packer's suffix.
static void try_module_path(struct search *search, const struct binary *module)
{
    const char *path = strstr(module->path, "/lib/modules/"),
               *suffix = strstr(path_base(module->path), ".ko");
    if (!path || !suffix)
        return;
    search_try_rooted(search, DEBUG_ROOT "%.*s.ko", (int)(suffix - path), path);
    search_try_rooted(search, DEBUG_ROOT "%.*s.ko.debug", (int)(suffix - path), path);
}

struct binary *locate_debug(struct image *image, const struct binary *binary)
{
    struct wanted wanted = {binary};
    struct search search = {image, binary ? binary->build_id : image->build_id, doubt_debug_file,
                            &wanted};
    bool is_file = image->key.kind == IMAGE_FILE;
    search_try_installed(&search);
    if (binary && is_file)
        try_debug_link(&search, &wanted);
    if (search.build_id.size && is_file)
        search_try_rooted(&search, DEBUG_ROOT "%s.debug", image->key.path);
    if (search.build_id.size && binary && image->key.kind == IMAGE_MODULE)
        try_module_path(&search, binary);
    search_try_caches(&search, KEPT_DEBUG);
    // It may have been stripped since it was kept. A lean copy only looks as if it had.
    if (binary && !(image->all->is_lean && binary_section(binary, ".symtab", NULL))) {
        search_try_fingerprint(&search);
        search_try_caches(&search, KEPT_BINARY);
    }
    if (!image_is_in_kernel(image) || kernel_needs_files(image))
        search_try_server(&search, KEPT_DEBUG);
    if (!search.found && search.wreck)
        image_warn_of_damage(image, search.wreck);
    return search_end(&search);
}

// ---- Files shared by dwz

struct shared_link {
    const char *name;
    struct build_id id;
    bool is_standard; // then the id is in the other file's .debug_sup, not in a note
};

static struct shared_link read_shared_link(const struct binary *binary)
{
    struct bytes gnu = binary_section_bytes(binary, ".gnu_debugaltlink");
    struct bytes standard = binary_section_bytes(binary, ".debug_sup");
    struct shared_link link = {.name = get_cstring(&gnu), .is_standard = standard.left};
    if (link.is_standard) {
        get_bytes(&standard, sizeof(u16) + sizeof(u8)); // its version, and which end this is
        link.name = get_cstring(&standard);
        gnu = get_slice(&standard, get_varint(&standard));
    }
    link.id = build_id_of(gnu.at, gnu.left);
    return link;
}

bool has_shared_debug(const struct binary *debug)
{
    return *read_shared_link(debug).name;
}

static const char *doubt_shared_file(struct search *search, struct binary *candidate)
{
    const struct shared_link *link = search->context;
    struct build_id id = link->is_standard ? read_shared_link(candidate).id : candidate->build_id;
    return id.size && build_id_equal(&id, &link->id) ? NULL : ANOTHER_BUILD;
}

struct binary *locate_shared_debug(struct image *image, const struct binary *debug)
{
    struct shared_link link = read_shared_link(debug);
    struct search search = {image, link.is_standard ? (struct build_id){0} : link.id,
                            doubt_shared_file, &link};
    search_try_installed(&search);
    if (*link.name == '/') {
        search_try_rooted(&search, "%s", link.name);
    } else {
        // The name counts from the file itself, not from a link to it.
        autofree char *real = realpath(debug->path, NULL);
        const char *path = real ?: debug->path;
        search_try(&search, "%.*s%s", DIRECTORY_OF(path), link.name);
        search_try_rooted(&search, "%.*s%s", DIRECTORY_OF(image->key.path), link.name);
    }
    search_try_caches(&search, KEPT_DEBUG);
    search_try_server(&search, KEPT_DEBUG);
    return search_end(&search);
}

// ---- Split units

static const char *doubt_package(struct search *search, struct binary *candidate)
{
    return binary_section(candidate, ".debug_cu_index", NULL) ? NULL : "not a package of units";
}

// Where the binary was found, unless that is in a process or a cache.
static void try_beside_binary(struct search *search, const char *name, const char *suffix)
{
    const struct image *image = search->image;
    search_try_rooted(search, "%.*s%s%s", DIRECTORY_OF(image->key.path), name, suffix);
    if (image->all->options.symfs)
        search_try_rooted(search, "/%s%s", name, suffix);
}

struct binary *locate_package(struct image *image)
{
    struct search search = {image, .objection = doubt_package};
    try_beside_binary(&search, path_base(image->key.path), ".dwp");
    search_try_rooted(&search, DEBUG_ROOT "%s.dwp", image->key.path);
    return search_end(&search);
}

struct fitting {
    bool (*fits)(void *context, struct binary *file);
    void *context;
};

static const char *doubt_split_file(struct search *search, struct binary *candidate)
{
    const struct fitting *fitting = search->context;
    return fitting->fits(fitting->context, candidate) ? NULL : ANOTHER_BUILD;
}

struct binary *locate_split(struct image *image, const char *directory, const char *name,
                            bool (*fits)(void *context, struct binary *file), void *context)
{
    struct search search = {image, .objection = doubt_split_file,
                            .context = &(struct fitting){fits, context}};
    if (*name == '/')
        search_try_rooted(&search, "%s", name);
    else if (*directory == '/')
        search_try_rooted(&search, "%s/%s", directory, name);
    if (*name != '/' && name != path_base(name))
        try_beside_binary(&search, name, "");
    try_beside_binary(&search, path_base(name), "");
    return search_end(&search);
}
