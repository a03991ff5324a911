#include "views/text/annotation.h"

static void write_weight(struct json *json, struct weight weight, double share)
{
    json_u64(json, "samples", weight.samples);
    json_u64(json, "period", weight.period);
    json_double(json, "percent", share);
}

static void write_line(struct json *json, const struct annotation *annotation,
                       const struct annotated_line *line, struct share_basis basis)
{
    json_open(json, NULL, '{');
    json_string(json, "file", line->file_name);
    json_u64(json, "line", line->number);
    json_string(json, "inlined", line->inlined);
    json_string(json, "text", line->text);
    if (line->file && line->file->newer)
        json_bool(json, "newer", true);
    write_weight(json, line->weight, annotation_share(annotation, line->weight, basis));
    json_close(json, '}');
}

static void write_instruction(struct json *json, const struct annotation *annotation,
                              const struct instruction *instruction, struct share_basis basis)
{
    static const char *const flows[] = {[FLOW_JUMP] = "jump",
                                        [FLOW_BRANCH] = "branch",
                                        [FLOW_CALL] = "call",
                                        [FLOW_RETURN] = "return"};
    autobuffer struct buffer hex = {0};
    for (size_t i = 0; i < instruction->size; i++)
        put_hex(&hex, instruction->bytes[i], 2, '0');
    json_open(json, NULL, '{');
    json_address(json, "address", instruction->address);
    json_string(json, "bytes", buffer_string(&hex));
    json_string(json, "mnemonic", instruction->mnemonic);
    json_string(json, "operands", instruction->operands);
    if (instruction->flow != FLOW_ONWARD)
        json_string(json, "flow", flows[instruction->flow]);
    if (instruction->target)
        json_address(json, "target", instruction->target);
    if (instruction->callee)
        json_string(json, "callee", instruction->callee);
    if (instruction->line != NO_ID) {
        json_string(json, "file", annotation->lines.items[instruction->line].file_name);
        json_u64(json, "line", annotation->lines.items[instruction->line].number);
    }
    write_weight(json, instruction->weight,
                 annotation_share(annotation, instruction->weight, basis));
    json_close(json, '}');
}

void write_annotation(struct json *json, const struct annotation *annotation, const char *event,
                      const struct annotation_style *style)
{
    json_open(json, NULL, '{');
    json_string(json, "event", event);
    json_string(json, "symbol", annotation->name);
    json_string(json, "dso", annotation->image->key.path);
    json_address(json, "address", annotation->image->language ? 0 : annotation->address);
    write_weight(json, annotation->weight,
                 annotation_share(annotation, annotation->weight,
                                  (struct share_basis){true, style->basis.hits}));
    json_u64(json, "samples_without_line", annotation->lineless.samples);
    json_string(json, "code_from", annotation->code_origin);
    if (annotation->no_code)
        json_string(json, "no_code", annotation->no_code->cause);
    json_open(json, "lines", '[');
    vec_each (line, &annotation->lines)
        write_line(json, annotation, line, style->basis);
    json_close(json, ']');
    if (!style->source_only) {
        json_open(json, "instructions", '[');
        vec_each (instruction, &annotation->instructions)
            write_instruction(json, annotation, instruction, style->basis);
        json_close(json, ']');
    }
    json_close(json, '}');
}
