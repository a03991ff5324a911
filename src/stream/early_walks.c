#include "stream/early_walks.h"

#include "stream/stream.h"
#include "unwind/skid.h"

#include <assert.h>

enum {
    // The shards start again beyond these, which bounds the memory of each at about 12 MB.
    FRAMES_MAX = 1 << 17,
    SPACES_MAX = 4096,
    // Only the stream makes plans for copies, so it gets one large stack in so many.
    LARGE_EVERY = 8,
};

void stack_copy_offer_parts(const struct stack_copy *copy, u64 sp, struct stack_parts *more)
{
    static_assert((int)LINKED_STACKS_MAX <= (int)STACK_PARTS_MAX,
                  "a walk takes all that is copied");
    static_assert(sizeof(struct stack_word) == sizeof *more->words, "BPF's words are pairs");
    more->red_zone =
        (struct stack_part){copy->start, copy->bytes, MIN(sp - copy->start, copy->own_size)};
    more->words = (const struct lone_word *)copy->words;
    more->word_count = copy->word_count;
    more->count = 0;
    struct bytes links = stack_copy_links(copy);
    struct linked_stack stack;
    for (const u8 *bytes;
         more->count < STACK_PARTS_MAX && (bytes = get_linked_stack(&links, &stack));)
        more->others[more->count++] =
            (struct stack_part){stack.start, bytes, stack.size, stack.from};
}

// ---- On a shard's thread

static struct pupil *pupil_of(struct early_walker *walker, size_t shard)
{
    return &container_of(walker, struct early_walks, walker)->pupils[shard];
}

static void read_mail(struct early_walker *walker, size_t shard)
{
    struct pupil *pupil = pupil_of(walker, shard);
    if (!pupil->has_mail)
        return;
    pthread_mutex_lock(&pupil->lock);
    struct known_code mail = pupil->inbox;
    pupil->inbox = (struct known_code){mail.generation};
    pupil->has_mail = false;
    pthread_mutex_unlock(&pupil->lock);
    known_add_all(&pupil->known, &mail);
    known_deinit(&mail);
}

static struct bytes walk(struct early_walker *walker, size_t shard, const struct sample *sample,
                         const struct stack_copy *copy)
{
    struct pupil *pupil = pupil_of(walker, shard);
    const struct known_space *space = known_find_space(&pupil->known, sample);
    if (!space || sample_may_skid(space->arch, sample) ||
        (copy && (!copy->size || copy->size != copy->own_size ||
                  (stack_copy_is_large(copy) && pupil->large_copies++ % LARGE_EVERY == 0))))
        return bytes_of(NULL, 0);
    struct sample whole = {.user = sample->user, .stack = sample->stack};
    struct stack_parts more;
    more.red_zone = (struct stack_part){0};
    more.count = more.word_count = 0;
    if (copy) {
        u64 sp = walk_first_sp(space->arch, &sample->user);
        whole.stack = stack_copy_from(copy, sp);
        stack_copy_offer_parts(copy, sp, &more);
    }
    struct known_walk found;
    if (!walk_known(&pupil->known, space, &whole, &more, &pupil->steps, &found))
        return bytes_of(NULL, 0);
    pupil->result.size = 0;
    put_bytes(&pupil->result, &found, sizeof found);
    put_bytes(&pupil->result, pupil->steps.items, pupil->steps.count * sizeof(struct step));
    return bytes_of(pupil->result.data, pupil->result.size);
}

// ---- On the stream's

// Frames and images get other ids when the stream forgets.
static void start_again_if_due(struct early_walks *walks)
{
    if (likely(walks->epoch == walks->stream->images.epoch && walks->taught_count < FRAMES_MAX &&
               walks->stamps.count < SPACES_MAX))
        return;
    walks->epoch = walks->stream->images.epoch;
    walks->lessons.generation++;
    known_clear(&walks->lessons);
    map_clear(&walks->stamps);
    walks->is_taught.count = walks->taught_count = 0;
}

