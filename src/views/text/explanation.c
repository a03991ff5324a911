#include "views/text/explanation.h"

#include "analysis/explain/rules.h"
#include "views/escape.h"
#include "views/text/quality.h"
#include "views/words.h"

#define ACCOUNT_PERCENT_MIN 0.5
#define INDENT "           " // of a finding's details
#define ROOT_WOULD_ADD                                                                          \
    "Root would add what each wait is for and who ends it, across threads and processes, and\n" \
    "what the kernel does: run the same with sudo.\n"

enum {
    HEADING_WIDTH = 24,
    DURATION_WIDTH = 10,
    BAR_WIDTH = 40,
    NAME_WIDTH_MAX = 60,
    TARGET_WIDTH_MAX = 80,
};

static double share_of(const struct explanation *explanation, u64 time)
{
    return percent(time, explanation->costs.total);
}

static bool lacks_privileges(const struct explained_subject *subject)
{
    return subject->quality->facts.wait_flaws & WAITS_LACK_STACKS;
}

// The rule may be NULL, for a picture of everything.
static void put_more(struct buffer *out, const struct finding_rule *rule, enum basis basis,
                     const struct explained_subject *subject)
{
    enum more_input input = rule ? rule->more_input : MORE_OF_RECORDING;
    const char *command = rule ? rule->more : NULL;
    if ((input == MORE_OF_TARGET || input == MORE_OF_MACHINE) && lacks_privileges(subject))
        put_text(out, "sudo ");
    put_format(out, "stethos %s", command ?: "flame");
    if (input == MORE_OF_MACHINE)
        return;
    bool reads = input == MORE_OF_RECORDING && subject->recording;
    if (input == MORE_OF_RECORDING && !reads)
        put_text(out, " --wall");
    if (!command && basis == BASIS_PATH)
        put_text(out, " --critical-path");
    else if (!command && basis == BASIS_THREADS && rule && rule->peer && !lacks_privileges(subject))
        put_text(out, " --wakers");
    if (!command && reads && subject->chosen_tid)
        put_format(out, " --tid %d", subject->chosen_tid);
    put_format(out, " %s%s", reads ? "-i " : "",
               reads ? subject->recording : subject->target ?: "-- COMMAND");
}

// ---- Text

static void put_name(struct buffer *out, const char *name)
{
    put_name_within(out, name, NAME_WIDTH_MAX);
}

static void put_threads(struct buffer *out, const struct costs *costs)
{
    put_counted(out, costs->threads, "thread");
    if (costs->processes > 1) {
        put_text(out, " of ");
        put_counted(out, costs->processes, "process");
    }
}

static void put_basis(struct buffer *out, const struct explanation *explanation)
{
    const struct costs *costs = &explanation->costs;
    if (costs->basis == BASIS_CPU) {
        put_text(out, "Where the CPU time of ");
        put_threads(out, costs);
        put_text(out, " went:");
    } else if (costs->basis == BASIS_THREADS) {
        put_text(out, "Where the time of ");
        put_threads(out, costs);
        put_text(out, " went");
        if (costs->idle_threads) {
            put_text(out, ", leaving out ");
            put_counted(out, costs->idle_threads, "idle one");
        }
        put_char(out, ':');
    } else if (costs->threads > 1) {
        put_text(out, "Where that went, following each wait to its cause through ");
        put_threads(out, costs);
        put_char(out, ':');
    } else {
        put_text(out, "Where that went:");
    }
}

static void print_title(struct output *out, const struct explanation *explanation)
{
    const struct costs *costs = &explanation->costs;
    struct buffer *text = &out->text;
    output_colour(out, COLOUR_BOLD);
    if (costs->basis >= BASIS_THREADS && costs->processes > 1) {
        put_text(text, "Measured for ");
    } else {
        put_name(text, costs->root.comm);
        put_text(text,
                 costs->root.is_new && costs->root.has_exited ? " took " : " was measured for ");
    }
    put_duration(text, costs->elapsed, 0);
    put_char(text, '.');
    output_colour(out, COLOUR_PLAIN);
    put_char(text, ' ');
    put_basis(text, explanation);
    put_text(text, "\n\n");
}

