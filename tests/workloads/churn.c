// churn COUNT SPINS: runs so many distinct binaries, one after another, and deletes each. They are
// copies of this one under other names and build ids, and spin in passing(). After each half, it
// prints how many kB its parent has in memory.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sink;

static inline __attribute__((always_inline)) void inlined(long spins)
{
    for (long i = 0; i < spins; i++)
        sink++;
}

__attribute__((noinline)) void passing(long spins)
{
    inlined(spins);
    sink = 0;
}

static void print_parents_memory(void)
{
    char line[128];
    sprintf(line, "/proc/%d/status", getppid());
    FILE *status = fopen(line, "r");
    for (long size; fgets(line, sizeof line, status);)
        if (sscanf(line, "RssAnon: %ld", &size) == 1)
            printf("%ld\n", size);
    fclose(status);
}

int main(int argc, char **argv)
{
    int count = atoi(argv[1]);
    if (count == 0) {
        passing(atol(argv[2]));
        return 0;
    }
    static char self[1 << 20];
    ssize_t size = read(open("/proc/self/exe", O_RDONLY), self, sizeof self);
    char *build_id = (char *)memmem(self, size, "\x14\0\0\0\3\0\0\0GNU", 12) + 12;
    for (int i = 1; i <= count; i++) {
        char name[32];
        sprintf(name, "./copy%d", i);
        memcpy(build_id, &i, sizeof i);
        int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0700);
        if (write(fd, self, size) != size || close(fd) != 0)
            return 1;
        if (vfork() == 0) {
            execl(name, name, "0", argv[2], NULL);
            _exit(1);
        }
        wait(NULL);
        // A recorder on a busy machine is given time to find it.
        sprintf(name, "copy%d", i - 200);
        unlink(name);
        if (i == count / 2 || i == count)
            print_parents_memory();
    }
    return 0;
}
