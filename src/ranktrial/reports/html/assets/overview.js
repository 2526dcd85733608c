// Above the list: the chosen candidate's gains and losses, and the cards that group its queries.

const cards = [...document.querySelectorAll("[data-bucket]")];

function showCards(run, measure, filter) {
  const buckets = bucketsOf(run, measure);
  for (const card of cards) {
    const queries = buckets.filter((key) => key === card.dataset.bucket).length;
    card.querySelector(".big").textContent = queries.toLocaleString("en");
    card.querySelector(".bar span").style.width = `${(100 * queries) / Math.max(1, buckets.length)}%`;
    card.disabled = !queries;
    card.setAttribute("aria-pressed", String(filter === card.dataset.bucket));
  }
}

// Returns an SVG path with one step for each query. A gain points up, whatever the measure's direction.
function steps(gains, first) {
  const edges = gains.map((gain, index) => (gain === gains[index + 1] ? "" : `V${-gain}H${first + index + 1}`));
  return `M${first} 0${edges.join("")}V0Z`;
}

function showGains(run, measure) {
  const chart = document.getElementById("chart-gains");
  if (!chart) return;
  const part = (name) => chart.querySelector(`.${name}`);
  const merit = meritsOf(run, measure);
  const known = [...merit.keys()].filter((row) => merit[row] !== null);
  const gains = known.map((row) => merit[row]).sort((a, b) => b - a);
  const [better, worse] = [gains.filter((gain) => gain > 0), gains.filter((gain) => gain < 0)];
  const [top, bottom] = [better[0] ?? 0, worse.at(-1) ?? 0];
  const tally = `${better.length.toLocaleString("en")} better, ${worse.length.toLocaleString("en")} worse`;
  const meanOf = (one) => (known.length ? known.reduce((sum, row) => sum + valueAt(one, row, measure), 0) / known.length : null);
  const [before, after] = [baseline, run].map(meanOf);
  const means = `${measure.name} goes from ${figure(before)} to ${figure(after)}`;
  const moved = top === bottom ? "Every query scores the same." : `Of ${counted(gains.length, "query", "queries")}, ${tally}.`;
  part("summary").textContent = `${run.name}: ${means}. ${moved}`;
  part("plot").hidden = top === bottom;
  if (top === bottom) return;
  chart.querySelector("svg").setAttribute("viewBox", `0 ${-top} ${gains.length} ${top - bottom}`);
  chart.querySelector("path.good").setAttribute("d", steps(better, 0));
  chart.querySelector("path.bad").setAttribute("d", steps(worse, gains.length - worse.length));
  chart.querySelector("path.zero").setAttribute("d", `M0 0H${gains.length}`);
  part("top").textContent = top ? signed(top * measure.direction) : "0";
  part("bottom").textContent = bottom ? signed(bottom * measure.direction) : "0";
}
