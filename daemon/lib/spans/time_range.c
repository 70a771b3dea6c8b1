/* Turns the texts of --from and --to into times of a capture. */
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/wall_clock.h"
#include "daemon/lib/spans/query_spec.h"

#define FORMS "write an offset such as 1.5s, one from the end such as -200ms, or a time such as 14:03:07.25"
#define TIME_PATTERN                                                                                         \
    "\\A(?:(\\d{4}-\\d\\d-\\d\\d)[Tt ] *)?(\\d\\d?):(\\d\\d)(:\\d\\d(?:[.,]\\d+)?)? *(Z|[+-]\\d\\d(?::?\\d\\d)?)?\\z"
#define MAX_DAYS 3660

enum {
    GROUP_DATE = 1,
    GROUP_HOUR,
    GROUP_MINUTE,
    GROUP_SECONDS,
    GROUP_ZONE
};

static const char *group(char **groups, guint number, const char *fallback) {
    return number < g_strv_length(groups) && *groups[number] ? groups[number] : fallback;
}

static bool time_on_date(const Tables *tables, const char *date, char **groups, int64_t *ret_ns) {
    g_autofree char *text = g_strdup_printf(
        "%sT%s%s:%s%s%s", date, groups[GROUP_HOUR][1] ? "" : "0", groups[GROUP_HOUR], groups[GROUP_MINUTE],
        group(groups, GROUP_SECONDS, ":00"), group(groups, GROUP_ZONE, ""));
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, local);
    if (!time)
        return false;

    int64_t seconds = CLAMP(g_date_time_to_unix(time), -TIME_LIMIT_NS / NS_PER_S, TIME_LIMIT_NS / NS_PER_S);
    return wall_clock_to_capture(tables, seconds * NS_PER_S + g_date_time_get_microsecond(time) * NS_PER_US,
                                 ret_ns);
}

/* A time with no date is on the first day that puts it in the capture, or else on the nearest day. */
static bool time_on_best_day(const Capture *capture, GDateTime *start, char **groups, int64_t *ret_ns) {
    CaptureSummary summary = capture_summary(capture);
    int64_t least_distance = INT64_MAX, ns = INT64_MIN;
    for (int days = -1; days < MAX_DAYS && ns < summary.begin_ns; days++) {
        g_autoptr(GDateTime) day = g_date_time_add_days(start, days);
        g_autofree char *date = g_date_time_format(day, "%F");
        if (!time_on_date(capture_tables(capture), date, groups, &ns))
            return false;

        int64_t distance = MAX(summary.begin_ns - ns, ns - summary.end_ns);
        if (distance < least_distance) {
            least_distance = distance;
            *ret_ns = ns;
        }
    }
    return true;
}

static bool parse_time_of_day(const Capture *capture, const char *text, int64_t *ret_ns, GError **error) {
    g_autoptr(GRegex) regex = g_regex_new(TIME_PATTERN, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(regex, text, 0, &match))
        return fail_usage(error, "'%s' is not a time; " FORMS, text);

    g_autoptr(GDateTime) start = wall_clock_date(capture_tables(capture), capture_summary(capture).begin_ns);
    if (!start)
        return fail(error, "%s holds no times of day; write an offset such as 1.5s", capture_label(capture));

    g_auto(GStrv) groups = g_match_info_fetch_all(match);
    return (*groups[GROUP_DATE] ? time_on_date(capture_tables(capture), groups[GROUP_DATE], groups, ret_ns)
                                : time_on_best_day(capture, start, groups, ret_ns)) ||
           fail_usage(error, "'%s' is not a time; " FORMS, text);
}

static bool parse_offset(const Capture *capture, const char *text, int64_t *ret_ns, GError **error) {
    int64_t offset_ns;
    if (!parse_duration(text + (*text == '-' || *text == '+'), &offset_ns, NULL))
        return fail_usage(error, "'%s' is not a time; " FORMS, text);

    CaptureSummary summary = capture_summary(capture);
    offset_ns = time_clamp(offset_ns);
    *ret_ns = time_clamp(*text == '-' ? summary.end_ns - offset_ns : summary.begin_ns + offset_ns);
    return true;
}

static bool parse_point(const Capture *capture, const char *option, const char *given, int64_t *ret_ns,
                        GError **error) {
    if (!given)
        return true;
    g_autofree char *text = g_strdup(given);
    if ((strchr(g_strstrip(text), ':') ? parse_time_of_day : parse_offset)(capture, text, ret_ns, error))
        return true;
    g_prefix_error(error, "%s: ", option);
    return false;
}

bool query_time_range(const Query *query, const Capture *capture, int64_t *ret_from_ns, int64_t *ret_to_ns,
                      GError **error) {
    *ret_from_ns = INT64_MIN;
    *ret_to_ns = INT64_MAX;
    if (!parse_point(capture, "--from", query->from, ret_from_ns, error) ||
        !parse_point(capture, "--to", query->to, ret_to_ns, error))
        return false;
    if (*ret_from_ns > *ret_to_ns)
        return fail_usage(error, "--from %s is later than --to %s", query->from, query->to);

    CaptureSummary summary = capture_summary(capture);
    if (*ret_from_ns <= summary.end_ns && *ret_to_ns >= summary.begin_ns)
        return true;
    g_autofree char *start = wall_clock_text(capture_tables(capture), summary.begin_ns);
    return fail(error, "that time is outside %s, which lasts %s%s%s", capture_label(capture),
                format_duration(summary.end_ns - summary.begin_ns).text, start ? " from " : "", start ?: "");
}
