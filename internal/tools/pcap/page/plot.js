// The latency plot: time across, and latency upwards on a log scale.
const COLOURS = ['#2f7ed8', '#e69f00', '#1a9e77', '#9467bd', '#56b4e9', '#a6761d', '#cc79a7'], OTHER_COLOUR = '#8b949e';
const plot = {dots: [], colours: new Map(), picture: null, drag: null, x: null, y: null, timeAt: null};

function paintPlot() {
  const canvas = $('plot'), width = canvas.clientWidth, height = canvas.clientHeight, scale = devicePixelRatio;
  const css = name => getComputedStyle(document.body).getPropertyValue(name);
  canvas.width = Math.max(1, width * scale);
  canvas.height = Math.max(1, height * scale);
  const g = canvas.getContext('2d', {willReadFrequently: true}), left = 48, right = width - 8, top = 8, bottom = height - 20;
  g.scale(scale, scale);
  g.font = '11px system-ui, sans-serif';
  g.textBaseline = 'middle';

  plot.dots = view.rows.filter(isAnswer);
  let first = Infinity, last = -Infinity, least = Infinity, most = 1;
  for (const row of view.rows) { first = Math.min(first, row.time); last = Math.max(last, row.time); }
  for (const row of plot.dots) { least = Math.min(least, Math.max(1, latency(row))); most = Math.max(most, latency(row)); }
  const span = Math.max(1, last - first), low = Math.floor(Math.log10(least)), high = Math.max(low + 1, Math.ceil(Math.log10(most)));
  plot.x = row => left + 4 + (row.time - first) / span * (right - left - 8);
  plot.y = row => bottom - (Math.log10(Math.max(1, latency(row))) - low) / (high - low) * (bottom - top);
  plot.timeAt = x => first + (x - left - 4) / (right - left - 8) * span;

  g.fillStyle = css('--dim');
  if (!plot.dots.length) g.fillText('No replies to plot.', left, height / 2);
  for (let power = low; plot.dots.length && power <= high; power++) {
    const y = Math.round(bottom - (power - low) / (high - low) * (bottom - top));
    g.textAlign = 'right';
    g.fillStyle = css('--dim');
    g.fillText(duration(10 ** power), left - 6, y);
    g.fillStyle = css('--rule');
    g.fillRect(left, y, right - left, 1);
  }
  const step = [1, 2, 5, 10].map(n => n * 10 ** Math.floor(Math.log10(span / (width / 130)))).find(n => n >= span / (width / 130));
  g.textAlign = 'center';
  g.fillStyle = css('--dim');
  for (let time = Math.ceil(first / step) * step; plot.dots.length && step >= 1 && time <= last; time += step) {
    g.fillText(clock(time).slice(0, step >= 1e6 ? 8 : step >= 1e3 ? 12 : 15), Math.min(plot.x({time}), width - 36), height - 8);
  }

  // Errors go on top. A long poll is slow on purpose, so it is hollow.
  const radius = plot.dots.length > 20000 ? 1 : plot.dots.length > 2000 ? 1.7 : 2.8, bad = css('--bad');
  g.globalAlpha = radius > 2 ? .85 : .6;
  for (const failed of [0, FAILED]) {
    for (const row of plot.dots) {
      if ((row.flags & FAILED) !== failed) continue;
      const x = plot.x(row), y = plot.y(row), r = failed ? Math.max(radius, 2) : radius;
      g.fillStyle = g.strokeStyle = failed ? bad : plot.colours.get(row.subject) ?? OTHER_COLOUR;
      if (r === 1) { g.fillRect(x - 1, y - 1, 2, 2); continue; }
      g.beginPath();
      g.arc(x, y, r, 0, 2 * Math.PI);
      if (row.flags & LONG_POLL && !failed) g.stroke(); else g.fill();
    }
  }
  g.globalAlpha = 1;
  plot.picture = g.getImageData(0, 0, canvas.width, canvas.height);
  drawPlot();
}

// drawPlot puts the selection over the painted dots.
function drawPlot() {
  const g = $('plot').getContext('2d'), dot = view.chosen?.answer ?? view.chosen;
  g.putImageData(plot.picture, 0, 0);
  g.fillStyle = '#2f7ed833';
  if (plot.drag) g.fillRect(plot.drag.from, 0, plot.drag.to - plot.drag.from, $('plot').clientHeight);
  if (dot && plot.dots.includes(dot)) {
    g.strokeStyle = getComputedStyle(document.body).color;
    g.beginPath();
    g.arc(plot.x(dot), plot.y(dot), 7, 0, 2 * Math.PI);
    g.stroke();
  }
}

function setUpPlot() {
  const names = (data.about.summary.rows ?? []).filter(r => r.replies && r.count).slice(0, COLOURS.length).map(r => r.name);
  const key = (tag, colour, text) => {
    const dot = el('i');
    dot.style.background = colour;
    return el(tag, '', dot, text);
  };
  names.forEach((name, i) => {
    plot.colours.set(name, COLOURS[i]);
    const button = key('button', COLOURS[i], name);
    button.onclick = () => narrow({name: filter.name === name ? '' : name});
    $('legend').append(button);
  });
  $('legend').append(key('span', OTHER_COLOUR, 'other'), key('span', 'var(--bad)', 'error'), el('span', 'dim', '○ long poll'));

  const canvas = $('plot');
  canvas.onpointerdown = event => {
    plot.drag = {from: event.offsetX, to: event.offsetX};
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    if (plot.drag) { plot.drag.to = event.offsetX; drawPlot(); }
  };
  canvas.onpointercancel = () => { plot.drag = null; drawPlot(); };
  canvas.onpointerup = event => {
    if (!plot.drag) return;
    const from = plot.drag.from, to = event.offsetX;
    plot.drag = null;
    if (Math.abs(to - from) > 5) return narrow({span: [plot.timeAt(Math.min(from, to)), plot.timeAt(Math.max(from, to))]});
    let nearest = null, least = 12;
    for (const row of plot.dots) {
      const distance = Math.hypot(plot.x(row) - to, plot.y(row) - event.offsetY);
      if (distance < least) { nearest = row; least = distance; }
    }
    if (nearest) choose(nearest); else drawPlot();
  };
}
