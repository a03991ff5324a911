#include "symbols/frames.h"

#include "base/parallel.h"
#include "symbols/demangle.h"
#include "symbols/jit/stored.h"

#include <assert.h>
#include <stdatomic.h>

enum {
    WORTH_THREADS = 64
};

static void hold(struct frames *frames, struct image *image)
{
    vec_extend(&frames->by_image, image->id + 1, 0);
    struct image_index *index = &frames->by_image.items[image->id];
    if (!index->held)
        image->holders++;
    index->held = image;
}

// Compiled code may belong to any process that this one was forked from.
void frames_hold(struct frames *frames, struct image *image)
{
    hold(frames, image);
    for (const struct jit *jit = image->jit; jit; jit = jit->parent)
        hold(frames, jit->image);
}

frame_id frames_add(struct frames *frames, struct image *image, file_offset offset, bool is_return)
{
    u32 id = frames->list.count;
    frames_hold(frames, image);
    frames->by_image.items[image->id].image = image;
    map_set(&frames->by_image.items[image->id].frames[is_return], offset, id);
    vec_push(&frames->list,
             (struct frame){.offset = offset, .image = image, .is_return = is_return});
    return id;
}

u32 frames_copy(struct frames *frames, const struct frame *frame)
{
    struct image *image = frame->image;
    vec_extend(&frames->by_image, image->id + 1, 0);
    u32 id = map_get(&frames->by_image.items[image->id].frames[frame->is_return], frame->offset);
    if (id == NO_ID || frames->list.items[id].code != frame->code) {
        id = frames_add(frames, image, frame->offset, frame->is_return);
        frames->list.items[id].code = frame->code;
    }
    return id;
}

frame_id frames_intern_jit(struct frames *frames, struct image *image, u64 address, bool is_return)
{
    const struct jit_code *code = jit_timed_code(image->jit, address - is_return);
    size_t count = frames->list.count;
    u32 id = frames_copy(frames, &(struct frame){address, image, code, .is_return = is_return});
    if (id == count)
        jit_hit(image->jit, address - is_return);
    return id;
}

const struct jit_code *frame_jit_code(const struct frame *frame)
{
    const struct jit_code *code =
        frame->code ?: jit_untimed_code(frame->image->jit, frame_code_offset(frame));
    return code && code->name ? code : NULL;
}

// What the images say about one frame, before it is numbered.
struct answer {
    frame_id frame;
    u32 first_source, source_count;
    struct symbol function; // without a name if there is none
};

// The answers of one image, which one thread works out.
struct job {
    struct answer *answers;
    size_t count;
    source_vec sources;
};

struct batch {
    struct frames *frames;
    VEC(struct answer) answers;
    VEC(struct job) jobs;
    atomic_size_t done;
};

static void work_out(const struct frame_detail *detail, const struct frame *frame,
                     struct answer *answer, source_vec *sources)
{
    // A signal handler returns to the very start of a function, where no call came before.
    u64 offset = frame_code_offset(frame);
    if (!image_find_function(frame->image, offset, &answer->function) &&
        !(frame->is_return && image_find_function(frame->image, ++offset, &answer->function)))
        answer->function.name = NULL;
    answer->first_source = sources->count;
    if (detail->inlines || detail->lines)
        image_find_sources(frame->image, offset, detail->lines, sources);
    else
        vec_push(sources, (struct source){0});
    answer->source_count = MIN(sources->count - answer->first_source, UINT16_MAX);
}

static void run_job(void *context, size_t index)
{
    struct batch *batch = context;
    struct frames *frames = batch->frames;
    struct job *job = &batch->jobs.items[index];
    enum {
        REPORT_EVERY = 256
    };
    for (size_t i = 0; i < job->count; i++) {
        struct answer *answer = &job->answers[i];
        work_out(&frames->detail, &frames->list.items[answer->frame], answer, &job->sources);
        if ((i + 1) % REPORT_EVERY == 0)
            note_progress(frames->notes, "Naming addresses",
                          atomic_fetch_add(&batch->done, REPORT_EVERY) + REPORT_EVERY,
                          batch->answers.count);
    }
}

static u32 number_function(struct frames *frames, struct map *index, u64 key,
                           const struct function *function)
{
    u32 id = map_intern(index, key, frames->functions.count);
    if (id == frames->functions.count)
        vec_push(&frames->functions, *function);
    return id;
}

static void store_answer(struct frames *frames, const struct answer *answer,
                         const struct source *sources)
{
    struct frame *frame = &frames->list.items[answer->frame];
    struct image_index *index = &frames->by_image.items[frame->image->id];
    const struct source *real = &sources[answer->source_count - 1];
    frame->first_site = frames->sites.count;
    for (const struct source *call = sources; frames->detail.inlines && call < real; call++) {
        struct function inlined = {frame->image, {.name = call->function}, .inlined = true};
        inlined.symbol.may_be_ada = answer->function.may_be_ada;
        u32 name = intern(&frames->names, call->function);
        vec_push(&frames->sites,
                 (struct site){number_function(frames, &index->inlined, name, &inlined), call->line,
                               call->file});
    }
    function_id function = NO_ID;
    if (answer->function.name)
        function = number_function(frames, &index->functions, answer->function.start,
                                   &(struct function){frame->image, answer->function});
    // Without inlined calls, the real function stands for them too and takes the innermost line.
    const struct source *line = frames->detail.inlines ? real : sources;
    vec_push(&frames->sites, (struct site){function, line->line, line->file});
    frame->site_count = frames->sites.count - frame->first_site;
}

