// mem:ADDRESS[/LENGTH][:ACCESS]
#include "base/parse.h"
#include "events/grammar.h"

#include <linux/hw_breakpoint.h>

// An instruction breakpoint has one valid length, whatever the instruction's own.
#ifdef __aarch64__
#define INSTRUCTION_LENGTH HW_BREAKPOINT_LEN_4
#else
#define INSTRUCTION_LENGTH sizeof(long)
#endif

// These leave `*at` on what is wrong.
static struct error *scan_number(const char **at, const char *what, u64 least, u64 most, u64 *value)
{
    size_t length = strcspn(*at, "/:");
    autofree char *word = xstrndup(*at, length);
    if (!parse_u64(word, value) || *value < least || *value > most)
        return error_new("expected %s", what);
    *at += length;
    return NULL;
}

static struct error *scan_access(const char **at, u32 *access)
{
    do {
        u32 bit = **at == 'r'   ? HW_BREAKPOINT_R
                  : **at == 'w' ? HW_BREAKPOINT_W
                  : **at == 'x' ? HW_BREAKPOINT_X
                                : 0;
        if (!bit || *access & bit || (*access && (*access | bit) & HW_BREAKPOINT_X))
            return error_new("the access must be r, w, rw or x");
        *access |= bit;
    } while (*++*at);
    return NULL;
}

static struct error *scan_breakpoint(const char **at, struct perf_event_attr *attr)
{
    u64 address = 0, length = 0;
    u32 access = 0;
    TRY(scan_number(at, "an address, such as 0x404028", 0, UINT64_MAX, &address));
    if (**at == '/') {
        ++*at;
        TRY(scan_number(at, "a length from 1 to 8", 1, HW_BREAKPOINT_LEN_8, &length));
    }
    if (**at) {
        ++*at;
        TRY(scan_access(at, &access));
    }
    attr->type = PERF_TYPE_BREAKPOINT;
    attr->bp_addr = address;
    attr->bp_type = access ?: HW_BREAKPOINT_RW;
    attr->bp_len = length ?: access == HW_BREAKPOINT_X ? INSTRUCTION_LENGTH : HW_BREAKPOINT_LEN_4;
    return NULL;
}

struct error *breakpoint_parse(const struct parser *parser, const struct phrase *phrase,
                               struct perf_event_attr *attr)
{
    const char *at = phrase->what + strlen("mem:");
    struct error *error = scan_breakpoint(&at, attr);
    return error ? point_at(parser->text, phrase->at + (at - phrase->what), error) : NULL;
}
