/* Writes a flame graph as an SVG file. */
#include "daemon/lib/export/exporter.h"
#include "daemon/lib/export/html/flame.h"
#include "daemon/lib/export/notes.h"

#define HEADER_HEIGHT 56
#define DRAWING_WIDTH 1200 /* Viewers that run no script draw the graph this wide. */

static void write_notes(const Export *export) {
    for (NoteKind kind = 0; kind < N_NOTES; kind++) {
        g_autofree char *note = note_text(export, kind);
        if (!note)
            continue;
        output_text(export->output, "This export: ");
        markup_text(export->output, note);
        output_text(export->output, ". ");
    }
}

static void write_document(const Export *export, const Flame *flame, const char *title) {
    Output *output = export->output;
    output_printf(output,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\">\n<style>\n",
                  DRAWING_WIDTH, HEADER_HEIGHT + flame->height);
    output_text(output, web_flame_css);
    output_text(output, "</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n"
                        "<text id=\"heading\" x=\"6\" y=\"23\">");
    markup_text(output, title);
    output_text(output, "</text>\n<text id=\"caption\" x=\"6\" y=\"43\">");
    write_notes(export);
    flame_write_caption(flame, output);
    output_text(output, "</text>\n");
    flame_write(flame, output, HEADER_HEIGHT);
    output_text(output, "<script><![CDATA[\n");
    output_text(output, web_flame_js);
    output_text(output, "]]></script>\n</svg>\n");
}

static bool write_svg(Export *export, GError **error) {
    g_autoptr(Aggregate) aggregate = aggregate_new(export->tables, false);
    if (!export_walk(export, &aggregate->sink, error))
        return false;

    aggregate_finish(aggregate);
    g_autoptr(Flame) flame = flame_new(aggregate);
    g_autofree char *title = markup_title(export->tables, capture_label(export->capture));
    write_document(export, flame, title);
    return true;
}

const Exporter exporter_svg = {
    .name = "svg",
    .write = write_svg,
};
