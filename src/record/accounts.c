#include "record/accounts.h"

#include "base/clock.h"

#include <math.h>
#include <unistd.h>

#define STATE_EVERY (250 * MILLISECOND)
// Reading a thread's clock or a counter takes about a five-hundredth of this.
#define TIME_FOR_EACH_READING (4 * MILLISECOND)
// A running thread's clock lags by up to a tick of the scheduler, so less cannot be told.
#define TOLERANCE_MIN (10 * MILLISECOND)
#define TOLERANCE 0.02
// The longest that a host is likely to keep a virtual CPU waiting at a stretch.
#define STOLEN_AT_ONCE (50 * MILLISECOND)
#define NEARLY_ALL 0.9

static bool is_ours(const struct accounts *accounts, u32 event)
{
    return accounts->counters->events->items[event].family == accounts->event->family;
}

// ---- Threads

static struct account *find(const struct accounts *accounts, i32 tid)
{
    u32 index = map_get(&accounts->by_tid, (u32)tid);
    return index == NO_ID ? NULL : &accounts->list.items[index];
}

static struct account *open_account(struct accounts *accounts, i32 pid, i32 tid, u64 time)
{
    map_set(&accounts->by_tid, (u32)tid, accounts->list.count);
    return vec_push(&accounts->list, (struct account){pid, tid, "[unknown]", .since = time});
}

static void update_name(const struct accounts *accounts, struct account *account)
{
    const struct thread *thread = tasks_find(&accounts->stream->tasks, account->tid);
    account->comm = thread ? thread->comm : account->comm;
}

// Returns the user and system time since it was last read.
static struct cpu_time read_account(const struct accounts *accounts, struct account *account)
{
    struct cpu_time before = account->times, *now = &account->times;
    account->is_stated = accounts->knows_threads && !account->exited_at &&
                         thread_run_time(account->tid, &account->stated) &&
                         account->stated >= account->settled;
    if (account->is_stated && accounts->counters->user_only && account->stated > account->settled)
        thread_cpu_time(account->tid, now);
    return (struct cpu_time){now->user - MIN(before.user, now->user),
                             now->system - MIN(before.system, now->system)};
}

// A thread that came too late for the statement keeps its samples, to set against its next one.
static void carry_forward(struct accounts *accounts)
{
    size_t kept = 0;
    map_clear(&accounts->by_tid);
    vec_each (account, &accounts->list) {
        if (account->exited_at)
            continue;
        if (account->is_stated || !accounts->knows_threads)
            account->period = 0;
        account->is_stated = false;
        map_set(&accounts->by_tid, (u32)account->tid, kept);
        accounts->list.items[kept++] = *account;
    }
    accounts->list.count = kept;
}

static void see_task(struct accounts *accounts, const struct record *record, u64 time)
{
    struct task_record task;
    if (!decode_task(accounts->stream->header, record, &task))
        return;
    struct account *account = find(accounts, task.tid);
    if (account) { // at a fork, it is one that was listed at the start or whose exit was lost
        update_name(accounts, account);
        account->exited_at = record->type == PERF_RECORD_EXIT ? time : account->exited_at;
    }
    accounts->exits += record->type == PERF_RECORD_EXIT;
    if (record->type == PERF_RECORD_FORK && accounts->event->attr.inherit &&
        (!account || account->exited_at))
        open_account(accounts, task.pid, task.tid, time);
}

void accounts_see(struct accounts *accounts, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    u32 type = moment->record.type;
    if (!accounts->on || !moment->thread || moment_is_stand_in(moment))
        return;
    if (accounts->pending.time && sample->time > accounts->pending.time)
        accounts_settle(accounts);
    if (type == PERF_RECORD_SAMPLE && is_ours(accounts, sample->event->index)) {
        struct account *account = find(accounts, sample->tid);
        accounts->samples++;
        accounts->period += sample->period;
        accounts->idle_period += sample->tid == 0 ? sample->period : 0;
        if (account)
            account->period += sample->period;
    } else if ((type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) &&
               accounts->counters->target->kind != TARGET_CPUS) {
        see_task(accounts, &moment->record, sample->time);
    }
}

