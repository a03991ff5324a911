#include "views/words.h"

#include "base/clock.h"
#include "views/escape.h"
#include "views/shorten.h"

#include <sys/mman.h>

void put_counted(struct buffer *out, u64 count, const char *noun)
{
    put_grouped(out, count);
    put_format(out, " %s%s", noun, count == 1 ? "" : ends_with(noun, "s") ? "es" : "s");
}

void put_duration(struct buffer *out, u64 nanoseconds, int width)
{
    static const struct {
        u64 size;
        const char *name;
    } units[] = {{3600 * SECOND, "h"}, {60 * SECOND, "m"},  {SECOND, "s"},
                 {MILLISECOND, "ms"},  {MICROSECOND, "us"}, {1, "ns"}};
    __auto_type unit = units;
    while (unit->size > MAX(nanoseconds, 1))
        unit++;
    put_format(out, "%*.*f %-*s", MAX(width - 3, 0), unit->size > 1 ? 2 : 0,
               (double)nanoseconds / (double)unit->size, width ? 2 : 0, unit->name);
}

void put_name_within(struct buffer *out, const char *name, size_t room)
{
    autobuffer struct buffer printable = {0};
    put_printable(&printable, name);
    put_shortened(out, buffer_string(&printable), room, "…");
}

void put_permissions(struct buffer *out, u32 protection, u32 flags)
{
    put_format(out, "%c%c%c%c", protection & PROT_READ ? 'r' : '-',
               protection & PROT_WRITE ? 'w' : '-', protection & PROT_EXEC ? 'x' : '-',
               flags & MAP_SHARED ? 's' : 'p');
}
