#include "stream/lock_functions.h"

#include "base/base.h"

#include <fnmatch.h>

// For names without their first underscores.
static const char *const patterns[] = {
    // The C library
    "*pthread_mutex_*lock*", "*pthread_rwlock_*lock*", "*lll_lock_wait*",
    // Rust and Go
    "*Mutex::*_contended*", "*RwLock::*_contended*", "runtime.lock2*",
    // Python and Java
    "take_gil*", "*ObjectMonitor::enter*", "*Reentrant*Lock*",
    // PostgreSQL
    "ProcSleep*", "LWLockAcquire*", "SyncRepWaitForLSN*",
    // The kernel
    "mutex_lock*", "rwsem_down*", "rt_mutex_*", "locks_lock_*", "fcntl_setlk*"};

bool function_waits_for_lock(const char *name)
{
    name += strspn(name, "_");
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}
