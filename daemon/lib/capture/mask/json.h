/* Masks credentials in an imported JSON value, which stays valid JSON. */
#pragma once

#include <glib.h>

/* Returns NULL if the value holds no credential, and otherwise a masked copy. Malformed JSON is harmless. */
GString *mask_json(const char *text, size_t size);
