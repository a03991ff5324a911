#include "events/topdown.h"

#include "events/pmu.h"

enum {
    CODE_BITS = 0xffff, // the event and its unit mask
    SLOTS = 0x0400,
    FIRST_SHARE = 0x8000,
    SHARE_BITS = 0x0700, // the eight shares differ in these
    ANY_THREAD = 1 << 21,
};

static bool is_slots(const struct pmu *pmu, const struct event *event)
{
    return event->attr.type == pmu->type && (event->attr.config & CODE_BITS) == SLOTS;
}

static bool is_share(const struct pmu *pmu, const struct event *event)
{
    return event->attr.type == pmu->type &&
           (event->attr.config & CODE_BITS & ~SHARE_BITS) == FIRST_SHARE;
}

static bool count_alike(const struct event *a, const struct event *b)
{
    return a->attr.exclude_user == b->attr.exclude_user &&
           a->attr.exclude_kernel == b->attr.exclude_kernel &&
           streq(a->cgroup ?: "", b->cgroup ?: "");
}

// The events that are to form a group with the one at `first`, which leads one now.
static void gather(const struct event_list *events, const struct pmu *pmu, u32 first, u32 end,
                   u32_vec *members)
{
    const struct event *head = &events->items[first];
    size_t size = event_group_size(events, first);
    bool is_stray = size == 1 && (is_slots(pmu, head) || is_share(pmu, head));
    for (u32 i = first; i < (is_stray ? end : first + size); i++) {
        const struct event *event = &events->items[i];
        if (!is_stray || (event_group_size(events, i) == 1 && count_alike(head, event) &&
                          (is_slots(pmu, event) || is_share(pmu, event))))
            vec_push(members, i);
    }
}

static struct error *add_slots(struct event_list *events, const struct pmu *pmu, u32 model)
{
    autofree char *name = pmu->is_hybrid ? xasprintf("%s/slots/", pmu->name) : xstrdup("slots");
    TRY(event_list_parse(events, name));
    struct event *slots = vec_last(events);
    const struct event *share = &events->items[model];
    slots->attr.exclude_user = share->attr.exclude_user;
    slots->attr.exclude_kernel = share->attr.exclude_kernel;
    slots->attr.exclude_hv = share->attr.exclude_hv;
    slots->attr.pinned = share->attr.pinned;
    slots->cgroup = share->cgroup ? xstrdup(share->cgroup) : NULL;
    if (share->attr.exclude_user != share->attr.exclude_kernel)
        event_name_add_modifier(slots, share->attr.exclude_user ? 'k' : 'u');
    return NULL;
}

// Puts `slots` first among the members, if they have a share.
static struct error *choose_leader(struct event_list *events, const struct pmu *pmu,
                                   u32_vec *members)
{
    bool has_share = false;
    size_t slots = members->count;
    for (size_t i = members->count; i-- > 0;) {
        has_share |= is_share(pmu, &events->items[members->items[i]]);
        slots = is_slots(pmu, &events->items[members->items[i]]) ? i : slots;
    }
    if (!has_share)
        return NULL;
    if (slots == members->count) {
        TRY(add_slots(events, pmu, members->items[0]));
        vec_push(members, events->count - 1);
    }
    u32 leader = members->items[slots];
    if (slots)
        events->items[leader].group_name = take(events->items[members->items[0]].group_name);
    memmove(members->items + 1, members->items, slots * sizeof leader);
    members->items[0] = leader;
    // In a group that may be broken up, the shares come next, since they have to stay.
    for (size_t i = 1, next = 1; i < members->count; i++) {
        u32 member = members->items[i];
        if (events->items[member].weak_group && is_share(pmu, &events->items[member])) {
            memmove(members->items + next + 1, members->items + next, (i - next) * sizeof member);
            members->items[next++] = member;
        }
    }
    return NULL;
}

static struct error *regroup(struct event_list *events, const struct pmu *pmu)
{
    u32 end = events->count;
    autofree bool *placed = xcalloc(end, sizeof *placed);
    autovec VEC(struct event) ordered = {0};
    for (u32 first = 0; first < end; first++) {
        if (placed[first])
            continue;
        autovec u32_vec members = {0};
        gather(events, pmu, first, end, &members);
        vec_each (member, &members)
            placed[*member] = true;
        TRY(choose_leader(events, pmu, &members));
        u32 leader = ordered.count;
        vec_each (member, &members)
            vec_push(&ordered, events->items[*member])->leader = leader;
    }
    for (size_t i = 0; i < ordered.count; i++)
        events->items[i] = ordered.items[i];
    return NULL;
}

struct error *topdown_group_events(struct event_list *events)
{
    bool has_candidates = false;
    vec_each (event, events)
        has_candidates |= is_share(&(struct pmu){.type = event->attr.type}, event);
    if (!has_candidates)
        return NULL;
    scoped(pmu_list_free) struct pmu_list cores = {0};
    pmu_list_read_cores(&cores);
    vec_each (pmu, &cores)
        if (pmu_has_alias(pmu, "slots"))
            TRY(regroup(events, pmu));
    return NULL;
}

size_t topdown_inseparable(const struct event_list *events, u32 leader)
{
    const struct event *first = &events->items[leader];
    const struct pmu pmu = {.type = first->attr.type};
    size_t count = 1, size = event_group_size(events, leader);
    while (is_slots(&pmu, first) && count < size && is_share(&pmu, first + count))
        count++;
    return count;
}

bool topdown_counts_whole_core(const struct event *event)
{
    return starts_with(event->name, "topdown-") && event->attr.config & ANY_THREAD;
}
