#include "symbols/kernel/kernel.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "host/kernel.h"
#include "symbols/files/search.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#define RUNNING_KALLSYMS "/proc/kallsyms"
// A recording that is over sooner has so few addresses that it is quicker to ask for each.
#define LIST_AFTER (100 * MILLISECOND)

// Another kernel's list would give wrong names, not missing ones.
char *kernel_list_path(const struct images *images)
{
    if (images->options.kallsyms)
        return xstrdup(images->options.kallsyms);
    const struct build_id *recorded = images->kernel ? &images->kernel->build_id : NULL;
    if (images->live || !recorded || !recorded->size)
        return images->foreign ? NULL : xstrdup(RUNNING_KALLSYMS);
    struct build_id running = host_kernel_build_id();
    if (build_id_equal(recorded, &running))
        return xstrdup(RUNNING_KALLSYMS);
    scoped(string_vec_free) string_vec saved = {0};
    perf_cache_paths(images, recorded, KEPT_KALLSYMS, &saved);
    vec_each (path, &saved)
        if (access(*path, R_OK) == 0)
            return xstrdup(*path);
    return NULL;
}

bool kernel_needs_files(const struct image *image)
{
    autofree char *list = image->stored.present ? NULL : kernel_list_path(image->all);
    return !image->stored.present && !list;
}

static void *load(void *context)
{
    struct images *images = context;
    u64 due = clock_now() + (images->live ? LIST_AFTER : 0);
    sem_clockwait(&images->kallsyms.hurry, CLOCK_MONOTONIC, TIMESPEC(due));
    images->kallsyms.begun = true;
    if (images->kallsyms.path && !images->kallsyms.unwanted)
        images->kallsyms.failure = kallsyms_load(&images->kallsyms.symbols, images->kallsyms.path);
    images->kallsyms.ended = true;
    return NULL;
}

// Whether the running kernel is the recorded one, and will name its addresses one by one. Merged
// recordings share one list instead. The caller holds the lock.
static bool can_ask_about_recording(struct images *images)
{
    struct ksym_lookup *lookup = &images->kallsyms.ksym_lookup;
    if (images->live || images->first || !images->kernel || !images->kernel->seen.start)
        return false;
    if (!lookup->tried) {
        autofree char *path = kernel_list_path(images);
        if (!images->options.kallsyms && streq(path ?: "", RUNNING_KALLSYMS) &&
            ksym_lookup_open(lookup)) {
            lookup->text_start = ksym_lookup_address(lookup, "_stext");
            lookup->text_end = ksym_lookup_address(lookup, "_etext");
            lookup->anchor = ksym_lookup_address(
                lookup, streq(images->kernel_anchor, "_stext") ? "_stext" : "_text");
        }
        lookup->tried = true;
        if (lookup->anchor)
            note_detail(images->notes, "kernel names: asked of the running kernel");
    }
    return lookup->anchor && lookup->text_start && lookup->text_end;
}

static void start_listing(struct images *images)
{
    if (images->kallsyms.loading || images->kallsyms.loaded)
        return;
    free(images->kallsyms.path);
    images->kallsyms.path = kernel_list_path(images);
    if (!images->first || images->first == images) // later recordings mostly borrow the list
        images->kallsyms.loading = thread_start(&images->kallsyms.thread, load, images) == 0;
}

void kernel_prefetch_symbols(struct images *images)
{
    pthread_mutex_lock(&images->kallsyms.lock);
    if (!can_ask_about_recording(images) && (images->live || parallel_width() > 1))
        start_listing(images);
    pthread_mutex_unlock(&images->kallsyms.lock);
}

static bool borrow_list(struct images *images)
{
    const struct images *lender = sharing_get(images, "kallsyms", images->kallsyms.path ?: "");
    if (lender) {
        images->kallsyms.symbols = lender->kallsyms.symbols;
        images->kallsyms.failure = lender->kallsyms.failure;
    }
    return images->kallsyms.borrowed = lender;
}

// Where the list has the symbol by which the recording says where the kernel was; or 0.
static u64 listed_anchor(const struct images *images, const struct kallsyms *kallsyms)
{
    return streq(images->kernel_anchor, "_stext") ? kallsyms->stext : kallsyms->text;
}

