// What the SVG pictures share. Coordinates are pixels from the top left, and never negative.
#pragma once

#include "base/buffer.h"

#define RGB(red, green, blue) ((u32)(red) << 16 | (u32)(green) << 8 | (u32)(blue))

// The XML declaration, the opening tag and the style sheet. The picture scales when it is embedded.
void svg_begin(struct buffer *out, u64 width, u64 height, const char *style_sheet);
void svg_script(struct buffer *out, const char *script);
// The last script, and the closing tag.
void svg_end(struct buffer *out, const char *script);

// Each puts ` name="value"`.
void svg_length(struct buffer *out, const char *name, double pixels);
void svg_colour(struct buffer *out, const char *name, u32 rgb);

// `<rect` and its place, for the caller to finish.
void svg_open_rect(struct buffer *out, double x, double y, double width, double height);
// A whole element. `attributes` is markup, such as `class="axis"`; `words` is escaped.
void svg_text(struct buffer *out, const char *attributes, double x, double y, const char *words);
