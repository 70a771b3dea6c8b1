/*
 * Option tables. One table describes a struct of settings, and serves the command line, --help, configuration
 * files and the control protocol, which all carry options as a name and a text value.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "daemon/lib/base/units.h"

/* The comment gives the type of the field at the option's offset. */
typedef enum OptionType {
    OPTION_FLAG,     /* bool */
    OPTION_TEXT,     /* char *, owned */
    OPTION_LIST,     /* GPtrArray * of char *, NULL until given; the option may repeat */
    OPTION_COUNT,    /* uint64_t */
    OPTION_SIZE,     /* uint64_t, bytes */
    OPTION_DURATION, /* int64_t, nanoseconds */
    OPTION_NUMBER,   /* double, not negative; a trailing % is allowed and dropped */
    OPTION_CHOICE,   /* int: the position among the words of value_name, which '|' separates */
    OPTION_CUSTOM,   /* whatever parse() stores */
} OptionType;

/* A table ends with an entry that has no name. */
typedef struct Option {
    const char *name;
    char letter;
    OptionType type;
    size_t offset;
    const char *value_name; /* This is NULL for a flag. */
    const char *help;
    bool (*parse)(void *field, const char *value, GError **error);
    uint64_t least, most; /* These bound a count, size or duration, unless `most` is 0. */
} Option;

/* Ignores letter case, and takes '_' for '-'. */
const Option *option_find(const Option *table, const char *name);
bool option_set(const Option *option, void *settings, const char *value, GError **error);
/* Formats a count, size or duration as people read it. */
ShortText option_format(const Option *option, uint64_t value);
/* Applies "name=value" strings, as kept by the command line parser. */
bool options_apply(const Option *table, void *settings, char *const *pairs, size_t n_pairs, GError **error);
/* Frees the text and list fields. */
void options_clear(const Option *table, void *settings);
