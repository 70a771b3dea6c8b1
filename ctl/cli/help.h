/* The text of --help. The manual pages and the shells' completion read it, so its layout is an interface. */
#pragma once

#include <stdio.h>

#include "ctl/cli/verb.h"

/* `formats` names the kinds of file that can be read. */
void help_print_verbs(FILE *to, const VerbRow *table, const char *formats);
void help_print_verb(const Verb *verb, const OptionGroup *groups);
