#include "symbols/jit/growth.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

// Most programs that compile code write no map.
#define ABSENT_LOOK_EVERY (30 * MILLISECOND)

enum {
    MARKS_MAX = 4096 // of a map that nobody reads; beyond this, the last one grows
};

struct watched_map {
    i32 pid;
    int directory;
    char name[32];
    u64 size, looked_at;
    growth_mark_vec marks;
};

static struct watched_map *find(const struct map_growth *growth, i32 pid)
{
    vec_each (map, &growth->maps)
        if (map->pid == pid)
            return map;
    return NULL;
}

static void look_at(struct watched_map *map, u64 now)
{
    struct stat status;
    u64 size =
        fstatat(map->directory, map->name, &status, AT_SYMLINK_NOFOLLOW) ? 0 : status.st_size;
    if (size < map->size)
        map->marks.count = 0;
    if (size != map->size && map->marks.count == MARKS_MAX)
        vec_last(&map->marks)->size = size;
    else if (size != map->size)
        vec_push(&map->marks, (struct growth_mark){size, map->looked_at});
    map->size = size;
    map->looked_at = now;
}

void growth_watch(struct map_growth *growth, i32 pid, int directory, i32 inner_pid)
{
    pthread_mutex_lock(&growth->lock);
    if (directory >= 0 && growth->maps.count < WATCHED_MAPS_MAX && !find(growth, pid)) {
        struct watched_map *map = vec_push(
            &growth->maps, (struct watched_map){pid, fcntl(directory, F_DUPFD_CLOEXEC, 0)});
        snprintf(map->name, sizeof map->name, "perf-%d.map", inner_pid);
        look_at(map, clock_now());
    }
    pthread_mutex_unlock(&growth->lock);
}

void growth_look(struct map_growth *growth)
{
    pthread_mutex_lock(&growth->lock);
    u64 now = growth->maps.count ? clock_now() : 0;
    vec_each (map, &growth->maps)
        if (now - map->looked_at >= (map->size ? MILLISECOND : ABSENT_LOOK_EVERY))
            look_at(map, now);
    pthread_mutex_unlock(&growth->lock);
}

void growth_take(struct map_growth *growth, i32 pid, growth_mark_vec *marks)
{
    marks->count = 0;
    pthread_mutex_lock(&growth->lock);
    struct watched_map *map = find(growth, pid);
    if (map) {
        vec_each (mark, &map->marks)
            vec_push(marks, *mark);
        vec_push(marks, (struct growth_mark){UINT64_MAX, map->looked_at});
        map->marks.count = 0;
    }
    pthread_mutex_unlock(&growth->lock);
}

static void release(struct watched_map *map)
{
    close_fd(&map->directory);
    vec_free(&map->marks);
}

void growth_forget(struct map_growth *growth, i32 pid)
{
    pthread_mutex_lock(&growth->lock);
    struct watched_map *map = find(growth, pid);
    if (map) {
        release(map);
        *map = vec_pop(&growth->maps);
    }
    pthread_mutex_unlock(&growth->lock);
}

void growth_deinit(struct map_growth *growth)
{
    vec_each (map, &growth->maps)
        release(map);
    vec_free(&growth->maps);
}
