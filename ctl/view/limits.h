/* The limits that options can change, with their defaults, as text or JSON. */
#pragma once

#include <stdbool.h>

void print_limits(bool as_json);
