// The searchable list of queries. It builds a page of rows at a time, and a ranking only when it is opened.

const FIRST_PAGE = 20;
const FURTHER_PAGE = 100;
const MOST_ROWS_FOR_A_LINK = 500;

const [list, count, more, stale] = ["rows", "count", "more", "stale"].map((name) => document.getElementById(`query-${name}`));
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const searchable = data.qids.map((qid, row) => folded(`${qid} ${data.texts[row]}`));
let choice = { ...DEFAULTS, open: [] };
let listed = { rows: [], merit: [], length: 0, views: new Map() };
let isTyping = false;
let isFollowing = false;
const linksFollowed = new Map();

const chosenRun = () => candidates.find((run) => run.name === choice.candidate);
const chosenMeasure = () => data.measures.find((measure) => measure.name === choice.measure);
const topTen = (run, row) => rankingOf(run, row).hits.slice(0, data.shownHits);
const linkTo = (row) => addressOf({ ...DEFAULTS, candidate: choice.candidate, measure: choice.measure, open: [row] });
const sides = () => (baseline ? [baseline, chosenRun()] : [chosenRun()]);

function matchingRows(merit) {
  const [run, measure] = [chosenRun(), chosenMeasure()];
  const passes =
    {
      all: () => true,
      better: (row) => merit[row] > 0,
      worse: (row) => merit[row] < 0,
      same: (row) => merit[row] === 0,
      changed: (row) => String(topTen(run, row)) !== String(topTen(baseline, row)),
      emptied: (row) => !topTen(run, row).length && topTen(baseline, row).length,
      empty: (row) => !topTen(run, row).length,
      unscored: (row) => row >= data.scored,
      unjudged: (row) => unjudgedAt(run, row, measure) || (baseline && unjudgedAt(baseline, row, measure)),
    }[choice.show] ?? ((row) => bucketsOf(run, measure)[row] === choice.show);
  const sortKey = {
    largest: (row) => -Math.abs(merit[row]),
    worst: (row) => merit[row],
    best: (row) => -merit[row],
  }[choice.order];
  const words = folded(choice.search).split(/\s+/);
  const segment = data.segments.find(({ name }) => name === choice.segment);
  const rows = (segment?.rows ?? [...data.qids.keys()]).filter(
    (row) => passes(row) && words.every((word) => searchable[row].includes(word)),
  );
  const places = new Map(run.notable.map((row, place) => [row, place]));
  const byNotability = (a, b) => (places.get(a) ?? places.size) - (places.get(b) ?? places.size);
  const byMerit = (a, b) => (merit[a] === null ? byNotability(a, b) : sortKey(a) - sortKey(b));
  if (sortKey) rows.sort((a, b) => (merit[a] === null) - (merit[b] === null) || byMerit(a, b));
  if (choice.order === "notable") rows.sort(byNotability);
  return rows;
}

function figureCells(row) {
  const [measure, merit] = [chosenMeasure(), listed.merit[row]];
  const cell = (text, tone = "") => element("span", `number ${tone}`, text);
  if (!data.scored) {
    const counts = sides().map((run) => cell(String(topTen(run, row).length)));
    return [...counts, baseline && cell(figure(chosenRun().overlaps[row]))];
  }
  const change = merit ? cell(signed(merit * measure.direction), merit > 0 ? "good" : "bad") : cell(figure(merit), "flat");
  return [...sides().map((run) => cell(figure(valueAt(run, row, measure)))), baseline && change];
}

// A query that came with no id is identified by its text, or by the start of its text and a hash.
function repeatsText(qid, text) {
  const [id, whole] = [qid.toLowerCase(), text.toLowerCase()];
  return id === whole || (/.~[0-9a-f]{12}$/.test(id) && whole.startsWith(id.slice(0, -13)));
}

function unjudgedPill(row) {
  const counts = sides().map((run) => unjudgedAt(run, row, chosenMeasure()));
  if (!counts.some(Boolean)) return null;
  const isAlike = counts[0] === counts.at(-1);
  return element("span", "pill unjudged", isAlike ? `${counts[0]} unjudged` : `unjudged: ${counts[0]} before, ${counts[1]} after`);
}

function queryRow(row) {
  const [qid, text] = [data.qids[row], data.texts[row]];
  const question = element(
    "span",
    "question",
    element("span", "title", text || qid),
    text && !repeatsText(qid, text) && element("span", "id", qid),
    !topTen(chosenRun(), row).length && element("span", "pill empty", "no results"),
    unjudgedPill(row),
  );
  const summary = element("summary", "", question, ...figureCells(row));
  const view = element("details", "query", summary);
  const fill = () => {
    if (view.children.length > 1) return;
    const link = element("a", "", "Link to this query");
    link.href = linkTo(row);
    view.append(rankingsView(row, chosenRun(), chosenMeasure()), element("p", "query-link", link));
  };
  if ((view.open = choice.open.includes(row))) fill();
  summary.addEventListener("click", () => {
    fill();
    choice.open = [...choice.open.filter((other) => other !== row), ...(view.open ? [] : [row])];
    isTyping = false;
    remember(addressOf(choice));
  });
  return view;
}

// An open query is listed however far down it belongs.
function showRows(length) {
  const rows = [...new Set([...listed.rows.slice(0, length), ...choice.open])];
  for (const row of rows) if (!listed.views.has(row)) listed.views.set(row, queryRow(row));
  list.replaceChildren(...rows.map((row) => listed.views.get(row)));
  listed.length = length;
  const [total, extra] = [listed.rows.length, choice.open.filter((row) => !listed.rows.includes(row)).length];
  count.textContent = countText(rows.length - extra, total) + (extra ? ` (and ${extra} that the link opens, outside the filter)` : "");
  more.hidden = rows.length - extra === total;
}

