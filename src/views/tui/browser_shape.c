// Shaping stacks in the browser. Each change is applied to the source's profile anew, so undoing
// one is dropping its rule.
#include "profile/reshape.h"
#include "views/tui/browser.h"

void browser_drop_shaped(struct browser *browser)
{
    histogram_deinit(&browser->shaped.histogram);
    browser->shaped.histogram = (struct histogram){0};
    reshaped_profile_deinit(&browser->shaped.profile);
}

const struct histogram *browser_reshape(struct browser *browser)
{
    const struct histogram *whole = browser->source->histogram;
    struct browser_shaping *shaped = &browser->shaped;
    browser_drop_shaped(browser);
    if (!shaped->shape.rules.count)
        return whole;
    profile_reshape(&shaped->profile, whole->profile, &shaped->shape);
    histogram_build(&shaped->histogram, &shaped->profile, &whole->options);
    return &shaped->histogram;
}

void put_browser_shape(struct buffer *text, const struct browser *browser)
{
    const struct histogram *histogram = browser->selection.histogram;
    if (!browser->shaped.shape.description)
        return;
    u64 before = 0, after = 0;
    for (size_t event = 0; event < histogram->profile->totals.count; event++) {
        if (histogram->measures.by_event.items[event] !=
            selected_table(&browser->selection)->first_measure)
            continue;
        before += browser->source->histogram->profile->totals.items[event].selected.period;
        after += histogram->profile->totals.items[event].selected.period;
    }
    put_format(text, ", %.1f%% left by %s", percent(after, before),
               browser->shaped.shape.description);
}