void early_walks_learn(struct early_walks *walks, const struct thread *thread,
                       const struct sample *sample, const step_vec *steps, size_t first)
{
    // A runtime's reader takes part in its process's walks, and needs the stack for that.
    const struct process *process = thread->process;
    if (process->runtime || process->jit || !process->sought_runtime)
        return;
    start_again_if_due(walks);
    struct stream *stream = walks->stream;
    u32 stamp = process->space.stamp % NO_ID;
    if (map_get(&walks->stamps, (u32)sample->pid) != stamp) {
        map_set(&walks->stamps, (u32)sample->pid, stamp);
        known_add_space(&walks->lessons, sample->pid, &process->space,
                        stream_arch(stream, &sample->user), sample->user.abi);
    }
    vec_extend(&walks->is_taught, stream->frames.list.count, false);
    for (const struct step *step = steps->items + first; step < steps->items + steps->count;
         step++) {
        if (likely(walks->is_taught.items[step->frame]))
            continue;
        walks->is_taught.items[step->frame] = true;
        walks->taught_count++;
        known_add_frame(&walks->lessons, &stream->walker.rules, step->frame);
    }
}

void early_walks_teach(struct early_walks *walks, size_t shards)
{
    start_again_if_due(walks);
    struct known_code *lessons = &walks->lessons;
    if (!lessons->spaces.count && !lessons->frames.count &&
        lessons->generation == walks->sent_generation)
        return;
    for (struct pupil *pupil = walks->pupils; pupil < walks->pupils + shards; pupil++) {
        pthread_mutex_lock(&pupil->lock);
        known_add_all(&pupil->inbox, lessons);
        pupil->has_mail = true;
        pthread_mutex_unlock(&pupil->lock);
    }
    walks->sent_generation = lessons->generation;
    known_clear(lessons);
}

// Gives the steps the frames of the true mappings. False if a walk by those would have differed.
static bool relocate(struct stream *stream, struct thread *thread, const struct arch *arch,
                     struct step *steps, size_t count, u64 digest)
{
    u64 rules = 0;
    for (struct step *step = steps; step < steps + count; step++) {
        step->frame = stream_locate(stream, thread, PERF_RECORD_MISC_USER, step->address, false);
        rules = rules_digest(rules, rules_find(&stream->walker.rules, arch, step->frame));
    }
    return rules == digest;
}

enum walk_end early_walks_take(struct early_walks *walks, struct thread *thread,
                               const struct sample *sample, const struct stack_copy *copy,
                               step_vec *steps)
{
    assert(copy->is_walked);
    struct stream *stream = walks->stream;
    struct known_walk found;
    memcpy(&found, copy->bytes, sizeof found);
    size_t first = steps->count, count = (copy->size - sizeof found) / sizeof(struct step);
    vec_reserve(steps, first + count);
    memcpy(steps->items + first, copy->bytes + sizeof found, count * sizeof(struct step));
    steps->count += count;
    stream->walker.latest = (struct walk_notes){0};
    stream->walker.last_sp = found.last_sp;
    walks->taken++;

    start_again_if_due(walks);
    if (likely(found.generation == walks->lessons.generation &&
               found.stamp == thread->process->space.stamp))
        return WALK_WHOLE;
    bool holds = relocate(stream, thread, stream_arch(stream, &sample->user), steps->items + first,
                          count, found.rules);
    steps->count = holds ? steps->count : first + 1;
    early_walks_learn(walks, thread, sample, steps, first);
    return holds ? WALK_WHOLE : WALK_BAD_FRAME;
}

struct early_walks *early_walks_create(struct stream *stream)
{
    struct early_walks *walks = xcalloc(1, sizeof *walks);
    walks->walker = (struct early_walker){read_mail, walk};
    walks->stream = stream;
    for (size_t i = 0; i < SHARDS_MAX; i++)
        pthread_mutex_init(&walks->pupils[i].lock, NULL);
    return walks;
}

void early_walks_destroy(struct early_walks *walks)
{
    if (!walks)
        return;
    for (struct pupil *pupil = walks->pupils; pupil < walks->pupils + SHARDS_MAX; pupil++) {
        known_deinit(&pupil->inbox);
        known_deinit(&pupil->known);
        vec_free(&pupil->steps);
        buffer_free(&pupil->result);
    }
    known_deinit(&walks->lessons);
    vec_free(&walks->is_taught);
    map_deinit(&walks->stamps);
    free(walks);
}