static void print_account_row(struct output *out, const struct explanation *explanation,
                              const char *heading, u64 time)
{
    struct buffer *text = &out->text;
    double share = share_of(explanation, time);
    put_format(text, "  %-*s", HEADING_WIDTH, heading);
    if (explanation->costs.is_timed)
        put_duration(text, time, DURATION_WIDTH);
    put_format(text, " %6.1f%%", share);
    int bar = (int)(MIN(share, 100) * BAR_WIDTH / 100 + 0.5);
    put_repeated(text, ' ', bar ? 2 : 0);
    put_repeated(text, '#', bar);
    put_char(text, '\n');
}

static int most_time_first(const void *left, const void *right, void *account)
{
    int a = *(const int *)left, b = *(const int *)right;
    return COMPARE(((const u64 *)account)[b], ((const u64 *)account)[a]) ?: COMPARE(a, b);
}

static void print_account(struct output *out, const struct explanation *explanation)
{
    int order[ACTIVITY_COUNT];
    for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
        order[activity] = activity;
    qsort_r(order, ACTIVITY_COUNT, sizeof *order, most_time_first, (void *)explanation->account);
    u64 rest = 0;
    for (int rank = 0; rank < ACTIVITY_COUNT; rank++) {
        u64 time = explanation->account[order[rank]];
        if (share_of(explanation, time) >= ACCOUNT_PERCENT_MIN)
            print_account_row(out, explanation, activity_heading(order[rank]), time);
        else
            rest += time;
    }
    if (share_of(explanation, rest) >= ACCOUNT_PERCENT_MIN / 10)
        print_account_row(out, explanation, "the rest", rest);
}

// "parse (reader.c:12)", or with its binary where the line is unknown.
static void put_place(struct buffer *out, const struct explanation *explanation,
                      struct code_place place)
{
    autofree char *function = xstrdup(explanation_function(explanation, place) ?: "unnamed code");
    const char *file = place.file ? path_base(place.file) : place.binary;
    char *own_place = strstr(function, " (");
    if (own_place && starts_with(own_place + 2, file)) // as in "<module> (app.py)"
        *own_place = '\0';
    put_name(out, function);
    put_text(out, " (");
    put_name(out, file);
    if (place.file && place.line)
        put_format(out, ":%u", place.line);
    put_char(out, ')');
}

static void put_site(struct buffer *out, const struct explanation *explanation,
                     const struct finding_site *site)
{
    put_format(out, "%s ", activity_phrase(site->activity));
    put_place(out, explanation, site->place);
    if (site->program != explanation->costs.root.comm &&
        (site->place.file || !streq(site->program, site->place.binary))) {
        put_text(out, " of ");
        put_name(out, site->program);
    }
    if (site->callee) {
        put_text(out, ", calling ");
        put_name(out, site->callee);
    }
}

static void put_finding_details(struct buffer *out, const struct explanation *explanation,
                                const struct explained_finding *finding)
{
    for (size_t i = 0; i < finding->site_count; i++) {
        const struct finding_site *site = &finding->sites[i];
        put_text(out, INDENT);
        put_site(out, explanation, site);
        if (share_of(explanation, finding->time - site->time) >= 1)
            put_format(out, ": %.1f%%", share_of(explanation, site->time));
        put_char(out, '\n');
    }
    if (!finding->peer.program)
        return;
    put_format(out, INDENT "%s ", finding->rule->peer);
    put_name(out, finding->peer.program);
    if (finding->peer.place.binary) {
        put_text(out, ", in ");
        put_place(out, explanation, finding->peer.place);
    }
    put_char(out, '\n');
}

