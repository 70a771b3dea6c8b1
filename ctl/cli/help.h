/* The text of --help. The manual pages and the shells' completion read it, so its layout is an interface. */
#pragma once

#include <stdio.h>

#include "ctl/cli/verb.h"

void help_print_verbs(FILE *to, const VerbRow *table);
void help_print_verb(const Verb *verb, const OptionGroup *groups);
