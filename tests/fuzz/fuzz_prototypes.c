/* Any bytes as a file of prototypes, and as the names that a key carries. */
#include "ctl/record/calls/plan.h"
#include "ctl/record/calls/prototypes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void name_values(char *detail) {
    Site key = PB__SITE__INIT;
    key.detail = detail;
    ValueName name;
    value_give_name(&(Value){ VALUE_INT, .integer = -1 }, &key, &name);
    value_give_name(&(Value){ VALUE_POINTER }, &key, &name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autofree char *text = size > 0 ? g_strndup((const char *)data, size) : g_strdup("");
    name_values(text);

    g_autoptr(Prototypes) set = prototypes_new();
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) libraries = g_ptr_array_new();
    if (prototypes_parse(set, text, size, "input", warnings, NULL))
        g_bytes_unref(plan_write(&(PlanRequest){ set, libraries, .entry_values = true }, NULL));
    return 0;
}
