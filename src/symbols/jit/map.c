#include "symbols/jit/map.h"

#include "base/parse.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LINE_MOST MIB

static bool scan_field(const char **line, u64 *value)
{
    *line += starts_with(*line, "0x") || starts_with(*line, "0X") ? 2 : 0;
    const char *digits = *line;
    *value = scan_hex(line);
    size_t length = *line - digits, gap = strspn(*line, BLANKS);
    *line += gap;
    return length > 0 && length <= 2 * sizeof *value && (gap || !**line);
}

static bool add_line(struct jit_table *table, const char *line)
{
    line += starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    line += strspn(line, BLANKS);
    if (!*line || *line == '#')
        return true;
    u64 start, size;
    return scan_field(&line, &start) && scan_field(&line, &size) && *line &&
           jit_table_add(table, (struct jit_code){start, .name = jit_table_name(table, line)},
                         size);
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
        if (!is_text || !add_line(&map->table, line))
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
    map->line_count = map->file.position ? map->line_count : 0;
    while (jit_file_read(&map->file)) {
        take_lines(map, false, notes);
        if ((map->abandoned = map->file.unread.size > LINE_MOST)) {
            complain(map, notes);
            return;
        }
    }
    if (finished)
        take_lines(map, true, notes);
}
