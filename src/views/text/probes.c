#include "views/text/probes.h"

#include "views/escape.h"

void print_probe(struct output *out, const struct probe *probe)
{
    autofree char *name = xasprintf("%s:%s", probe->group, probe->event);
    put_text(&out->text, "  ");
    put_padded(&out->text, name, -20);
    put_text(&out->text, " (on ");
    put_printable(&out->text, probe->about);
    put_text(&out->text, ")\n");
    output_drain(out);
}

void print_added_probes(struct output *out, const struct probes *probes, bool is_dry_run)
{
    put_format(&out->text, "%s new event%s:\n", is_dry_run ? "Would add" : "Added",
               probes->list.count > 1 ? "s" : "");
    vec_each (probe, &probes->list)
        print_probe(out, probe);
    const struct probe *first = probes->list.items;
    if (!is_dry_run)
        put_format(&out->text,
                   "\nUse it like any tracepoint, as in:\n\n"
                   "\tstethos record -e %s:%s -a -- sleep 1\n\n",
                   first->group, first->event);
}

static void put_source(struct buffer *out, const char *text)
{
    for (const char *tab; (tab = strchr(text, '\t')); text = tab + 1) {
        put_printable_bytes(out, text, tab - text);
        put_char(out, '\t');
    }
    put_printable(out, text);
}

void print_line_survey(struct output *out, const struct line_survey *survey)
{
    const struct source_text *text = &survey->text;
    autofree char *title =
        xasprintf("<%s%s%s:%d>", survey->function ?: "", survey->function ? "@" : "", text->path,
                  survey->first - survey->origin);
    put_printable(&out->text, title);
    put_char(&out->text, '\n');
    const int *next = survey->probeable.items, *end = next + survey->probeable.count;
    for (int line = survey->first; line <= survey->last; line++) {
        while (next < end && *next < line)
            next++;
        if ((size_t)line > text->lines.count) { // only the numbers are known from here on
            if (next == end || *next > survey->last)
                break;
            line = *next;
        }
        bool is_probeable = next < end && *next == line;
        if (is_probeable) {
            put_decimal(&out->text, line - survey->origin, 7, ' ');
        } else {
            put_repeated(&out->text, ' ', 7);
            output_colour(out, COLOUR_DIM);
        }
        put_text(&out->text, "  ");
        put_source(&out->text,
                   (size_t)line <= text->lines.count ? text->lines.items[line - 1] : "");
        if (!is_probeable)
            output_colour(out, COLOUR_PLAIN);
        put_char(&out->text, '\n');
        output_drain(out);
    }
}

static void put_between(struct buffer *out, const char *before, const char *text, const char *after)
{
    put_text(out, before);
    put_printable(out, text);
    put_text(out, after);
}

void print_listing_entries(struct output *out, const char *where,
                           const listing_entry_vec *listing_entries)
{
    put_between(&out->text, "Available variables at ", where, "\n");
    vec_each (listing_entry, listing_entries) {
        if (listing_entry == listing_entries->items ||
            listing_entry->point != listing_entry[-1].point)
            put_between(&out->text, "\t@<", listing_entry->point, ">\n");
        put_text(&out->text, "\t\t");
        if (listing_entry->ranges)
            put_text(&out->text, listing_entry->is_readable ? "[VAL]\t" : "[INV]\t");
        if (listing_entry->name)
            put_between(&out->text, "", listing_entry->type, "\t");
        put_printable(&out->text, listing_entry->name ?: "(No matched variables)");
        if (listing_entry->ranges)
            put_between(&out->text, "\t@<", listing_entry->ranges, ">");
        put_char(&out->text, '\n');
        output_drain(out);
    }
}
