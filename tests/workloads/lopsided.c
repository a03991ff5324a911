// A loop whose branch goes one way nine times in ten, which no compiler can tell from the source.
//
// Usage: lopsided ROUNDS
#include <stdlib.h>

#define KEEP __attribute__((noinline))

static volatile unsigned long sink;

static inline __attribute__((always_inline)) unsigned long stir(unsigned long x)
{
    return x * 6364136223846793005UL + (x >> 7);
}

KEEP static void seldom(void) { sink = stir(sink); }
KEEP void mostly(void) { sink = stir(sink + 1); }
KEEP void never(void) { sink = 0; }

void (*volatile chosen)(void) = mostly;

KEEP void choose(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        if (i % 10 == 0)
            seldom();
        else
            chosen();
        if (sink == 12345)
            never();
    }
}

int main(int argc, char **argv)
{
    choose(atol(argv[1]));
    return 0;
}
