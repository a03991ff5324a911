#include "views/text/time_split.h"

#include "views/escape.h"
#include "views/words.h"

enum {
    PLACES_MAX = 3,      // for each state
    PLACE_SHARE_MIN = 1, // percent
    OUTLINE_FRAMES_MAX = 5,
    FUNCTION_WIDTH_MAX = 50,
};

// ---- Text

void put_time_share(struct buffer *out, int indent, u64 time, double share)
{
    put_repeated(out, ' ', indent);
    put_duration(out, time, 10);
    put_format(out, " %5.1f%%  ", share);
}

static void put_outline(struct buffer *out, struct stack_outline outline)
{
    for (size_t i = 0; i < MIN(outline.count, OUTLINE_FRAMES_MAX); i++) {
        put_text(out, i ? " < " : "");
        put_name_within(out, outline.names[i], FUNCTION_WIDTH_MAX);
    }
    put_text(out, outline.is_cut || outline.count > OUTLINE_FRAMES_MAX ? " < …" : "");
}

void put_waker_outline(struct buffer *out, const struct waker_outline *waker, const char *verb)
{
    if (waker->kind != WAKER_THREAD) {
        autobuffer struct buffer label = {0};
        put_waker_called(&label, waker->kind, waker->comm);
        put_printable_bytes(out, label.data + 1, label.size - 2); // without its brackets
        return;
    }
    put_format(out, "%s by %s", verb, waker->tid < 0 ? "threads of " : "");
    put_printable(out, waker->comm);
    if (waker->tid >= 0)
        put_format(out, " %d", waker->tid);
    put_text(out, waker->stack.count ? " in " : "");
    put_outline(out, waker->stack);
}

static void put_place(struct buffer *out, const struct time_place *place, int indent)
{
    const char *kernel = place->in_kernel ? "the kernel" : place->wchan;
    put_text(out, "  in ");
    put_outline(out, place->stack);
    if (place->stack.count && kernel) {
        put_text(out, " (in ");
        put_printable(out, kernel);
        put_char(out, ')');
    } else if (!place->stack.count) {
        put_printable(out, kernel ?: "an unknown place");
    }
    put_char(out, '\n');
    if (place->state != STATE_SLEEPING)
        return;
    put_repeated(out, ' ', indent + TIME_SHARE_WIDTH + 4);
    put_waker_outline(out, &place->waker, "woken");
    put_char(out, '\n');
}

struct split_text {
    struct buffer *out;
    const struct time_split *split;
    struct activity *activity;
    time_place_vec places;
    int indent;
    u64 divisor;
};

static void put_share(const struct split_text *text, u64 time)
{
    put_time_share(text->out, text->indent, time / text->divisor,
                   percent(time, time_split_total(text->split)));
}

// Where the running is spread over many functions, their common caller says more than they do.
static void put_rest(const struct split_text *text, enum thread_state state, u64 time, bool is_all)
{
    struct stack_outline trunk = {0};
    if (state == STATE_RUNNING && time > text->split->by_state[state] / 2)
        trunk = time_split_trunk(text->split, text->activity);
    put_share(text, time);
    put_text(text->out, is_all ? "  in many places" : "  elsewhere");
    put_text(text->out, trunk.count ? "; most running is under " : "");
    put_outline(text->out, trunk);
    put_char(text->out, '\n');
}

static void put_state(const struct split_text *text, enum thread_state state)
{
    u64 total = time_split_total(text->split), samples = 0, shown = 0, left_out = 0;
    vec_each (place, &text->places)
        samples += place->state == STATE_RUNNING ? place->count : 0;
    put_share(text, text->split->by_state[state]);
    put_text(text->out, state ? state_name(state)
                              : "not known: events were dropped, or the thread had not started");
    if (state == STATE_RUNNING && samples)
        put_format(text->out, ", placed by %" PRIu64 " sample%s", samples, samples > 1 ? "s" : "");
    put_char(text->out, '\n');
    vec_each (place, &text->places) {
        if (place->state != state)
            continue;
        if (shown == PLACES_MAX || percent(place->time, total) < PLACE_SHARE_MIN) {
            left_out += place->time;
            continue;
        }
        shown++;
        put_share(text, place->time);
        put_place(text->out, place, text->indent);
    }
    if (percent(left_out, total) >= PLACE_SHARE_MIN)
        put_rest(text, state, left_out, !shown);
}

void put_time_split(struct buffer *out, const struct time_split *split, struct activity *activity,
                    int indent, u64 divisor)
{
    static const enum thread_state states[] = {STATE_RUNNING, STATE_RUNNABLE, STATE_SLEEPING,
                                               STATE_NONE};
    struct split_text text = {out, split, activity, .indent = indent, .divisor = divisor};
    time_split_places(split, activity, OUTLINE_FRAMES_MAX, &text.places);
    for (size_t i = 0; i < ARRAY_SIZE(states); i++)
        if (split->by_state[states[i]])
            put_state(&text, states[i]);
    vec_free(&text.places);
}

// ---- JSON

static void write_outline(struct json *json, struct stack_outline outline)
{
    json_open(json, "stack", '[');
    for (size_t i = 0; i < outline.count; i++)
        json_string(json, NULL, outline.names[i]);
    json_close(json, ']');
}

void write_waker_outline(struct json *json, const char *key, const struct waker_outline *waker)
{
    static const char *const kinds[WAKER_KIND_COUNT] = {
        [WAKER_UNKNOWN] = "unknown", [WAKER_PENDING] = "none",    [WAKER_NONE] = "none",
        [WAKER_THREAD] = "thread",   [WAKER_OUTSIDE] = "outside", [WAKER_TIMER] = "timer",
        [WAKER_DISK] = "disk",       [WAKER_NETWORK] = "network", [WAKER_INTERRUPT] = "interrupt",
    };
    json_open(json, key, '{');
    json_string(json, "kind", kinds[waker->kind]);
    json_string(json, "comm", waker->comm);
    if (waker->tid < 0)
        json_string(json, "tid", NULL);
    else
        json_i64(json, "tid", waker->tid);
    write_outline(json, waker->stack);
    json_close(json, '}');
}

static void write_place(struct json *json, const struct time_place *place)
{
    json_open(json, NULL, '{');
    json_string(json, "state", state_name(place->state));
    json_u64(json, "time_ns", place->time);
    json_u64(json, "count", place->count);
    write_outline(json, place->stack);
    if (place->state == STATE_RUNNING) {
        json_bool(json, "in_kernel", place->in_kernel);
    } else {
        json_string(json, "wchan", place->wchan);
        write_waker_outline(json, "waker", &place->waker);
    }
    json_close(json, '}');
}

void write_time_split(struct json *json, const char *key, const struct time_split *split,
                      struct activity *activity)
{
    autovec time_place_vec places = {0};
    time_split_places(split, activity, SIZE_MAX, &places);
    json_open(json, key, '{');
    json_u64(json, "running_ns", split->by_state[STATE_RUNNING]);
    json_u64(json, "runnable_ns", split->by_state[STATE_RUNNABLE]);
    json_u64(json, "sleeping_ns", split->by_state[STATE_SLEEPING]);
    json_u64(json, "unknown_ns", split->by_state[STATE_NONE]);
    json_open(json, "places", '[');
    vec_each (place, &places)
        write_place(json, place);
    json_close(json, ']');
    json_close(json, '}');
}
