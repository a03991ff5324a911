// One step of a walk through the code that HotSpot has generated.
#pragma once

#include "runtimes/hotspot/vm.h"

// Names the frame in hand, whose pc is in the code cache, and moves to its caller.
enum runtime_step hotspot_step(struct hotspot *vm, struct runtime_walk *walk);
