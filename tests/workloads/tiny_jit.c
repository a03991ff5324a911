// A runtime that does what its arguments say, for x86-64. It prints its process id first.
// Code lives in slots of 256 bytes from 0x10000000 on.
//
//     map SLOT NAME    names a slot in /tmp/perf-PID.map
//     load SLOT NAME   names it in ./jit-PID.dump; its loop is line 20 of NAME.tiny
//     bare SLOT NAME   the same for code that has unwind data instead of a frame pointer
//     move FROM TO     moves loaded code
//     run SLOT MS      spins there
//     fork 0 0         leaves the rest to a child, and waits for it
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define BASE 0x10000000UL
#define PUT(type, ...) fwrite((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), 1, dump)

// push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret
static const char framed[16] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
// push 0; push 0; 1: dec rdi; jnz 1b; pop rax; pop rax; ret
static const char bare[16] = "\x6a\x00\x6a\x00\x48\xff\xcf\x75\xfb\x58\x58\xc3";
static const unsigned char bare_frames[] = {
    20,   0,    0,    0,    0,    0,    0,    0,    1,    'z',  'R',  0,    1,  0x78, 16, 1,
    0x1b, 0x0c, 7,    8,    0x90, 1,    0,    0, // CIE
    28,   0,    0,    0,    28,   0,    0,    0,    0xd0, 0xff, 0xff, 0xff, 16, 0,    0,  0,
    0, // FDE
    0x42, 0x0e, 16,   0x42, 0x0e, 24,   0x46, 0x0e, 16,   0x41, 0x0e, 8,    0,  0,    0,  0,
    0,    0,    0,    1,    0x1b, 3,    0x3b, 0xc0, 0xff, 0xff, 0xff, 1,    0,  0,    0, // header
    0xb4, 0xff, 0xff, 0xff, 0xdc, 0xff, 0xff, 0xff,
};

static FILE *dump;
static uint64_t loads, index_in[16];

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000UL + now.tv_nsec;
}

static void begin_record(uint32_t type, uint32_t size)
{
    if (!dump) {
        char path[32];
        sprintf(path, "jit-%d.dump", getpid());
        dump = fopen(path, "w+");
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
        PUT(uint32_t, 0x4a695444, 1, 40, 62, 0, getpid(), 0, 0, 0, 0);
    }
    PUT(uint32_t, type, 16 + size);
    PUT(uint64_t, read_clock(CLOCK_MONOTONIC));
}

static void load(int slot, const char *name, const char *code)
{
    uint64_t start = BASE + 256 * slot;
    memcpy((void *)start, code, 16);
    begin_record(2, 16 + 2 * (16 + strlen(name) + sizeof ".tiny"));
    PUT(uint64_t, start, 2);
    for (int i = 0; i < 2; i++) {
        PUT(uint64_t, start + 4 * i, 10 + 10 * i);
        fprintf(dump, "%s.tiny%c", name, 0);
    }
    if (code == bare) {
        begin_record(4, 24 + sizeof bare_frames);
        PUT(uint64_t, sizeof bare_frames, 20, sizeof bare_frames);
        fwrite(bare_frames, sizeof bare_frames, 1, dump);
    }
    begin_record(0, 40 + strlen(name) + 1 + 16);
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, start, start, 16, index_in[slot] = loads++);
    fprintf(dump, "%s%c", name, 0);
    fwrite(code, 16, 1, dump);
    fflush(dump);
}

static void move(int from, int to)
{
    begin_record(1, 48);
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, BASE + 256 * to, BASE + 256 * from, BASE + 256 * to, 16, index_in[from]);
    fflush(dump);
}

static void map(int slot, const char *name)
{
    char path[32];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    static int flags = O_TRUNC;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | flags, 0600);
    dprintf(fd, "%lx 10 %s\n", BASE + 256 * slot, name);
    close(fd);
    flags = 0;
}

__attribute__((noinline)) static void run(int slot, long milliseconds)
{
    uint64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
        ((void (*)(long))(BASE + 256 * slot))(1000000);
}

int main(int argc, char **argv)
{
    char *memory = mmap((void *)BASE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    for (int slot = 0; slot < 16; slot++)
        memcpy(memory + 256 * slot, framed, 16);
    dprintf(1, "%d\n", getpid());
    for (char **word = argv + 1; word + 2 < argv + argc; word += 3) {
        int slot = atoi(word[1]);
        if (!strcmp(*word, "map"))
            map(slot, word[2]);
        else if (!strcmp(*word, "load") || !strcmp(*word, "bare"))
            load(slot, word[2], **word == 'b' ? bare : framed);
        else if (!strcmp(*word, "move"))
            move(slot, atoi(word[2]));
        else if (!strcmp(*word, "run"))
            run(slot, atol(word[2]));
        else if (strcmp(*word, "fork"))
            return 1;
        else if (fork())
            return wait(NULL) < 0;
    }
    return 0;
}
