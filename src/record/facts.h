// What only a live session can find out about its samples, by reading its counters.
#pragma once

#include "record/session.h"

// Brings the facts in the stream's quality up to date. `is_last` also records the final losses.
void live_session_measure(struct live_session *session, bool is_last);
