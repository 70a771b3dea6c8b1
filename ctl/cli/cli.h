/* What every verb shares: its description, option parsing, --help, and messages on standard error. */
#pragma once

#include "daemon/lib/base/option.h"
#include "daemon/lib/base/printable.h"

enum {
    EXIT_USAGE = 2,
};

/* Which options of daemon/lib/base/limit.h a verb takes. */
typedef enum VerbLimits {
    TAKES_NO_LIMITS,
    TAKES_READING_LIMITS,
    TAKES_DAEMON_LIMITS,
    TAKES_ALL_LIMITS, /* the daemon's quotas too: it starts a private daemon */
} VerbLimits;

typedef struct Verb {
    const char *name;
    const char *arguments; /* as in "NAME [OPTION...]" */
    const char *summary;   /* one line */
    const char *details;   /* for --help, after the summary; may be NULL */
    const char *examples;  /* one command a line */
    VerbLimits limits;
    /* Returns the exit status. If it sets `error`, main() prints that and takes the status from its code. */
    int (*run)(int argc, char **argv, GError **error);
} Verb;

/* A list of groups ends with one that has no table. */
typedef struct OptionGroup {
    const Option *table;
    void *settings;
    GPtrArray *given; /* if not NULL, receives "name=value" for each option, to pass on to the daemon */
} OptionGroup;

/*
 * Both return the operands as a NULL-terminated part of argv, or NULL on an error; on --help they exit.
 * The second stops at the first operand, which starts another program's command line.
 */
char **cli_parse(const Verb *verb, int argc, char **argv, const OptionGroup *groups, GError **error);
char **cli_parse_command(const Verb *verb, int argc, char **argv, const OptionGroup *groups, GError **error);
/* Refuses too few or too many operands. */
bool cli_expect_operands(const Verb *verb, char **operands, unsigned min, unsigned max, GError **error);

/* The limits on the command line that a daemon takes too, as "name=value". */
const GPtrArray *cli_limits_for_daemon(void);

/* Adds "--name=value" to a command line that owns its words, for each "name=value". */
void cli_add_flags(GPtrArray *command, const GPtrArray *given);

/* --json, for a bool. */
extern const Option cli_json_option[];

/* Blocks SIGINT, SIGTERM, SIGHUP and, unless it is 0, `other`. Returns a signalfd for them. */
int cli_take_signals(int other);

/* One line on standard error, after "tracedctl: ", with control characters made harmless. */
void cli_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
