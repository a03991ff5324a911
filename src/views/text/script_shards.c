// Has the shards of a large file (stream/shards.h) walk and print stacks. Their pieces are written
// in turn.
#include "stream/shards.h"
#include "views/relay.h"
#include "views/text/script.h"

// Stands in front of the usual sink, which gets the records if the file is not split.
struct script_whole {
    struct sink sink;
    struct sink *usual;
    struct script *script;
    bool is_json;
    struct relay relay;
};

struct script_part {
    struct sink sink;
    struct script_whole *whole;
    struct script script;
    struct output out;
};

static struct script_whole *whole_of(struct sink *sink)
{
    return container_of(sink, struct script_whole, sink);
}

static struct script_part *part_of(struct sink *sink)
{
    return container_of(sink, struct script_part, sink);
}

static struct error *pass_on(struct sink *sink, const struct moment *moments, size_t count)
{
    struct sink *usual = whole_of(sink)->usual;
    struct error *error = usual->records(usual, moments, count);
    sink->wish = usual->wish;
    return error;
}

static struct error *print_samples(struct sink *sink, const struct moment *moments, size_t count)
{
    struct script_part *part = part_of(sink);
    for (size_t i = 0; i < count; i++) {
        (part->whole->is_json ? script_print_json : script_print_sample)(&part->script,
                                                                         &moments[i]);
        script_drain(&part->script, false);
    }
    if (part->out.failure)
        sink->wish = SINK_LEAVES;
    return NULL;
}

static struct sink *split(struct sink *sink, struct stream *stream)
{
    struct script_whole *whole = whole_of(sink);
    struct script_part *part = xmalloc(sizeof *part);
    *part = (struct script_part){
        {.records = print_samples}, whole, {&part->out, stream, whole->script->style}};
    stream_expect_naming(stream);
    return &part->sink;
}

static void begin_piece(struct sink *part, u64 number)
{
    relay_begin(&part_of(part)->whole->relay, &part_of(part)->out, number);
}

static void end_piece(struct sink *part)
{
    script_drain(&part_of(part)->script, true);
    relay_end(&part_of(part)->out);
}

// The quality line counts the samples that have no name.
static void end_join(struct sink *whole)
{
    struct frames *frames = &whole_of(whole)->script->stream->frames;
    frames->detail = (struct frame_detail){0};
    frames_resolve(frames);
}

static void destroy(struct sink *sink)
{
    autofree struct script_part *part = part_of(sink);
    script_deinit(&part->script);
    buffer_free(&part->out.text);
}

// Whether there are stacks to print, and no line depends on those before it.
static bool suits_shards(const struct script *script)
{
    const struct script_style *style = script->style;
    if (style->relative_time || style->delta_time || script_shows_records(style) ||
        style->hide_stacks || script->stream->header->piped)
        return false;
    vec_each (event, &script->stream->header->events) {
        u32 fields = field_choice_for(&style->fields, *event, event_has_stacks(*event));
        if (!event_is_dummy(*event) && (!event_has_stacks(*event) || !(fields & FIELD_IP) ||
                                        fields & (FIELD_DATA_SRC | FIELD_CGROUP)))
            return false;
    }
    return true;
}

struct error *script_run_in_shards(struct script *script, const struct filter *filter, bool is_json,
                                   struct sink *usual)
{
    static const struct splitting splitting = {.split = split,
                                               .begin_piece = begin_piece,
                                               .end_piece = end_piece,
                                               .end_join = end_join,
                                               .destroy = destroy,
                                               .piece_samples = 128};
    if (!suits_shards(script))
        return stream_run(script->stream, filter, usual);
    struct script_whole whole = {
        {.records = pass_on, .takes = usual->takes, .splitting = &splitting},
        usual,
        script,
        is_json,
        RELAY_TO(script->out)};
    struct error *error = stream_run(script->stream, filter, &whole.sink);
    relay_deinit(&whole.relay);
    return error;
}
