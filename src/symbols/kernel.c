#include "symbols/kernel.h"

#include "base/parallel.h"
#include "host/kernel.h"
#include "symbols/locate.h"

#include <unistd.h>

#define RUNNING_KALLSYMS "/proc/kallsyms"

// The list to trust, or NULL. Another kernel's list would give wrong names, not missing ones.
static char *choose_kallsyms(const struct images *images)
{
    if (images->options.kallsyms)
        return xstrdup(images->options.kallsyms);
    const struct build_id *recorded = images->kernel ? &images->kernel->build_id : NULL;
    if (images->live || !recorded || !recorded->size)
        return images->foreign ? NULL : xstrdup(RUNNING_KALLSYMS);
    struct build_id running = host_kernel_build_id();
    if (build_id_equal(recorded, &running))
        return xstrdup(RUNNING_KALLSYMS);
    autofree char *saved = locate_in_perf_cache(recorded, "kallsyms");
    return saved && access(saved, R_OK) == 0 ? take(saved) : NULL;
}

static void *load(void *context)
{
    struct images *images = context;
    if (images->kallsyms.path)
        images->kallsyms.failure = kallsyms_load(&images->kallsyms.symbols, images->kallsyms.path);
    return NULL;
}

void kernel_prefetch_symbols(struct images *images)
{
    if (images->kallsyms.loading || images->kallsyms.loaded)
        return;
    free(images->kallsyms.path);
    images->kallsyms.path = choose_kallsyms(images);
    images->kallsyms.loading = thread_start(&images->kallsyms.thread, load, images) == 0;
}

static void explain_absence(const struct images *images)
{
    const char *path = images->kallsyms.path;
    if (images->kallsyms.failure)
        note_warning(images->notes, "cannot read %s: %s", path, strerror(images->kallsyms.failure));
    else if (images->kallsyms.symbols.hidden)
        note_warning(images->notes, "kernel names are hidden from this user.\n"
                                    "Run as root, or: sudo sysctl kernel.kptr_restrict=0 "
                                    "kernel.perf_event_paranoid=1");
    else if (path && images->kallsyms.symbols.table.symbols.count == 0)
        note_warning(images->notes, "%s lists no kernel functions", path);
    else
        note_detail(images->notes, "kernel names: %s", path ?: "no kallsyms for that kernel");
}

static struct kallsyms *await_symbols(struct images *images)
{
    pthread_mutex_lock(&images->kallsyms.lock);
    if (!images->kallsyms.loaded) {
        kernel_prefetch_symbols(images);
        if (images->kallsyms.loading)
            pthread_join(images->kallsyms.thread, NULL);
        else
            load(images);
        images->kallsyms.loading = false;
        images->kallsyms.loaded = true;
        explain_absence(images);
    }
    pthread_mutex_unlock(&images->kallsyms.lock);
    return &images->kallsyms.symbols;
}

void kernel_release_symbols(struct images *images)
{
    if (images->kallsyms.loading)
        pthread_join(images->kallsyms.thread, NULL);
    kallsyms_deinit(&images->kallsyms.symbols);
    free(images->kallsyms.path);
}

// How far the image has moved between the recording and the list, as it does at each boot.
static bool find_slide(const struct image *image, const struct kallsyms *kallsyms, u64 *slide)
{
    const struct images *images = image->all;
    u64 listed = streq(images->kernel_anchor, "_stext") ? kallsyms->stext : kallsyms->text;
    u64 recorded = images->kernel ? images->kernel->seen.start : 0;
    *slide = listed && recorded ? recorded - listed : 0;
    if (image->key.kind == IMAGE_KERNEL || *slide == 0)
        return true;
    u64 address =
        streq(images->kallsyms.path, RUNNING_KALLSYMS) ? host_module_address(image->name) : 0;
    *slide = image->seen.start - address;
    return address != 0;
}

bool kernel_find_function(struct image *image, u64 address, struct symbol *function)
{
    struct kallsyms *kallsyms = await_symbols(image->all);
    if (kallsyms->hidden) {
        *function = (struct symbol){0, UINT64_MAX, HIDDEN_KERNEL_NAME, .nameless = true};
        return true;
    }
    u64 slide;
    if (!kallsyms->table.symbols.count || !find_slide(image, kallsyms, &slide))
        return false;
    const struct symbol *symbol = symtab_find(&kallsyms->table, address - slide);
    if (symbol) {
        *function = *symbol;
        function->start += slide;
    }
    return symbol;
}
