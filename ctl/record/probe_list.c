#include "ctl/record/probe_list.h"

#include <stdio.h>

#include "ctl/cli/json.h"
#include "ctl/cli/table.h"

/* Returns the number of places with the probe's name, or 0 unless this is the first of them. */
static unsigned count_places(const GPtrArray *statics, guint index) {
    const StaticProbe *probe = statics->pdata[index];
    unsigned n = 0;
    for (guint i = 0; i < statics->len; i++) {
        const StaticProbe *other = statics->pdata[i];
        bool is_same = other->binary == probe->binary && g_str_equal(other->name, probe->name) &&
                       g_str_equal(other->provider, probe->provider);
        if (is_same && i < index)
            return 0;
        n += is_same;
    }
    return n;
}

static void static_to_json(Json *json, const StaticProbe *probe, unsigned n_places) {
    g_autofree char *name = g_strconcat(STATIC_PREFIX, probe->provider, ":", probe->name, NULL);
    json_open_object(json, NULL);
    json_text(json, "name", name);
    json_text(json, "symbol", probe->name);
    json_text(json, "file", probe->binary->path);
    json_uint(json, "address", probe->address);
    json_uint(json, "exits", 0);
    json_text(json, "refusal", NULL);
    json_text(json, "provider", probe->provider);
    json_uint(json, "places", n_places);
    json_uint(json, "arguments", g_strv_length(probe->arguments));
    json_text(json, "span", probe->role == PB__PROBE_POINT__ROLE__MARK ? NULL : probe->span_name);
    json_close_object(json);
}

static void print_json(const GPtrArray *matches, const GPtrArray *statics) {
    Json *json = json_begin(false);
    json_open_array(json, "probes");
    for (guint i = 0; i < matches->len; i++) {
        const Match *match = matches->pdata[i];
        json_open_object(json, NULL);
        json_text(json, "name", match->name);
        json_text(json, "symbol", match->symbol->name);
        json_text(json, "file", match->binary->path);
        json_uint(json, "address", match->symbol->address);
        json_uint(json, "exits", match->flow.exits->len);
        json_text(json, "refusal", match->refusal);
        json_close_object(json);
    }
    for (guint i = 0; i < statics->len; i++)
        if (count_places(statics, i) > 0)
            static_to_json(json, statics->pdata[i], count_places(statics, i));
    json_close_array(json);
    json_end(json);
}

static void print_functions(const GPtrArray *matches) {
    static const Column columns[] = {
        { "function", COLUMN_TEXT },
        { "file", COLUMN_TEXT },
        { "exits", COLUMN_NUMBER },
        { "cannot be probed", COLUMN_TEXT },
        { NULL },
    };
    g_autoptr(Table) table = table_new(columns);
    for (guint i = 0; i < matches->len; i++) {
        const Match *match = matches->pdata[i];
        table_add(table, STYLE_PLAIN, match->name);
        table_add(table, STYLE_PLAIN, match->binary->name);
        table_addf(table, STYLE_PLAIN, "%u", match->flow.exits->len);
        table_add(table, STYLE_PLAIN, match->refusal ?: "");
    }
    table_print(table);
}

static void print_statics(const GPtrArray *statics) {
    static const Column columns[] = {
        { "static probe", COLUMN_TEXT },
        { "file", COLUMN_TEXT, 1 },
        { "arguments", COLUMN_NUMBER },
        { "records", COLUMN_TEXT },
        { NULL },
    };
    g_autoptr(Table) table = table_new(columns);
    for (guint i = 0; i < statics->len; i++) {
        const StaticProbe *probe = statics->pdata[i];
        if (count_places(statics, i) == 0)
            continue;
        table_addf(table, STYLE_PLAIN, STATIC_PREFIX "%s:%s", probe->provider, probe->name);
        table_add(table, STYLE_PLAIN, probe->binary->name);
        table_addf(table, STYLE_PLAIN, "%u", g_strv_length(probe->arguments));
        if (probe->role == PB__PROBE_POINT__ROLE__MARK)
            table_add(table, STYLE_PLAIN, "a mark");
        else
            table_addf(table, STYLE_PLAIN, "the %s of %s",
                       probe->role == PB__PROBE_POINT__ROLE__END ? "end" : "begin", probe->span_name);
    }
    table_print(table);
}

void probe_list_print(const GPtrArray *matches, const GPtrArray *statics, bool as_json) {
    if (as_json)
        return print_json(matches, statics);
    if (matches->len > 0)
        print_functions(matches);
    if (matches->len > 0 && statics->len > 0)
        putchar('\n');
    if (statics->len > 0)
        print_statics(statics);
}
