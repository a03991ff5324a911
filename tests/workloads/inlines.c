// Burns CPU time in main > a > b > c, where c and b each hold inlined calls.
// usage: inlines [MILLISECONDS]
#include <stdlib.h>
#include <time.h>

#define INLINED static inline __attribute__((always_inline))
#define REAL __attribute__((noinline))

volatile unsigned sink;

INLINED void stir(unsigned i)
{
    sink += i;
    sink ^= i >> 3;
}

INLINED void churn(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        stir(i);
}

REAL void c(unsigned count)
{
    churn(count);
    sink++;
}

INLINED void relay(unsigned count)
{
    c(count);
    sink++;
}

REAL void b(unsigned count)
{
    relay(count);
    sink++;
}

REAL void a(unsigned count)
{
    b(count);
    sink++;
}

int main(int argc, char **argv)
{
    long milliseconds = argc > 1 ? atol(argv[1]) : 60;
    while (clock() / (CLOCKS_PER_SEC / 1000) < milliseconds)
        a(300000 + argc);
    return 0;
}
