// Touches a known number of pages for the first time: of a variable, the heap, a mapping and the
// stack.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

enum {
    PAGE = 4096
};

char table[300 * PAGE] __attribute__((aligned(PAGE)));
char greeting[50 * PAGE] __attribute__((aligned(PAGE))) = "hello";

static inline __attribute__((always_inline)) void touch(volatile char *start, int pages)
{
    for (int i = pages; i-- > 0;)
        start[i * PAGE] = 1;
}

KEEP void fill_variables(void)
{
    touch(table, 300);
    touch(greeting, 50);
}

KEEP void fill_heap(void)
{
    touch((char *)sbrk(101 * PAGE) + PAGE, 100);
}

KEEP void fill_mapping(void)
{
    touch(mmap(0, 200 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 200);
}

KEEP void fill_stack(void)
{
    char room[160 * PAGE];
    touch(room, 150);
}

int main(void)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    fill_variables();
    fill_heap();
    fill_mapping();
    fill_stack();
}
