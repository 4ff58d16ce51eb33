// The capture, as page.go wrote it. Its text reaches the document only through el().
const FROM_CLIENT = 1, REPLY = 2, FAILED = 4, NOTE = 8, LONG_POLL = 16;
const data = {about: null, rows: [], byFrame: new Map(), blocks: [], unpacked: new Map()};
const $ = id => document.getElementById(id);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function unpack(block) {
  const text = atob(block.textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream('gzip'))).text();
}

async function load() {
  data.about = JSON.parse(await unpack(document.querySelector('script.about')));
  const details = document.querySelectorAll('script.details');
  const texts = await Promise.all([...document.querySelectorAll('script.rows')].map(unpack));
  texts.forEach((text, block) => {
    data.blocks.push({node: details[block], first: data.rows.length});
    for (const [time, frame, conn, flags, asked, name, step, brief] of JSON.parse(text)) {
      const request = data.byFrame.get(asked) ?? null, ends = data.about.conns[conn], from = flags & FROM_CLIENT ? 0 : 1;
      const row = {index: data.rows.length, block, time, frame, conn, flags, name, step, brief, request, answer: null,
        from: ends[from], to: ends[1 - from], subject: request ? request.name : name};
      if (request) request.answer = row;
      if (frame) data.byFrame.set(frame, row);
      data.rows.push(row);
    }
  });
}

// detailLines returns a block's frames as JSON, a line for each row. The last few are kept.
function detailLines(block) {
  if (!data.unpacked.has(block)) {
    if (data.unpacked.size === 8) data.unpacked.delete(data.unpacked.keys().next().value);
    data.unpacked.set(block, unpack(data.blocks[block].node).then(text => text.split('\n')));
  }
  return data.unpacked.get(block);
}

async function detailOf(row) {
  const line = (await detailLines(row.block))[row.index - data.blocks[row.block].first];
  // Offsets and versions have 64 bits, more than a JavaScript number holds.
  const exact = (_, value, context) =>
    typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER && context ? JSON.rawJSON(context.source) : value;
  return JSON.parse(line, exact);
}

// search returns a mark for each row that has all the words, or null once stale() says to stop.
async function search(words, stale, progress) {
  const pattern = word => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  const tests = words.map(word => new RegExp(pattern(word) + '|' + pattern(JSON.stringify(word).slice(1, -1)), 'i'));
  const found = new Uint8Array(data.rows.length);
  for (let block = 0; block < data.blocks.length; block++) {
    for (let ahead = block; ahead < Math.min(block + 4, data.blocks.length); ahead++) detailLines(ahead);
    const lines = await detailLines(block), first = data.blocks[block].first;
    if (stale()) return null;
    lines.forEach((line, i) => {
      const row = data.rows[first + i];
      found[first + i] = tests.every(test => test.test(row.brief) || test.test(line) || test.test(row.name));
    });
    progress(block / data.blocks.length);
  }
  return found;
}

function clock(micros) {
  const second = Math.floor(micros / 1e6);
  return new Date(data.about.start + second * 1000).toISOString().slice(11, 20) + String(micros - second * 1e6).padStart(6, '0');
}

function duration(micros) {
  const short = n => n >= 100 ? Math.floor(n) : +n.toFixed(6).slice(0, 4); // cut, as the timeline does
  return micros < 1e3 ? Math.round(micros) + 'µs' : micros < 1e6 ? short(micros / 1e3) + 'ms' : short(micros / 1e6) + 's';
}

const latency = row => row.time - row.request.time;
const isAnswer = row => row.request && row.flags & REPLY;
const count = (n, noun) => n.toLocaleString('en') + ' ' + noun + (n === 1 ? '' : 's');
