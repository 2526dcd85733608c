// One query opened: its rankings, what they missed, and the requests. query_data.py makes the data.

const data = JSON.parse(document.getElementById("query-data").textContent);

// Strings become text nodes, so nothing that a user wrote is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function rankingOf(run, row) {
  const [hits, missed, missedCount, furtherDown] = run.rankings[row];
  return { hits, missed, missedCount, furtherDown };
}

function countUnjudged(run, row) {
  return data.spans || !data.scored ? 0 : rankingOf(run, row).hits.filter((doc) => !(doc in data.labels[row])).length;
}

function originOf(row, doc) {
  const [kind, reason] = data.origins[row]?.[doc] ?? [];
  return { giver: kind || "label", reason };
}

function judgment(run, label, giver) {
  if (label === undefined) return ["unjudged", "unjudged"];
  const relevant = run.minRelevance === null ? label > 0 : label >= run.minRelevance;
  return [relevant ? "relevant" : "irrelevant", `${giver} ${label}`];
}

function documentName(doc, reason) {
  const [id, title] = [data.documents[doc], data.titles[doc]];
  const name = [element("span", "title", title ?? id), title && element("span", "id", id)];
  return element("span", "document", ...name, reason && element("span", "reason", reason));
}

function movementMark(doc, place, baselineHits) {
  const before = baselineHits.indexOf(doc);
  if (before === place) return null;
  const mark = element("span", "move", before < 0 ? "new" : `${before > place ? "↑" : "↓"}${Math.abs(before - place)}`);
  mark.title = before < 0 ? `Not in the baseline's top ${data.shownHits}` : `Rank ${before + 1} in the baseline`;
  return mark;
}

function hitList(run, row, baseline) {
  const { hits } = rankingOf(run, row);
  if (!hits.length) return element("p", "aside", "Nothing was retrieved.");
  const items = hits.map((doc, place) => {
    const { giver, reason } = originOf(row, doc);
    const [kind, text] = judgment(run, data.labels[row][doc], giver);
    const item = element(
      "li",
      `hit ${kind}${place === data.cutoff ? " past-cutoff" : ""}`,
      element("span", "rank", String(place + 1)),
      documentName(doc, reason),
      baseline && movementMark(doc, place, rankingOf(baseline, row).hits),
      data.scored && element("span", `pill ${kind}`, text),
    );
    item.dataset.doc = doc;
    return item;
  });
  return element("ol", "hits", ...items);
}

function missedList(run, row) {
  const { missed, missedCount, furtherDown } = rankingOf(run, row);
  if (!missedCount) return null;
  const items = missed.map((doc) => {
    const label = element("span", "pill", `${originOf(row, doc).giver} ${data.labels[row][doc]}`);
    return element("li", "", documentName(doc), label);
  });
  const notes = [
    missedCount > missed.length && `And ${missedCount - missed.length} more.`,
    furtherDown.length && `Next relevant ${furtherDown.length > 1 ? "ranks" : "rank"}: ${furtherDown.join(", ")}.`,
  ].filter(Boolean);
  return element(
    "div",
    "missed",
    element("h4", "", `Relevant, but not in the top ${data.shownHits}`),
    element("ul", "", ...items),
    notes.length && element("p", "aside", notes.join(" ")),
  );
}

function requestViews(run, row) {
  const sent = run.requests[row] ?? [];
  return sent.map(([search, body]) =>
    element(
      "details",
      "request",
      element("summary", "", sent.length > 1 ? `Request sent: ${search}` : "Request sent"),
      element("pre", "", data.requests[body].join(JSON.stringify(data.texts[row]))),
    ),
  );
}

function rankingView(run, row, measure, role, baseline) {
  const heading = element("h3", "", role && role !== run.name && element("span", "pill", role), run.name);
  const lists = data.spans ? passageLists(run, row, measure) : [hitList(run, row, baseline), missedList(run, row)];
  return element("div", "ranking", heading, ...lists, ...requestViews(run, row));
}

function rankingsView(row, run, baseline, measure) {
  if (!baseline) return element("div", "rankings", rankingView(run, row, measure));
  const sides = [rankingView(baseline, row, measure, "baseline"), rankingView(run, row, measure, "candidate", baseline)];
  const view = element("div", "rankings", ...sides);
  // Pointing at a document shows where the other side has it.
  const pointAt = (doc) => {
    for (const hit of view.querySelectorAll(".hit")) hit.classList.toggle("pointed", hit.dataset.doc === doc);
  };
  view.addEventListener("mouseover", (event) => pointAt(event.target.closest(".hit")?.dataset.doc));
  view.addEventListener("mouseleave", () => pointAt(undefined));
  return view;
}
