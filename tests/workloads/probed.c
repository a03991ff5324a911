// Passes known values, for probes to read. It prints nothing.
#include <stddef.h>
#include <stdlib.h>

#define KEPT __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

struct handle {
    int id;
    unsigned low : 3, high : 5;
    char name[8];
};

struct request {
    long size;
    struct handle handle;
    union {
        short grid[2][3];
        long unused;
    };
    const char *path;
    struct request *next;
};

struct pair {
    long first, second;
};

int counter = 7;
const char *greeting = "hello";
long zeroed[4];

static inline __attribute__((always_inline)) int twice(int amount)
{
    USE(amount);
    return 2 * amount;
}

KEPT int parse(struct request *request, size_t length, const char *text, int sign)
{
    int total = (int)request->size + (int)length;
    USE(total);
    for (size_t i = 0; i < length; i++) {
        USE(i); // in the loop
        total += twice((int)i + 100);
    }
    total += twice(sign) + *text;
    USE(total); // at the end
    return total;
}

KEPT long many(long a, long b, long c, long d, long e, long f, long g, char h)
{
    return a + b + c + d + e + f + g + h;
}

KEPT long add(struct pair pair)
{
    USE(pair.first);
    return pair.first + pair.second;
}

KEPT struct request *following(struct request *request)
{
    USE(request);
    return request->next;
}

KEPT int forgets(int early)
{
    USE(early);
    int later = rand();
    USE(later); // too late
    return later + 1;
}

int main(int argc, char **argv)
{
    struct request last = {99},
                   first = {40, {-5, 2, 21, "abc"}, {{{1, 2, 3}, {4, 5, 6}}}, "/etc", &last};
    zeroed[2] = 12;
    USE(parse(&first, 2 + argc, "xyz", -argc));
    USE(many(argc, 2 * argc, 3 * argc, 4 * argc, 5 * argc, 6 * argc, 7 * argc, (char)(8 * argc)));
    USE(add((struct pair){argc + 10, argc + 20}));
    USE(following(&first));
    USE(forgets(argc));
    return 0;
}
