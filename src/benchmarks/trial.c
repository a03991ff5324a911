#include "benchmarks/trial.h"

#include "base/statistics.h"
#include "host/cpus.h"

#include <errno.h>
#include <math.h>
#include <sched.h>

enum {
    USUAL_REPEATS = 9,
    SET_SIZE = (HIGHEST_CPU + 1) / 8
};

int run_on_cpus(const int *cpus, size_t count)
{
    cpu_set_t set[SET_SIZE / sizeof(cpu_set_t)] = {0};
    for (size_t i = 0; i < count; i++)
        CPU_SET_S(cpus[i], sizeof set, set);
    return sched_setaffinity(0, sizeof set, set) == 0 ? 0 : errno;
}

struct error *bench_settle_cpus(struct bench_request *request)
{
    cpu_set_t set[SET_SIZE / sizeof(cpu_set_t)];
    if (sched_getaffinity(0, sizeof set, set) != 0)
        return error_errno(errno, "cannot tell which CPUs may be used");
    autovec int_vec allowed = {0};
    for (int cpu = 0; cpu <= HIGHEST_CPU; cpu++)
        if (CPU_ISSET_S(cpu, sizeof set, set))
            vec_push(&allowed, cpu);
    vec_each (cpu, &request->cpus) {
        if (int_vec_has(&allowed, *cpu))
            continue;
        autobuffer struct buffer list = {0};
        put_ranges(&list, &allowed);
        return error_remedy(error_new("CPU %d cannot be used", *cpu), "Choose from %s.",
                            buffer_string(&list));
    }
    request->cpus_chosen = request->cpus.count;
    for (size_t i = 0; !request->cpus_chosen && i < allowed.count; i++)
        vec_push(&request->cpus, allowed.items[i]);
    return NULL;
}

struct bench_result *result_add(bench_results *results, const struct bench_request *request,
                                size_t cpus, char *description)
{
    struct bench_result *result = vec_push(results, (struct bench_result){description});
    for (size_t i = 0; i < MIN(cpus, request->cpus.count); i++)
        vec_push(&result->cpus, request->cpus.items[i]);
    return result;
}

void bench_results_free(bench_results *results)
{
    vec_each (result, results) {
        free(result->description);
        vec_free(&result->cpus);
        vec_free(&result->costs);
    }
    vec_free(results);
}

static void summarise(struct bench_result *result)
{
    size_t count = result->costs.count;
    autofree double *values = xmemdup(result->costs.items, count * sizeof *values);
    sort_doubles(values, count);
    result->median = sorted_median(values, count);
    result->least = values[0];
    result->most = values[count - 1];
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - result->median);
    sort_doubles(values, count);
    result->spread = 100 * sorted_median(values, count) / result->median;
}

u64 bench_repeats(const struct bench_request *request)
{
    return request->repeats ?: USUAL_REPEATS;
}

struct error *result_measure(struct bench_result *result, const struct bench_request *request,
                             trial *run, void *context, u64 amount)
{
    int failure = run_on_cpus(result->cpus.items, result->cpus.count);
    if (failure)
        return error_errno(failure, "cannot move to CPU %d", *result->cpus.items);
    double warming;
    TRY(run(context, MAX(amount / 10, 1), &warming));
    while (result->costs.count < bench_repeats(request))
        TRY(run(context, amount, vec_push(&result->costs, 0)));
    summarise(result);
    return NULL;
}
