#include "analysis/heat_map.h"

#include "base/statistics.h"

#include <math.h>

enum {
    USUAL_ROWS = 50,
    USUAL_COLUMNS_MAX = 150,
    POINTS_A_COLUMN = 10, // with fewer, a column shows no distribution
    SURVEYED_MAX = 100000,
};

// Where a share falls exactly between two values, the scale makes room for the higher.
#define JUST_OVER 1e-8

// 0.3 / 0.1 is just under 3, but a point on a boundary belongs to the cell that starts there.
#define SLACK 1e-7

double round_step(double least)
{
    double power = pow(10, floor(log10(least))), digit = least / power - SLACK;
    return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

double heat_row_value(const struct heat_map *map, double row)
{
    return map->logarithmic ? map->least * pow(map->row_step, row)
                            : map->least + row * map->row_step;
}

double heat_value_row(const struct heat_map *map, double value)
{
    return map->logarithmic ? log(MAX(value / map->least, 1)) / log(map->row_step)
                            : (value - map->least) / map->row_step;
}

struct heat_range {
    double first, last; // times
    // Of the values in range:
    double lowest, lowest_positive, highest;
    double median, high; // 99 in 100 are no higher than the second
    bool whole;          // none has a fraction
    size_t count;
};

static bool is_too_low(const struct heat_request *request, double value)
{
    return request->least && value < request->least;
}

static bool is_too_high(const struct heat_request *request, double value)
{
    return request->most && value > request->most;
}

static struct heat_range survey_points(const heat_point_vec *points,
                                       const struct heat_request *request)
{
    struct heat_range survey = {INFINITY, -INFINITY, INFINITY, INFINITY, -INFINITY, .whole = true};
    autovec VEC(double) some = {0};
    size_t stride = points->count / SURVEYED_MAX + 1;
    vec_each (point, points) {
        double value = point->value;
        survey.first = MIN(survey.first, point->seconds);
        survey.last = MAX(survey.last, point->seconds);
        if (is_too_low(request, value) || is_too_high(request, value))
            continue;
        survey.lowest = MIN(survey.lowest, value);
        survey.highest = MAX(survey.highest, value);
        survey.whole &= value == floor(value);
        if (value > 0)
            survey.lowest_positive = MIN(survey.lowest_positive, value);
        if (survey.count++ % stride == 0)
            vec_push(&some, value);
    }
    sort_doubles(some.items, some.count);
    survey.median = sorted_percentile(some.items, some.count, 0.5 + JUST_OVER);
    survey.high = sorted_percentile(some.items, some.count, 0.99 + JUST_OVER);
    return survey;
}

static struct error *choose_columns(struct heat_map *map, const struct heat_range *survey,
                                    const struct heat_request *request)
{
    double span = survey->last - survey->first;
    double wanted = fmax(fmin((double)survey->count / POINTS_A_COLUMN, USUAL_COLUMNS_MAX), 25);
    double usual = span > 0 ? round_step(span / wanted) : 1;
    if (request->of_offsets) // a second, unless that makes only a few columns, or far too many
        usual = span < 5 ? fmin(round_step(span / 50 + 0.02), 1) : fmax(round_step(span / 3600), 1);
    map->column_seconds = request->column_seconds ?: usual;
    double columns = floor(span / map->column_seconds + SLACK) + 1;
    if (request->columns_max)
        columns = fmin(columns, (double)request->columns_max);
    if (!(columns <= HEAT_COLUMNS_MAX))
        return error_remedy(error_new("%g seconds in steps of %g make more than %d columns", span,
                                      map->column_seconds, HEAT_COLUMNS_MAX),
                            "Check --unitstime, or raise --stepsec.");
    map->columns = (u32)columns;
    return NULL;
}

// Whether most values would be pressed into the bottom rows of a linear scale.
static bool suits_logarithms(const struct heat_range *survey, const struct heat_request *request)
{
    bool is_free = !request->linear && !request->least && !request->most && !request->row_step;
    return is_free && survey->lowest >= 0 && survey->median > 0 &&
           survey->high > 20 * survey->median;
}

// These three set the scale, and return the number of rows.

static double scale_offsets(struct heat_map *map, const struct heat_request *request)
{
    double span = map->column_seconds * 1000;
    double rows = (double)request->rows ?: fmin(fmax(round(span / 2), 10), USUAL_ROWS);
    map->row_step = span / rows;
    return rows;
}

static double scale_logarithmically(struct heat_map *map, const struct heat_range *survey,
                                    const struct heat_request *request)
{
    double lowest = isfinite(survey->lowest_positive) ? survey->lowest_positive : 1;
    double rows = (double)request->rows ?: USUAL_ROWS;
    map->least = request->least > 0 ? request->least : round_step(lowest / 2.5);
    double most = request->most ?: round_step(fmax(survey->highest, lowest));
    map->row_step = pow(most > map->least ? most / map->least : 2, 1 / rows);
    return rows + map->open_top;
}

static double scale_linearly(struct heat_map *map, const struct heat_range *survey,
                             const struct heat_request *request)
{
    map->least = request->least ?: survey->lowest < 0 ? -round_step(-survey->lowest) : 0;
    // A few outliers would press all the rest into the bottom row.
    map->open_top |= !request->most && survey->high > map->least &&
                     survey->highest - map->least > 2 * (survey->high - map->least);
    double most = request->most ?: map->open_top ? survey->high : survey->highest;
    double span = most > map->least ? most - map->least : 1;
    if (request->row_step)
        map->row_step = request->row_step;
    else if (request->rows)
        map->row_step = span / (double)request->rows;
    else // rows finer than the values would make stripes
        map->row_step = fmax(round_step(span / (1.5 * USUAL_ROWS)), survey->whole ? 1 : 0);
    double steps = span / map->row_step;
    bool ends_at_most = request->most || (request->rows && !request->row_step);
    return (ends_at_most ? fmax(ceil(steps - SLACK), 1) : floor(steps + SLACK) + 1) + map->open_top;
}

static void count_point(struct heat_map *map, struct heat_point point,
                        const struct heat_request *request)
{
    double column = floor(point.seconds / map->column_seconds + SLACK);
    if (map->of_offsets)
        point.value = (point.seconds - column * map->column_seconds) * 1000;
    if (is_too_low(request, point.value)) {
        map->too_low++;
    } else if (is_too_high(request, point.value) && !map->open_top) {
        map->too_high++;
    } else if (column >= map->columns) {
        map->too_late++;
    } else {
        double row = fmin(fmax(heat_value_row(map, point.value) + SLACK, 0), map->rows - 1);
        u32 count = ++map->counts[(size_t)column * map->rows + (size_t)row];
        map->fullest = MAX(map->fullest, count);
        map->shown++;
    }
}

static struct error *nothing_in_range(const struct heat_map *map)
{
    return error_remedy(error_new("no event is in the range to be drawn: they run from %g to %g",
                                  map->lowest, map->highest),
                        "Widen or leave out --minlat, --maxlat and --maxcol.");
}

struct error *heat_map_init(struct heat_map *map, const heat_point_vec *points,
                            const struct heat_request *request)
{
    *map = (struct heat_map){
        .of_offsets = request->of_offsets, .lowest = INFINITY, .highest = -INFINITY};
    if (points->count == 0)
        return error_new("there are no events to draw");
    vec_each (point, points) {
        map->lowest = MIN(map->lowest, point->value);
        map->highest = MAX(map->highest, point->value);
    }
    struct heat_range survey = survey_points(points, request);
    map->open_top = is_too_high(request, map->lowest);
    if (survey.count == 0 && !map->open_top)
        return nothing_in_range(map);
    map->logarithmic = request->logarithmic || suits_logarithms(&survey, request);
    TRY(choose_columns(map, &survey, request));
    double rows = map->of_offsets    ? scale_offsets(map, request)
                  : map->logarithmic ? scale_logarithmically(map, &survey, request)
                                     : scale_linearly(map, &survey, request);
    if (!(rows - map->open_top <= HEAT_ROWS_MAX) || !isnormal(map->row_step))
        return error_remedy(error_new("the heat map would have more than %d rows", HEAT_ROWS_MAX),
                            "Raise --steplat, or lower --rows or --maxlat.");
    map->rows = (u32)rows;
    map->counts = xcalloc((size_t)map->columns * map->rows, sizeof *map->counts);
    vec_each (point, points)
        count_point(map, (struct heat_point){point->seconds - survey.first, point->value}, request);
    return map->shown ? NULL : nothing_in_range(map);
}

void heat_map_deinit(struct heat_map *map)
{
    free(take(map->counts));
}
