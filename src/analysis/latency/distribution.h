#pragma once

#include "base/statistics.h"
