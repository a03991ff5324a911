#include "views/text/catalogue.h"

#include "views/escape.h"
#include "views/json.h"

enum {
    NAME_WIDTH = 50
};

static const char *const kind_labels[ENTRY_KINDS] = {
    [ENTRY_HARDWARE] = "Hardware event",
    [ENTRY_SOFTWARE] = "Software event",
    [ENTRY_TOOL] = "Tool event",
    [ENTRY_CACHE] = "Hardware cache event",
    [ENTRY_PMU] = "Kernel PMU event",
    [ENTRY_VENDOR] = "Vendor event",
    [ENTRY_FORM] = "Raw event descriptor",
    [ENTRY_TRACEPOINT] = "Tracepoint event",
    [ENTRY_METRIC] = "Metric",
    [ENTRY_METRIC_GROUP] = "Metric group",
};

static void put_remark(struct output *out, const char *label, const char *text)
{
    output_colour(out, COLOUR_DIM);
    put_format(&out->text, "       [%s", label);
    put_printable(&out->text, text);
    put_char(&out->text, ']');
    output_colour(out, COLOUR_PLAIN);
    put_char(&out->text, '\n');
}

static void put_fields(struct buffer *out, const struct tracepoint *tracepoint)
{
    for (size_t i = 0; i < tracepoint->field_count; i++) {
        const struct trace_field *field = &tracepoint->fields[i];
        if (field->is_common)
            continue;
        put_text(out, "       ");
        put_padded(out, field->name, -24);
        put_char(out, ' ');
        put_printable(out, field->type);
        put_char(out, '\n');
    }
}

static void put_entry(struct output *out, const struct catalogue_entry *entry,
                      const struct catalogue_style *style)
{
    autofree char *names =
        xasprintf("%s%s%s", entry->name, entry->alias ? " OR " : "", entry->alias ?: "");
    put_text(&out->text, "  ");
    put_padded(&out->text, names, -NAME_WIDTH);
    put_format(&out->text, " [%s%s%s]\n", kind_labels[entry->kind], entry->group ? " in " : "",
               entry->group ?: "");
    if (entry->description && !style->no_descriptions)
        put_remark(out, "", entry->description);
    if (entry->unit && !style->no_descriptions)
        put_remark(out, "In ", entry->unit);
    if (entry->encoding && style->encodings)
        put_remark(out, "", entry->encoding);
    if (entry->tracepoint)
        put_fields(&out->text, entry->tracepoint);
}

static void put_json_fields(struct json *json, const struct tracepoint *tracepoint)
{
    json_open(json, "Fields", '[');
    for (size_t i = 0; i < tracepoint->field_count; i++) {
        const struct trace_field *field = &tracepoint->fields[i];
        if (field->is_common)
            continue;
        json_open(json, NULL, '{');
        json_string(json, "Name", field->name);
        json_string(json, "Type", field->type);
        json_u64(json, "Offset", field->offset);
        json_u64(json, "Size", field->size);
        json_bool(json, "Signed", field->is_signed);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_json_entry(struct json *json, const struct catalogue_entry *entry)
{
    bool is_metric = entry->kind == ENTRY_METRIC;
    autofree char *scale_unit =
        entry->unit ? xasprintf("%s%s", entry->scale ?: "1", entry->unit) : NULL;
    const char *const members[][2] = {
        {"Unit", entry->pmu},
        {"MetricGroup", entry->group},
        {is_metric ? "MetricName" : "EventName", entry->name},
        {"EventAlias", entry->alias},
        {"ScaleUnit", scale_unit},
        {"EventType", kind_labels[entry->kind]},
        {"BriefDescription", entry->description},
        {is_metric ? "MetricEvents" : "Encoding", entry->encoding},
    };
    json_open(json, NULL, '{');
    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        if (members[i][1])
            json_string(json, members[i][0], members[i][1]);
    if (entry->tracepoint)
        put_json_fields(json, entry->tracepoint);
    json_close(json, '}');
}

void show_catalogue(struct output *out, const struct catalogue *catalogue,
                    const struct catalogue_style *style)
{
    struct json json = {.out = &out->text};
    if (style->json)
        json_open(&json, NULL, '[');
    else if (!style->names_only && catalogue->entries.count && (out->pager || out->colour))
        put_text(&out->text, "\nList of pre-defined events (to be used in -e or -M):\n\n");
    vec_each (entry, &catalogue->entries) {
        if (style->json) {
            put_json_entry(&json, entry);
        } else if (!style->names_only) {
            put_entry(out, entry, style);
        } else if (entry->kind != ENTRY_FORM) {
            put_printable(&out->text, entry->name);
            put_char(&out->text, '\n');
        }
        output_drain(out);
    }
    if (style->json)
        json_close(&json, ']');
}
