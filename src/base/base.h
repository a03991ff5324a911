// What every other file uses: sized integers and a few small macros.
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;

// Tables hand out small integer ids. This one stands for "no entry".
#define NO_ID UINT32_MAX

// Ids and addresses that must not be mixed up. They are enumerations, so arithmetic works on them
// as on integers, but the compiler refuses one kind where another is expected.
#define DISTINCT_TYPE(name, max) \
    typedef enum {               \
        name##_max = (max)       \
    } name
DISTINCT_TYPE(frame_id, UINT32_MAX);
DISTINCT_TYPE(function_id, UINT32_MAX);
DISTINCT_TYPE(stack_id, UINT32_MAX);
DISTINCT_TYPE(process_addr, UINT64_MAX); // as a running process has it
DISTINCT_TYPE(file_offset, UINT64_MAX);  // in the file that was mapped there
DISTINCT_TYPE(link_addr, UINT64_MAX);    // as a binary's symbols and debug data have it

// The struct that a pointer to one of its members lies in.
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ALIGN_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))

// These evaluate their arguments twice.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define MUST_CHECK __attribute__((warn_unused_result))

// Calls `function(&variable)` when the variable goes out of scope.
#define scoped(function) __attribute__((cleanup(function)))

static inline bool streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && memcmp(text + length - tail, suffix, tail) == 0;
}

// What follows the last slash.
static inline const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline double percent(u64 part, u64 whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}
