#include "ctl/view/tick_settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "ctl/cli/cli.h"
#include "ctl/cli/names.h"
#include "ctl/view/result.h"
#include "daemon/lib/analysis/tick_text.h"

static ShortText budget_text(int64_t budget_ns) {
    return budget_ns > 0 ? format_duration(budget_ns) : (ShortText){ "none" };
}

static ShortText every_text(uint32_t every) {
    return every > 0 ? format_count(every) : (ShortText){ "none" };
}

static char *describe(const TickOverride *override) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_append_printf(text, *override->tick ? "'%s'" : "all ticks%s", override->tick);
    if (*override->thread)
        g_string_append_printf(text, " on %s", override->thread);
    g_string_append_printf(text, " of %s", *override->unit ? override->unit : override->process);
    if (override->pid)
        g_string_append_printf(text, " (%s %" PRId64 " while it lives)", override->tid ? "tid" : "pid",
                               override->tid ?: override->pid);
    g_autofree char *user = override->uid == geteuid() ? NULL : user_name(override->uid);
    g_string_append_printf(text, "%s%s:", user ? ", run by " : "", user ?: "");
    if (override->has_budget_ns)
        g_string_append_printf(text, " budget %s%s", budget_text((int64_t) override->budget_ns).text,
                               override->has_every ? "," : "");
    if (override->has_every)
        g_string_append_printf(text, " every %s", every_text(override->every).text);
    return text_printable(text->str);
}

void tick_settings_print(const Pb__Reply *settings, bool after_blank_line) {
    if (settings->n_tick_overrides > 0)
        printf("%sSet from outside, until 'tracedctl ticks reset':\n", after_blank_line ? "\n" : "");
    for (size_t i = 0; i < settings->n_tick_overrides; i++) {
        g_autofree char *text = describe(settings->tick_overrides[i]);
        printf("  %s\n", text);
    }
}

void tick_settings_fill(Result *result, TickOverride *const *overrides, size_t n) {
    RowList *list = row_add_list(result->root, "settings");
    for (size_t i = 0; i < n; i++) {
        const TickOverride *override = overrides[i];
        Row *row = result_add_row(result, list, NULL);
        row_add_text(row, "tick", override->tick);
        row_add_text(row, "thread", override->thread);
        row_add_text(row, "process", override->process);
        row_add_text(row, "unit", override->unit);
        row_add(row, "uid", CELL_ID, override->uid);
        if (override->pid)
            row_add(row, "pid", CELL_ID, override->pid);
        if (override->tid)
            row_add(row, "tid", CELL_ID, override->tid);
        if (override->has_budget_ns)
            row_add(row, "budget_ns", CELL_DURATION, (int64_t) override->budget_ns);
        if (override->has_every)
            row_add(row, "every", CELL_COUNT, override->every);
    }
}

static void print_json(const GPtrArray *overrides) {
    g_autoptr(Result) result = result_new();
    tick_settings_fill(result, (TickOverride **)overrides->pdata, overrides->len);
    row_print_json(result->root, false);
}

static void say_change(const TickLoop *loop, const TickOverride *values) {
    g_autofree char *who = ticker_text(&loop->who);
    if (values->has_budget_ns)
        cli_say("%s: budget %s, was %s", who, budget_text((int64_t)values->budget_ns).text,
                budget_text(loop->budget_ns).text);
    if (values->has_every)
        cli_say("%s: every %s, was %s", who, every_text(values->every).text, every_text(loop->every).text);
}

void tick_settings_say_set(const GPtrArray *overrides, const GPtrArray *loops, bool as_json) {
    if (as_json)
        return print_json(overrides);
    for (guint i = 0; i < loops->len; i++)
        say_change(loops->pdata[i], overrides->pdata[0]);
}

void tick_settings_say_reset(const GPtrArray *overrides, bool as_json) {
    if (as_json)
        return print_json(overrides);
    if (overrides->len == 0)
        cli_say("nothing there was set from outside");
    for (guint i = 0; i < overrides->len; i++) {
        g_autofree char *text = describe(overrides->pdata[i]);
        cli_say("no longer set: %s", text);
    }
}
