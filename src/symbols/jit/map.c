#include "symbols/jit/map.h"

#include "base/clock.h"
#include "base/parse.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LINE_LENGTH_MAX MIB

static bool scan_field(const char **line, u64 *value)
{
    *line += starts_with(*line, "0x") || starts_with(*line, "0X") ? 2 : 0;
    const char *digits = *line;
    *value = scan_hex(line);
    size_t length = *line - digits, gap = strspn(*line, BLANKS);
    *line += gap;
    return length > 0 && length <= 2 * sizeof *value && (gap || !**line);
}

// `end` is where the line in hand ends in the file.
static void date_line(struct jit_map *map, u64 end)
{
    while (map->mark < map->marks.count && map->marks.items[map->mark].size < end)
        map->mark++;
    u64 time = map->mark < map->marks.count ? map->marks.items[map->mark].time : 0;
    if (time != map->time)
        map->count_before_mark = map->count;
    map->time = time;
}

static bool add_code(struct jit_map *map, u64 start, u64 size, const char *name)
{
    struct jit_code code = {start, .name = jit_table_name(&map->table, name),
                            .order = ++map->count};
    const struct jit_code *older = map->time ? jit_table_overlap(&map->table, start, size) : NULL;
    // Two lines that came together do not say when one gave way to the other. Nor does a map that
    // is written anew, which lists all that there is at that moment.
    bool is_unordered = older && (older->order > map->count_before_mark || map->rewritten);
    bool is_dated = (older && !map->rewritten) ||
                    (map->time && (jit_table_overlap(&map->dated_ranges, start, size) ||
                                   (map->inherited && !map->rewritten &&
                                    jit_table_overlap(&map->inherited->table, start, size))));
    if ((!is_dated || is_unordered) && !jit_table_add(&map->table, code, size))
        return false;
    if (!map->time && map->marks.count && map->predates_samples)
        map->table.settled = map->table.codes.count;
    if (!is_dated)
        return true;
    if (!jit_table_add(&map->dated_ranges, code, size))
        return false;
    code.time = is_unordered ? clock_now() : map->time;
    return jit_table_add(&map->dated, code, size);
}

static bool add_line(struct jit_map *map, const char *line)
{
    line += starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    line += strspn(line, BLANKS);
    if (!*line || *line == '#')
        return true;
    u64 start, size;
    return scan_field(&line, &start) && scan_field(&line, &size) && *line &&
           add_code(map, start, size, line);
}

static void complain(struct jit_map *map, struct notes *notes)
{
    if (!map->warned)
        note_warning(notes,
                     "%s is damaged: line %" PRIu64 " is not START SIZE NAME in plain text. "
                     "Such lines are skipped.",
                     map->file.path, map->line_count + 1);
    map->warned = true;
}

static void take_lines(struct jit_map *map, bool to_the_end, struct notes *notes)
{
    char *text = buffer_string(&map->file.unread), *end = text + map->file.unread.size;
    char *line = text;
    while (line < end) {
        char *stop = line + strcspn(line, "\r\n");
        bool is_text = stop == end || *stop;
        if (!is_text)
            stop = memchr(stop, '\n', end - stop) ?: end;
        if (stop == end && !to_the_end)
            break;
        char *next = stop + (stop < end) + (stop[0] == '\r' && stop[1] == '\n');
        while (stop > line && (stop[-1] == ' ' || stop[-1] == '\t'))
            stop--;
        *stop = '\0';
        date_line(map, map->file.position + (next - text));
        if (!is_text || !add_line(map, line))
            complain(map, notes);
        map->line_count++;
        line = next;
    }
    jit_file_consume(&map->file, line - text);
}

void jit_map_read(struct jit_map *map, bool finished, struct notes *notes)
{
    if (map->abandoned || !jit_file_open(&map->file, notes))
        return;
    map->mark = 0;
    map->rewritten |= map->line_count && !map->file.position;
    map->line_count = map->file.position ? map->line_count : 0;
    while (jit_file_read(&map->file)) {
        take_lines(map, false, notes);
        if ((map->abandoned = map->file.unread.size > LINE_LENGTH_MAX)) {
            complain(map, notes);
            return;
        }
    }
    if (finished)
        take_lines(map, true, notes);
}

void jit_map_deinit(struct jit_map *map)
{
    jit_file_deinit(&map->file);
    jit_table_deinit(&map->table);
    jit_table_deinit(&map->dated);
    jit_table_deinit(&map->dated_ranges);
    vec_free(&map->marks);
}
