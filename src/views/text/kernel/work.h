// The tables of `kwork`, in perf's layouts or as JSON.
#pragma once

#include "analysis/kernel/usage.h"
#include "views/table.h"

// For their sort keys.
extern const struct table_column work_run_columns[], work_delay_columns[], task_usage_columns[];

// These put the rows in order.
void print_work_runs(struct sheet *sheet, struct works *works, const string_vec *keys,
                     bool with_summary);
void print_work_delays(struct sheet *sheet, struct works *works, const string_vec *keys);
void print_machine_usage(struct sheet *sheet, struct machine_usage *usage, const string_vec *keys);

void print_work_history_heading(struct sheet *sheet);
// Its context is the sheet.
void print_work_run(void *context, const struct work_run *run);
