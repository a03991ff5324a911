// The letters after an event or a group.
#include "events/grammar.h"

enum {
    PRECISION_MAX = 3
};

// The first of u, k and h excludes every level, and each then lets its own back in. G and H do the
// same for guest and host.
static void apply_level(struct event *event, char letter)
{
    struct perf_event_attr *attr = &event->attr;
    if (!event->levels_given)
        attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = 1;
    event->levels_given = true;
    attr->exclude_user &= letter != 'u';
    attr->exclude_kernel &= letter != 'k';
    attr->exclude_hv &= letter != 'h';
}

static void apply_side(struct event *event, char letter)
{
    struct perf_event_attr *attr = &event->attr;
    if (!event->guest_given)
        attr->exclude_guest = attr->exclude_host = 1;
    event->guest_given = true;
    attr->exclude_guest &= letter != 'G';
    attr->exclude_host &= letter != 'H';
}

static struct error *apply(struct event *event, char letter)
{
    switch (letter) {
    case 'u':
    case 'k':
    case 'h':
        apply_level(event, letter);
        return NULL;
    case 'G':
    case 'H':
        apply_side(event, letter);
        return NULL;
    case 'p':
        if (event->attr.precise_ip == PRECISION_MAX)
            return error_new("ppp is as precise as an event can be");
        event->attr.precise_ip++;
        return NULL;
    case 'P':
        event->most_precise = true;
        return NULL;
    case 'I':
        event->attr.exclude_idle = 1;
        return NULL;
    case 'S':
        event->sample_read = true;
        return NULL;
    case 'D':
        event->attr.pinned = 1;
        return NULL;
    case 'e':
        event->attr.exclusive = 1;
        return NULL;
    case 'W':
        event->weak_group = true;
        return NULL;
    case 'b':
    case 'R':
        return error_remedy(error_new("the modifier '%c' is not supported", letter),
                            "Leave it out: the event is counted in the ordinary way.");
    default:
        return error_remedy(error_new("'%c' is not a modifier", letter),
                            "They are u (user), k (kernel), h (hypervisor), G (guest), H (host), "
                            "I (not idle),\np and P (precise), S (read the group), D (pinned), "
                            "W (weak group) and e (exclusive).");
    }
}

struct error *modifiers_apply(struct parser *parser, const char *at, const char *end, size_t first)
{
    for (; at < end; at++) {
        for (size_t i = first; i < parser->list->count; i++) {
            struct error *error = apply(&parser->list->items[i], *at);
            if (error)
                return point_at(parser->text, at, error);
        }
    }
    return NULL;
}
