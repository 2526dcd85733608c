// The page's data, which queries_section packs in Python, and the helpers that all its views share.

const data = JSON.parse(document.getElementById("query-data").textContent);
const baseline = data.runs.length > 1 ? data.runs[0] : null;
const candidates = baseline ? data.runs.slice(1) : data.runs;
const ROUNDING = 2e-9;

// Strings become text nodes, so nothing that a user wrote is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const figure = (value) => (value === null ? "n/a" : value.toFixed(4));
const signed = (value) => `${value > 0 ? "+" : ""}${figure(value)}`;
const counted = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
const valueAt = (run, row, measure) => run.values[measure.name][row] ?? null;
const unjudgedAt = (run, row, measure) => run.unjudged[measure?.cutoff]?.[row] ?? 0;
const bucketsOf = (run, measure) => run.bucketsByCutoff?.[measure?.cutoff] ?? run.buckets;

function rankingOf(run, row) {
  const [hits, scores, returned, deeper, absent, absentCount] = run.rankings[row];
  return { hits, scores, returned, deeper, absent, absentCount };
}

// Returns each query's gain over the baseline, or a single run's value. Higher is better, and null is unknown.
function meritsOf(run, measure) {
  return data.qids.map((_, row) => {
    if (row >= data.scored) return null;
    const [value, before] = [valueAt(run, row, measure), baseline ? valueAt(baseline, row, measure) : 0];
    if (value === null || before === null) return null;
    return Math.abs(value - before) < ROUNDING ? 0 : measure.direction * (value - before);
  });
}
