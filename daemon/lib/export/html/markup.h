/* What the SVG and the HTML export share. */
#pragma once

#include "daemon/lib/analysis/aggregate.h"
#include "daemon/lib/export/output.h"

/* The files of daemon/export/web. */
extern const char *const web_flame_css, *const web_flame_js, *const web_page_css, *const web_page_js;

/* Users' text, as the content of an element or of a quoted attribute. */
void markup_text(Output *output, const char *text);
/* What to call a capture: its command, else its session, else the label's last part. */
char *markup_title(const Tables *tables, const char *label);