// A page that leaves queries out must not pass off its own count as the whole.
function countText(shown, held) {
  const [whole, isNarrowed] = [chosenRun().totals[choice.show] ?? held, choice.search || choice.segment];
  const of = (total) => `${shown.toLocaleString("en")} of ${counted(total, "query", "queries")}`;
  if (whole > held && !isNarrowed) return `${of(whole)}; the page holds ${held.toLocaleString("en")} of them`;
  const unseen = choice.show in chosenRun().totals && isNarrowed ? ` (the page leaves out ${data.leftOut.toLocaleString("en")} others)` : "";
  return (held ? of(held) : nothingMatches()) + unseen;
}

function nothingMatches() {
  const isOnlyUnjudged = choice.show === "unjudged" && !choice.search && !choice.segment;
  return isOnlyUnjudged ? `Every hit within the cutoff of ${choice.measure} is judged.` : "No query matches.";
}

function show(dropsUnmatched) {
  for (const [key, control] of Object.entries(controls)) if (control.value !== choice[key]) control.value = choice[key];
  const [run, measure] = [chosenRun(), chosenMeasure()];
  const merit = meritsOf(run, measure);
  listed = { rows: matchingRows(merit), merit, length: 0, views: new Map() };
  if (dropsUnmatched) choice.open = choice.open.filter((row) => listed.rows.includes(row));
  document.getElementById("measure-meaning").textContent = measure?.meaning ? `${measure.name} is ${measure.meaning}.` : "";
  for (const name of document.querySelectorAll(".measure-name")) name.textContent = measure.name;
  showChosenTables(run, measure, linkTo);
  showCards(run, measure, choice.show);
  showGains(run, measure);
  showRows(FIRST_PAGE);
}

function choose(changes, isTyped = false) {
  Object.assign(choice, changes);
  stale.textContent = "";
  show(true);
  const isSameStep = isTyped && isTyping; // Back undoes a whole search, and not a letter of it.
  isTyping = isTyped;
  remember(addressOf(choice), isSameStep);
}

const focusOn = (row, options) => listed.views.get(row)?.firstElementChild.focus(options);

// Returns how many rows to list: as many as before, or more to reach the open queries, up to a limit.
function lengthFor(earlier) {
  const last = Math.max(earlier - 1, ...choice.open.map((row) => listed.rows.indexOf(row)).filter((place) => place < MOST_ROWS_FOR_A_LINK));
  return FIRST_PAGE + FURTHER_PAGE * Math.ceil(Math.max(0, last + 1 - FIRST_PAGE) / FURTHER_PAGE);
}

// After Back, the focus goes to the link that was followed, or the same query, or the filter if its element is gone.
function restoreFocus(before, row) {
  const link = linksFollowed.get(history.state);
  const isUsable = (one) => one?.isConnected && !one.disabled && !one.hidden;
  const fallback = before !== document.body && !isUsable(before) && controls.show;
  const target = isUsable(link) ? link : (listed.views.get(row)?.firstElementChild ?? fallback);
  if (target) target.focus({ preventScroll: true });
}

function followAddress(event) {
  const [isNew, isSection] = [history.state === null || isFollowing, !location.hash.includes("=")];
  isTyping = isFollowing = false;
  if (event && isNew && isSection) {
    // A link to a section keeps what is chosen.
    const isUsual = addressOf(choice) === addressOf({ ...DEFAULTS, open: [] });
    return remember(isUsual ? location.href : addressOf(choice, location.hash.slice(1)), true);
  }
  const [found, focused] = [choiceIn(location.hash), document.activeElement];
  const focusedRow = [...listed.views].find(([, view]) => view.contains(focused))?.[0];
  const isSameList = addressOf({ ...choice, open: [] }) === addressOf({ ...found.choice, open: [] });
  const earlierLength = isSameList ? listed.length : 0;
  choice = found.choice;
  stale.textContent = found.lacking.length ? `The link names what this page does not hold: ${found.lacking.join(", ")}.` : "";
  show(false);
  showRows(lengthFor(earlierLength));
  remember(isSection || found.lacking.length ? location.href : addressOf(choice, found.section), true);
  if (!isNew || isSection) return restoreFocus(focused, focusedRow);
  const row = found.section || found.lacking.length ? undefined : choice.open.at(-1);
  (listed.views.get(row) ?? document.getElementById(found.section ?? "queries"))?.scrollIntoView();
  focusOn(row, { preventScroll: true });
}

controls.segment.parentElement.hidden = !data.segments.length;
for (const [key, control] of Object.entries(controls)) {
  control.addEventListener(key === "search" ? "input" : "change", () => choose({ [key]: control.value }, key === "search"));
}
more.addEventListener("click", () => {
  const next = listed.rows.slice(listed.length).find((row) => !choice.open.includes(row));
  showRows(listed.length + FURTHER_PAGE);
  focusOn(next);
});
for (const card of cards) {
  card.addEventListener("click", () => {
    // A card counts all queries, whatever is searched for.
    choose({ show: choice.show === card.dataset.bucket ? "all" : card.dataset.bucket, search: "", segment: "" });
    focusOn(listed.rows[0]);
  });
}
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  linksFollowed.set(history.state, link);
  isFollowing = true;
});
addEventListener("popstate", followAddress);
followAddress();
