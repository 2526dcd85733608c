// One query opened: its rankings down to the measure's cutoff, what they missed, and the requests.

const MOST_MISSED = 5;

function originOf(row, doc) {
  const [kind, reason] = data.origins[row]?.[doc] ?? [];
  return { source: kind || "label", reason };
}

function isRelevant(run, measure, label) {
  const lowest = measure?.rel ?? run.minRelevance;
  return lowest === null ? label > 0 : label >= lowest;
}

// Returns each hit as [rank, document, score]. Below the first hits, the page holds only those with a label above 0.
function rankedHits(run, row) {
  const { hits, scores, deeper } = rankingOf(run, row);
  return [...hits.map((doc, index) => [index + 1, doc, scores[index]]), ...deeper];
}

const depthFor = (measure) => (measure ? Math.max(data.shownHits, measure.k ?? Infinity) : data.shownHits);

function scoreMark(score) {
  if (score === undefined || score === null) return null;
  // A large one, such as a timestamp, keeps all its whole digits.
  const rounded = Number(Math.abs(score) >= 1000 ? score.toFixed(2) : score.toPrecision(5));
  return element("span", "score", element("span", "unseen-text", "score "), String(rounded));
}

function fieldList(run, row, doc) {
  const fields = data.fields[run.fields[row]?.[doc]] ?? [];
  const items = fields.map(([name, text]) => element("span", "field", element("span", "name", name), " ", text));
  return items.length ? [element("span", "fields", ...items)] : [];
}

function documentName(run, row, doc, reason) {
  const [id, title] = [data.documents[doc] ?? doc.slice(1), run.titles[doc] ?? data.titles[doc]];
  const name = [element("span", "title", title ?? id), title && element("span", "id", id)];
  return element("span", "document", ...name, ...fieldList(run, row, doc), reason && element("span", "reason", reason));
}

// Where the page does not hold the baseline's whole ranking, a hit may have come from further down it.
function movementMark(doc, rank, before) {
  const earlier = before.ranks.get(doc);
  if (earlier === rank) return null;
  if (!earlier && before.returned === before.listed) return element("span", "move", "new");
  if (!earlier) return rank <= before.listed && element("span", "move", `new to top ${before.listed}`);
  const mark = element("span", "move", `${earlier > rank ? "↑" : "↓"}${Math.abs(earlier - rank)}`);
  mark.title = `Rank ${earlier} in the baseline`;
  return mark;
}

function gapItem(first, last) {
  const ranks = first === last ? `Rank ${first}` : `Ranks ${first} to ${last}`;
  return element("li", "gap", `${ranks}: unjudged, or judged not relevant`);
}

function hitList(run, row, measure) {
  const depth = Math.min(depthFor(measure), rankingOf(run, row).returned);
  if (!depth) return element("p", "aside", "Nothing was retrieved.");
  const before = baseline && run !== baseline && {
    ranks: new Map(rankedHits(baseline, row).map(([rank, doc]) => [doc, rank])),
    listed: rankingOf(baseline, row).hits.length,
    returned: rankingOf(baseline, row).returned,
  };
  const items = [];
  let reached = 0;
  for (const [rank, doc, score] of rankedHits(run, row).filter(([rank]) => rank <= depth)) {
    if (rank > reached + 1) items.push(gapItem(reached + 1, rank - 1));
    reached = rank;
    const [label, { source, reason }] = [data.labels[row][doc], originOf(row, doc)];
    const [rating, isApproved] = data.ratings[row]?.[doc] ?? [];
    const byLabel = label === undefined ? "unjudged" : isRelevant(run, measure, label) ? "relevant" : "irrelevant";
    const kind = rating === undefined ? byLabel : isApproved ? "relevant" : "irrelevant";
    const isPast = measure?.k && rank > measure.k;
    const item = element(
      "li",
      `hit ${kind}${isPast ? " unseen" : ""}${isPast && rank === measure.k + 1 ? " past-cutoff" : ""}`,
      element("span", "rank", String(rank)),
      documentName(run, row, doc, reason),
      before && movementMark(doc, rank, before),
      scoreMark(score),
      data.scored && element("span", `pill ${rating === undefined ? kind : "overruled"}`, label === undefined ? "unjudged" : `${source} ${label}`),
      rating !== undefined && element("span", `pill rating ${kind}`, `people ${rating}`),
    );
    item.dataset.doc = doc;
    items.push(item);
  }
  if (reached < depth) items.push(gapItem(reached + 1, depth));
  return element("ol", "hits", ...items);
}

function missedList(run, row, measure) {
  const [{ absent, absentCount }, depth] = [rankingOf(run, row), depthFor(measure)];
  const relevant = (doc) => isRelevant(run, measure, data.labels[row][doc]);
  const lower = rankedHits(run, row).filter(([rank, doc]) => rank > depth && relevant(doc));
  const missed = [
    ...lower.slice(0, MOST_MISSED).map(([rank, doc]) => [doc, `at rank ${rank}`]),
    ...absent.filter(relevant).map((doc) => [doc, "not retrieved"]),
  ];
  if (!missed.length) return null;
  const items = missed.map(([doc, place]) => {
    const label = element("span", "pill", `${originOf(row, doc).source} ${data.labels[row][doc]}`);
    return element("li", "", documentName(run, row, doc), element("span", "place", place), label);
  });
  const unlisted = absentCount.reduce((sum, [label, count]) => sum + count * isRelevant(run, measure, label), 0);
  const more = lower.length + unlisted - missed.length;
  const heading = element("h4", "", depth < Infinity ? `Relevant, but not in the top ${depth}` : "Relevant, but missed");
  return element("div", "missed", heading, element("ul", "", ...items), more && element("p", "aside", `And ${more} more.`));
}

function requestViews(run, row) {
  const sent = run.requests[row] ?? [];
  return sent.map(([search, body]) => {
    const text = element("pre", "", data.requests[body].join(JSON.stringify(data.texts[row])));
    text.tabIndex = 0; // It may scroll.
    return element("details", "request", element("summary", "", sent.length > 1 ? `Request sent: ${search}` : "Request sent"), text);
  });
}

function rankingView(run, row, measure, role) {
  const heading = element("h3", "", role && role !== run.name && element("span", "pill", role), run.name);
  if (row < data.scored) heading.append(element("span", "measured", `${measure.name} ${figure(valueAt(run, row, measure))}`));
  const lists = data.spans ? passageLists(run, row, measure) : [hitList(run, row, measure), missedList(run, row, measure)];
  return element("div", "ranking", heading, ...lists, ...requestViews(run, row));
}

function rankingsView(row, run, measure) {
  if (!baseline) return element("div", "rankings", rankingView(run, row, measure));
  const sides = [rankingView(baseline, row, measure, "baseline"), rankingView(run, row, measure, "candidate")];
  const view = element("div", "rankings", ...sides);
  // Pointing at a document shows where the other side has it.
  const pointAt = (doc) => {
    for (const hit of view.querySelectorAll(".hit")) hit.classList.toggle("pointed", hit.dataset.doc === doc);
  };
  view.addEventListener("mouseover", (event) => pointAt(event.target.closest(".hit")?.dataset.doc));
  view.addEventListener("mouseleave", () => pointAt(undefined));
  return view;
}
