// The functions in which a thread waits for a lock that another holds. The critical path, --no-idle
// and explain all go by this list, so that they agree on what is a lock.
#pragma once

#include <stdbool.h>

// That holds whatever it calls in order to sleep, even if that is poll() or a condition.
bool function_waits_for_lock(const char *name);