// ---- Statements

// It is dated after its readings. We may lose the CPU among them, and with an earlier date the time
// that the target ran meanwhile would seem to have no samples.
static void take_statement(struct accounts *accounts)
{
    struct statement *statement = &accounts->pending;
    struct machine_time machine = machine_time_now(), start = accounts->machine_at_start;
    *statement = (struct statement){
        .machine = {machine.busy - MIN(start.busy, machine.busy),
                    machine.stolen - MIN(start.stolen, machine.stolen)},
        .repaid = accounts->drain->repaid_time,
    };
    const struct counters *counters = accounts->counters;
    size_t readings = accounts->list.count;
    struct reading reading;
    vec_each (counter, counters) {
        if (!counter_counts_target(counters, counter) || !is_ours(accounts, counter->event) ||
            !counter_read(counters, counter, &reading))
            continue;
        statement->running += reading.running;
        statement->enabled += reading.enabled;
        statement->count += reading.value;
        readings++;
    }
    // A task's counter for one CPU counts as enabled while the task runs on any.
    statement->enabled /= counters->target->kind == TARGET_CPUS ? 1 : counters->target->cpus.count;
    vec_each (account, &accounts->list) {
        struct cpu_time more = read_account(accounts, account);
        accounts->times.user += more.user;
        accounts->times.system += more.system;
    }
    statement->time = clock_read(accounts->event->attr.clockid);
    accounts->due = statement->time + MAX(STATE_EVERY, readings * TIME_FOR_EACH_READING);
}

// The figures that a statement comes to, in nanoseconds since the start.
struct balance {
    double unit;   // what one of the event's own is worth
    double period; // of a sample, on average
    double sampled, charged, missing;
};

// The time from the last reading of an exited thread's clock to its end.
static double unread_life(const struct account *account)
{
    return (double)(account->exited_at - MIN(account->since, account->exited_at));
}

// The most time that can be missing from that.
static double room_for_debt(const struct account *account, double unit)
{
    return MAX(unread_life(account) - (double)account->period * unit, 0);
}

// An exited thread is taken to have gone on as before. That guess only says whose the missing time
// is, and never adds to it.
static void settle_account(struct accounts *accounts, struct account *account, double unit)
{
    if (account->is_stated) {
        u64 time = accounts->pending.time;
        i64 more =
            (i64)(account->stated - account->settled) - (i64)((double)account->period * unit);
        account->lack = (double)MAX(more, 0) / (double)MAX(time - MIN(account->since, time), 1);
        account->since = time;
        account->was_stated = true;
        account->settled = account->stated;
        account->owed += more;
        accounts->threads_owe += more;
    } else if (account->exited_at) {
        account->owed +=
            (i64)MIN(account->lack * unread_life(account), room_for_debt(account, unit));
    }
}

