#include "ctl/cli/help.h"

void help_print_verbs(FILE *to, const VerbRow *table, const char *formats) {
    fputs("Usage: tracedctl VERB [OPTION...]\n\nRecords what programs do, and says where the time went.\n",
          to);
    for (const VerbRow *row = table; row->verb; row++) {
        if (row == table || !g_str_equal(row->job, row[-1].job))
            fprintf(to, "\n%s:\n", row->job);
        fprintf(to, "  %-10s %s\n", row->verb->name, row->verb->summary);
    }
    fprintf(to, "\nA SOURCE is a session, a snapshot, %s.\n", formats);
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

static void print_options(const OptionGroup *groups, const char *const *common, bool wants_common) {
    for (const OptionGroup *group = groups; group->table; group++)
        for (const Option *option = group->table; option->name; option++)
            if (g_strv_contains(common, option->name) == wants_common)
                print_option(option);
}

void help_print_verb(const Verb *verb, const OptionGroup *groups) {
    printf("Usage: tracedctl %s %s\n\n%s.\n\nExamples:\n", verb->name, verb->arguments, verb->summary);
    g_auto(GStrv) lines = g_strsplit(verb->examples, "\n", -1);
    for (char **line = lines; *line; line++)
        printf("  %s\n", *line);

    g_auto(GStrv) common = g_strsplit(verb->common_options ?: "", " ", -1);
    if (*common) {
        printf("\nCommon options:\n");
        print_options(groups, (const char **)common, true);
    }
    if (verb->details)
        printf("\n%s\n", verb->details);
    if (verb->print_more_help)
        verb->print_more_help();
    printf("\n%s:\n", *common ? "More options" : "Options");
    print_options(groups, (const char **)common, false);
    print_option(&(Option){ .name = "help", .letter = 'h', .help = "show this text" });
    if (verb->limits)
        printf("\nIt also takes the --max-NAME options that 'tracedctl limits' lists.\n");
}