static void explain_absence(const struct images *images)
{
    const struct kallsyms *kallsyms = &images->kallsyms.symbols;
    const char *path = images->kallsyms.path;
    struct notes *notes = images->notes;
    if (!path)
        note_detail(notes, "kernel names: no kallsyms for that kernel");
    else if (images->kallsyms.failure)
        note_warning(notes, "cannot read %s: %s", path, strerror(images->kallsyms.failure));
    else if (kallsyms->hidden && streq(path, RUNNING_KALLSYMS))
        note_warning(notes, "kernel names are hidden from this user.\n"
                            "Run as root, or: sudo sysctl kernel.kptr_restrict=0 "
                            "kernel.perf_event_paranoid=1");
    else if (kallsyms->hidden)
        note_warning(
            notes, "%s was saved without its addresses.\nCopy " RUNNING_KALLSYMS " as root.", path);
    else if (kallsyms->table.symbols.count == 0)
        note_warning(notes,
                     "%s lists no kernel functions%s.\nIt should be a copy of " RUNNING_KALLSYMS
                     " or System.map.",
                     path, kallsyms->is_utf16 ? ": it is UTF-16, or not text" : "");
    else if (!listed_anchor(images, kallsyms) && images->kernel && images->kernel->seen.start)
        note_warning(notes,
                     "%s has no %s, so its names are right only if it comes from the same boot as "
                     "the recording",
                     path, images->kernel_anchor);
    else
        note_detail(notes, "kernel names: %s", path);
}

static struct kallsyms *await_symbols(struct images *images)
{
    pthread_mutex_lock(&images->kallsyms.lock);
    if (!images->kallsyms.loaded) {
        sem_post(&images->kallsyms.hurry);
        start_listing(images);
        if (images->kallsyms.loading)
            pthread_join(images->kallsyms.thread, NULL);
        else if (!borrow_list(images))
            load(images);
        sharing_put(images, "kallsyms", images->kallsyms.path ?: "", images);
        images->kallsyms.loading = false;
        images->kallsyms.loaded = true;
        explain_absence(images);
    }
    pthread_mutex_unlock(&images->kallsyms.lock);
    return &images->kallsyms.symbols;
}

void kernel_stop_asking(struct images *images)
{
    struct ksym_lookup *lookup = &images->kallsyms.ksym_lookup;
    bpf_object__close(take(lookup->object));
    lookup->anchor = 0;
}

void kernel_release_symbols(struct images *images)
{
    images->kallsyms.unwanted = true;
    sem_post(&images->kallsyms.hurry);
    if (images->kallsyms.loading)
        pthread_join(images->kallsyms.thread, NULL);
    ksym_lookup_deinit(&images->kallsyms.ksym_lookup);
    if (!images->kallsyms.borrowed)
        kallsyms_deinit(&images->kallsyms.symbols);
    free(images->kallsyms.path);
}

// A module may have been loaded again since, elsewhere or from another build.
static bool find_running_module(const struct image *image, u64 *shift)
{
    struct build_id loaded = host_module_build_id(image->name);
    u64 address = host_module_address(image->name);
    *shift = image->seen.start - address;
    return address && (!image->build_id.size || build_id_equal(&image->build_id, &loaded));
}

// How far the image has moved between the recording and the list, as it does at each boot.
static bool find_shift(const struct image *image, u64 *shift)
{
    const struct images *images = image->all;
    u64 listed = listed_anchor(images, &images->kallsyms.symbols);
    u64 recorded = images->kernel ? images->kernel->seen.start : 0;
    *shift = listed && recorded ? recorded - listed : 0;
    if (image->key.kind == IMAGE_KERNEL || images->live)
        return true;
    return streq(images->kallsyms.path, RUNNING_KALLSYMS) ? find_running_module(image, shift)
                                                          : *shift == 0;
}

static bool is_core(const struct kallsyms *kallsyms, u64 address)
{
    return address >= (kallsyms->text ?: kallsyms->stext) && address <= kallsyms->core_end;
}

