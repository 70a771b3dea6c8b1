#include "ctl/record/probe_list.h"

#include "ctl/cli/json.h"
#include "ctl/cli/table.h"

static void print_json(const GPtrArray *matches) {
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
    json_close_array(json);
    json_end(json);
}

void matches_print(const GPtrArray *matches, bool as_json) {
    if (as_json)
        return print_json(matches);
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
