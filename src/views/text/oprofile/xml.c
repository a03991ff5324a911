#include "views/escape.h"
#include "views/text/oprofile/report.h"

// What the tables at the end need to say of a symbol.
struct mention {
    bool is_used;
    u32 detail_count;
    struct buffer details;
};

struct xml_writer {
    struct output *out;
    struct buffer *text;
    const struct op_samples *op_samples;
    const struct opreport_style *style;
    struct op_rows applications, images, symbols, details, callers, callees;
    bool has_classes;
    size_t first, end;            // the columns of the process or thread in hand
    VEC(struct mention) mentions; // by symbol
};

// A class is an event on a CPU. Threads are elements instead.
static void put_class_name(struct buffer *text, const struct op_column *column)
{
    if (column->cpu != OP_ALL)
        put_format(text, "c%d", column->cpu);
    put_format(text, "e%u", column->event);
}

static bool has_samples(const struct xml_writer *writer, const struct op_row *row)
{
    for (size_t i = writer->first; row && i < writer->end; i++)
        if (row->samples[i])
            return true;
    return false;
}

static void put_counts(const struct xml_writer *writer, struct buffer *text, const u64 *samples)
{
    const struct op_column *columns = writer->op_samples->columns.items;
    scoped(map_deinit) struct map by_class = {0};
    autovec VEC(struct op_count) sums = {0};
    for (size_t i = writer->first; i < writer->end; i++) {
        u32 id = map_intern(&by_class, pair_key(columns[i].cpu, columns[i].event), sums.count);
        if (id == sums.count)
            vec_push(&sums, (struct op_count){.column = i});
        sums.items[id].samples += samples[i];
    }
    vec_each (sum, &sums) {
        if (!sum->samples && sums.count > 1)
            continue;
        put_text(text, writer->has_classes ? "<count class=\"" : "<count");
        if (writer->has_classes)
            put_class_name(text, &columns[sum->column]);
        put_format(text, "%s>%" PRIu64 "</count>\n", writer->has_classes ? "\"" : "", sum->samples);
    }
}

static void put_line(const struct xml_writer *writer, struct buffer *text, u32 file, u32 line)
{
    if (!writer->style->lines || !file)
        return;
    put_attribute(text, "file", op_samples_text(writer->op_samples, file));
    put_format(text, " line=\"%u\"", line);
}

// They are kept for the table at the end, and the symbol gets their range.
static void add_details(struct xml_writer *writer, const struct op_row *symbol)
{
    u32 id = symbol->place.symbol, *count = &writer->mentions.items[id].detail_count,
        first = *count;
    struct buffer *text = &writer->mentions.items[id].details;
    autovec op_row_list list = op_rows_within(&writer->details, symbol->place, OF_SYMBOLS);
    vec_each (row, &list) {
        if (!has_samples(writer, *row))
            continue;
        put_format(text, "<detaildata id=\"%u\" vmaoffset=\"%" PRIx64 "\"", (*count)++,
                   (*row)->place.address - writer->op_samples->symbols.items[id].address);
        put_line(writer, text, (*row)->place.file, (*row)->place.line);
        put_text(text, ">\n");
        put_counts(writer, text, (*row)->samples);
        put_text(text, "</detaildata>\n");
    }
    if (*count > first)
        put_format(writer->text, " detaillo=\"%u\" detailhi=\"%u\"", first, *count - 1);
}

static void start_symbol(const struct xml_writer *writer, u32 id)
{
    writer->mentions.items[id].is_used = true;
    put_format(writer->text, "<symbol idref=\"%u\"", id);
}

static void write_arcs(const struct xml_writer *writer, const struct op_rows *arcs,
                       const struct op_row *symbol, const char *element)
{
    autovec op_row_list list = op_rows_within(arcs, symbol->place, OF_SYMBOLS);
    if (arcs == &writer->callees)
        vec_push(&list, symbol);
    put_format(writer->text, "<%s>\n", element);
    vec_each (row, &list) {
        if (!has_samples(writer, *row))
            continue;
        start_symbol(writer, *row == symbol ? symbol->place.symbol : (*row)->place.address);
        put_text(writer->text, *row == symbol ? " self=\"true\">\n" : ">\n");
        put_counts(writer, writer->text, (*row)->samples);
        put_text(writer->text, "</symbol>\n");
    }
    put_format(writer->text, "</%s>\n", element);
}

