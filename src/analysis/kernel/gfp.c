// The short forms of allocation flags that perf's tables have.
#include "analysis/kernel/kmem.h"

static const char *const short_forms[][2] = {
    {"GFP_TRANSHUGE", "THP"},
    {"GFP_TRANSHUGE_LIGHT", "THL"},
    {"GFP_HIGHUSER_MOVABLE", "HUM"},
    {"GFP_HIGHUSER", "HU"},
    {"GFP_USER", "U"},
    {"GFP_KERNEL_ACCOUNT", "KAC"},
    {"GFP_KERNEL", "K"},
    {"GFP_NOFS", "NF"},
    {"GFP_ATOMIC", "A"},
    {"GFP_NOIO", "NI"},
    {"GFP_NOWAIT", "NW"},
    {"GFP_DMA", "D"},
    {"GFP_DMA32", "D32"},
    {"__GFP_HIGHMEM", "HM"},
    {"__GFP_HIGH", "H"},
    {"__GFP_IO", "I"},
    {"__GFP_FS", "F"},
    {"__GFP_NOWARN", "NWR"},
    {"__GFP_RETRY_MAYFAIL", "R"},
    {"__GFP_NOFAIL", "NF"},
    {"__GFP_NORETRY", "NR"},
    {"__GFP_COMP", "C"},
    {"__GFP_ZERO", "Z"},
    {"__GFP_NOMEMALLOC", "NMA"},
    {"__GFP_MEMALLOC", "MA"},
    {"__GFP_HARDWALL", "HW"},
    {"__GFP_THISNODE", "TN"},
    {"__GFP_RECLAIMABLE", "RC"},
    {"__GFP_MOVABLE", "M"},
    {"__GFP_ACCOUNT", "AC"},
    {"__GFP_WRITE", "WR"},
    {"__GFP_RECLAIM", "R"},
    {"__GFP_DIRECT_RECLAIM", "DR"},
    {"__GFP_KSWAPD_RECLAIM", "KR"},
};

static const char *short_form(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(short_forms); i++)
        if (streq(short_forms[i][0], name))
            return short_forms[i][1];
    name += strspn(name, "_");
    return name + (starts_with(name, "GFP_") ? strlen("GFP_") : 0);
}

char *gfp_letters(const char *names)
{
    scoped(string_vec_free) string_vec each = {0};
    string_vec_split(&each, names, "|");
    struct buffer letters = {0};
    vec_each (name, &each)
        put_format(&letters, "%s%s", letters.size ? "|" : "", short_form(*name));
    return buffer_take(&letters);
}
