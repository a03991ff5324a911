// Groups. The kernel schedules one only on a single PMU, so on a hybrid CPU {cycles,instructions}
// has to become a group for each core type.
#include "events/grammar.h"

// The PMU whose group the event joins: its own if the name had several, else the first of them.
static const char *home_of(const struct event *event, const char *first_home)
{
    return event->family_name || event->hybrid ? event->pmu : first_home;
}

void group_form(struct event_list *list, size_t first, const char *name)
{
    size_t count = list->count - first;
    autofree struct event *written = xmemdup(&list->items[first], count * sizeof *written);
    autofree bool *placed = xcalloc(count, sizeof *placed);
    const char *first_home = "";
    for (size_t i = count; i-- > 0;)
        first_home = home_of(&written[i], first_home);

    list->count = first;
    for (size_t head = 0; head < count; head++) {
        if (placed[head])
            continue;
        u32 leader = list->count;
        for (size_t i = head; i < count; i++) {
            if (streq(home_of(&written[i], first_home), home_of(&written[head], first_home))) {
                vec_push(list, written[i])->leader = leader;
                placed[i] = true;
            }
        }
        list->items[leader].group_name = *name ? xstrdup(name) : NULL;
    }
}
