"""A bar chart in SVG, on a ground of its own so that it reads on light and dark pages."""

from html import escape

WIDTH, LABELS, ROW, LONGEST_BAR = 640, 110, 22, 440


def bar_chart(panels: dict[str, dict[str, float]], highlighted: str) -> str:
    """Each panel has a title, and nanoseconds by name. All share one linear scale."""
    scale = LONGEST_BAR / max(value for bars in panels.values() for value in bars.values())
    parts, y = [], 4
    for title, bars in panels.items():
        y += ROW
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, value in sorted(bars.items(), key=lambda bar: bar[1]):
            y += ROW
            colour = "#0969da" if name == highlighted else "#afb8c1"
            parts.append(f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>'
                         f'<rect x="{LABELS}" y="{y - 13}" width="{value * scale:.1f}" height="16" fill="{colour}"/>'
                         f'<text x="{LABELS + value * scale + 6:.1f}" y="{y}">{value:,.0f} ns</text>')
        y += ROW // 2
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" '
                      'font-family="sans-serif" font-size="13" fill="#1f2328" role="img">',
                      f'<title>{escape("; ".join(panels))}</title>',
                      '<rect width="100%" height="100%" rx="6" fill="#fff"/>', *parts, "</svg>\n"])
