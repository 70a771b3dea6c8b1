/* Parsing of a verb's command line, by its option tables. */
#pragma once

#include "ctl/cli/cli.h"
#include "ctl/cli/verb.h"

/*
 * Sets the options of `groups`, which may be NULL, and checks the number of operands against the verb's.
 * Returns the operands as a NULL-terminated part of argv, or NULL on an error. On --help it exits.
 */
char **cli_parse(const Invocation *invocation, const OptionGroup *groups, GError **error);
/* Does the same, but stops at the first operand, which starts another program's command line. */
char **cli_parse_command(const Invocation *invocation, const OptionGroup *groups, GError **error);
/* Refuses too few or too many operands, for a verb whose number depends on what else was typed. */
bool cli_expect_operands(const Verb *verb, char **operands, unsigned min, unsigned max, GError **error);

/* Returns the limits on the command line that a daemon takes too, as "name=value". */
const GPtrArray *cli_limits_for_daemon(void);
/* Adds "--name=value" to a command line that owns its words, for each "name=value". */
void cli_add_flags(GPtrArray *command, const GPtrArray *given);

/* The option --json, which sets a bool. */
extern const Option cli_json_option[];
