#include "ctl/view/limits.h"

#include <stdio.h>

#include "ctl/cli/json.h"
#include "daemon/lib/base/limit.h"

typedef struct Section {
    const Option *table;
    const char *key, *heading;
} Section;

static const Section sections[] = {
    { tool_limit_options, "tool", "Of the verbs that read or record:" },
    { shared_limit_options, "both", "Of those verbs, and of the daemon for its own work:" },
    { daemon_limit_options, "daemon", "Of the daemon, and of the private one of 'record' and 'calls':" },
};

static uint64_t default_of(const Option *option) {
    return G_STRUCT_MEMBER(uint64_t, &limits, option->offset);
}

static const char *kind_of(const Option *option) {
    if (option->type == OPTION_SIZE)
        return "bytes";
    return option->type == OPTION_DURATION ? "ns" : "count";
}

static void print_text(void) {
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        printf("%s%s\n", i ? "\n" : "", sections[i].heading);
        for (const Option *option = sections[i].table; option->name; option++)
            printf("  --%-22s %9s  %s\n", option->name, option_format(option, default_of(option)).text,
                   option->help);
    }
}

static void print_json(void) {
    Json *json = json_begin(false);
    json_open_array(json, "limits");
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        for (const Option *option = sections[i].table; option->name; option++) {
            json_open_object(json, NULL);
            json_text(json, "name", option->name);
            json_text(json, "scope", sections[i].key);
            json_text(json, "kind", kind_of(option));
            json_uint(json, "default", default_of(option));
            json_uint(json, "min", option->least);
            json_uint(json, "max", option->most);
            json_text(json, "text", option->help);
            json_close_object(json);
        }
    json_close_array(json);
    json_end(json);
}

void print_limits(bool as_json) {
    (as_json ? print_json : print_text)();
}