// Whether the list has what is at an address of the image. If so, `local.shift` is known.
static bool is_listed(struct image *image, const struct kallsyms *kallsyms, u64 address)
{
    if (!image->local.shift_known)
        image->local.unlisted =
            !kallsyms->table.symbols.count || !find_shift(image, &image->local.shift);
    image->local.shift_known = true;
    u64 shift = image->local.shift;
    // What lies outside the kernel proper does not move with it.
    return !image->local.unlisted &&
           (!shift || image->key.kind != IMAGE_KERNEL || is_core(kallsyms, address - shift));
}

bool kernel_running_address(struct image *image, u64 recorded, u64 *now)
{
    struct kallsyms *kallsyms = await_symbols(image->all);
    if (!streq(image->all->kallsyms.path ?: "", RUNNING_KALLSYMS) ||
        !is_listed(image, kallsyms, recorded))
        return false;
    *now = recorded - image->local.shift;
    return true;
}

const struct symbol *kernel_listed_function(struct images *images, u64 address)
{
    return symtab_find(&await_symbols(images)->table, address);
}

static bool find_in_list(struct image *image, u64 address, struct symbol *function)
{
    struct kallsyms *kallsyms = await_symbols(image->all);
    if (kallsyms->hidden) {
        *function = (struct symbol){0, UINT64_MAX, HIDDEN_KERNEL_NAME, .nameless = true};
        return true;
    }
    if (!is_listed(image, kallsyms, address))
        return false;
    u64 shift = image->local.shift;
    const struct symbol *symbol = symtab_find(&kallsyms->table, address - shift);
    if (symbol) {
        *function = *symbol;
        function->start += shift;
    }
    return symbol;
}

static bool ask_the_kernel(struct image *image, u64 address, struct symbol *function)
{
    struct images *images = image->all;
    bool is_hidden = !images->kernel || !images->kernel->seen.start;
    if (!images->live || images->options.kallsyms || is_hidden ||
        (images->kallsyms.begun && is_core(await_symbols(images), address)))
        return false;
    pthread_mutex_lock(&images->kallsyms.lock);
    struct ksym_lookup *ksym_lookup = &images->kallsyms.ksym_lookup;
    bool found = ksym_lookup_open(ksym_lookup) &&
                 ksym_lookup_find(ksym_lookup, address, &image->local.made_names, function);
    pthread_mutex_unlock(&images->kallsyms.lock);
    return found;
}

// What lies outside the kernel's text and its modules is left to the list.
static bool ask_about_recording(struct image *image, u64 address, struct symbol *function)
{
    struct images *images = image->all;
    struct ksym_lookup *lookup = &images->kallsyms.ksym_lookup;
    if (images->live)
        return false;
    pthread_mutex_lock(&images->kallsyms.lock);
    bool found = can_ask_about_recording(images);
    u64 shift = 0;
    if (found && image->key.kind == IMAGE_KERNEL) {
        shift = images->kernel->seen.start - lookup->anchor;
        found = address - shift >= lookup->text_start && address - shift < lookup->text_end;
    } else if (found) {
        if (!image->local.shift_known)
            image->local.unlisted = !find_running_module(image, &image->local.shift);
        image->local.shift_known = true;
        found = !image->local.unlisted;
        shift = image->local.shift;
    }
    found = found && ksym_lookup_recall(lookup, address - shift, function);
    pthread_mutex_unlock(&images->kallsyms.lock);
    if (found)
        function->start += shift;
    return found;
}

bool kernel_find_function(struct image *image, u64 address, struct symbol *function)
{
    return ask_the_kernel(image, address, function) ||
           ask_about_recording(image, address, function) || find_in_list(image, address, function);
}

char *kernel_name_variable(struct images *images, struct kallsyms *variables, u64 address)
{
    // Variables lie after the code, and most other things far before it.
    u64 recorded = images->kernel ? images->kernel->seen.start : 0;
    if (!recorded || address < recorded)
        return NULL;
    if (!variables->of_data) {
        variables->of_data = true;
        autofree char *path = kernel_list_path(images);
        if (!path || kallsyms_load(variables, path) != 0)
            return NULL;
    }
    u64 listed = listed_anchor(images, variables);
    address -= recorded - listed;
    const struct symbol *symbol = listed ? symtab_find(&variables->table, address) : NULL;
    if (!symbol)
        return NULL;
    u64 offset = address - symbol->start;
    return offset ? xasprintf("%s+%#" PRIx64, symbol->name, offset) : xstrdup(symbol->name);
}
