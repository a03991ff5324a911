// Waits that a signal does not cut short.
#pragma once

#include "base/clock.h"

#include <semaphore.h>

static inline void semaphore_wait(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static inline void sleep_for(u64 nanoseconds)
{
    struct timespec left = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    while (nanosleep(&left, &left) != 0)
        continue;
}