static struct balance strike_balance(struct accounts *accounts)
{
    const struct statement *statement = &accounts->pending;
    const struct perf_event_attr *attr = &accounts->event->attr;
    const struct counters *counters = accounts->counters;
    double busy = (double)statement->machine.busy, stolen = (double)statement->machine.stolen;
    double enabled = (double)MAX(statement->running, statement->enabled);
    double counted = enabled * (stolen ? busy / (busy + stolen) : 1);
    bool includes_idle = counters->target->kind == TARGET_CPUS && !accounts->event->cgroup;
    struct balance balance = {1};
    if (!attr_is_clock(attr)) {
        // Cycles stop while a CPU is idle, and may not be counted in the kernel.
        counted = includes_idle ? MIN(counted, busy) : counted;
        double user = (double)accounts->times.user, system = (double)accounts->times.system;
        double seen = counted * (system ? user / (user + system) : 1) * (double)statement->running /
                      MAX(enabled, 1);
        balance.unit = seen / (double)MAX(statement->count, 1);
    }
    vec_each (account, &accounts->list)
        settle_account(accounts, account, balance.unit);
    balance.sampled = (double)accounts->period * balance.unit;
    balance.period = accounts->samples ? balance.sampled / (double)accounts->samples
                     : attr->freq      ? (double)SECOND / (double)attr->sample_freq
                                       : (double)attr->sample_period * balance.unit;
    // A host takes its time in lumps, so more than the target's share of it may have fallen there.
    if (attr_is_clock(attr) && stolen)
        counted -= MIN(stolen - MIN(enabled - counted, stolen), (double)STOLEN_AT_ONCE);
    balance.missing = MAX(counted, (double)statement->usage) - balance.sampled;
    balance.missing = MAX(balance.missing, (double)accounts->threads_owe);
    if (includes_idle && attr_is_clock(attr)) // some kernels take no samples of an idle CPU
        balance.missing =
            MIN(balance.missing, busy - (double)(accounts->period - accounts->idle_period));
    balance.missing = MAX(balance.missing - (double)statement->repaid, 0);
    balance.charged = balance.sampled + balance.missing;
    return balance;
}

static enum unsampled_cause find_cause(const struct accounts *accounts,
                                       const struct balance *balance)
{
    const struct statement *statement = &accounts->pending;
    const struct quality *quality = &accounts->stream->quality;
    bool user_only = accounts->counters->user_only;
    const double estimates[] = {
        [UNSAMPLED_IN_KERNEL] = user_only ? (double)accounts->times.system : 0,
        [UNSAMPLED_SHORT_LIVES] =
            accounts->has_tickers ? 0 : (double)accounts->exits * balance->period / 2,
        [UNSAMPLED_LOST] = (double)quality_lost(quality) * balance->period,
        [UNSAMPLED_THROTTLED] = (double)quality->throttled_time,
        [UNSAMPLED_MULTIPLEXED] = attr_is_clock(&accounts->event->attr)
                                      ? 0
                                      : (double)statement->enabled - (double)statement->running,
    };
    enum unsampled_cause cause = UNSAMPLED_IN_KERNEL;
    for (enum unsampled_cause other = cause; other < ARRAY_SIZE(estimates); other++)
        cause = MIN(estimates[other], balance->missing) > estimates[cause] ? other : cause;
    if (estimates[cause] >= balance->missing / 4)
        return cause == UNSAMPLED_SHORT_LIVES && geteuid() == 0 ? UNSAMPLED_NO_TICKER : cause;
    if (balance->missing < 3 * sqrt((double)accounts->samples + 1) * balance->period)
        return UNSAMPLED_BY_CHANCE;
    return user_only ? UNSAMPLED_IN_KERNEL
           : accounts->has_tickers && !attr_is_clock(&accounts->event->attr)
               ? UNSAMPLED_IN_BPF
               : UNSAMPLED_UNINTERRUPTED;
}

// ---- Writing off

static void write_off(struct accounts *accounts, const struct balance *balance,
                      const struct account *debtor, double time)
{
    struct unsampled_run run = {
        .event = accounts->event - accounts->counters->events->items,
        .pid = debtor->pid,
        .tid = debtor->tid,
        .comm = intern_text(&accounts->stream->tasks.comms, debtor->comm),
        .start = accounts->written_until,
        .end = accounts->pending.time,
        .count = (u64)(time / balance->period + 0.5),
        .period = (u64)(time / balance->unit),
    };
    accounts->written_off += (u64)time;
    vec_push(&accounts->stream->unsampled.runs, run);
    put_unsampled_run(&accounts->chunk, &run);
}

