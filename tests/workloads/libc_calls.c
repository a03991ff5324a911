// usage: libc_calls MILLISECONDS
// Two threads spend their time in the C library.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noipa))

enum { COUNT = 2000, SIZE = 1 << 18 };
static clock_t deadline;
static volatile size_t size = SIZE, sink;

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

KEEP void sorts(void)
{
    int values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i * 7919 % 10007;
    qsort(values, COUNT, sizeof *values, compare);
    sink = values[0];
}

KEEP void copies(void)
{
    char *from = calloc(size, 1), *to = malloc(size);
    for (int i = 0; i < 20; i++)
        __asm__ volatile("" ::"r"(memcpy(to, from, size)) : "memory"); // or it is optimised away
    free(from);
    free(to);
    sink++;
}

KEEP void formats(void)
{
    char text[100];
    for (int i = 0; i < COUNT; i++) {
        snprintf(text, sizeof text, "%g %d %s", i / 7.0, i, "word");
        sink = strtod(text, NULL);
    }
}

KEEP void work(void)
{
    while (clock() < deadline)
        sorts(), copies(), formats();
}

KEEP void *worker(void *given)
{
    work();
    return given;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    deadline = atoi(argv[1]) * (CLOCKS_PER_SEC / 1000);
    pthread_create(&thread, NULL, worker, NULL);
    work();
    return pthread_join(thread, NULL);
}
