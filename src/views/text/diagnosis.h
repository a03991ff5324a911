#pragma once

#include "analysis/diagnosis.h"
#include "views/output.h"

void show_diagnosis(struct output *out, const struct diagnosis *diagnosis);
void show_diagnosis_json(struct output *out, const struct diagnosis *diagnosis);
