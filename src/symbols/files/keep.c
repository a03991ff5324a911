#include "symbols/files/keep.h"

#include "host/kernel.h"
#include "symbols/elf/go_table.h"
#include "symbols/files/paths.h"
#include "symbols/files/search.h"

static bool has_own_debug_file(struct image *image)
{
    const struct binary *debug = image_debug(image);
    return debug &&
           !(is_distribution_path(image->key.path) && starts_with(debug->path, DEBUG_ROOT));
}

// A distribution's modules are left alone: unpacking one only to find no DWARF takes long.
static bool is_worth_opening(const struct image *image)
{
    return image->key.kind == IMAGE_FILE ||
           (image->key.kind == IMAGE_MODULE && host_module_is_out_of_tree(image->name));
}

bool image_needs_its_sources(struct image *image)
{
    struct binary *binary = is_worth_opening(image) ? image_binary(image) : NULL;
    return binary &&
           (binary_has_dwarf(binary) || binary_go_table(binary) || has_own_debug_file(image));
}

void frames_keep_files(const struct frames *frames)
{
    autovec VEC(struct kept_file) kept_files = {0};
    for (size_t id = 0; id < frames->by_image.count; id++) {
        struct image *image = frames_image(frames, id);
        if (!image || !is_worth_opening(image) || !image_binary(image))
            continue;
        vec_push(&kept_files,
                 (struct kept_file){image_binary(image), KEPT_BINARY, image_fingerprint(image)});
        if (has_own_debug_file(image))
            vec_push(&kept_files, (struct kept_file){image_debug(image), KEPT_DEBUG});
        if (image->local.shared_debug)
            vec_push(&kept_files, (struct kept_file){image->local.shared_debug, KEPT_DEBUG});
    }
    cache_keep(kept_files.items, kept_files.count, frames->notes);
}