// A measure of how likely it is that time of unknown origin is this thread's.
static double activity_of(const struct account *account, const struct balance *balance)
{
    double activity = account->exited_at && account->was_stated
                          ? account->lack * unread_life(account)
                          : (double)account->period * balance->unit;
    if (account->exited_at)
        activity = MIN(activity, room_for_debt(account, balance->unit));
    return activity + balance->period / 2;
}

// Of the threads that have exited, what nearly all the activity has in common: its thread, its
// process or its name.
static struct account find_common_debtor(const struct accounts *accounts,
                                         const struct balance *balance)
{
    bool any_exited = false;
    vec_each (account, &accounts->list)
        any_exited |= account->exited_at != 0;
    const struct account *busiest = NULL;
    vec_each (account, &accounts->list)
        if ((account->exited_at || !any_exited) &&
            (!busiest || activity_of(account, balance) >= activity_of(busiest, balance)))
            busiest = account;
    if (!busiest)
        return (struct account){-1, -1, "[unknown]"};
    double all = 0, by_thread = 0, by_process = 0, by_name = 0;
    vec_each (account, &accounts->list) {
        double activity = account->exited_at || !any_exited ? activity_of(account, balance) : 0;
        all += activity;
        by_thread += account == busiest ? activity : 0;
        by_process += account->pid == busiest->pid ? activity : 0;
        by_name += streq(account->comm, busiest->comm) ? activity : 0;
    }
    struct account common = {by_process >= NEARLY_ALL * all ? busiest->pid : -1,
                             by_thread >= NEARLY_ALL * all ? busiest->tid : -1,
                             by_name >= NEARLY_ALL * all ? busiest->comm : "[unknown]"};
    const struct thread *leader = common.pid < 0 || by_name >= NEARLY_ALL * all
                                      ? NULL
                                      : tasks_find(&accounts->stream->tasks, common.pid);
    common.comm = leader ? leader->comm : common.comm;
    return common;
}

// A thread is a debtor from one period up: less than that is where its next sample will fall.
static void share_out(struct accounts *accounts, const struct balance *balance, double time)
{
    double known = 0, left = time;
    vec_each (account, &accounts->list) {
        if (!account->exited_at)
            update_name(accounts, account);
        known += (double)account->owed >= balance->period ? (double)account->owed : 0;
    }
    vec_each (account, &accounts->list) {
        double share = (double)account->owed * MIN(time / MAX(known, 1), 1);
        if (share < balance->period)
            continue;
        write_off(accounts, balance, account, share);
        account->owed -= (i64)share;
        left -= share;
    }
    if (left >= balance->period / 2) {
        struct account debtor = find_common_debtor(accounts, balance);
        write_off(accounts, balance, &debtor, left);
    }
    accounts->written_until = accounts->pending.time;
}

static bool is_tolerable(double missing, double charged)
{
    return missing <= MAX(TOLERANCE * charged, TOLERANCE_MIN);
}

static void publish_facts(struct accounts *accounts)
{
    const struct recorder_facts *now = &accounts->totals, *before = &accounts->before_file;
    struct recorder_facts *facts = &accounts->stream->quality.facts;
    facts->charged = now->charged - MIN(before->charged, now->charged);
    facts->written_off = now->written_off - before->written_off;
    facts->unsampled =
        MIN(now->unsampled - MIN(before->unsampled, now->unsampled), facts->written_off);
    if (is_tolerable((double)facts->unsampled, (double)facts->charged))
        facts->unsampled = 0;
    facts->unsampled_cause = now->unsampled_cause;
}

void accounts_settle(struct accounts *accounts)
{
    if (!accounts->pending.time)
        return;
    struct balance balance = strike_balance(accounts);
    double outstanding = balance.missing - (double)accounts->written_off;
    if (balance.unit > 0 && balance.period > 0 && outstanding > 0 &&
        !is_tolerable(balance.missing, balance.charged))
        share_out(accounts, &balance, outstanding);
    accounts->totals = (struct recorder_facts){
        .charged = (u64)balance.charged,
        .unsampled = (u64)balance.missing,
        .written_off = accounts->written_off,
        .unsampled_cause = find_cause(accounts, &balance),
    };
    publish_facts(accounts);
    carry_forward(accounts);
    accounts->pending.time = 0;
}

