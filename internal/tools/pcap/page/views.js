// The sequence diagram and the list. Only the rows in sight are in the document.
const ROW_HEIGHT = 24, MAX_LANES = 9;
const view = {tab: 'sequence', rows: [], chosen: null, lanes: [], place: new Map()};

// arrange gives the busiest parties a lane each, clients on the left, and the rest one together.
function arrange() {
  const traffic = new Map(), rank = lane => ({client: 1, 'other clients': 3, 'name server': 4, slave: 5})[data.about.lanes[lane].role] ??
    (data.about.lanes[lane].role.startsWith('producer ') ? 0 : 2);
  for (const row of view.rows) {
    traffic.set(row.from, (traffic.get(row.from) ?? 0) + 1);
    traffic.set(row.to, (traffic.get(row.to) ?? 0) + 1);
  }
  const busiest = [...traffic.keys()].sort((a, b) => traffic.get(b) - traffic.get(a));
  const own = busiest.slice(0, busiest.length > MAX_LANES ? MAX_LANES - 1 : MAX_LANES).sort((a, b) => rank(a) - rank(b) || a - b);
  view.lanes = own.map(lane => data.about.lanes[lane]);
  if (own.length < busiest.length) view.lanes.unshift({role: busiest.length - own.length + ' more', name: 'pick one above'});
  view.place = new Map(own.map((lane, i) => [lane, i + view.lanes.length - own.length]));
}

const across = lanes => 100 * lanes / view.lanes.length + '%';

function drawHead() {
  let head;
  if (view.tab === 'list') {
    head = el('div', 'row', ...Object.entries({time: 'time (UTC)', number: 'frame', conn: 'conn', name: 'name', took: 'latency', brief: 'fields'})
      .map(([column, title]) => el('span', column, title)));
  } else {
    head = el('div', 'row lanes', el('span', 'time', 'time (UTC)'), el('span', 'track', ...view.lanes.map((lane, i) => {
      // A client's id is host@instance, and the instance tells more.
      const id = lane.role === 'client' && /^([^@]*)@(.+)$/.exec(lane.name);
      const node = el('span', 'lane', el('b', '', id ? id[2] : lane.role), el('span', '', id ? id[1] : lane.name));
      node.title = lane.role + ' ' + lane.name;
      Object.assign(node.style, {left: across(i), width: across(1)});
      return node;
    })));
    $('window').style.setProperty('--lane', across(1));
  }
  $('head').replaceChildren(head);
  for (const tab of ['sequence', 'list']) $('tab-' + tab).setAttribute('aria-selected', tab === view.tab);
}

const briefOf = row => (row.step ? '[' + row.step + '] ' : '') + row.brief;

function listCells(row) {
  return [el('span', 'number', row.frame ? '#' + row.frame : ''), el('span', 'conn', 'c' + row.conn + (row.flags & FROM_CLIENT ? ' >' : ' <')),
    el('span', 'name', row.name), el('span', 'took', isAnswer(row) ? duration(latency(row)) : ''), el('span', 'brief', briefOf(row))];
}

function sequenceCells(row) {
  const from = view.place.get(row.from) ?? 0, to = view.place.get(row.to) ?? 0, left = across(Math.min(from, to) + .5);
  const label = el('span', 'label', el('b', '', row.name), (isAnswer(row) ? duration(latency(row)) + ' ' : '') + briefOf(row));
  // A label runs on past its arrow, to whichever side has more room.
  if (from + to < view.lanes.length) label.style.left = left;
  else Object.assign(label.style, {left: 0, right: across(view.lanes.length - Math.max(from, to) - .5), textAlign: 'right'});
  const track = el('span', 'track', label);
  if (!(row.flags & NOTE)) {
    const arrow = el('span', to < from ? 'arrow back' : 'arrow');
    Object.assign(arrow.style, {left, width: across(Math.abs(to - from) || .2)});
    track.append(arrow);
  }
  return [track];
}

function drawRows() {
  const scroller = $('scroller'), first = Math.max(0, Math.floor(scroller.scrollTop / ROW_HEIGHT) - 4), chosen = view.chosen;
  const nodes = view.rows.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 9).map(row => {
    const node = el('div', 'row', el('span', 'time', clock(row.time)), ...(view.tab === 'list' ? listCells : sequenceCells)(row));
    const classes = {reply: row.flags & REPLY, failed: row.flags & FAILED, note: row.flags & NOTE, chosen: row === chosen,
      mate: chosen && (row === chosen.request || row === chosen.answer)};
    for (const name in classes) node.classList.toggle(name, !!classes[name]);
    node.onclick = () => choose(row);
    return node;
  });
  $('window').style.top = first * ROW_HEIGHT + 'px';
  $('window').replaceChildren(...(view.rows.length ? nodes : [el('div', 'row note', el('span', '', 'Nothing matches.'))]));
}

