#include "symbols/files/locate.h"
#include "symbols/files/search.h"
#include "symbols/kernel/kernel.h"

#include <fts.h>

// ---- The kernel itself

// Without the symbol that the recording measures from, no address could be placed in it.
static const char *doubt_vmlinux(struct search *search, struct binary *candidate)
{
    struct image *image = search->image;
    u64 anchor = binary_symbol_address(candidate, image->all->kernel_anchor);
    image->local.slide = anchor && image->seen.start ? image->seen.start - anchor : 0;
    return anchor ? NULL : "it has none of a kernel's symbols";
}

struct binary *locate_vmlinux(struct image *image)
{
    const struct images *images = image->all;
    struct search search = {image, image->build_id, doubt_vmlinux};
    if (images->options.vmlinux) {
        search_try(&search, "%s", images->options.vmlinux);
        if (search.impostor)
            note_warning(images->notes, "%s is not the kernel that was recorded, so it is not used",
                         search.impostor);
        else if (!search.found)
            note_warning(images->notes,
                         "%s is not a kernel's ELF file with symbols, so it is not used.\n"
                         "Name a vmlinux, such as the one in your kernel's debug package.",
                         images->options.vmlinux);
    } else if (image->build_id.size) {
        search_try_installed(&search);
        search_try_rooted(&search, DEBUG_ROOT "/boot/vmlinux-%s", images->release);
        search_try_rooted(&search, DEBUG_ROOT "/lib/modules/%s/vmlinux", images->release);
        search_try_rooted(&search, "/boot/vmlinux-%s", images->release);
        search_try_rooted(&search, "/lib/modules/%s/build/vmlinux", images->release);
        search_try_caches(&search, KEPT_BINARY);
        search_try_caches(&search, KEPT_DEBUG);
        if (kernel_needs_files(image))
            search_try_server(&search, KEPT_DEBUG);
    }
    return search_end(&search);
}

// ---- Modules

// The tree is walked, not looked up in modules.dep, which misses what depmod has not seen yet.
// Links are left alone: "build" and "source" lead to whole source trees.
static void list_module_files(struct images *images)
{
    autofree char *top =
        xasprintf("%s/lib/modules/%s", images->options.symfs ?: "", images->release);
    FTS *walk = fts_open((char *[]){top, NULL},
                         FTS_COMFOLLOW | FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (FTSENT *entry; walk && (entry = fts_read(walk));)
        if (strstr(entry->fts_name, ".ko"))
            vec_push(&images->module_files.paths, xstrdup(entry->fts_path));
    if (walk)
        fts_close(walk);
    note_detail(images->notes, "%s holds %zu modules", top, images->module_files.paths.count);
}

static const string_vec *module_files(struct images *images)
{
    sharing_put(images, "modules", images->release, images);
    images = sharing_get(images, "modules", images->release) ?: images;
    pthread_mutex_lock(&images->module_files.lock);
    if (!images->module_files.listed && *images->release && !strchr(images->release, '/'))
        list_module_files(images);
    images->module_files.listed = true;
    pthread_mutex_unlock(&images->module_files.lock);
    return &images->module_files.paths;
}

// "[snd_hda]" is in snd-hda.ko.xz.
static bool is_file_of_module(const char *path, const char *name)
{
    const char *file = path_base(path);
    for (name++; *name && (*name == *file || (*name == '_' && *file == '-')); name++)
        file++;
    return streq(name, "]") && starts_with(file, ".ko");
}

// Without a build id, as in most of perf's recordings, there is no choosing among several.
static void try_module_tree(struct search *search)
{
    const string_vec *paths = module_files(search->image->all);
    autovec VEC(const char *) namesakes = {0};
    vec_each (path, paths)
        if (is_file_of_module(*path, search->image->name))
            vec_push(&namesakes, *path);
    vec_each (path, &namesakes)
        if (search->build_id.size || namesakes.count == 1)
            search_try(search, "%s", *path);
}

struct binary *locate_module(struct image *image)
{
    const struct images *images = image->all;
    image->local.slide = image->seen.start - MODULE_LINK_ADDRESS;
    if (images->live)
        image_identify_running(image);
    if (images->live && !image->build_id.size)
        return NULL;
    struct search search = {image, image->build_id, doubt_unidentified};
    search_try_archive(&search);
    if (*image->key.path == '/')
        search_try_rooted(&search, "%s", image->key.path);
    autofree char *file = xasprintf("%.*s.ko", (int)strlen(image->name) - 2, image->name + 1);
    search_try_directories(&search, file);
    if (!search.found)
        try_module_tree(&search);
    search_try_caches(&search, KEPT_BINARY);
    if (!search.found && search.wreck)
        image_warn_of_damage(image, search.wreck);
    return search_end(&search);
}
