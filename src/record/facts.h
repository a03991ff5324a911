// What only the recorder can find out about its recording, by reading its counters.
#pragma once

#include "record/recorder.h"

// Brings the facts in the recorder's quality up to date. `is_last` also records the final losses.
void recorder_measure(struct recorder *recorder, bool is_last);
