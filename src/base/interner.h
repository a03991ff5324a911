// Gives each distinct string, or other run of bytes, one id: 0, 1, 2 and so on.
// Zero-initialise one. Its copies end in a NUL, are aligned for any integer, and never move.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct interned {
    const char *data;
    size_t size;
};

struct interner {
    VEC(struct interned) entries;
    struct map by_hash;
    struct arena arena;
};

u32 intern_bytes(struct interner *interner, const void *data, size_t size);
// The id of something already interned, or NO_ID.
u32 interner_find(const struct interner *interner, const void *data, size_t size);
void interner_deinit(struct interner *interner);

u64 hash_bytes(const void *data, size_t size);

static inline u32 intern(struct interner *interner, const char *text)
{
    return intern_bytes(interner, text, strlen(text));
}

static inline const char *interned(const struct interner *interner, u32 id)
{
    return interner->entries.items[id].data;
}

// The one copy of `text`, so that equal strings are equal pointers.
static inline const char *intern_text(struct interner *interner, const char *text)
{
    return interned(interner, intern(interner, text));
}
