#include "ctl/remote/tick_settings.h"

#include <inttypes.h>
#include <stdio.h>

#include "ctl/cli/cli.h"
#include "ctl/view/session.h"
#include "daemon/lib/analysis/tick_text.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/spans/selection.h"

Reply *tick_settings_fetch(GError **error) {
    Pb__Request request = request_new(PB__REQUEST__VERB__TICKS, NULL);
    return daemon_call(&request, -1, error);
}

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

void tick_settings_print(const Reply *settings, bool after_blank_line) {
    if (settings->n_tick_overrides > 0)
        printf("%sSet from outside, until 'tracedctl ticks reset':\n", after_blank_line ? "\n" : "");
    for (size_t i = 0; i < settings->n_tick_overrides; i++) {
        g_autofree char *text = describe(settings->tick_overrides[i]);
        printf("  %s\n", text);
    }
}

void tick_settings_put_json(Json *json, TickOverride *const *overrides, size_t n) {
    json_open_array(json, "settings");
    for (size_t i = 0; i < n; i++) {
        const TickOverride *override = overrides[i];
        json_open_object(json, NULL);
        json_text(json, "tick", override->tick);
        json_text(json, "thread", override->thread);
        json_text(json, "process", override->process);
        json_text(json, "unit", override->unit);
        json_uint(json, "uid", override->uid);
        if (override->pid)
            json_int(json, "pid", override->pid);
        if (override->tid)
            json_int(json, "tid", override->tid);
        if (override->has_budget_ns)
            json_uint(json, "budget_ns", override->budget_ns);
        if (override->has_every)
            json_uint(json, "every", override->every);
        json_close_object(json);
    }
    json_close_array(json);
}

static void print_json(const GPtrArray *overrides) {
    Json *json = json_begin(false);
    tick_settings_put_json(json, (TickOverride **)overrides->pdata, overrides->len);
    json_end(json);
}

/* A name stands for all that go by it, threads to come included; a number for one thread. */
static TickOverride override_for(TickTarget target, const Ticker *who, const TickOverride *values) {
    TickOverride override = *values;
    bool by_name = target.chosen_by == CHOSEN_BY_NAME,
         by_tick = by_name && tick_names_equal(who->tick, target.word);
    override.uid = who->uid;
    override.unit = who->service;
    override.process = who->process;
    override.thread = by_tick ? "" : who->thread;
    override.tick = by_tick || target.chosen_by == CHOSEN_BY_INDEX ? who->tick : "";
    if (!by_name || target.processes->pids) {
        PB_SET(&override, pid, who->pid);
        PB_SET(&override, identity, who->identity);
    }
    if (!by_name)
        PB_SET(&override, tid, who->tid);
    return override;
}

static gboolean are_alike(const void *a, const void *b) {
    g_autofree char *first = describe(a), *second = describe(b);
    return g_str_equal(first, second) &&
           g_str_equal(((const TickOverride *)a)->process, ((const TickOverride *)b)->process);
}

static void say_change(const TickLoop *loop, const TickOverride *values) {
    g_autofree char *who = ticker_text(&loop->who);
    if (values->has_budget_ns)
        cli_say("%s: budget %s, was %s", who, budget_text((int64_t)values->budget_ns).text,
                budget_text(loop->budget_ns).text);
    if (values->has_every)
        cli_say("%s: every %s, was %s", who, every_text(values->every).text, every_text(loop->every).text);
}

bool tick_settings_set(TickTarget target, const TickOverride *values, bool as_json, GError **error) {
    g_autoptr(GPtrArray) overrides = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < target.loops->len; i++) {
        TickOverride override = override_for(target, &((TickLoop *)target.loops->pdata[i])->who, values);
        if (!g_ptr_array_find_with_equal_func(overrides, &override, are_alike, NULL))
            g_ptr_array_add(overrides, g_memdup2(&override, sizeof(override)));
    }
    Pb__Request request = request_new(PB__REQUEST__VERB__TICKS, NULL);
    request.n_set_ticks = overrides->len;
    request.set_ticks = (TickOverride **)overrides->pdata;
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    if (reply && as_json)
        print_json(overrides);
    for (guint i = 0; reply && !as_json && i < target.loops->len; i++)
        say_change(target.loops->pdata[i], values);
    return reply;
}

static bool is_meant(const TickOverride *override, TickTarget target) {
    for (guint i = 0; i < target.loops->len; i++)
        if (tick_override_names(override, &((TickLoop *)target.loops->pdata[i])->who))
            return true;
    const SessionSpec *spec = target.processes;
    if (target.loops->len > 0 ||
        ((spec->units || spec->user_units) && !any_unit_matches(spec->units, override->unit) &&
         !any_unit_matches(spec->user_units, override->unit)))
        return false;
    return !target.word || (*target.word && (tick_names_equal(override->tick, target.word) ||
                                             tick_names_equal(override->thread, target.word)));
}

bool tick_settings_hold(const Reply *settings, TickTarget target) {
    for (size_t i = 0; i < settings->n_tick_overrides; i++)
        if (is_meant(settings->tick_overrides[i], target))
            return true;
    return false;
}

bool tick_settings_reset(const Reply *settings, TickTarget target, bool as_json, GError **error) {
    g_autoptr(GPtrArray) overrides = g_ptr_array_new();
    for (size_t i = 0; i < settings->n_tick_overrides; i++)
        if (is_meant(settings->tick_overrides[i], target))
            g_ptr_array_add(overrides, settings->tick_overrides[i]);
    Pb__Request request = request_new(PB__REQUEST__VERB__TICKS, NULL);
    request.n_reset_ticks = overrides->len;
    request.reset_ticks = (TickOverride **)overrides->pdata;
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    if (!reply)
        return false;
    if (as_json)
        print_json(overrides);
    else if (overrides->len == 0)
        cli_say("nothing there was set from outside");
    for (guint i = 0; !as_json && i < overrides->len; i++) {
        g_autofree char *text = describe(overrides->pdata[i]);
        cli_say("no longer set: %s", text);
    }
    return true;
}