static void print_more(struct output *out, const char *label, const struct finding_rule *rule,
                       const struct explanation *explanation,
                       const struct explained_subject *subject)
{
    struct explained_subject brief = *subject;
    if (brief.target && strlen(brief.target) > TARGET_WIDTH_MAX)
        brief.target = NULL;
    output_colour(out, COLOUR_DIM);
    put_text(&out->text, label);
    size_t start = out->text.size;
    put_more(&out->text, rule, explanation->costs.basis, &brief);
    make_printable(&out->text, start);
    output_colour(out, COLOUR_PLAIN);
    put_char(&out->text, '\n');
}

static void print_finding(struct output *out, const struct explanation *explanation,
                          const struct explained_finding *finding,
                          const struct explained_subject *subject)
{
    output_colour(out, COLOUR_BOLD);
    put_format(&out->text, "\n%td. %5.1f%%  ", finding - explanation->findings.items + 1,
               share_of(explanation, finding->time));
    put_printable(&out->text, finding->summary);
    output_colour(out, COLOUR_PLAIN);
    put_char(&out->text, '\n');
    put_finding_details(&out->text, explanation, finding);
    print_more(out, INDENT "More: ", finding->rule, explanation, subject);
}

static void print_no_finding(struct output *out, const struct explanation *explanation,
                             const struct explained_subject *subject)
{
    struct buffer *text = &out->text;
    if (explanation->is_too_brief) {
        put_text(text,
                 "\nThat is too brief to say more. Give it more work, or measure for longer.\n");
        return;
    }
    put_format(text,
               "\nNothing stands out: no one function, call or wait takes %d%% of the time.\n",
               FINDING_PERCENT_MIN);
    if (explanation->largest.time) {
        put_text(text, "The most is in ");
        put_place(text, explanation, explanation->largest.place);
        put_format(text, ", with %.1f%%.\n", share_of(explanation, explanation->largest.time));
    }
    print_more(out, "More: ", NULL, explanation, subject);
}

static size_t count_lines(const struct buffer *text)
{
    size_t count = 0;
    for (size_t at = 0; at < text->size; at++)
        count += text->data[at] == '\n';
    return count;
}

// What could not be seen. The quality line is left out while it has nothing to warn of.
static void put_limits(struct buffer *out, const struct explanation *explanation,
                       const struct explained_subject *subject)
{
    enum {
        LIMIT_LINES_MAX = 8
    };
    if (explanation->costs.basis == BASIS_CPU)
        put_text(out, "The recording has no waiting in it. For that, record with --wall.\n");
    else if (!explanation->costs.has_wakers && !lacks_privileges(subject))
        put_text(out, "The recording does not say who ended each wait, so none is followed.\n");
    if (share_of(explanation, explanation->costs.gaps) >= ACCOUNT_PERCENT_MIN)
        put_format(out,
                   "Gap: %.1f%% is in waits whose cause was lost, and could not be followed.\n",
                   share_of(explanation, explanation->costs.gaps));
    struct quality quality = *subject->quality;
    quality.path = NULL; // the title has said that
    if (lacks_privileges(subject)) {
        put_text(out, ROOT_WOULD_ADD);
        quality.facts.wait_flaws = 0;
        quality.waited = quality.waited_stackless = 0;
    }
    if (quality_is_doubtful(&quality) || quality_lost(&quality) || quality.facts.wait_flaws) {
        put_quality(out, &quality);
        put_char(out, '\n');
    }
    while (count_lines(out) > LIMIT_LINES_MAX)
        out->size = (char *)memrchr(out->data, '\n', out->size - 1) + 1 - out->data;
}

void show_explanation(struct output *out, const struct explanation *explanation,
                      const struct explained_subject *subject)
{
    autobuffer struct buffer limits = {0};
    put_limits(&limits, explanation, subject);
    size_t room = EXPLANATION_LINES_MAX - (limits.size ? count_lines(&limits) + 1 : 0);

    print_title(out, explanation);
    print_account(out, explanation);
    if (!explanation->findings.count)
        print_no_finding(out, explanation, subject);
    vec_each (finding, &explanation->findings) {
        size_t start = out->text.size, left = vec_last(&explanation->findings) - finding;
        print_finding(out, explanation, finding, subject);
        if (count_lines(&out->text) + (left ? 2 : 0) <= room)
            continue;
        out->text.size = start;
        put_format(&out->text, "\n--json has %zu more.\n", left + 1);
        break;
    }
    if (limits.size)
        put_format(&out->text, "\n%s", buffer_string(&limits));
}

