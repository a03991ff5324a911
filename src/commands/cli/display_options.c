#include "commands/cli/display_options.h"

#include "events/event.h"

struct error *option_yes(void *field, const char *text)
{
    *(enum choice *)field = CHOICE_YES;
    return NULL;
}

struct error *option_no(void *field, const char *text)
{
    *(enum choice *)field = CHOICE_NO;
    return NULL;
}

struct error *option_colour(void *field, const char *text)
{
    bool always = !text || streq(text, "always");
    bool never = !always && (streq(text, "never") || streq(text, "false"));
    *(enum choice *)field = always ? CHOICE_YES : never ? CHOICE_NO : CHOICE_UNSET;
    return always || never || streq(text, "auto") || streq(text, "true")
               ? NULL
               : error_new("'%s' is not always, never or auto", text);
}

struct error *option_percentage(void *field, const char *text)
{
    return pick_either(field, text, "absolute", "relative");
}
