#include "views/html/page.h"

#include "base/parallel.h"
#include "views/escape.h"
#include "views/json.h"

#include <libdeflate.h>

#include "address.js.h"
#include "baseline.js.h"
#include "boxes.js.h"
#include "controls.js.h"
#include "data.js.h"
#include "details.js.h"
#include "dom.js.h"
#include "functions.js.h"
#include "graph.js.h"
#include "labels.js.h"
#include "listing.js.h"
#include "main.js.h"
#include "memory.js.h"
#include "menus.js.h"
#include "names.js.h"
#include "page.css.h"
#include "page.html.h"
#include "palette.js.h"
#include "panels.css.h"
#include "ranges.js.h"
#include "scene.js.h"
#include "search.js.h"
#include "selves.js.h"
#include "services.js.h"
#include "shape.js.h"
#include "state.js.h"
#include "steps.js.h"
#include "subsecond.js.h"
#include "tracks.js.h"
#include "wakers.js.h"
#include "weights.js.h"
#include "words.js.h"

enum {
    DEFLATE_LEVEL = 5
};

#define MODULE(name)                      \
    {                                     \
        "stethos/" #name ".js", name##_js \
    }
static const struct {
    const char *name, *text;
} modules[] = {
    MODULE(address), MODULE(baseline), MODULE(boxes),     MODULE(controls),  MODULE(data),
    MODULE(details), MODULE(dom),      MODULE(functions), MODULE(graph),     MODULE(labels),
    MODULE(listing), MODULE(main),     MODULE(memory),    MODULE(menus),     MODULE(palette),
    MODULE(ranges),  MODULE(scene),    MODULE(search),    MODULE(selves),    MODULE(services),
    MODULE(shape),   MODULE(state),    MODULE(steps),     MODULE(subsecond), MODULE(tracks),
    MODULE(wakers),  MODULE(weights),  MODULE(words),
};

// Puts the text up to a mark, and moves past the mark. False if there was none.
static bool put_until(struct buffer *out, const char **text, const char *mark)
{
    const char *found = strstr(*text, mark);
    size_t length = found ? (size_t)(found - *text) : strlen(*text);
    put_bytes(out, *text, length);
    *text += length + (found ? strlen(mark) : 0);
    return found;
}

// Each module is a data: URL. Such a one has no neighbours, so "./dom.js" becomes a name that the
// import map knows.
static void put_import_map(struct buffer *out)
{
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_open(&json, "imports", '{');
    for (size_t i = 0; i < ARRAY_SIZE(modules); i++) {
        autobuffer struct buffer source = {0}, url = {0};
        for (const char *text = modules[i].text; put_until(&source, &text, " from \"./");)
            put_text(&source, " from \"stethos/");
        put_format(&source, "//# sourceURL=%s\n", modules[i].name);
        put_text(&url, "data:text/javascript;base64,");
        put_base64(&url, &source);
        json_string(&json, modules[i].name, buffer_string(&url));
    }
    json_close(&json, '}');
    json_close(&json, '}');
}

static void put_deflated(struct buffer *out, const struct buffer *in)
{
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(DEFLATE_LEVEL);
    if (!deflater)
        out_of_memory();
    size_t room = libdeflate_zlib_compress_bound(deflater, in->size);
    char *end = buffer_reserve(out, room);
    out->size += libdeflate_zlib_compress(deflater, in->data, in->size, end, room);
    libdeflate_free_compressor(deflater);
}

// Replaces a part by its text in the page.
static void pack_part(void *parts, size_t index)
{
    struct buffer *part = &((payload_parts *)parts)->items[index], text = {0};
    autobuffer struct buffer deflated = {0};
    put_deflated(&deflated, part);
    put_text(&text, index ? "," : "");
    put_base64(&text, &deflated);
    buffer_free(part);
    *part = text;
}

// Every name is inside the payload, so none can be taken for markup.
void write_page(struct output *out, const struct timeline *timeline, const struct page_style *style)
{
    autovec payload_parts parts = {0};
    put_payload(&parts, timeline, style);
    parallel_for(parts.count, pack_part, &parts);

    const char *rest = page_html;
    put_until(&out->text, &rest, "@STYLE@");
    put_text(&out->text, page_css);
    put_text(&out->text, panels_css);
    put_until(&out->text, &rest, "@NAMES@");
    put_text(&out->text, names_js);
    put_until(&out->text, &rest, "@MODULES@");
    put_import_map(&out->text);
    put_until(&out->text, &rest, "@DATA@");
    vec_each (part, &parts) {
        put_bytes(&out->text, part->data, part->size);
        buffer_free(part);
        output_drain(out);
    }
    put_text(&out->text, rest);
}
