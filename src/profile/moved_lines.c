#include "profile/moved_lines.h"

enum {
    TEXT_DISTANCE_MAX = 1000 // lines from where one is expected, within which its text is sought
};

// A line of an old build whose place in the newest is known.
struct line_anchor {
    u64 old; // see line_key()
    u32 routine;
    const char *file;
    u32 number;
};

// Orders lines by build, file and number.
static u64 line_key(struct moved_lines *moved, const struct image *image, const char *path,
                    u32 number)
{
    struct {
        const struct image *image;
        u64 path;
    } file = {image, intern(&moved->files, path)};
    return pair_key(intern_bytes(&moved->files, &file, sizeof file), number);
}

// The latest recorded image of the same program.
static struct image **newest_slot(struct moved_lines *moved, const struct image *image)
{
    u32 id = intern(&moved->programs, builds_program(&moved->timeline->builds, image->name));
    vec_extend(&moved->newest, id + 1, 0);
    return &moved->newest.items[id];
}

static bool is_outdated(const struct image *image, const struct image *newest)
{
    return image->key.kind == IMAGE_FILE && image->all != newest->all &&
           !(image->build_id.size && build_id_equal(&image->build_id, &newest->build_id));
}

static u32 routine_at(const struct moved_lines *moved, const struct frame *frame, u32 site)
{
    return moved->timeline->routines.by_site.items[frame->first_site + site];
}

static u32 real_routine(const struct moved_lines *moved, const struct frame *frame)
{
    return routine_at(moved, frame, frame->site_count - 1);
}

static void add_anchor(struct moved_lines *moved, const struct frame *frame, u32 site,
                       struct source old, struct source new)
{
    if (old.file && old.line && new.file &&new.line)
        vec_push(&moved->anchors,
                 (struct line_anchor){line_key(moved, frame->image, old.file, old.line),
                                      routine_at(moved, frame, site), new.file, new.line});
}

// Ties an old frame to the newest build, where `twin` is some frame of the same function.
static void anchor_frame(struct moved_lines *moved, const struct frame *frame,
                         const struct frame *twin)
{
    struct symbol old, new;
    if (!image_find_function(frame->image, frame_code_offset(frame), &old) ||
        !image_find_function(twin->image, frame_code_offset(twin), &new))
        return;
    autovec source_vec before = {0}, after = {0};
    if (old.size != new.size) {
        image_find_sources(frame->image, old.start, true, &before);
        image_find_sources(twin->image, new.start, true, &after);
        add_anchor(moved, frame, frame->site_count - 1, *vec_last(&before), *vec_last(&after));
        return;
    }
    const struct site *sites = frame_sites(moved->timeline->profile.frames, frame);
    image_find_sources(twin->image, new.start + (frame_code_offset(frame) - old.start), true,
                       &after);
    for (u32 i = 0; after.count == frame->site_count && i < after.count; i++)
        add_anchor(moved, frame, i, (struct source){NULL, sites[i].file, sites[i].line},
                   after.items[i]);
}

// Copies of a generic function share a routine, and are told apart by their size.
static u64 copy_key(const struct moved_lines *moved, const struct frame *frame)
{
    struct symbol symbol;
    bool is_known = image_find_function(frame->image, frame_code_offset(frame), &symbol);
    return pair_key(real_routine(moved, frame), is_known ? symbol.size : 0);
}

static bool has_line(const struct moved_lines *moved, const struct frame *frame)
{
    return frame->image->key.kind == IMAGE_FILE && real_routine(moved, frame) != NO_ID &&
           frame_sites(moved->timeline->profile.frames, frame)->file;
}

static void anchor_frames(struct moved_lines *moved, const struct frames *frames)
{
    scoped(map_deinit) struct map by_routine = {0}, by_copy = {0};
    vec_each (frame, &frames->list)
        if (has_line(moved, frame) && frame->image == *newest_slot(moved, frame->image)) {
            map_set(&by_routine, real_routine(moved, frame), frame - frames->list.items);
            map_set(&by_copy, copy_key(moved, frame), frame - frames->list.items);
        }
    vec_each (frame, &frames->list) {
        u32 any = has_line(moved, frame) ? map_get(&by_routine, real_routine(moved, frame)) : NO_ID;
        if (any == NO_ID || !is_outdated(frame->image, frames->list.items[any].image))
            continue;
        u32 same_size = map_get(&by_copy, copy_key(moved, frame));
        anchor_frame(moved, frame, &frames->list.items[same_size == NO_ID ? any : same_size]);
    }
}

