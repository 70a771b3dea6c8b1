
// Sorting, searching and histograms for the tables that html.c writes.
const PLOT = {top: 34, bottom: 168};
const details = new Map();

function draw(parent, tag, attributes, text = '') {
  const element = document.createElementNS(document.getElementById('flame').namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function duration(ns) {
  const scale = Math.min(Math.floor(Math.log10(Math.max(ns, 1)) / 3), 3);
  return `${Number((ns / 1000 ** scale).toPrecision(3))} ${['ns', 'us', 'ms', 's'][scale]}`;
}

// Heights follow the square root of the count, so that a rare slow call stays visible.
function barsOf(cell) {
  const counts = cell.dataset.bars.split(' ').map(Number);
  if (counts.length === 1) return [{count: counts[0], from: 0.48, to: 0.52, height: 1}];
  const most = Math.max(...counts);
  return counts.map((count, i) => ({count, from: i / counts.length, to: (i + 1) / counts.length,
                                    height: count && Math.max(Math.sqrt(count / most), 0.04)}))
    .filter(bar => bar.count > 0);
}

function drawSmall(cell) {
  const path = barsOf(cell).map(bar => `M${bar.from} 1v${-bar.height}H${bar.to}V1z`).join('');
  draw(draw(cell, 'svg', {viewBox: '0 0 1 1', preserveAspectRatio: 'none'}), 'path', {d: path});
}

function valueOf(row, title) {
  const titles = [...row.closest('table').tHead.rows[0].cells].map(cell => cell.textContent);
  return Number(row.cells[titles.indexOf(title)].dataset.value);
}

function drawLarge(parent, row) {
  const low = Math.max(valueOf(row, 'Min'), 1), ratio = Math.max(valueOf(row, 'Max'), 1) / low;
  const timeAt = place => duration(low * ratio ** place);
  const percent = place => `${100 * place}%`;
  const anchor = place => place < 0.05 ? 'start' : place > 0.95 ? 'end' : 'middle';
  const svg = draw(parent, 'svg', {});

  for (const bar of barsOf(row.querySelector('.bars'))) {
    const height = bar.height * (PLOT.bottom - PLOT.top);
    const rect = draw(svg, 'rect', {x: percent(bar.from), width: percent(bar.to - bar.from),
                                    y: PLOT.bottom - height, height, rx: 2});
    draw(rect, 'title', {}, `${bar.count.toLocaleString('en')} from ${timeAt(bar.from)} to ${timeAt(bar.to)}`);
  }
  draw(svg, 'line', {x2: '100%', y1: PLOT.bottom, y2: PLOT.bottom});
  for (const place of ratio > 1 ? [0, 0.2, 0.4, 0.6, 0.8, 1] : [0.5])
    draw(svg, 'text', {x: percent(place), y: PLOT.bottom + 17, 'text-anchor': anchor(place)}, timeAt(place));
  if (ratio === 1) return;
  for (const [title, y] of [['p50', 12], ['p99', 27]]) {
    const ns = valueOf(row, title), place = Math.log(Math.max(ns, 1) / low) / Math.log(ratio);
    draw(svg, 'line', {class: 'mark', x1: percent(place), x2: percent(place), y1: y + 4, y2: PLOT.bottom});
    draw(svg, 'text', {x: percent(place), y, 'text-anchor': anchor(place)}, `${title} ${duration(ns)}`);
  }
}

function toggleDetail(row) {
  row.setAttribute('aria-expanded', !details.has(row));
  if (details.has(row)) {
    details.get(row).remove();
    details.delete(row);
    return;
  }
  const detail = Object.assign(document.createElement('tr'), {className: 'detail'});
  const cell = Object.assign(detail.insertCell(), {colSpan: row.cells.length});
  cell.appendChild(document.createElement('p')).textContent =
    `Latency of ${row.cells[0].textContent}. Time is on a logarithmic scale, and height is the square root of the count.`;
  drawLarge(cell, row);
  row.after(detail);
  details.set(row, detail);
}

function sortBy(table, title) {
  const column = title.cellIndex;
  const order = title.getAttribute('aria-sort');
  const ascending = order ? order === 'descending' : column === 0;
  for (const cell of title.parentNode.cells) cell.removeAttribute('aria-sort');
  title.setAttribute('aria-sort', ascending ? 'ascending' : 'descending');

  const key = row => column === 0 ? row.cells[0].textContent : Number(row.cells[column].dataset.value);
  const rows = [...table.querySelectorAll('tbody tr:not(.detail)')].map(row => ({row, key: key(row)}));
  rows.sort((a, b) => (column === 0 ? a.key.localeCompare(b.key) : a.key - b.key) * (ascending ? 1 : -1));
  table.tBodies[0].replaceChildren(...rows.flatMap(({row}) => details.has(row) ? [row, details.get(row)] : [row]));
}

function search(text) {
  const matches = name => name.toLowerCase().includes(text.toLowerCase());
  flame.highlight(name => text !== '' && matches(name));
  for (const row of document.querySelectorAll('tbody tr:not(.detail)')) {
    row.hidden = !matches(row.cells[0].textContent);
    if (details.has(row)) details.get(row).hidden = row.hidden;
  }
}

for (const button of document.querySelectorAll('thead button'))
  button.addEventListener('click', () => sortBy(button.closest('table'), button.parentNode));
for (const name of document.querySelectorAll('tbody th')) name.title = name.textContent;
for (const cell of document.querySelectorAll('.bars')) {
  const row = cell.parentNode;
  drawSmall(cell);
  row.tabIndex = 0;
  row.setAttribute('aria-expanded', false);
  row.addEventListener('click', () => toggleDetail(row));
  row.addEventListener('keydown', event => event.key === 'Enter' && toggleDetail(row));
}
document.getElementById('search').addEventListener('input', event => search(event.target.value));

const firstSpread = document.querySelector('.bars[data-bars*=" "]');
if (firstSpread) toggleDetail(firstSpread.parentNode);
