#include "symbols/image.h"

#include "host/kernel.h"
#include "symbols/elf/fingerprint.h"
#include "symbols/elf/go_table.h"
#include "symbols/elf/ranges.h"
#include "symbols/elf/reach.h"
#include "symbols/elf/symbols.h"
#include "symbols/files/locate.h"
#include "symbols/jit/jit.h"
#include "symbols/kernel/kernel.h"

#include <assert.h>

void images_init(struct images *images, const struct symbol_options *options, struct notes *notes)
{
    *images = (struct images){
        .options = *options,
        .notes = notes,
        .release = "",
        .kernel_anchor = "_text",
        .server = {notes, PTHREAD_MUTEX_INITIALIZER},
        .sharing.lock = PTHREAD_MUTEX_INITIALIZER,
        .kallsyms.lock = PTHREAD_MUTEX_INITIALIZER,
        .module_files.lock = PTHREAD_MUTEX_INITIALIZER,
    };
    sem_init(&images->kallsyms.hurry, false, 0);
    pins_init(&images->pins);
}

static void image_destroy(struct image *image)
{
    symtab_deinit(&image->stored.functions);
    map_deinit(&image->stored.first_source);
    vec_free(&image->stored.sources);
    vec_free(&image->stored.segments);
    sources_destroy(image->local.sources);
    symtab_deinit(&image->local.functions);
    symtab_deinit(&image->local.data);
    pinned_release(&image->local.container);
    interner_deinit(&image->local.made_names);
    if (!image->local.lender) {
        binary_destroy(image->local.binary);
        binary_destroy(image->local.debug);
        binary_destroy(image->local.shared_debug);
    }
    free(image);
}

void images_sweep(struct images *images, void (*leaves)(void *context, const struct image *image),
                  void *context)
{
    assert(!images->first); // or it may have lent its files
    vec_each (slot, &images->list) {
        struct image *image = *slot;
        if (!image || !image_is_doomed(image))
            continue;
        assert(!image->jit); // see jits_sweep()
        leaves(context, image);
        pins_forget(&images->pins, &image->key, image->local.copied_early);
        images->containers -= image->local.container.root >= 0;
        images->copied -= image->local.copied;
        assert(images->count);
        images->count--;
        pool_release(&images->keys, image->identity);
        pool_release(&images->names, image->key.path);
        pool_release(&images->names, image->name);
        image_destroy(take(*slot));
    }
}

void images_deinit(struct images *images)
{
    kernel_release_symbols(images);
    vec_each (image, &images->list)
        if (*image)
            image_destroy(*image);
    vec_free(&images->list);
    pins_deinit(&images->pins);
    server_deinit(&images->server);
    string_vec_free(&images->module_files.paths);
    sharing_deinit(&images->sharing);
    pool_deinit(&images->keys);
    pool_deinit(&images->names);
    interner_deinit(&images->strings);
}