static int compare_anchors(const void *left, const void *right)
{
    const struct line_anchor *a = left, *b = right;
    return COMPARE(a->old, b->old) ?: COMPARE(a->number, b->number);
}

void moved_lines_init(struct moved_lines *moved, const struct timeline *timeline,
                      struct source_files *sources)
{
    *moved = (struct moved_lines){timeline, sources};
    if (timeline->origins.count < 2)
        return;
    const struct frames *frames = timeline->profile.frames;
    vec_each (frame, &frames->list) {
        struct image **newest = newest_slot(moved, frame->image);
        if (!*newest || (*newest)->all->recorded_at <= frame->image->all->recorded_at)
            *newest = frame->image;
    }
    anchor_frames(moved, frames);
    vec_sort(&moved->anchors, compare_anchors);
}

void moved_lines_deinit(struct moved_lines *moved)
{
    interner_deinit(&moved->programs);
    interner_deinit(&moved->files);
    vec_free(&moved->newest);
    vec_free(&moved->anchors);
}

// The anchor above a line or the one below, whichever is in its routine; NULL if its file has none.
static const struct line_anchor *nearest_anchor(const struct moved_lines *moved, u64 key,
                                                u32 routine)
{
    size_t next = vec_upper_bound(&moved->anchors, old, key);
    const struct line_anchor *anchors = moved->anchors.items;
    const struct line_anchor *above =
        next && anchors[next - 1].old >> 32 == key >> 32 ? &anchors[next - 1] : NULL;
    const struct line_anchor *below =
        next < moved->anchors.count && anchors[next].old >> 32 == key >> 32 ? &anchors[next] : NULL;
    bool is_above_ours = above && (above->old == key || above->routine == routine);
    return !above || (!is_above_ours && below && below->routine == routine) ? below : above;
}

static const char *unindented_line(const struct source_file *file, i64 number)
{
    const char *text = number > 0 && number <= UINT32_MAX ? source_file_line(file, number) : NULL;
    return text ? text + strspn(text, " \t") : NULL;
}

// The line nearest to `guess` that has the text of `old`; or `old` itself, if it is gone.
static struct build_line find_by_text(struct moved_lines *moved, struct build_line old,
                                      struct build_line guess)
{
    if (!moved->sources || streq(old.file, guess.file))
        return guess;
    const struct source_file *before = source_files_get(moved->sources, old.image, old.file);
    const struct source_file *after = source_files_get(moved->sources, guess.image, guess.file);
    const char *wanted = unindented_line(before, old.number);
    if (!wanted || before->newer || !after->path || streq(before->path, after->path))
        return guess;
    for (i64 distance = 0; distance <= TEXT_DISTANCE_MAX; distance++)
        for (int direction = 1; direction >= -1; direction -= 2) {
            i64 number = guess.number + direction * distance;
            if (streq(unindented_line(after, number) ?: "\n", wanted))
                return (struct build_line){guess.image, guess.file, number, true};
        }
    return old;
}

struct build_line moved_lines_find(struct moved_lines *moved, const struct frame *frame)
{
    const struct site *site = frame_sites(moved->timeline->profile.frames, frame);
    struct build_line line = {frame->image, site->file, site->line, true};
    struct image *newest = moved->newest.count ? *newest_slot(moved, frame->image) : frame->image;
    if (!site->file || !is_outdated(frame->image, newest))
        return line;
    line.is_newest = false;
    u64 key = line_key(moved, frame->image, site->file, site->line);
    const struct line_anchor *anchor = nearest_anchor(moved, key, routine_at(moved, frame, 0));
    if (!anchor || !site->line)
        return line;
    i64 number = (i64)anchor->number + site->line - (u32)anchor->old;
    struct build_line guess = {newest, anchor->file, MAX(number, 1), true};
    return anchor->old == key ? guess : find_by_text(moved, line, guess);
}
