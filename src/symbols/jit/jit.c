#include "symbols/jit/jit.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/tasks.h"

#define MAP_PREFIX "/tmp/perf-"

enum {
    GENERATIONS_MAX = 16
};

static char *map_path(i32 pid)
{
    return xasprintf(MAP_PREFIX "%d.map", pid);
}

i32 jit_pid(const char *path)
{
    return starts_with(path, MAP_PREFIX) ? (i32)strtol(path + strlen(MAP_PREFIX), NULL, 10) : 0;
}

bool jit_is_anonymous(const char *path)
{
    static const char *const prefixes[] = {
        "//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
        "[heap]", "[stack",    "[anon",          "/memfd:doublemapper"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (starts_with(path, prefixes[i]))
            return true;
    return !*path;
}

bool may_hold_moved_text(const char *path)
{
    return jit_is_anonymous(path) || strstr(path, "/libhugetlbfs.tmp.") ||
           starts_with(path, "/dev/hugepages/");
}

// ---- Processes

// This machine's files say nothing about a recording from another.
static void set_path(const struct jit *jit, struct jit_file *file, const char *path)
{
    const struct images *images = jit->all->images;
    const char *root = images->options.symfs;
    free(file->path);
    file->path = root || !images->foreign ? xasprintf("%s%s", root ?: "", path) : NULL;
    file->author = root ? NULL : &jit->author;
}

void jits_init(struct jits *jits, struct images *images)
{
    *jits = (struct jits){.images = images,
                          .homes.lock = PTHREAD_MUTEX_INITIALIZER,
                          .homes.growth.lock = PTHREAD_MUTEX_INITIALIZER};
    images->jits = jits;
}

struct jit *jits_get(struct jits *jits, i32 pid)
{
    u32 index = map_intern(&jits->by_pid, (u32)pid, jits->list.count);
    if (index < jits->list.count) {
        image_use(jits->list.items[index]->image);
        return jits->list.items[index];
    }
    autofree char *path = map_path(pid);
    struct jit *jit = *vec_push(&jits->list, xcalloc(1, sizeof *jit));
    jit->all = jits;
    jit->pid = pid;
    jit->author.user = NO_USER;
    jit->image = images_get(jits->images, &(struct image_key){IMAGE_JIT, path});
    jit->image->jit = jit;
    jit_file_init(&jit->map.file);
    jit_file_init(&jit->dump.file);
    set_path(jit, &jit->map.file, path);
    return jit;
}

// A line of descent is cut where it gets long, or would meet itself through a reused number.
void jit_set_parent(struct jit *child, struct jit *parent)
{
    size_t generations = 1;
    for (const struct jit *each = parent; each; each = each->parent)
        generations += each == child ? GENERATIONS_MAX : 1;
    child->parent = generations <= GENERATIONS_MAX ? parent : NULL;
}

struct jit *jit_fork(struct jit *parent, i32 pid)
{
    struct jit *child = jits_get(parent->all, pid);
    jit_set_parent(child, parent);
    child->forked_at = parent->all->now;
    child->runtime = parent->runtime;
    child->has_code = parent->has_code;
    if (child->author.user == NO_USER)
        child->author = parent->author;
    child->executed = child->exited = false;
    return child;
}

// The parent stays for now, since frames from before the exec may not have been named yet.
void jit_exec(struct jit *jit)
{
    jit->executed = true;
    jit->runtime = jit->hit ? jit->runtime : NULL;
}

// `dump` is the path of its jitdump, or NULL for its map. False if the process is gone.
static bool enter(struct jit *jit, const char *dump)
{
    const struct images *images = jit->all->images;
    struct jit_home home;
    if (!jit_homes_take(&jit->all->homes, jit->pid, dump, &home))
        return false;
    if (!images->live && images->recorded_at && home.author.born > images->recorded_at) {
        close_fd(&home.directory); // another process has its number by now
        return false;
    }
    jit->author = home.author;
    if (images->live && !dump)
        growth_watch(&jit->all->homes.growth, jit->pid, home.directory, home.author.inner_pid);
    i32 parent = jit->parent || dump ? 0 : jit_forked_from(jit->pid);
    if (parent)
        jit_set_parent(jit, jits_get(jit->all, parent));
    autofree char *map = map_path(home.author.inner_pid);
    jit_file_enter(dump ? &jit->dump.file : &jit->map.file, home.directory, dump ?: map);
    return jit->entered = true;
}

void jits_pin_mapping(struct jits *jits, i32 pid, const char *path)
{
    if (jit_is_dump(path))
        jit_homes_hold(&jits->homes, pid, path);
    if (jit_is_dump(path) || jit_is_anonymous(path))
        jit_homes_hold(&jits->homes, pid, NULL);
}

void jit_mapped_code(struct jit *jit, u64 started)
{
    bool stale = !jit->entered || jit->executed || jit->exited;
    jit->parent = jit->executed ? NULL : jit->parent;
    jit->executed = jit->exited = false;
    jit->has_code = true;
    jit->map.predates_samples = !started;
    if (jit->all->images->live && stale && !enter(jit, NULL) && started && jit->all->monotonic)
        jit->author.born = (i64)((clock_read(CLOCK_REALTIME) - (clock_now() - started)) / SECOND);
}

void jit_mapped_dump(struct jit *jit, const char *path, u64 started)
{
    jit_mapped_code(jit, started);
    set_path(jit, &jit->dump.file, path);
    jit->dump.same_clock = jit->all->monotonic;
    jit->sought_dump = false;
    if (jit->all->images->live)
        enter(jit, path);
}

static void jit_destroy(struct jit *jit)
{
    jit_table_deinit(&jit->stored_dump);
    jit_table_deinit(&jit->stored_map);
    jit_dump_deinit(&jit->dump);
    jit_table_deinit(&jit->stored_dated);
    jit_map_deinit(&jit->map);
    map_deinit(&jit->stored_orders);
    vec_free(&jit->addresses);
    vec_free(&jit->new_addresses);
    free(jit);
}

// Whether a process stays is settled first, since another thread may let go of its image meanwhile.
void jits_sweep(struct jits *jits)
{
    u64 ended = jits->images->epoch - 1;
    vec_each (each, &jits->list) {
        const struct jit *jit = *each;
        bool stays =
            !image_is_doomed(jit->image) || jit->addresses.count || jit->new_addresses.count;
        for (; stays && jit; jit = jit->parent)
            jit->image->used_in = MAX(jit->image->used_in, ended);
    }
    size_t kept = 0;
    map_clear(&jits->by_pid);
    vec_each (each, &jits->list) {
        struct jit *jit = *each;
        if (image_is_idle(jit->image)) {
            growth_forget(&jits->homes.growth, jit->pid);
            jit->image->jit = NULL;
            jit_destroy(jit);
        } else {
            map_set(&jits->by_pid, (u32)jit->pid, kept);
            jits->list.items[kept++] = jit;
        }
    }
    jits->list.count = kept;
}

void jits_deinit(struct jits *jits)
{
    vec_each (jit, &jits->list)
        jit_destroy(*jit);
    jit_homes_deinit(&jits->homes);
    vec_free(&jits->list);
    vec_free(&jits->picks);
    map_deinit(&jits->by_pid);
}

// ---- Files

static void read_map(struct jit *jit, bool finished)
{
    struct jits *jits = jit->all;
    jit->map_read_at = clock_now();
    growth_take(&jits->homes.growth, jit->pid, &jit->map.marks);
    if (!jits->monotonic)
        jit->map.marks.count = 0;
    jit->map.inherited = jit->parent ? &jit->parent->map : NULL;
    jit_map_read(&jit->map, finished, jits->images->notes);
}

static void read_files(struct jit *jit, bool finished)
{
    struct notes *notes = jit->all->images->notes;
    if (jit->sought_map)
        read_map(jit, finished);
    if (jit->sought_dump)
        jit_dump_read(&jit->dump, finished, notes);
}

static void release_files(struct jit *jit)
{
    jit_file_release(&jit->map.file);
    jit_file_release(&jit->dump.file);
    growth_forget(&jit->all->homes.growth, jit->pid);
    jit->entered = false;
}

static void seek(struct jit *jit, bool *sought, const struct jit_file *file)
{
    const struct images *images = jit->all->images;
    if (likely(*sought || !file->path))
        return;
    *sought = true;
    // The process of a finished recording may still be running, in its container.
    if (!jit->entered && !jit->exited && !images->options.symfs)
        enter(jit, file == &jit->dump.file ? file->path : NULL);
    if (images->live && jit->parent &&
        file == &jit->map.file) // to tell which lines replace its own
        seek(jit->parent, &jit->parent->sought_map, &jit->parent->map.file);
    // A running one may be in the middle of a line.
    bool finished = !images->live && !jit->entered;
    if (file == &jit->map.file)
        read_map(jit, finished);
    else
        jit_dump_read(&jit->dump, finished, images->notes);
    if (!images->live)
        release_files(jit);
}

void jits_catch_up(struct jits *jits, bool finished)
{
    for (size_t i = 0; jits->images->live && i < jits->list.count; i++) {
        struct jit *jit = jits->list.items[i];
        if (jit->exited && !jit->entered && !jit_file_is_open(&jit->map.file) &&
            !jit_file_is_open(&jit->dump.file))
            continue;
        // Its other threads may outlive its first.
        bool over = (jit->exited || finished) && !process_is_alive(jit->pid);
        // A server may give up its privileges long before it writes its map.
        if (jit->entered && !jit->exited && jit->sought_map && !jit_has_names(jit))
            (void)!jit_author_of(jit->pid, &jit->author);
        read_files(jit, over);
        if (over)
            release_files(jit);
    }
}

// Both were filled from the same bytes, unless a running process has changed its file meanwhile.
static void match_codes(const struct jit_table *own, const struct jit_table *other,
                        struct map *numbers, jit_code_vec *codes)
{
    for (size_t i = 0; i < MIN(own->codes.count, other->codes.count); i++) {
        if (own->codes.items[i]->start != other->codes.items[i]->start)
            return;
        map_set(numbers, (uintptr_t)other->codes.items[i], codes->count);
        vec_push(codes, own->codes.items[i]);
    }
}

void jits_join(struct jits *jits, const struct jits *other, struct map *numbers,
               jit_code_vec *codes)
{
    vec_each (each, &other->list) {
        const struct jit *more = *each;
        struct jit *jit = jits_get(jits, more->pid);
        jit->samples += more->samples;
        jit->hit |= more->hit;
        jit->is_read |= more->is_read;
        jit->runtime = jit->runtime ?: more->runtime;
        if (more->sought_dump)
            seek(jit, &jit->sought_dump, &jit->dump.file);
        match_codes(&jit->stored_dump, &more->stored_dump, numbers, codes);
        match_codes(&jit->stored_dated, &more->stored_dated, numbers, codes);
        match_codes(&jit->dump.table, &more->dump.table, numbers, codes);
    }
}

// ---- Finding

static struct jit_code *find_in(const struct jit *jit, struct jit_table *table, u64 address)
{
    return table->codes.count ? jit_table_find(table, address, jit->all->now) : NULL;
}

// Code that ran after our last look may be newer than it, and its unwind data cannot wait.
static void refresh_dump(struct jit *jit)
{
    const struct jits *jits = jit->all;
    if (jits->images->live && jits->monotonic && jits->now > jit->dump_read_at &&
        jit_file_is_open(&jit->dump.file)) {
        jit->dump_read_at = clock_now();
        jit_dump_read(&jit->dump, false, jits->images->notes);
    }
}

// What a process wrote after a fork says nothing about its child.
static struct jit_code *dated_code(struct jit *jit, u64 address)
{
    const struct jits *jits = jit->all;
    for (u64 until = UINT64_MAX; jit; until = MIN(until, jit->forked_at), jit = jit->parent) {
        if (jits->images->live) {
            seek(jit, &jit->sought_map, &jit->map.file);
            if (jits->monotonic && jits->now > jit->map_read_at && jit_file_is_open(&jit->map.file))
                read_map(jit, false);
        }
        struct jit_code *code =
            find_in(jit, &jit->stored_dated, address) ?: find_in(jit, &jit->map.dated, address);
        if (code && code->time <= until)
            return code;
    }
    return NULL;
}

static struct jit_code *dumped_code(struct jit *jit, u64 address)
{
    struct jit_code *code = NULL;
    for (; jit && !code; jit = jit->parent) {
        if ((code = find_in(jit, &jit->stored_dump, address)))
            break;
        seek(jit, &jit->sought_dump, &jit->dump.file);
        refresh_dump(jit);
        code = find_in(jit, &jit->dump.table, address);
    }
    return code;
}

struct jit_code *jit_timed_code(struct jit *jit, u64 address)
{
    return dumped_code(jit, address) ?: dated_code(jit, address);
}

struct jit_code *jit_untimed_code(struct jit *jit, u64 address)
{
    struct jit_code *code = NULL;
    for (; jit && !code; jit = jit->parent) {
        if ((code = find_in(jit, &jit->stored_map, address)))
            break;
        seek(jit, &jit->sought_map, &jit->map.file);
        code = find_in(jit, &jit->map.table, address);
    }
    return code;
}

struct jit *jit_owner(struct jit *jit, const struct jit_code *code, u64 address)
{
    bool is_timed = code->from_dump || code->time;
    while (jit->parent &&
           code == (is_timed ? jit_timed_code : jit_untimed_code)(jit->parent, address))
        jit = jit->parent;
    return jit;
}

bool jit_has_names(const struct jit *jit)
{
    for (; jit; jit = jit->parent)
        if (jit->stored_dump.codes.count || jit->stored_map.codes.count ||
            jit->dump.table.codes.count || jit->map.table.codes.count)
            return true;
    return false;
}
