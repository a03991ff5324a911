// The signal flag: signals become something that a poll loop can see.
//
//     TRY(interrupt_catch());
//     while (!interrupted()) {
//         poll(…interrupt_fd()…);
//         if (interrupt_take(SIGUSR2))
//             …
//     }
#pragma once

#include "base/error.h"

// From now on SIGINT, SIGTERM and SIGHUP (unless under nohup) set the flag instead of ending us.
MUST_CHECK struct error *interrupt_catch(void);
// After that, one more signal to hear about. It wakes the poll but is no request to stop.
void interrupt_catch_also(int number);

// Readable once a signal has come. After a request to stop it stays so, for every thread.
int interrupt_fd(void);
// The signal that asked us to stop, or 0.
int interrupted(void);
// Whether this signal has come since it was last taken. Call it after each wake-up.
bool interrupt_take(int number);

// For a child between fork and exec: puts every signal we catch back to its default.
void interrupt_release(void);