static bool calls_others(const struct xml_writer *writer, const struct op_row *symbol)
{
    autovec op_row_list list = op_rows_within(&writer->callees, symbol->place, OF_SYMBOLS);
    vec_each (row, &list)
        if (has_samples(writer, *row))
            return true;
    return false;
}

// An application's own symbols come before its modules, and in a thread it is a module too.
static void write_image(struct xml_writer *writer, const struct op_row *image, bool as_module)
{
    const struct op_samples *op_samples = writer->op_samples;
    autovec op_row_list list =
        op_rows_within(&writer->symbols, image->place, BY_APPLICATION | BY_IMAGE);
    size_t kept = 0;
    vec_each (row, &list)
        if ((has_samples(writer, *row) || calls_others(writer, *row)) &&
            op_row_reaches(*row, op_samples, op_samples->totals.items, writer->style->threshold))
            list.items[kept++] = *row;
    if ((list.count = kept) == 0)
        return;
    op_sort(&list, op_samples, &writer->style->order);
    if (as_module) {
        put_text(writer->text, "<module");
        put_attribute(writer->text, "name", op_samples_text(op_samples, image->place.image));
        put_text(writer->text, ">\n");
        put_counts(writer, writer->text, image->samples);
    }
    vec_each (row, &list) {
        start_symbol(writer, (*row)->place.symbol);
        if (writer->style->details)
            add_details(writer, *row);
        put_text(writer->text, ">\n");
        put_counts(writer, writer->text, (*row)->samples);
        if (writer->style->call_graph) {
            write_arcs(writer, &writer->callers, *row, "callers");
            write_arcs(writer, &writer->callees, *row, "callees");
        }
        put_text(writer->text, "</symbol>\n");
        output_drain(writer->out);
    }
    put_text(writer->text, as_module ? "</module>\n" : "");
}

static void write_images(struct xml_writer *writer, const struct op_row *application,
                         bool in_thread)
{
    autovec op_row_list list = op_rows_within(&writer->images, application->place, BY_APPLICATION);
    op_sort(&list, writer->op_samples, &(struct op_order){0});
    for (int own = 1; own >= 0; own--)
        vec_each (image, &list)
            if (((*image)->place.image == application->place.application) == own)
                write_image(writer, *image, in_thread || !own);
}

// Moves on to the next run of columns, before `limit`, that share their process or thread.
static bool next_task(struct xml_writer *writer, size_t limit, bool by_thread)
{
    const struct op_column *columns = writer->op_samples->columns.items;
    for (writer->first = writer->end; writer->end < limit; writer->end++)
        if (columns[writer->end].tgid != columns[writer->first].tgid ||
            (by_thread && columns[writer->end].tid != columns[writer->first].tid))
            break;
    return writer->first < limit;
}

static void write_process(struct xml_writer *writer, const struct op_row *application)
{
    const struct op_column *columns = writer->op_samples->columns.items;
    i32 tgid = columns[writer->first].tgid;
    if (tgid == OP_ALL)
        put_text(writer->text, "<binary");
    else
        put_format(writer->text, "<process pid=\"%d\"", tgid);
    put_attribute(writer->text, "name",
                  op_samples_text(writer->op_samples, application->place.application));
    put_text(writer->text, ">\n");
    put_counts(writer, writer->text, application->samples);
    if (tgid == OP_ALL) {
        write_images(writer, application, false);
        put_text(writer->text, "</binary>\n");
        return;
    }
    size_t limit = writer->end;
    for (writer->end = writer->first; next_task(writer, limit, true);) {
        if (!has_samples(writer, application))
            continue;
        i32 tid = columns[writer->first].tid;
        put_format(writer->text, "<thread tid=\"%d\">\n", tid == OP_ALL ? tgid : tid);
        put_counts(writer, writer->text, application->samples);
        write_images(writer, application, true);
        put_text(writer->text, "</thread>\n");
    }
    put_text(writer->text, "</process>\n");
}

