// The filters, and the sections that do not change.
const EVERYTHING = {text: '', found: null, name: '', party: '', errors: false, span: null};
const filter = {...EVERYTHING};
let searches = 0;

// narrow changes the filter. A request and its reply are shown together.
function narrow(change) {
  Object.assign(filter, change);
  const {found, name, party, errors, span} = filter;
  const either = (row, test) => test(row) || row.request && test(row.request) || row.answer && test(row.answer);
  showRows(data.rows.filter(row => (!name || row.subject === name) && (party === '' || row.from === +party || row.to === +party) &&
    (!span || either(row, r => r.time >= span[0] && r.time <= span[1])) &&
    (!errors || either(row, r => r.flags & FAILED)) && (!found || either(row, r => found[r.index]))));
  paintPlot();
  const frames = view.rows.reduce((n, row) => n + (row.frame > 0), 0), all = Object.keys(filter).every(key => filter[key] === EVERYTHING[key]);
  $('count').textContent = (name ? name + ': ' : '') + (all ? '' : frames.toLocaleString('en') + ' of ') + count(data.byFrame.size, 'frame');
  $('clear').hidden = all;
  for (const button of $('legend').querySelectorAll('button')) button.setAttribute('aria-pressed', button.textContent === name);
}

function showAll() {
  searches++;
  $('search').value = $('party').value = '';
  $('errors').checked = false;
  narrow(EVERYTHING);
}

function reveal(row) {
  if (!view.rows.includes(row)) showAll();
  $('explorer').scrollIntoView({block: 'nearest'});
  return choose(row);
}

async function searchFor(text) {
  const mine = ++searches, stale = () => mine !== searches, frame = /^#(\d+)$/.exec(text);
  await new Promise(resolve => setTimeout(resolve, 150));
  if (stale()) return;
  if (frame && data.byFrame.has(+frame[1])) {
    narrow({text: '', found: null});
    return reveal(data.byFrame.get(+frame[1]));
  }
  const progress = done => { $('count').textContent = 'Searching… ' + Math.round(100 * done) + '%'; };
  const found = text ? await search(text.split(/\s+/), stale, progress) : null;
  if (!stale()) narrow({text, found});
}

// addCards shows the first few of a list and folds the rest away.
function addCards(section, cards, shown, title) {
  section.hidden = false;
  section.append(...cards.slice(0, shown));
  if (cards.length > shown) section.append(el('details', '', el('summary', '', title(cards.length - shown)), ...cards.slice(shown)));
}

function describe() {
  const {title, summary, replay, secrets} = data.about, seconds = (new Date(summary.last) - new Date(summary.first)) * 1e3;
  document.title = $('title').textContent = visible(title);
  $('totals').textContent = `${count(summary.frames, 'frame')} on ${count(summary.connections, 'connection')}, over ${duration(seconds)} ` +
    `from ${summary.first.slice(0, 19).replace('T', ' ')} UTC. ` +
    (summary.failedDials ? `${count(summary.failedDials, 'attempt')} to connect failed. ` : '') +
    (summary.selected === summary.frames ? '' : `The filters select ${summary.selected.toLocaleString('en')}. `) +
    (secrets ? 'Secrets are NOT masked.' : 'Secrets are masked.');
  if (summary.causes) {
    addCards($('causes'), summary.causes.map(cause => el('article', '',
      el('h3', '', cause.title, ...(cause.frames ?? []).map(frameLink), el('span', 'dim', cause.count > 1 ? ' ×' + cause.count : '')),
      el('p', '', cause.evidence), el('p', '', el('b', '', 'What to do: '), cause.advice))), 4, n => n + ' more');
  }
  if (replay) {
    $('replay').append(el('p', '', ['same', 'different', 'explained', 'not comparable'].map(v => (replay.counts?.[v] ?? 0) + ' ' + v).join(', ')));
    for (const verdict of ['different', 'not comparable', 'explained']) {
      addCards($('replay'), (replay.outcomes ?? []).filter(o => o.verdict === verdict).map(outcomeCard), verdict === 'different' ? 3 : 0,
        n => (verdict === 'different' ? n + ' more' : n) + ' ' + verdict);
    }
  }
  const time = (r, nanos) => r.replies && r.count ? duration(nanos / 1e3) : '';
  $('requests').append(table(['request', 'count', 'replies', 'unanswered', 'still open', 'p50', 'p90', 'p99', 'max', 'errors'],
    (summary.rows ?? []).map(r => [r.count ? link(r.name, () => { narrow({name: r.name}); $('explorer').scrollIntoView({block: 'nearest'}); }) : r.name,
      r.count.toLocaleString('en'), r.replies.toLocaleString('en'), el('span', 'bad', r.unanswered || ''), r.open || '',
      time(r, r.p50), time(r, r.p90), time(r, r.p99), time(r, r.max), el('span', 'bad', r.errorNames)])));
  const notes = [...(summary.undecoded ?? []).map(u => `${count(u.bytes, 'byte')} ${u.missing ? 'missing' : 'skipped'}: ${u.why}`), ...summary.notes ?? []];
  $('notes').hidden = !notes.length;
  $('notes').append(el('ul', '', ...notes.map(note => el('li', '', note))));
  if (notes.length) $('totals').append(link(count(notes.length, 'note') + ' about the capture', () => $('notes').scrollIntoView()));
}

function wire() {
  (data.about.lanes ?? []).slice(0, 2000).forEach((lane, i) => $('party').append(new Option(lane.role + ' ' + lane.name, i)));
  $('party').onchange = () => narrow({party: $('party').value});
  $('errors').onchange = () => narrow({errors: $('errors').checked});
  $('search').oninput = () => searchFor($('search').value.trim());
  $('clear').onclick = showAll;
  for (const tab of ['sequence', 'list']) $('tab-' + tab).onclick = () => { view.tab = tab; drawHead(); drawRows(); };
  $('scroller').onscroll = drawRows;
  $('scroller').onkeydown = event => {
    const step = {ArrowDown: 1, ArrowUp: -1}[event.key], next = step && view.rows[view.rows.indexOf(view.chosen) + step];
    if (next) { event.preventDefault(); choose(next); }
  };
  addEventListener('resize', () => { drawRows(); paintPlot(); });
  matchMedia('(prefers-color-scheme: dark)').onchange = paintPlot;
}

load().then(() => {
  describe();
  wire();
  setUpPlot();
  narrow({});
  document.body.dataset.state = 'ready';
}).catch(error => {
  $('title').textContent = 'This report cannot be shown: ' + error;
  document.body.dataset.state = 'failed';
});