function showRows(rows) {
  view.rows = rows;
  arrange();
  $('spacer').style.height = rows.length * ROW_HEIGHT + 'px';
  $('scroller').scrollTop = 0;
  drawHead();
  scrollToChosen();
  drawRows();
}

function scrollToChosen() {
  const scroller = $('scroller'), top = view.rows.indexOf(view.chosen) * ROW_HEIGHT, height = scroller.clientHeight;
  if (top < 0) return;
  if (top < scroller.scrollTop - ROW_HEIGHT || top > scroller.scrollTop + height) scroller.scrollTop = top - height / 2;
  else scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top), top + ROW_HEIGHT - height);
}

function table(head, rows) {
  const line = (tag, cells) => el('tr', '', ...cells.map(cell => el(tag, '', cell)));
  return el('table', '', ...(head ? [line('th', head)] : []), ...rows.map(cells => line('td', cells)));
}

function link(text, action) {
  const button = el('button', 'link', text);
  button.onclick = action;
  return button;
}

// frameLink is plain text for a frame that the page leaves out.
function frameLink(frame) {
  return data.byFrame.has(frame) ? link('#' + frame, () => reveal(data.byFrame.get(frame))) : el('span', 'dim', ' #' + frame);
}

// visible spells out the characters that would hide or reorder text.
const visible = text => text.replace(/[^\P{C}\n\t]/gu, c => '\\u' + c.codePointAt(0).toString(16).padStart(4, '0'));

const SEND_FIELDS = ['producerGroup', 'topic', 'defaultTopic', 'defaultTopicQueueNums', 'queueId', 'sysFlag', 'bornTimestamp', 'flag',
  'properties', 'reconsumeTimes', 'unitMode', 'maxReconsumeTimes', 'batch', 'bname'];

function detailParts(frame) {
  const parts = [], pairs = (title, entries) => {
    if (entries.length) parts.push(el('h4', '', title), table(null, entries.map(([key, value]) => [visible(key), visible(String(value))])));
  };
  const short = [310, 320, 325].includes(frame.code) && !frame.response;
  const fields = Object.entries(frame.extFields).map(([key, value]) =>
    [short && /^[a-n]$/.test(key) ? SEND_FIELDS[key.charCodeAt(0) - 97] : key, value]);
  if (frame.remark) parts.push(el('h4', '', 'remark'), el('pre', '', visible(frame.remark)));
  pairs('fields', fields.filter(([key]) => key !== 'properties' || !frame.properties));
  pairs('properties', Object.entries(frame.properties ?? {}));
  if (frame.body !== null) {
    const about = [count(frame.bodySize, 'byte'), frame.compression, frame.bodyFormat, frame.clipped && 'clipped'].filter(Boolean);
    parts.push(el('h4', '', 'body: ' + about.join(', ')),
      el('pre', '', visible(typeof frame.body === 'string' ? frame.body : JSON.stringify(frame.body, null, 2))));
  }
  pairs('frame', ['method', 'inferred', 'topic', 'group', 'client', 'user', 'grpcStatus', 'unknownFields', 'error',
    'code', 'opaque', 'oneway', 'codec', 'language', 'version', 'size', 'incomplete', 'inflateError']
    .filter(key => key in frame).map(key => [key, frame[key]]));
  return parts;
}

async function choose(row) {
  view.chosen = row;
  scrollToChosen();
  drawRows();
  drawPlot();
  const frame = row.frame ? await detailOf(row) : null;
  if (view.chosen !== row) return;
  const parts = [el('h3', row.flags & FAILED ? 'bad' : '', (frame ? '#' + row.frame + ' ' : '') + row.name),
    el('p', 'dim', clock(row.time) + ', connection ' + row.conn), el('p', 'dim', frame ? frame.src + ' → ' + frame.dst : row.brief)];
  if (row.request) parts.push(el('p', '', duration(latency(row)) + ' after ' + row.request.name, frameLink(row.request.frame)));
  if (row.answer?.frame) parts.push(el('p', '', row.answer.name + ' after ' + duration(latency(row.answer)), frameLink(row.answer.frame)));
  else if (row.answer) parts.push(el('p', row.answer.flags & FAILED ? 'bad' : '', (row.answer.flags & FAILED ? 'Unanswered: ' : 'Still open: ') + row.answer.brief));
  const outcome = data.about.replay?.outcomes?.find(o => o.frame === (row.request ?? row).frame);
  if (outcome) parts.push(outcomeCard(outcome));
  $('detail').replaceChildren(...parts, ...(frame ? detailParts(frame) : []));
}

function outcomeCard(o) {
  return el('article', o.verdict === 'different' ? 'different' : 'quiet', el('h3', '', o.name + ': ' + o.verdict, frameLink(o.frame)),
    el('p', '', o.reason), o.fields.length ? table(['field', 'captured', 'replayed'], o.fields.map(d => [d.field, d.captured, d.replayed])) : '',
    o.reply ? el('p', 'dim', 'The replay got: ' + o.reply) : '');
}
