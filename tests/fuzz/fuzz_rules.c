/* Any text is either refused as a rule, or is a rule that means the same when it is read back. */
#include <stdlib.h>

#include "daemon/lib/config/rule.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
    g_auto(Rule) rule = { 0 };
    g_auto(Rule) again = { 0 };
    g_autoptr(GError) error = NULL;
    if (!rule_parse(&rule, text, &error)) {
        if (!g_error_matches(error, TRACED_ERROR, ERROR_USAGE))
            abort();
        return 0;
    }
    if (!rule_parse(&again, rule.text, NULL) || !rule_equal(&rule, &again) || rule.limit_ns < 0 ||
        rule.percentile < 0 || rule.percentile >= 100 || (rule.name && !*rule.name))
        abort();
    return 0;
}
