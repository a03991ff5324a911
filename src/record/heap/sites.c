#include "record/heap/sites.h"

#include "base/clock.h"

#include <math.h>

#define FIRST_STEP MILLISECOND

enum {
    GROWTH_MIN = 16 * KIB
};

static u32 name_of(struct heap_sites *sites, struct frames *frames, frame_id id)
{
    const struct frame *frame = &frames->list.items[id];
    function_id function = frame_sites(frames, frame)[frame->site_count - 1].function;
    if (function != NO_ID)
        return intern(&sites->names, frames_function_name(frames, function));
    autofree char *name = xasprintf(*frame->image->name == '[' ? "%s" : "[%s]", frame->image->name);
    return intern(&sites->names, name);
}

// The innermost function that views show, and then those of the language.
static const step_vec *language_steps(struct heap_sites *sites, struct frames *frames,
                                      const struct callchain *callchain)
{
    step_vec *shown = &sites->shown;
    shown->count = 0;
    vec_each (step, &callchain->steps)
        vec_push(shown, *step);
    steps_choose(frames, shown, callchain->language, FRAMES_LANGUAGE, false);
    size_t kept = 1;
    for (size_t i = 1; i < shown->count; i++)
        if (frames->list.items[shown->items[i].frame].image->language)
            shown->items[kept++] = shown->items[i];
    shown->count = kept;
    return shown;
}

u32 heap_sites_find(struct heap_sites *sites, struct frames *frames,
                    const struct callchain *callchain)
{
    frames_resolve(frames);
    const step_vec *steps =
        callchain->language ? language_steps(sites, frames, callchain) : &callchain->steps;
    struct heap_site site = {0};
    memset(site.names, 0xff, sizeof site.names);
    for (size_t depth = 0; depth < MIN(steps->count, SITE_DEPTH); depth++) {
        site.names[depth] = name_of(sites, frames, steps->items[depth].frame);
        const char *name = interned(&sites->names, site.names[depth]);
        if (streq(name, "main") || streq(name, "<module>"))
            break;
    }
    u32 id = intern_bytes(&sites->keys, site.names, sizeof site.names);
    if (id == sites->list.count)
        vec_push(&sites->list, site);
    return id;
}

// When the history is full, every other checkpoint goes and the steps become twice as long.
void heap_sites_pass_time(struct heap_sites *sites, u64 now)
{
    sites->began = sites->began ?: now;
    sites->step = sites->step ?: FIRST_STEP;
    while (now >= sites->began + (sites->checkpoints + 1) * sites->step) {
        vec_each (site, &sites->list) {
            site->history[sites->checkpoints].bytes = (float)site->held.bytes;
            site->history[sites->checkpoints].variance = (float)MAX(site->held.variance, 0);
        }
        if (++sites->checkpoints < SITE_CHECKPOINTS)
            continue;
        sites->checkpoints /= 2;
        sites->step *= 2;
        vec_each (site, &sites->list)
            for (size_t i = 0; i < sites->checkpoints; i++)
                site->history[i] = site->history[2 * i + 1];
    }
}

// A site grows if it gains in each of the last three quarters of the time, or keeps doubling, as an
// array does. The last checkpoint may have caught the program tidying up.
struct heap_estimate heap_site_growth(const struct heap_sites *sites, const struct heap_site *site)
{
    if (sites->checkpoints < SITE_CHECKPOINTS / 2)
        return (struct heap_estimate){0};
    u32 count = sites->checkpoints;
    count -= site->history[count - 1].bytes < site->history[count - 2].bytes;
    u32 half = count / 2;
    __auto_type first = site->history[count / 4 - 1];
    __auto_type second = site->history[half - 1];
    __auto_type third = site->history[count * 3 / 4 - 1];
    __auto_type last = site->history[count - 1];
    double gain = last.bytes - second.bytes, variance = last.variance + second.variance;
    bool is_steady = second.bytes > first.bytes && third.bytes - second.bytes > gain / 8 &&
                     last.bytes - third.bytes > gain / 8;
    bool doubles =
        first.bytes > 0 && second.bytes > 1.9 * first.bytes && last.bytes > 1.9 * second.bytes;
    if (!(is_steady || doubles) || gain < GROWTH_MIN || gain < 2 * sqrt(variance))
        return (struct heap_estimate){0};
    double seconds = (double)((count - half) * sites->step) / SECOND;
    return (struct heap_estimate){gain / seconds, variance / (seconds * seconds)};
}

void heap_sites_deinit(struct heap_sites *sites)
{
    vec_free(&sites->list);
    vec_free(&sites->shown);
    interner_deinit(&sites->names);
    interner_deinit(&sites->keys);
}