// ---- The recorder's calls

// Of all the processes of a --tree. `error` is how far their steps of a clock tick may put that
// off.
static u64 tree_usage(const struct target *target, u64 *error)
{
    u64 usage = 0;
    struct cpu_time time;
    vec_each (pid, &target->family)
        usage += process_cpu_time(*pid, &time) ? time.user + time.system : 0;
    *error = (u64)(sqrt((double)target->family.count) * TOLERANCE_MIN);
    return usage;
}

void accounts_start(struct accounts *accounts, struct stream *stream,
                    const struct counters *counters, const struct drain *drain, u64 time)
{
    const struct event *event = event_list_cpu_time(counters->events);
    // Time that the user chose to leave out is not missing.
    if (!event || event->attr.exclude_user ||
        (event->attr.exclude_kernel && !counters->user_only) || event->attr.exclude_idle ||
        !event->attr.sample_period)
        return;
    *accounts = (struct accounts){
        .on = true,
        .stream = stream,
        .counters = counters,
        .drain = drain,
        .event = event,
        .knows_threads = !counters->options.held && !counters->options.is_switched,
        .has_tickers = counters->target->kind == TARGET_CPUS ||
                       sampler_ticks(drain->options.sampler, counters->events,
                                     event - counters->events->items),
        .machine_at_start = machine_time_now(),
        .usage_at_start = tree_usage(counters->target, &(u64){0}),
        .due = time + STATE_EVERY,
        .written_until = time,
    };
    vec_each (thread, &counters->target->threads) {
        struct account *account = open_account(accounts, thread->pid, thread->tid, time);
        read_account(accounts, account);
        account->settled = account->stated;
        account->is_stated = false;
        if (counters->target->kind == TARGET_COMMAND) // which has run a little before its exec
            accounts->usage_at_start = account->stated;
    }
}

void accounts_attend(struct accounts *accounts, u64 now, u64 settled)
{
    if (accounts->pending.time && settled >= accounts->pending.time)
        accounts_settle(accounts);
    if (accounts->on && !accounts->pending.time && now >= accounts->due)
        take_statement(accounts);
}

void accounts_close(struct accounts *accounts, const struct workload *workload)
{
    if (!accounts->on)
        return;
    take_statement(accounts); // in place of any that waits
    struct statement *statement = &accounts->pending;
    struct target *target = accounts->counters->target;
    if (!accounts->event->attr.inherit || !accounts->knows_threads)
        return;
    if (target->request.trees) {
        target_rescan(target);
        u64 error, usage = tree_usage(target, &error);
        usage -= MIN(accounts->usage_at_start + error, usage);
        // A child that had ended before the start brings its whole life along when it is waited
        // for.
        statement->usage = usage <= statement->running + statement->running / 4 ? usage : 0;
    } else if (workload->ended && target->kind == TARGET_COMMAND) {
        struct cpu_time usage = workload->usage;
        statement->usage = usage.user + usage.system;
        statement->usage -= MIN(accounts->usage_at_start, statement->usage);
        if (statement->usage > accounts->times.user + accounts->times.system)
            accounts->times = accounts->counters->user_only ? usage : accounts->times;
    }
}

void accounts_turn_page(struct accounts *accounts)
{
    accounts->before_file = accounts->totals;
    if (accounts->on)
        publish_facts(accounts);
}

void accounts_deinit(struct accounts *accounts)
{
    buffer_free(&accounts->chunk);
    vec_free(&accounts->list);
    map_deinit(&accounts->by_tid);
}

void accounts_renew_names(struct accounts *accounts)
{
    vec_each (account, &accounts->list)
        account->comm = intern_text(&accounts->stream->tasks.comms, account->comm);
}
