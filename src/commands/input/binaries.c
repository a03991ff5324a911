#include "commands/input/binaries.h"

#include "stream/sink.h"

static struct error *list_found(build_id_vec *binaries, struct recording *recording, bool only_hit)
{
    struct stream *stream = &recording->stream;
    TRY(only_hit ? stream_run(stream, NULL, &(struct sink){0}) : recording_walk_all(recording));
    autovec VEC(bool) listed = {0};
    vec_extend(&listed, stream->images.list.count, false);
    vec_each (hits, &stream->shown.hits)
        listed.items[stream->frames.list.items[hits->frame].image->id] |= hits->samples > 0;
    vec_each (frame, &stream->frames.list)
        listed.items[frame->image->id] |= !only_hit && frame->image->build_id.size;
    for (size_t id = 0; id < listed.count; id++) {
        const struct image *image = stream->images.list.items[id];
        if (listed.items[id] && image->key.kind != IMAGE_UNKNOWN && image->key.kind != IMAGE_OTHER)
            vec_push(binaries, (struct build_id_entry){image->key.path, image->build_id});
    }
    return NULL;
}

// A pipe and an unfinished file have no list. Nor have perf 7's, whose mappings hold the build ids.
struct error *list_binaries(build_id_vec *binaries, struct recording *recording, bool only_hit)
{
    struct bytes section = header_feature(recording->stream.header, FEATURE_BUILD_ID);
    if (only_hit || section.overrun)
        return list_found(binaries, recording, only_hit);
    for (struct build_id_entry entry; get_build_id_entry(&section, &entry);)
        vec_push(binaries, entry);
    return NULL;
}
