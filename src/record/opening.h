// Opens a recorder's events and rings, with BPF to copy stacks where that is wanted and allowed.
#pragma once

#include "record/recorder.h"

// Afterwards the recorder's header describes the events as they were opened.
MUST_CHECK struct error *recorder_open_events(struct recorder *recorder);
