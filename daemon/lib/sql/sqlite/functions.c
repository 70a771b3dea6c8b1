#include "daemon/lib/sql/sqlite/functions.h"

#include <math.h>

typedef struct Percentile {
    GArray *values; /* double */
    double percent;
    bool has_reals;
} Percentile;

static bool is_number(sqlite3_value *value) {
    int type = sqlite3_value_numeric_type(value);
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static void percentile_step(sqlite3_context *context, int n_arguments, sqlite3_value **arguments) {
    Percentile *state = sqlite3_aggregate_context(context, sizeof(Percentile));
    if (!state)
        return sqlite3_result_error_nomem(context);
    state->percent = n_arguments > 1 ? sqlite3_value_double(arguments[1]) : 50;
    if (n_arguments > 1 && !(is_number(arguments[1]) && state->percent >= 0 && state->percent <= 100))
        return sqlite3_result_error(context, "the second argument of percentile() must be from 0 to 100", -1);
    if (sqlite3_value_type(arguments[0]) == SQLITE_NULL)
        return;
    if (!is_number(arguments[0]))
        return sqlite3_result_error(context, "a percentile is of numbers, and was given text", -1);

    double value = sqlite3_value_double(arguments[0]);
    state->has_reals |= sqlite3_value_type(arguments[0]) == SQLITE_FLOAT;
    state->values = state->values ?: g_array_new(false, false, sizeof(double));
    g_array_append_val(state->values, value);
}

/* This is Hoare's selection. Its pivots are random, so that no order of the rows makes it quadratic. */
static double select_rank(double *values, int64_t n, int64_t rank) {
    for (int64_t low = 0, high = n - 1; low < high;) {
        double pivot = values[low + g_random_int() % (high - low + 1)];
        int64_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                double kept = values[left];
                values[left++] = values[right];
                values[right--] = kept;
            }
        }
        if (right < rank)
            low = left;
        if (rank < left)
            high = right;
    }
    return values[rank];
}

/* As in reports, this is the smallest value that `percent` of all are at or below. */
static void percentile_finish(sqlite3_context *context) {
    Percentile *state = sqlite3_aggregate_context(context, 0);
    g_autoptr(GArray) values = state ? state->values : NULL;
    if (!values)
        return;
    double rank = ceil(values->len * state->percent / 100 - 1e-6);
    double value =
        select_rank((double *)values->data, values->len, (int64_t)fmin(fmax(rank, 1), values->len) - 1);
    if (state->has_reals || fabs(value) >= 0x1p63)
        sqlite3_result_double(context, value);
    else
        sqlite3_result_int64(context, (int64_t)value);
}

static void find_ancestor(sqlite3_context *context, sqlite3_value **arguments, bool includes_self) {
    SqlEngine *engine = sqlite3_user_data(context);
    g_autoptr(GError) error = NULL;
    const GArray *links = engine->ops->span_links(engine->database, &error);
    if (!links)
        return sqlite3_result_error(context, error->message, -1);

    bool by_name = sqlite3_value_type(arguments[1]) == SQLITE_TEXT;
    const char *glob = by_name ? (const char *)sqlite3_value_text(arguments[1]) : NULL;
    int64_t first = sqlite3_value_int64(arguments[0]),
            wanted = by_name ? 0 : sqlite3_value_int64(arguments[1]);
    for (int64_t id = first; id > 0 && id < links->len; id = g_array_index(links, SpanLink, id).parent) {
        const char *name = engine->ops->site_name(engine->database, g_array_index(links, SpanLink, id).site);
        bool matches = glob ? g_str_equal(glob, name) || sqlite3_strglob(glob, name) == 0 : id == wanted;
        if (matches && (includes_self || id != first))
            return sqlite3_result_int(context, 1);
    }
    sqlite3_result_int(context, 0);
}

static void has_ancestor(sqlite3_context *context, G_GNUC_UNUSED int n_arguments, sqlite3_value **arguments) {
    find_ancestor(context, arguments, false);
}

static void is_within(sqlite3_context *context, G_GNUC_UNUSED int n_arguments, sqlite3_value **arguments) {
    find_ancestor(context, arguments, true);
}

bool functions_register(SqlEngine *engine) {
    sqlite3 *connection = engine->connection;
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    return !sqlite3_create_function(connection, "percentile", 2, flags, NULL, NULL, percentile_step,
                                    percentile_finish) &&
           !sqlite3_create_function(connection, "median", 1, flags, NULL, NULL, percentile_step,
                                    percentile_finish) &&
           !sqlite3_create_function(connection, "has_ancestor", 2, flags, engine, has_ancestor, NULL, NULL) &&
           !sqlite3_create_function(connection, "is_within", 2, flags, engine, is_within, NULL, NULL);
}
