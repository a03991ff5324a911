#include "runtimes/python/lines.h"

// Up to 3.9: each pair says how far on the line changes, and by how much.
static i64 line_by_changes(struct bytes table, i64 line, i64 position)
{
    while (table.left && (position -= get_u8(&table)) >= 0)
        line += (int8_t)get_u8(&table);
    return line;
}

// 3.10: each pair has the length of a range, and the change of line at its start.
static i64 line_by_ranges(struct bytes table, i64 line, i64 position)
{
    while (table.left) {
        position -= get_u8(&table);
        int8_t change = (int8_t)get_u8(&table);
        line += change == INT8_MIN ? 0 : change;
        if (position < 0)
            return change == INT8_MIN ? 0 : line;
    }
    return 0;
}

// Six bits to a byte, the lowest first, of which the very lowest is the sign.
static i64 get_change(struct bytes *table)
{
    i64 value = 0;
    for (unsigned shift = 0, byte = 64; byte & 64 && shift < 36; shift += 6) {
        byte = get_u8(table);
        value |= (i64)(byte & 63) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

// From 3.11: only the first byte of an entry has its top bit set. It holds the entry's form and
// how many instructions it covers.
static i64 line_by_locations(struct bytes table, i64 line, i64 position)
{
    enum {
        ONE_LINE = 10, // and the next two, for changes of 0, 1 and 2
        NO_COLUMNS = 13,
        LONG = 14,
        NO_LOCATION = 15,
    };
    while (table.left) {
        u8 first = get_u8(&table), form = first >> 3 & 15;
        if (!(first & 0x80))
            continue;
        if (form == NO_COLUMNS || form == LONG)
            line += get_change(&table);
        else if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        if ((position -= 2 * (i64)((first & 7) + 1)) < 0)
            return form == NO_LOCATION ? 0 : line;
    }
    return 0;
}

u32 python_line(unsigned minor, struct bytes table, i32 first_line, i32 position)
{
    i64 line = position < 0  ? first_line
               : minor < 10  ? line_by_changes(table, first_line, position)
               : minor == 10 ? line_by_ranges(table, first_line, position)
                             : line_by_locations(table, first_line, position);
    return line > 0 && line <= INT32_MAX ? line : 0;
}