static char *short_name(const struct image_key *key)
{
    const char *base = path_base(key->path);
    if (key->kind == IMAGE_JIT)
        return xasprintf("[JIT] tid %d", jit_pid(key->path));
    if (key->kind != IMAGE_MODULE || *base == '[')
        return xstrdup(*base ? base : key->path);
    char *name = xasprintf("[%.*s]", (int)strcspn(base, "."), base);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

static struct buffer identity_of(const struct image_key *key, char level)
{
    struct buffer identity = {0};
    put_bytes(&identity, (char[]){(char)key->kind, level}, 2);
    put_bytes(&identity, key->build_id.bytes, sizeof key->build_id.bytes);
    put_u64(&identity, key->inode);
    put_text(&identity, key->path);
    return identity;
}

bool images_have_file(const struct images *images, const struct image_key *key)
{
    autobuffer struct buffer identity = identity_of(key, '.');
    return pool_find(&images->keys, identity.data, identity.size);
}

static struct image *find_or_add(struct images *images, const struct image_key *key, char level)
{
    autobuffer struct buffer identity = identity_of(key, level);
    const char *known = pool_find(&images->keys, identity.data, identity.size);
    if (known) {
        image_use(images->list.items[pool_id(known)]);
        return images->list.items[pool_id(known)];
    }

    const char *held = pool_hold(&images->keys, identity.data, identity.size);
    autofree char *name = short_name(key);
    struct image image = {
        .all = images,
        .id = pool_id(held),
        .key = *key,
        .identity = held,
        .used_in = images->epoch,
        .name = pool_hold_text(&images->names, name),
        .level = level,
        .build_id = key->build_id,
        .local.container = NOT_PINNED,
    };
    image.key.path = pool_hold_text(&images->names, key->path);
    images->count++;
    vec_extend(&images->list, image.id + 1, 0);
    return images->list.items[image.id] = xmemdup(&image, sizeof image);
}

struct image *images_get(struct images *images, const struct image_key *key)
{
    bool in_kernel = key->kind == IMAGE_KERNEL || key->kind == IMAGE_MODULE;
    struct image *image = find_or_add(images, key, in_kernel ? 'k' : '.');
    if (key->kind == IMAGE_KERNEL && !images->kernel)
        images->kernel = image;
    return image;
}

struct image *images_get_plain(struct images *images, const char *name, char level)
{
    enum image_kind kind = streq(name, "[unknown]") ? IMAGE_UNKNOWN : IMAGE_OTHER;
    return find_or_add(images, &(struct image_key){.kind = kind, .path = name}, level);
}

struct image *images_get_labelled(struct images *images, const char *name, char level)
{
    struct image *image = images_get_plain(images, name, level);
    if (image->stored.functions.symbols.count == 0)
        symtab_add(&image->stored.functions,
                   &(struct symbol){.size = UINT32_MAX, .name = image->key.path});
    return image;
}

// A member is kept in the cache as a file of its own, while offsets count from its archive's start.
static void place_as_recorded(const struct image *image, struct binary *binary)
{
    const segment_vec *recorded = &image->stored.segments;
    vec_each (segment, &binary->segments)
        if (recorded->count && segment->executable && segment->size == recorded->items->size &&
            segment->link_address == recorded->items->link_address &&
            segment->offset < recorded->items->offset)
            binary->base = recorded->items->offset - segment->offset;
}

static void seek_binary(struct image *image)
{
    struct image *lender = sharing_find_by_identity(image);
    struct binary *own = lender ? NULL : locate_binary(image);
    if (own)
        place_as_recorded(image, own);
    image->local.lender = lender = lender ?: sharing_find_by_file(image, own);
    image->local.binary = lender ? lender->local.binary : own;
    if (lender)
        binary_destroy(own);
    else
        sharing_offer(image);
}

// The image that has its tables.
static struct image *owner_of(struct image *image)
{
    image_binary(image);
    return image->local.lender ?: image;
}

struct binary *image_binary(struct image *image)
{
    if (!image->local.sought_binary) {
        image->local.sought_binary = true;
        seek_binary(image);
        image->unidentified = image->local.binary && !image->build_id.size;
        if (image->unidentified)
            image->build_id = image->local.binary->build_id;
    }
    return image->local.binary;
}

u64 image_fingerprint(struct image *image)
{
    if (!image->local.fingerprint && image->local.binary && image->key.kind == IMAGE_FILE)
        image->local.fingerprint = binary_fingerprint(image->local.binary);
    return image->local.fingerprint;
}

void image_adopt(struct image *image, struct binary *binary)
{
    image->local.sought_binary = true;
    image->local.binary = binary;
    image->build_id = binary->build_id;
}

void image_identify_running(struct image *image)
{
    if (image->key.kind == IMAGE_KERNEL && !image->build_id.size)
        image->build_id = host_kernel_build_id();
    else if (image->key.kind == IMAGE_MODULE && !image->build_id.size)
        image->build_id = host_module_build_id(image->name);
}

static bool is_placed_without_binary(const struct image *image)
{
    return image->build_id.size &&
           (image->stored.segments.count || image->key.kind == IMAGE_MODULE);
}

struct binary *image_debug(struct image *image)
{
    if (!image->local.sought_debug) {
        image->local.sought_debug = true;
        struct binary *binary = image_binary(image);
        if (image->local.lender)
            image->local.debug = image_debug(image->local.lender);
        else if (binary ? !binary_has_dwarf(binary) : is_placed_without_binary(image))
            image->local.debug = locate_debug(image, binary);
    }
    return image->local.debug;
}

// Whichever file has its DWARF, or NULL.
static struct binary *dwarf_file(struct image *image)
{
    struct binary *file = image_debug(image) ?: image_binary(image);
    return file && binary_has_dwarf(file) ? file : NULL;
}

struct binary *image_shared_debug(struct image *image)
{
    image = owner_of(image);
    struct binary *file = dwarf_file(image);
    if (!image->local.sought_shared_debug && file && has_shared_debug(file))
        image->local.shared_debug = locate_shared_debug(image, file);
    image->local.sought_shared_debug = true;
    return image->local.shared_debug;
}

static bool may_warn(struct image *image)
{
    bool first = !image->local.warned;
    image->local.warned = true;
    return first;
}

void image_warn_of_memory(struct image *image)
{
    if (may_warn(image))
        note_warning(image->all->notes,
                     "there is not enough memory to read %s, so its names, inlined calls or lines "
                     "may be missing.\nFree some, or raise the limit with 'ulimit -v'.",
                     image->name);
}

void image_warn_of_damage(struct image *image, const char *path)
{
    check_elf_memory();
    if (may_warn(image))
        note_warning(image->all->notes,
                     "%s is damaged, so names, inlined calls or lines in %s may be missing.\n"
                     "Rebuild or reinstall it.",
                     starts_with(path, "/proc/") ? image->key.path : path, image->name);
}

static void warn_of_damaged_files(struct image *image)
{
    const struct binary *files[] = {image->local.binary, image->local.debug,
                                    image->local.shared_debug};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (files[i] && files[i]->starved)
            image_warn_of_memory(image);
        else if (files[i] && files[i]->damaged)
            image_warn_of_damage(image, files[i]->path);
}

bool image_link_address(struct image *image, file_offset offset, link_addr *link_address)
{
    struct binary *binary = image_binary(image);
    *link_address = offset - image->local.slide;
    if (!binary && !image_debug(image))
        return false;
    if (image_is_in_kernel(image))
        return true;
    return binary ? binary_link_address(binary, offset, link_address)
                  : segments_link_address(&image->stored.segments, offset, link_address);
}

bool image_offset(struct image *image, link_addr link_address, file_offset *offset)
{
    const struct binary *binary = image_is_in_kernel(image) ? NULL : image_binary(image);
    vec_each (segment, binary ? &binary->segments : &image->stored.segments) {
        *offset =
            link_address - segment->link_address + segment->offset + (binary ? binary->base : 0);
        if (segment->executable && link_address - segment->link_address < segment->size)
            return true;
    }
    return false;
}

u64 image_shown_address(struct image *image, file_offset offset)
{
    link_addr link_address;
    return image_link_address(image, offset, &link_address) ? link_address : offset;
}

// Code that has no symbol is still told apart from its neighbours, and named by where it starts.
static bool name_by_range(struct image *image, u64 offset, link_addr link_address,
                          struct symbol *function)
{
    struct unwind_range range;
    if (!image->local.binary || !binary_unwind_range(image->local.binary, link_address, &range))
        return false;
    autofree char *name = xasprintf("%s+%#" PRIx64, image->name, range.start);
    *function = (struct symbol){
        .start = offset - (link_address - range.start),
        .size = range.size,
        .name = intern_text(&owner_of(image)->local.made_names, name),
        .nameless = true,
    };
    return true;
}

static struct symtab *local_functions(struct image *image)
{
    if (!image->local.loaded_functions) {
        image->local.loaded_functions = true;
        elf_symbols_load(&image->local.functions, image_binary(image), image_debug(image));
        check_elf_memory();
        warn_of_damaged_files(image);
    }
    return &image->local.functions;
}

static struct sources *local_sources(struct image *image)
{
    struct binary *file = image->local.loaded_sources ? NULL : dwarf_file(image);
    image->local.loaded_sources = true;
    if (file) {
        struct binary *shared = image_shared_debug(image);
        image->local.sources = sources_create(image, file, shared);
        if (!shared && has_shared_debug(file) && may_warn(image))
            note_warning(image->all->notes,
                         "part of the debug data of %s is in a file made by dwz that was not "
                         "found, so inlined calls may be missing.\n-v shows where it was sought.",
                         image->name);
    }
    return image->local.sources;
}

// The debug data may describe only one of the functions that were folded into this one. Its name
// is taken, so that the inlined calls and lines are of the function that is shown. Without those it
// is not worth the megabytes that it takes for as long as the binary is mapped.
static void settle_folded(struct image *image, struct symbol *symbol)
{
    symbol->folded = false;
    if (!image_is_in_kernel(image) && !image->all->is_lean && local_sources(image))
        symbol->name = sources_function_name(image->local.sources, symbol->start) ?: symbol->name;
}

static void settle_end(struct image *image, struct symbol *symbol)
{
    struct binary *binary = image->local.binary;
    struct unwind_range range;
    symbol->open_ended = false;
    if (binary && binary_unwind_range(binary, symbol->start, &range))
        symbol->size = MIN(symbol->size, range.start + range.size - symbol->start);
    else if (binary && image->local.functions.partial)
        symbol->size = binary_code_reach(binary, symbol->start, symbol->size);
}

static const struct symbol *local_function_at(struct image *image, link_addr link_address)
{
    image = owner_of(image);
    struct symbol *symbol;
    while ((symbol = symtab_find(local_functions(image), link_address)) && symbol->open_ended)
        settle_end(image, symbol);
    if (symbol && symbol->folded)
        settle_folded(image, symbol);
    return symbol;
}

const struct symbol *image_symbol_at(struct image *image, link_addr link_address)
{
    image = owner_of(image);
    const struct symbol *function = local_function_at(image, link_address);
    if (function || !image_binary(image))
        return function;
    if (!image->local.loaded_data)
        elf_data_load(&image->local.data, &image->local.functions, image->local.binary,
                      image_debug(image));
    image->local.loaded_data = true;
    return symtab_find(&image->local.data, link_address);
}

static bool find_in_binary(struct image *image, u64 offset, struct symbol *function)
{
    link_addr link_address;
    if (!image_link_address(image, offset, &link_address))
        return false;
    const struct symbol *symbol = local_function_at(image, link_address);
    if (!symbol)
        return name_by_range(image, offset, link_address, function);
    *function = *symbol;
    function->start = offset - (link_address - symbol->start);
    return true;
}

bool image_find_function(struct image *image, file_offset offset, struct symbol *function)
{
    const struct symbol_options *options = &image->all->options;
    bool overridden = image_is_in_kernel(image) && (options->kallsyms || options->vmlinux);
    const struct symbol *stored = symtab_find(&image->stored.functions, offset);
    // A made-up name gives way to debug data that was installed since.
    bool found = false;
    if (!stored || overridden || (stored->nameless && !image_is_in_kernel(image))) {
        if (image->key.kind == IMAGE_MODULE ||
            (image->key.kind == IMAGE_KERNEL && !(options->vmlinux && image_binary(image))))
            found = kernel_find_function(image, offset, function);
        found = found || find_in_binary(image, offset, function);
    }
    if (!found && stored)
        *function = *stored;
    return found || stored;
}

void image_find_sources(struct image *image, file_offset offset, bool with_lines, source_vec *found)
{
    if (image->language) {
        const char *file = with_lines && image->is_source ? image->key.path : NULL;
        vec_push(found, (struct source){NULL, file, file ? offset & LANGUAGE_LINE_MASK : 0});
        return;
    }
    u32 first = map_get(&image->stored.first_source, offset);
    if (first == NO_ID)
        image_read_sources(image, offset, with_lines, found);
    else
        while (vec_push(found, image->stored.sources.items[first++])->function)
            continue;
}

const char *image_debug_name(struct image *image, link_addr link_address)
{
    struct sources *sources = local_sources(owner_of(image));
    return sources ? sources_function_name(sources, link_address) : NULL;
}

void image_read_sources(struct image *image, file_offset offset, bool with_lines, source_vec *found)
{
    link_addr link_address;
    bool is_placed = image_link_address(image, offset, &link_address);
    image = owner_of(image);
    const struct go_table *go = image->local.binary ? binary_go_table(image->local.binary) : NULL;
    if (is_placed && go && go_table_find_sources(go, link_address, with_lines, found))
        return;
    if (is_placed && local_sources(image))
        sources_find(image->local.sources, link_address, with_lines, found);
    else
        vec_push(found, (struct source){0});
    warn_of_damaged_files(image);
    const char *missing = image->local.sources ? sources_missing_file(image->local.sources) : NULL;
    if (missing && may_warn(image))
        note_warning(image->all->notes,
                     "%s is missing or of another build, so inlined calls in %s are missing.\n"
                     "Put the .dwo files, or a .dwp of them, beside the binary.",
                     missing, image->name);
}