// Several functions may have had one address, so they are told apart by their codes.
static struct site jit_site(struct frames *frames, const struct frame *frame)
{
    const struct jit_code *code = frame_jit_code(frame);
    frames_hold(frames, frame->image); // whose parent may be known only now
    const struct jit_line *line =
        code && frames->detail.lines ? jit_code_line(code, frame_code_offset(frame)) : NULL;
    struct site site = {NO_ID, line ? line->line : 0, line ? line->file : NULL};
    if (code)
        site.function = number_function(
            frames, &frames->by_image.items[frame->image->id].functions, (uintptr_t)code,
            &(struct function){frame->image, {code->start, code->size, code->name}, .code = code});
    return site;
}

static void resolve_jit(struct frames *frames, struct frame *frame)
{
    frame->first_site = frames->sites.count;
    frame->site_count = 1;
    vec_push(&frames->sites, jit_site(frames, frame));
}

void frames_rename_jit(struct frames *frames)
{
    for (size_t id = 0; id < frames->resolved; id++) {
        const struct frame *frame = &frames->list.items[id];
        if (frame->image->jit && !frame->code)
            frames->sites.items[frame->first_site] = jit_site(frames, frame);
    }
}

static int largest_first(const void *left, const void *right)
{
    return COMPARE(((const struct job *)right)->count, ((const struct job *)left)->count);
}

// Sorts the new frames by image, by counting. Those in no image need no thread.
static void plan_jobs(struct batch *batch)
{
    struct frames *frames = batch->frames;
    scoped(map_deinit) struct map job_by_image = {0};
    size_t total = 0;
    for (size_t id = frames->resolved; id < frames->list.count; id++) {
        const struct image *image = frames->list.items[id].image;
        if (image->key.kind == IMAGE_UNKNOWN ||
            (frames->defers_kernel && image_is_in_kernel(image))) {
            store_answer(frames, &(struct answer){id, .source_count = 1}, &(struct source){0});
            continue;
        }
        if (image->jit) {
            resolve_jit(frames, &frames->list.items[id]);
            continue;
        }
        u32 job = map_intern(&job_by_image, image->id, batch->jobs.count);
        vec_extend(&batch->jobs, job + 1, 0);
        batch->jobs.items[job].count++;
        total++;
    }
    vec_reserve(&batch->answers, total);
    vec_each (job, &batch->jobs) {
        job->answers = batch->answers.items + batch->answers.count;
        batch->answers.count += job->count;
        job->count = 0;
    }
    for (; frames->resolved < frames->list.count; frames->resolved++) {
        u32 job = map_get(&job_by_image, frames->list.items[frames->resolved].image->id);
        if (job != NO_ID)
            batch->jobs.items[job].answers[batch->jobs.items[job].count++] =
                (struct answer){frames->resolved};
    }
    vec_sort(&batch->jobs, largest_first);
}

void frames_resolve(struct frames *frames)
{
    assert(frames->resolved <= frames->list.count);
    if (frames->resolved == frames->list.count)
        return;
    struct batch batch = {.frames = frames};
    plan_jobs(&batch);
    if (batch.answers.count >= WORTH_THREADS)
        parallel_for(batch.jobs.count, run_job, &batch);
    else
        for (size_t i = 0; i < batch.jobs.count; i++)
            run_job(&batch, i);
    if (batch.done)
        note_progress_end(frames->notes);

    vec_each (job, &batch.jobs) {
        for (const struct answer *answer = job->answers; answer < job->answers + job->count;
             answer++)
            store_answer(frames, answer, job->sources.items + answer->first_source);
        vec_free(&job->sources);
    }
    vec_free(&batch.jobs);
    vec_free(&batch.answers);
}

void frames_resolve_kernel(struct frames *frames)
{
    frames->defers_kernel = false;
    frames->resolved = frames->sites.count = 0;
    frames_resolve(frames);
}

const char *frames_function_name(struct frames *frames, function_id id)
{
    struct function *function = &frames->functions.items[id];
    if (!function->shown) {
        autofree char *plain = frames->detail.mangled ? NULL : demangle_symbol(&function->symbol);
        function->shown = plain ? intern_text(&frames->names, plain) : function->symbol.name;
    }
    return function->shown;
}

void frames_close(struct frames *frames)
{
    vec_each (index, &frames->by_image) {
        map_deinit(&index->frames[false]);
        map_deinit(&index->frames[true]);
        map_deinit(&index->functions);
        map_deinit(&index->inlined);
    }
}

void frames_deinit(struct frames *frames)
{
    frames_close(frames);
    vec_each (index, &frames->by_image)
        if (index->held) {
            assert(index->held->holders);
            index->held->holders--;
        }
    vec_free(&frames->by_image);
    vec_free(&frames->list);
    vec_free(&frames->sites);
    vec_free(&frames->by_place);
    vec_free(&frames->functions);
    interner_deinit(&frames->names);
}
