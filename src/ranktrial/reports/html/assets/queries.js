// The searchable list of queries. It builds a page of rows at a time, and a ranking only when it is opened.

const FIRST_PAGE = 20;
const FURTHER_PAGE = 100;
const ROUNDING = 2e-9;

const [search, runChoice, measureChoice, filter, segmentChoice, order, list, count, more] = [
  "search", "run", "measure", "filter", "segment", "order", "rows", "count", "more",
].map((name) => document.getElementById(`query-${name}`));

const baseline = data.runs.length > 1 ? data.runs[0] : null;
const candidates = baseline ? data.runs.slice(1) : data.runs;
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const searchable = data.qids.map((qid, row) => folded(`${qid} ${data.texts[row]}`));
const openRows = new Set();
let matching = [];

const chosenRun = () => candidates[runChoice.value];
const chosenMeasure = () => data.measures[measureChoice.value];
const valueAt = (run, row) => run.values[chosenMeasure().name][row] ?? null;
const hitsAt = (run, row) => rankingOf(run, row).hits;
const figure = (value) => (value === null ? "n/a" : value.toFixed(4));

// By row: the gain over the baseline, or a lone run's value. Higher is better, and null is unknown.
function merits() {
  return data.qids.map((_, row) => {
    if (row >= data.scored) return null;
    const [value, before] = [valueAt(chosenRun(), row), baseline ? valueAt(baseline, row) : 0];
    if (value === null || before === null) return null;
    return Math.abs(value - before) < ROUNDING ? 0 : chosenMeasure().direction * (value - before);
  });
}

function matchingRows() {
  const [run, merit, wanted] = [chosenRun(), merits(), filter.value];
  const passes =
    {
      all: () => true,
      better: (row) => merit[row] > 0,
      worse: (row) => merit[row] < 0,
      same: (row) => merit[row] === 0,
      changed: (row) => String(hitsAt(run, row)) !== String(hitsAt(baseline, row)),
      emptied: (row) => !hitsAt(run, row).length && hitsAt(baseline, row).length,
      empty: (row) => !hitsAt(run, row).length,
      unscored: (row) => row >= data.scored,
      unjudged: (row) => countUnjudged(run, row) > 0,
    }[wanted] ?? ((row) => run.buckets[row] === wanted);
  const sortKey = {
    largest: (row) => -Math.abs(merit[row]),
    worst: (row) => merit[row],
    best: (row) => -merit[row],
  }[order.value];
  const words = folded(search.value).split(/\s+/);
  const rows = (data.segments[segmentChoice.value]?.rows ?? [...data.qids.keys()]).filter(
    (row) => passes(row) && words.every((word) => searchable[row].includes(word)),
  );
  const places = new Map(run.notable.map((row, place) => [row, place]));
  const byNote = (a, b) => (places.get(a) ?? places.size) - (places.get(b) ?? places.size);
  const byMerit = (a, b) => (merit[a] === null ? byNote(a, b) : sortKey(a) - sortKey(b));
  if (sortKey) rows.sort((a, b) => (merit[a] === null) - (merit[b] === null) || byMerit(a, b));
  if (order.value === "notable") rows.sort(byNote);
  return rows.map((row) => ({ row, merit: merit[row] }));
}

function changeCell(merit) {
  if (!merit) return element("span", "number flat", figure(merit));
  const change = merit * chosenMeasure().direction;
  return element("span", `number ${merit > 0 ? "good" : "bad"}`, `${change > 0 ? "+" : ""}${figure(change)}`);
}

function figureCells(run, row, merit) {
  const runs = baseline ? [baseline, run] : [run];
  if (data.scored) {
    const values = runs.map((one) => element("span", "number", figure(valueAt(one, row))));
    return [...values, baseline && changeCell(merit)];
  }
  const counts = runs.map((one) => element("span", "number", String(hitsAt(one, row).length)));
  return [...counts, baseline && element("span", "number", figure(run.overlaps[row]))];
}

// A query that came with no id goes by its text, or by the start of that and a hash.
function repeatsText(qid, text) {
  const [id, whole] = [qid.toLowerCase(), text.toLowerCase()];
  return id === whole || (/.~[0-9a-f]{12}$/.test(id) && whole.startsWith(id.slice(0, -13)));
}

function queryRow({ row, merit }) {
  const [run, qid, text] = [chosenRun(), data.qids[row], data.texts[row]];
  const unjudged = countUnjudged(run, row);
  const summary = element(
    "summary",
    "",
    element(
      "span",
      "question",
      element("span", "title", text || qid),
      text && !repeatsText(qid, text) && element("span", "id", qid),
      !hitsAt(run, row).length && element("span", "pill empty", "no results"),
      unjudged && element("span", "pill unjudged", `${unjudged} unjudged`),
    ),
    ...figureCells(run, row, merit),
  );
  const view = element("details", "query", summary);
  const fill = () => view.children.length > 1 || view.append(rankingsView(row, run, baseline, chosenMeasure()));
  summary.addEventListener("click", fill);
  view.addEventListener("toggle", () => {
    if (!view.open) return openRows.delete(row);
    openRows.add(row);
    fill();
  });
  view.open = openRows.has(row);
  return view;
}

function showMore(rows) {
  list.append(...matching.slice(list.children.length, list.children.length + rows).map(queryRow));
  const [shown, total] = [list.children.length, matching.length].map((number) => number.toLocaleString("en"));
  const queries = matching.length === 1 ? "query" : "queries";
  count.textContent = matching.length ? `${shown} of ${total} ${queries}` : "No query matches.";
  more.hidden = list.children.length === matching.length;
}

function refresh() {
  matching = matchingRows();
  list.replaceChildren();
  showMore(FIRST_PAGE);
}

for (const [select, choices] of [[runChoice, candidates], [measureChoice, data.measures], [segmentChoice, data.segments]]) {
  choices.forEach((choice, place) => select.add(new Option(choice.name, place)));
}
measureChoice.value = data.measures.findIndex((measure) => measure.name === data.primary);
segmentChoice.parentElement.hidden = !data.segments.length;

search.addEventListener("input", refresh);
for (const select of [runChoice, measureChoice, filter, segmentChoice, order]) select.addEventListener("change", refresh);
more.addEventListener("click", () => showMore(FURTHER_PAGE));
for (const button of document.querySelectorAll("[data-bucket]")) {
  button.addEventListener("click", () => {
    // The groups count all queries, for the first candidate.
    [search.value, segmentChoice.value, runChoice.value, filter.value] = ["", "", 0, button.dataset.bucket];
    refresh();
    document.getElementById("queries").scrollIntoView();
  });
}
refresh();