static void write_setup(struct xml_writer *writer, const char *title)
{
    const struct op_samples *op_samples = writer->op_samples;
    struct buffer *text = writer->text;
    put_text(text, "<?xml version=\"1.0\" ?>\n<profile schemaversion=\"3.1\"");
    put_attribute(text, "cputype", op_samples->machine);
    put_attribute(text, "processor", op_samples->processor);
    put_format(text, " mhz=\"%.0f\"", op_samples->megahertz);
    put_attribute(text, "title", title);
    put_format(text, ">\n<options debuginfo=\"%s\" details=\"%s\"/>\n<setup>\n",
               writer->style->lines ? "true" : "false", writer->style->details ? "true" : "false");
    vec_each (event, &op_samples->events) {
        put_format(text, "<eventsetup id=\"%td\"", event - op_samples->events.items);
        put_attribute(text, "eventname", event->name);
        put_attribute(text, "unitmask", event->mask);
        put_format(text, " setupcount=\"%" PRIu64 "\"/>\n", op_event_count(event));
    }
    put_text(text, "</setup>\n");
    vec_each (column, &op_samples->columns)
        writer->has_classes |= column->cpu != OP_ALL || column->event != 0;
    if (!writer->has_classes)
        return;
    put_text(text, "<classes>\n");
    scoped(map_deinit) struct map seen = {0};
    vec_each (column, &op_samples->columns) {
        u32 id = column - op_samples->columns.items;
        if (map_intern(&seen, pair_key(column->cpu, column->event), id) != id)
            continue;
        put_text(text, "<class name=\"");
        put_class_name(text, column);
        if (column->cpu != OP_ALL)
            put_format(text, "\" cpu=\"%d", column->cpu);
        put_format(text, "\" event=\"%u\"/>\n", column->event);
    }
    put_text(text, "</classes>\n");
}

static void write_tables(const struct xml_writer *writer)
{
    const struct op_samples *op_samples = writer->op_samples;
    struct buffer *text = writer->text;
    put_text(text, "<symboltable>\n");
    vec_each (symbol, &op_samples->symbols) {
        if (!writer->mentions.items[symbol - op_samples->symbols.items].is_used)
            continue;
        put_format(text, "<symboldata id=\"%td\"", symbol - op_samples->symbols.items);
        put_attribute(text, "name", symbol->name);
        put_line(writer, text, symbol->file, symbol->line);
        put_format(text, " startingaddr=\"%08" PRIx64 "\"/>\n", symbol->address);
        output_drain(writer->out);
    }
    put_text(text, writer->style->details ? "</symboltable>\n<detailtable>\n" : "</symboltable>\n");
    vec_each (mention, &writer->mentions) {
        struct buffer *details = &mention->details;
        if (details->size)
            put_format(text, "<symboldetails id=\"%td\">\n%s</symboldetails>\n",
                       mention - writer->mentions.items, buffer_string(details));
        buffer_free(details);
        output_drain(writer->out);
    }
    put_text(text, writer->style->details ? "</detailtable>\n</profile>\n" : "</profile>\n");
}

void print_op_xml(struct output *out, const struct op_samples *op_samples,
                  const struct opreport_style *style, const char *title)
{
    struct xml_writer writer = {out, &out->text, op_samples, style};
    op_rows_with_callers(&writer.symbols, op_samples, OF_SYMBOLS);
    op_rows_with_callers(&writer.images, op_samples, BY_APPLICATION | BY_IMAGE);
    op_rows_build(&writer.applications, op_samples, &op_samples->counts, BY_APPLICATION);
    if (style->details)
        op_rows_build(&writer.details, op_samples, &op_samples->counts, OF_DETAILS);
    op_rows_build(&writer.callers, op_samples, &op_samples->callers, OF_ARCS);
    op_rows_build(&writer.callees, op_samples, &op_samples->callees, OF_ARCS);
    vec_extend(&writer.mentions, op_samples->symbols.count, 0);

    write_setup(&writer, title);
    autovec op_row_list list = op_rows_within(&writer.applications, (struct op_place){0}, 0);
    op_sort(&list, op_samples, &(struct op_order){0});
    vec_each (application, &list)
        for (writer.end = 0; next_task(&writer, op_samples->columns.count, false);)
            if (has_samples(&writer, *application))
                write_process(&writer, *application);
    write_tables(&writer);

    struct op_rows *all[] = {&writer.applications, &writer.images,  &writer.symbols,
                             &writer.details,      &writer.callers, &writer.callees};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        op_rows_deinit(all[i]);
    vec_free(&writer.mentions);
}
