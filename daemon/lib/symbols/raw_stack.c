#include "daemon/lib/symbols/raw_stack.h"

typedef struct Retired {
    void *owner;
    GDestroyNotify free_owner;
} Retired;

static void retired_clear(void *pointer) {
    const Retired *retired = pointer;
    retired->free_owner(retired->owner);
}

void leftovers_init(Leftovers *leftovers) {
    *leftovers =
        (Leftovers){ g_array_new(false, false, sizeof(Retired)), g_ptr_array_new_with_free_func(g_free) };
    g_array_set_clear_func(leftovers->retired, retired_clear);
}

void leftovers_clear(Leftovers *leftovers) {
    g_clear_pointer(&leftovers->retired, g_array_unref);
    g_clear_pointer(&leftovers->warnings, g_ptr_array_unref);
}

void leftovers_retire(Leftovers *leftovers, void *owner, GDestroyNotify free_owner) {
    if (owner)
        g_array_append_vals(leftovers->retired, &(Retired){ owner, free_owner }, 1);
}

void leftovers_warn(Leftovers *leftovers, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_ptr_array_add(leftovers->warnings, g_strdup_vprintf(format, args));
    va_end(args);
}
