// What the reader has chosen, and the address that holds it. The controls only display this state.

const controls = Object.fromEntries(
  Object.entries({ candidate: "run", measure: "measure", show: "filter", segment: "segment", order: "order", search: "search" }).map(
    ([key, id]) => [key, document.getElementById(`query-${id}`)],
  ),
);
for (const [key, choices] of Object.entries({ candidate: candidates, measure: data.measures, segment: data.segments })) {
  for (const { name } of choices) controls[key].add(new Option(name, name));
}
const optionsOf = (key) => [...(controls[key].options ?? [])].map((option) => option.value);
const DEFAULTS = Object.fromEntries(Object.keys(controls).map((key) => [key, optionsOf(key)[0] ?? ""]));
const rowOfQuery = new Map(data.qids.map((qid, row) => [qid, row]));

// Returns the choices in an address, and whatever it names that this page lacks.
function choiceIn(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const [choice, lacking] = [{ ...DEFAULTS, open: [] }, []];
  for (const [key, value] of given) {
    const isKnown = key === "query" ? rowOfQuery.has(value) : key === "search" || !Object.hasOwn(controls, key) || optionsOf(key).includes(value);
    if (!isKnown) lacking.push(`${key === "show" ? "filter" : key} “${value}”`);
    else if (key === "query") choice.open.push(rowOfQuery.get(value));
    else if (Object.hasOwn(controls, key)) choice[key] = value;
  }
  return { choice, lacking, section: given.get("at") };
}

// The candidate and the measure are always written, since a later report of the same sweep may have other defaults.
function addressOf(choice, section) {
  const named = { candidate: candidates.length > 1, measure: data.measures.length > 0, show: !data.measures.length };
  const parts = Object.keys(controls).filter((key) => named[key] || choice[key] !== DEFAULTS[key]).map((key) => [key, choice[key]]);
  parts.push(...choice.open.map((row) => ["query", data.qids[row]]), ...(section ? [["at", section]] : []));
  return `#${String(new URLSearchParams(parts)).replaceAll("%40", "@")}`;
}

// Each history entry that the page has seen gets a key, which distinguishes Back and a reload from a followed link.
function remember(address, inPlace) {
  if (inPlace) history.replaceState(history.state ?? Math.random(), "", withSorts(address));
  else history.pushState(Math.random(), "", withSorts(address));
}
