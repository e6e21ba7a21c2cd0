"""The headline figures as a bar chart in SVG."""

LABELS = {
    "ours": "mapreduce",
    "pool": "Pool",
    "loop": "one process",
    "dask": "dask.bag",
    "spark": "PySpark",
    "duckdb": "DuckDB (SQL)",
    "polars": "Polars",
    "gnu_sort": "GNU sort",
}
PANEL, ROW, LEFT = 300, 24, 92


def draw(results):
    shapes, height = [], 0
    for column, (workload, figures) in enumerate(results.items()):
        bars = sorted((found.seconds, name) for name, found in figures.items() if name in LABELS)
        x = 10 + column * PANEL
        shapes.append(f'<text x="{x + LEFT}" y="22" font-weight="bold">{workload}</text>')
        for row, (seconds, name) in enumerate(bars):
            y, width = 34 + row * ROW, (PANEL - LEFT - 52) * seconds / bars[-1][0]
            fill = "#2f6fb0" if name == "ours" else "#b4bcc8"
            shapes += [
                f'<text x="{x + LEFT - 6}" y="{y + 13}" text-anchor="end">{LABELS[name]}</text>',
                f'<rect x="{x + LEFT}" y="{y}" width="{width:.1f}" height="{ROW - 6}" fill="{fill}"/>',
                f'<text x="{x + LEFT + width + 5:.1f}" y="{y + 13}">{seconds:.1f} s</text>',
            ]
            height = max(height, y + ROW + 6)
    frame = f'viewBox="0 0 {PANEL * len(results) + 10} {height}" font-family="sans-serif" font-size="12" fill="#1c2330"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {frame}><rect width="100%" height="100%" fill="white"/>'
    return "\n".join([head, *shapes, "</svg>\n"])
