// An annotated function, to be browsed: its instructions and source, with jump arrows.
#pragma once

#include "views/text/annotation.h"
#include "views/tui/ui.h"

struct listing_source {
    struct annotator *annotator;   // NULL if the profile is of several recordings
    struct annotation_style style; // to start with
};

// Shows a real function's samples of the measure that `event` is part of, and follows the profile
// if that changes. If there is nothing to list, it says why instead.
MUST_CHECK struct error *listing_open(struct ui *ui, const struct listing_source *source,
                                      const struct profile *profile, function_id function,
                                      u32 event);
// The same for the function that a frame is in. If it cannot be shown, the reason is shown to the
// user and not returned.
void listing_open_frame(struct ui *ui, const struct listing_source *source,
                        const struct profile *profile, const struct frame *frame, u32 event);
