/* Users' text for a terminal or a log. */
#pragma once

/* Returns a copy, to g_free(), that stays on one line and cannot move the cursor or change colours. */
char *text_printable(const char *text);
