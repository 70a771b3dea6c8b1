#include "ctl/cli/help.h"

void help_print_verbs(FILE *to, const VerbRow *table) {
    fputs("Usage: tracedctl VERB [OPTION...]\n\nRecords what programs do, and says where the time went.\n",
          to);
    for (const VerbRow *row = table; row->verb; row++) {
        if (row == table || !g_str_equal(row->job, row[-1].job))
            fprintf(to, "\n%s:\n", row->job);
        fprintf(to, "  %-10s %s\n", row->verb->name, row->verb->summary);
    }
    fputs("\nExamples:\n"
          "  tracedctl record -- ./program && tracedctl report\n"
          "  tracedctl attach nginx --duration 5s -o nginx.pftrace\n"
          "\n'tracedctl VERB --help' has each verb's options and examples; --version prints the version.\n",
          to);
}

static void print_option(const Option *option) {
    char letter[] = { '-', option->letter, ',', '\0' };
    int width = printf("  %3s --%s %s", option->letter ? letter : "", option->name, option->value_name ?: "");
    printf("%s%*s%s\n", width >= 32 ? "\n" : "", width >= 32 ? 32 : 32 - width, "", option->help);
}

void help_print_verb(const Verb *verb, const OptionGroup *groups) {
    printf("Usage: tracedctl %s %s\n\n%s.\n", verb->name, verb->arguments, verb->summary);
    if (verb->details)
        printf("\n%s\n", verb->details);

    printf("\nOptions:\n");
    for (const OptionGroup *group = groups; group->table; group++)
        for (const Option *option = group->table; option->name; option++)
            print_option(option);
    print_option(&(Option){ .name = "help", .letter = 'h', .help = "show this text" });

    if (verb->limits)
        printf("\nIt also takes the --max-NAME options that 'tracedctl limits' lists.\n");

    printf("\nExamples:\n");
    g_auto(GStrv) lines = g_strsplit(verb->examples, "\n", -1);
    for (char **line = lines; *line; line++)
        printf("  %s\n", *line);
}
