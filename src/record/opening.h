// Opens a live session's events and rings, with BPF to copy stacks where that is wanted and
// allowed.
#pragma once

#include "record/session.h"

MUST_CHECK struct error *live_session_open_events(struct live_session *session);
