// A library that forks a worker which misuses the memory that it shares with `stethos heap`, as
// `how` says. It goes on until its parent ends.
#define _GNU_SOURCE
#include "capture/heap/lanes_shared.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct lanes_segment *segment;
static size_t lane_count;

#define each_lane(lane) \
    for (struct lane *lane = segment->lanes; lane < segment->lanes + lane_count; lane++)

static u64 noise(void)
{
    return ((u64)random() << 42 ^ (u64)random() << 21 ^ random()) >> random() % 64;
}

static void scribble(void *start, size_t size)
{
    ((volatile u32 *)start)[noise() % (size / sizeof(u32))] = random() % 4 ? noise() : -1;
}

static void scribble_everywhere(void)
{
    scribble(segment, sizeof *segment);
    each_lane(lane)
    {
        if (random() % 4096 == 0)
            scribble(lane, offsetof(struct lane, ring));
        lane->owner = random() % 2 ? 0 : lane->owner;
        scribble(lane->ring + (lane->head - lane->base) % LANE_RING / 8 * 8, 64);
        scribble(lane->ring, sizeof *lane - offsetof(struct lane, ring));
        scribble(lane->stack + LANE_STACK_MAX,
                 sizeof *lane - offsetof(struct lane, stack) - LANE_STACK_MAX);
    }
}

static void send(struct lane_message message)
{
    struct lane *lane = segment->lanes;
    while (lane->head - *(volatile u64 *)&lane->tail > LANE_RING / 2)
        usleep(100);
    message.size = sizeof message;
    message.pid = getppid();
    message.time = UINT64_MAX;
    memcpy(lane->ring + (lane->head - lane->base) % LANE_RING, &message, sizeof message);
    __atomic_fetch_add(&lane->head, sizeof message, __ATOMIC_RELEASE);
}

static void misuse(const char *how, u64 round)
{
    if (streq(how, "scribble")) {
        scribble_everywhere();
    } else if (streq(how, "forge")) {
        segment->lanes->owner = getpid();
        send((struct lane_message){.stack_size = noise() % 4096,
                                   .tid = random() % 2 ? getppid() : (i32)noise(),
                                   .call = {noise(), noise(), random() % 2 * noise(), noise(),
                                            noise() % 32, random() % 10}});
        if (round % 64 == 0)
            usleep(1000);
    } else if (streq(how, "swamp")) {
        segment->lanes->owner = getpid();
        if (round < 1000000)
            send((struct lane_message){.tid = getppid(),
                                       .call = {(1000000 - round) << 12, 4096, .kind = HEAP_MAP}});
        else
            pause();
    } else {
        each_lane(lane)
        {
            lane->owner = streq(how, "take") ? getpid() : lane->owner;
            lane->tail = streq(how, "fill") ? lane->head - LANE_RING : lane->tail;
        }
        segment->stalled_at = 0;
        usleep(100);
    }
}

void start_vandal(const char *how)
{
    int ready[2];
    if (pipe(ready) != 0 || fork()) {
        (void)!read(ready[0], &(char){0}, 1);
        return;
    }
    (void)!setuid(65534);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    char line[999], *end;
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);) {
        void *start = (void *)strtoul(line, &end, 16);
        size_t size = strtoul(end + 1, NULL, 16) - (size_t)start;
        if (!strstr(line, "SYSV") || mprotect(start, size, PROT_READ | PROT_WRITE) != 0)
            continue;
        if (size < sizeof(struct lane))
            dprintf(1, "the bulletin can be written\n");
        segment = start;
        lane_count = size / sizeof(struct lane);
    }
    misuse(how, 0);
    (void)!write(ready[1], "", 1);
    for (u64 round = 1;; round++)
        misuse(how, round);
}
