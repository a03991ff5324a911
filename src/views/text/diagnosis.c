#include "views/text/diagnosis.h"

#include "views/escape.h"
#include "views/json.h"

enum {
    VERDICT_WIDTH = 4,
    TOPIC_WIDTH = 19
};

static void put_finding(struct output *out, const struct finding *finding)
{
    output_colour(out, finding->is_fine ? COLOUR_GREEN : COLOUR_YELLOW);
    put_padded(&out->text, finding->is_fine ? "ok" : "no", -VERDICT_WIDTH);
    output_colour(out, COLOUR_PLAIN);
    put_padded(&out->text, finding->topic, -TOPIC_WIDTH);
    put_printable(&out->text, finding->text);
    put_char(&out->text, '\n');

    scoped(string_vec_free) string_vec lines = {0};
    string_vec_split(&lines, finding->fix ?: "", "\n");
    vec_each (line, &lines) {
        put_padded(&out->text, line == lines.items ? "fix: " : "", VERDICT_WIDTH + TOPIC_WIDTH);
        output_colour(out, COLOUR_BOLD);
        put_printable(&out->text, *line);
        output_colour(out, COLOUR_PLAIN);
        put_char(&out->text, '\n');
    }
}

void show_diagnosis(struct output *out, const struct diagnosis *diagnosis)
{
    vec_each (finding, &diagnosis->findings)
        put_finding(out, finding);
}

void show_diagnosis_json(struct output *out, const struct diagnosis *diagnosis)
{
    struct json json = {.out = &out->text};
    json_open(&json, NULL, '[');
    vec_each (finding, &diagnosis->findings) {
        json_open(&json, NULL, '{');
        json_string(&json, "topic", finding->topic);
        json_bool(&json, "ok", finding->is_fine);
        json_string(&json, "finding", finding->text);
        json_string(&json, "fix", finding->fix);
        json_close(&json, '}');
    }
    json_close(&json, ']');
}
