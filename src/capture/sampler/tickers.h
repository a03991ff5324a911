// Samples CPU time with one timer or counter for each CPU, a ticker, instead of one for each
// thread.
//
// A thread's own timer first fires after a whole period, so a thread that lives for less is never
// sampled. A ticker fires whichever task has the CPU, and BPF drops the sample, in the kernel,
// unless that task is the target's. The event is still opened on the target's threads, but only to
// count and to report their mappings and forks.
//
// The kernel drops a sample if it cannot run its BPF program, which is so while other BPF is
// active. A timer's sample is then rescued: BPF writes it through another event, and the drain
// rewrites it as the ticker's own.
#pragma once

#include "capture/sampler/sampler.h"
#include "perfdata/sample.h"

// Whether BPF can tell which tasks are the target's.
bool sampler_can_recognise(const struct target *target);
// The event that tickers can sample for this target, or NULL.
const struct event *ticker_choose(const struct event_list *events, const struct target *target);

// Takes the place of counters_open() for a sampler that has a ticker.
MUST_CHECK struct error *tickers_open(struct sampler *sampler, struct counters *counters,
                                      struct event_list *events, struct target *target,
                                      struct counter_options options);
// A part of sampler_attach().
MUST_CHECK struct error *tickers_attach(struct sampler *sampler, struct counters *counters,
                                        struct rings *rings);
// How many samples the tickers have wanted to write, whether or not there was room.
u64 tickers_due(const struct sampler *sampler);

// Copies a rescued sample to `mended`, as its ticker would have written it.
void ticker_mend_sample(const struct sampler *sampler, const struct record *record,
                        struct sample *sample, u8 *mended);