// ---- JSON

static void write_amount(struct json *json, const struct explanation *explanation, u64 time)
{
    json_double(json, "percent", share_of(explanation, time));
    json_u64(json, explanation->costs.is_timed ? "ns" : "cycles", time);
}

static void write_place(struct json *json, const struct explanation *explanation,
                        const struct finding_site *site)
{
    json_string(json, "program", site->program);
    json_string(json, "function", explanation_function(explanation, site->place));
    json_string(json, "binary", site->place.binary);
    json_string(json, "file", site->place.file);
    if (site->place.line)
        json_u64(json, "line", site->place.line);
    else
        json_string(json, "line", NULL);
}

static void write_finding(struct json *json, const struct explanation *explanation,
                          const struct explained_finding *finding,
                          const struct explained_subject *subject)
{
    json_open(json, NULL, '{');
    json_string(json, "rule", finding->rule->name);
    write_amount(json, explanation, finding->time);
    json_u64(json, "waking_ns", finding->waking);
    json_string(json, "summary", finding->summary);
    json_open(json, "sites", '[');
    for (size_t i = 0; i < finding->site_count; i++) {
        json_open(json, NULL, '{');
        write_amount(json, explanation, finding->sites[i].time);
        json_string(json, "activity", activity_key(finding->sites[i].activity));
        write_place(json, explanation, &finding->sites[i]);
        json_string(json, "calling", finding->sites[i].callee);
        json_close(json, '}');
    }
    json_close(json, ']');
    if (finding->peer.program) {
        json_open(json, "peer", '{');
        write_place(json, explanation, &finding->peer);
        json_close(json, '}');
    } else {
        json_string(json, "peer", NULL);
    }
    autobuffer struct buffer more = {0};
    put_more(&more, finding->rule, explanation->costs.basis, subject);
    json_string(json, "more", buffer_string(&more));
    json_close(json, '}');
}

void show_explanation_json(struct output *out, const struct explanation *explanation,
                           const struct explained_subject *subject)
{
    static const char *const bases[] = {[BASIS_PATH] = "critical-path",
                                        [BASIS_THREAD] = "thread",
                                        [BASIS_THREADS] = "threads",
                                        [BASIS_CPU] = "cpu"};
    const struct costs *costs = &explanation->costs;
    struct json json = {.out = &out->text};
    json_open(&json, NULL, '{');
    json_string(&json, "program", costs->root.comm);
    json_u64(&json, "elapsed_ns", costs->elapsed);
    json_string(&json, "basis", bases[costs->basis]);
    json_u64(&json, costs->is_timed ? "total_ns" : "total_cycles", costs->total);
    json_u64(&json, "threads", costs->threads);
    json_u64(&json, "processes", costs->processes);
    json_u64(&json, "idle_threads", costs->idle_threads);
    json_open(&json, "account", '{');
    for (int activity = 0; activity < ACTIVITY_COUNT; activity++) {
        json_open(&json, activity_key(activity), '{');
        write_amount(&json, explanation, explanation->account[activity]);
        json_close(&json, '}');
    }
    json_close(&json, '}');
    json_open(&json, "findings", '[');
    vec_each (finding, &explanation->findings)
        write_finding(&json, explanation, finding, subject);
    json_close(&json, ']');
    json_u64(&json, "gap_ns", costs->gaps);
    json_bool(&json, "too_brief", explanation->is_too_brief);
    json_bool(&json, "root_would_add", lacks_privileges(subject));
    write_quality(&json, "quality", subject->quality);
    json_close(&json, '}');
}
