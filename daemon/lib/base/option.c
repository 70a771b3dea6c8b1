#include "daemon/lib/base/option.h"

#include <math.h>

const Option *option_find(const Option *table, const char *name) {
    g_autofree char *wanted = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');
    for (; table->name; table++)
        if (g_str_equal(table->name, wanted))
            return table;
    return NULL;
}

static bool parse_choice(const char *choices, const char *value, int *ret, GError **error) {
    g_auto(GStrv) words = g_strsplit(choices, "|", -1);
    for (int i = 0; words[i]; i++)
        if (g_ascii_strcasecmp(words[i], value) == 0) {
            *ret = i;
            return true;
        }
    return fail_usage(error, "'%s' is not one of %s", value, choices);
}

static bool parse_flag(const char *value, bool *ret, GError **error) {
    int choice = 0;
    if (!parse_choice("no|yes|false|true|off|on|0|1", value, &choice, error))
        return false;
    *ret = choice % 2;
    return true;
}

static bool parse_number(const char *value, double *ret, GError **error) {
    char *end;
    double number = g_ascii_strtod(value, &end);
    if (end == value || (*end && !g_str_equal(end, "%")) || !isfinite(number) || number < 0)
        return fail_usage(error, "'%s' is not a number; write one such as 5 or 0.25", value);
    *ret = number;
    return true;
}

static bool parse_field(const Option *option, void *field, const char *value, GError **error) {
    switch (option->type) {
    case OPTION_FLAG:
        return parse_flag(value, field, error);
    case OPTION_TEXT:
        g_free(*(char **)field);
        *(char **)field = g_strdup(value);
        return true;
    case OPTION_LIST:
        if (!*(GPtrArray **)field)
            *(GPtrArray **)field = g_ptr_array_new_with_free_func(g_free);
        g_ptr_array_add(*(GPtrArray **)field, g_strdup(value));
        return true;
    case OPTION_COUNT:
        return g_ascii_string_to_unsigned(value, 10, 0, INT64_MAX, field, NULL) ||
               fail_usage(error, "'%s' is not a whole number; write digits only", value);
    case OPTION_SIZE:
        return parse_size(value, field, error);
    case OPTION_DURATION:
        return parse_duration(value, field, error);
    case OPTION_NUMBER:
        return parse_number(value, field, error);
    case OPTION_CHOICE:
        return parse_choice(option->value_name, value, field, error);
    case OPTION_CUSTOM:
        break;
    }
    return option->parse(field, value, error);
}

ShortText option_format(const Option *option, uint64_t value) {
    if (option->type == OPTION_DURATION)
        return format_duration((int64_t)value);
    return option->type == OPTION_SIZE ? format_size(value) : format_count(value);
}

static bool check_range(const Option *option, const uint64_t *value, GError **error) {
    return !option->most || (*value >= option->least && *value <= option->most) ||
           fail_usage(error, "it must be from %s to %s", option_format(option, option->least).text,
                      option_format(option, option->most).text);
}

bool option_set(const Option *option, void *settings, const char *value, GError **error) {
    void *field = (char *)settings + option->offset;
    if (parse_field(option, field, value, error) && check_range(option, field, error))
        return true;
    g_prefix_error(error, "--%s: ", option->name);
    return false;
}

bool options_apply(const Option *table, void *settings, char *const *pairs, size_t n_pairs, GError **error) {
    for (size_t i = 0; i < n_pairs; i++) {
        const char *equals = strchrnul(pairs[i], '=');
        g_autofree char *name = g_strndup(pairs[i], equals - pairs[i]);
        const Option *option = option_find(table, name);
        if (!option)
            return fail_usage(error, "version " TRACED_VERSION " has no option '%s'", name);
        if (!option_set(option, settings, *equals ? equals + 1 : "yes", error))
            return false;
    }
    return true;
}

void options_clear(const Option *table, void *settings) {
    for (; table->name; table++) {
        void *field = (char *)settings + table->offset;
        if (table->type == OPTION_TEXT)
            g_clear_pointer((char **)field, g_free);
        else if (table->type == OPTION_LIST)
            g_clear_pointer((GPtrArray **)field, g_ptr_array_unref);
    }
}
