// Makes system calls whose decoding is known. It uses no library, so every call is one of these,
// and it can be built for 32-bit x86 without one: -nostdlib -static [-m32].

#ifdef __x86_64__
enum {
    WRITE = 1,
    OPENAT = 257,
    CLOSE = 3,
    NANOSLEEP = 35,
    WRITEV = 20,
    EXECVE = 59,
    EXIT = 231
};
#elif defined(__i386__)
enum {
    WRITE = 4,
    OPENAT = 295,
    CLOSE = 6,
    NANOSLEEP = 162,
    WRITEV = 146,
    EXECVE = 11,
    EXIT = 252
};
#else
enum {
    WRITE = 64,
    OPENAT = 56,
    CLOSE = 57,
    NANOSLEEP = 101,
    WRITEV = 66,
    EXECVE = 221,
    EXIT = 94
};
#endif

enum {
    WORKING_DIRECTORY = -100,
    WRITE_ONLY = 1,
    NO_SUCH_CALL = 999
};

static long call(long number, long a, long b, long c)
{
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
#elif defined(__i386__)
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
#endif
}

// Each is further from anything else than the kernel maps around a fault, so it is not resident
// when its call is entered.
#define APART __attribute__((aligned(1 << 17)))
static const char first_path[] APART = "/dev/null";
static const char program[] APART = "/bin/true";
static const char word[] APART = "untouched";
static const char *const arguments[] APART = {"true", word, 0};

void _start(void)
{
    char awkward[] = "a\033[31m\"\\\n\xff", one[] = "one", two[] = "two";
    long ten_milliseconds[] = {0, 10000000}, vector[] = {(long)one, 3, (long)two, 3};

    long fd = call(OPENAT, WORKING_DIRECTORY, (long)first_path, WRITE_ONLY);
    call(WRITE, fd, (long)awkward, sizeof awkward - 1);
    call(WRITEV, fd, (long)vector, 2);
    call(WRITE, -1, (long)awkward, -1);
    call(OPENAT, WORKING_DIRECTORY, 0x12345, 0);
    call(OPENAT, WORKING_DIRECTORY, (long)"/no/such\nfile", 0);
    call(NO_SUCH_CALL, 1, 2, 3);
    call(NANOSLEEP, (long)ten_milliseconds, 0, 0);
    call(CLOSE, fd, 0, 0);
    call(EXECVE, (long)program, (long)arguments, 0);
    call(EXIT, 1, 0, 0);
}
