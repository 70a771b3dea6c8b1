'use strict';

// Zooming and highlighting for the frames that flame.c draws. Positions are percentages of the whole.
const flame = (() => {
  const MIN_LABEL_PIXELS = 24;
  const ROUNDING = 1e-5;
  const graph = document.getElementById('flame');
  const frames = new Map([...graph.querySelectorAll('.frame')].map(element => [element, {
    x: parseFloat(element.getAttribute('x')),
    y: parseFloat(element.getAttribute('y')),
    width: parseFloat(element.getAttribute('width')),
    name: element.querySelector('text').textContent,
  }]));
  const [whole] = frames.values();
  let focus = whole;

  function zoom(target) {
    focus = target;
    const pixels = graph.parentNode.clientWidth;
    for (const [element, frame] of frames) {
      const left = Math.max(frame.x, target.x) - target.x;
      const right = Math.min(frame.x + frame.width, target.x + target.width) - target.x;
      const share = Math.max(right - left, 0) / target.width;
      element.classList.toggle('away', right - left < ROUNDING);
      element.classList.toggle('outer', frame.y < target.y);
      element.classList.toggle('narrow', share * pixels < MIN_LABEL_PIXELS);
      element.setAttribute('x', `${100 * left / target.width}%`);
      element.setAttribute('width', `${100 * share}%`);
    }
  }

  function highlight(matches) {
    for (const [element, frame] of frames) element.classList.toggle('found', matches(frame.name));
  }

  graph.addEventListener('click', event => zoom(frames.get(event.target.closest('.frame')) ?? whole));
  addEventListener('keydown', event => event.key === 'Escape' && zoom(whole));
  addEventListener('resize', () => zoom(focus));
  if (graph.parentNode === document.documentElement) graph.parentNode.setAttribute('width', '100%');
  zoom(whole);
  return {highlight};
})();
