/* The description of a verb, from which its parsing, its help, its manual section and its completion come. */
#pragma once

#include <limits.h>

#include "daemon/lib/base/option.h"

#define ANY_NUMBER UINT_MAX

/* A verb takes these options of daemon/lib/base/limit.h. */
typedef enum VerbLimits {
    TAKES_NO_LIMITS,
    TAKES_READING_LIMITS,
    TAKES_DAEMON_LIMITS,
    TAKES_ALL_LIMITS, /* The verb starts a private daemon, so it takes the daemon's quotas too. */
} VerbLimits;

typedef struct Invocation {
    const struct Verb *verb;
    int argc;
    char **argv; /* The first word is the verb's name. */
    /* The exit status on success. It is 0 unless the verb passes on a status, such as a command's. */
    int status;
} Invocation;

typedef struct Verb {
    const char *name;
    const char *arguments;         /* as in "NAME [OPTION...]" */
    const char *summary;           /* one line */
    const char *details;           /* may be NULL */
    void (*print_more_help)(void); /* It prints what follows the details, and may be NULL. */
    const char *examples;          /* one command a line, the most common first */
    /* The names of the options that most people need, with spaces between. May be NULL. */
    const char *common_options;
    unsigned min_operands, max_operands;
    VerbLimits limits;
    bool shows_recorded_text; /* Set this on a verb that reads no capture but shows names or command lines. */
    /* A verb that fails sets `error`. main() prints the message, and takes the exit status from the code. */
    bool (*run)(Invocation *invocation, GError **error);
} Verb;

/* Such a verb takes --reveal and --redact, and says how much it masked. Other verbs always mask. */
static inline bool verb_takes_mask_options(const Verb *verb) {
    return verb->shows_recorded_text || verb->limits == TAKES_READING_LIMITS ||
           verb->limits == TAKES_ALL_LIMITS;
}

/* A row of the table of verbs, which ends with a row that has no verb. */
typedef struct VerbRow {
    const char *job; /* the heading that --help lists the verb under */
    const Verb *verb;
} VerbRow;

/* A list of groups ends with a group that has no table. */
typedef struct OptionGroup {
    const Option *table;
    void *settings;
    GPtrArray *given; /* If this is not NULL, it receives "name=value" for each option that was typed. */
} OptionGroup;
