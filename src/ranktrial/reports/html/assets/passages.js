// A RAG question opened: its answer, the text to be found and the text retrieved. PassagePacker packs the data.

const EXCERPT = 320;
const LEAD = 80;

// Offsets count code points, and a JavaScript string does not.
function markedPart(characters, marks, from, to) {
  const parts = [from > 0 && "…"];
  let at = from;
  for (const [first, last] of marks) {
    const [start, end] = [Math.max(at, first), Math.min(to, last)];
    if (start >= end) continue;
    parts.push(characters.slice(at, start).join(""), element("mark", "", characters.slice(start, end).join("")));
    at = end;
  }
  return [...parts, characters.slice(at, to).join(""), to < characters.length && "…"].filter(Boolean);
}

function passageText(run, doc, marks) {
  const text = data.passages.texts[data.passages.numbers[data.runs.indexOf(run)][doc]] ?? data.titles[doc];
  if (!text) return [];
  const characters = Array.from(text);
  const [start, end] = marks[0] ?? [0, 0];
  const from = end > EXCERPT && start < characters.length ? Math.max(0, start - LEAD) : 0;
  const shown = element("span", "passage", ...markedPart(characters, marks, from, from + EXCERPT));
  if (characters.length <= EXCERPT) return [shown];
  const button = element("button", "unfold", "Show all");
  button.addEventListener("click", () => {
    const whole = button.textContent === "Show all";
    shown.replaceChildren(...markedPart(characters, marks, whole ? 0 : from, whole ? Infinity : from + EXCERPT));
    button.textContent = whole ? "Show less" : "Show all";
  });
  const length = data.passages.lengths[doc];
  const cut = length && `The page holds the first ${characters.length.toLocaleString("en")} of its ${counted(length, "character")}.`;
  return [shown, button, cut && element("span", "reason", cut)];
}

function passageBody(run, row, doc, marks, ...notes) {
  const reasons = notes.filter(Boolean).map((note) => element("span", "reason", note));
  return element("span", "document", element("span", "id", data.documents[doc]), ...passageText(run, doc, marks), ...fieldList(run, row, doc), ...reasons);
}

function truthList(run, row, question, view, measure) {
  if (!view?.truths.length) return null;
  const items = view.truths.map(({ doc, marks, rank, later, places, file }) => {
    const outcome = rank ? `found at ${rank}` : later ? `missed; it is at ${later}` : "missed";
    const notes = [file && "Any part of this file will do.", places > 1 && `It occurs in ${places} places, and any will do.`];
    const pill = element("span", `pill ${rank ? "relevant" : "empty"}`, outcome);
    return element("li", "truth", passageBody(run, row, doc, marks, ...notes), pill);
  });
  const more = question.truths - items.length;
  const heading = element("h4", "", `To be found, for ${measure.name}`);
  return element("div", "truths", heading, element("ul", "", ...items), more && element("p", "aside", `And ${more} more.`));
}

function retrievedList(run, row, question, view) {
  if (!question.hits.length) return element("p", "aside", "Nothing was retrieved.");
  const items = question.hits.map(([doc, marks], place) => {
    const past = view && place >= view.seen;
    const matches = (past || !view ? question : view).matching.includes(place + 1);
    const rating = data.labels[row][doc];
    const outcome = matches ? "match" : marks.length ? "a part" : "no match";
    const cut = view?.cut != null && place === view.seen - 1 && `The budget ends after ${view.cut} of its characters.`;
    const item = element(
      "li",
      `hit ${matches ? "relevant" : "irrelevant"}${place === view?.seen ? " past-cutoff" : ""}${past ? " unseen" : ""}`,
      element("span", "rank", String(place + 1)),
      passageBody(run, row, doc, marks, cut, originOf(row, doc).reason),
      scoreMark(rankingOf(run, row).scores[place]),
      (question.truths || rating !== undefined) &&
        element("span", `pill ${matches ? "relevant" : ""}`, rating === undefined ? outcome : `${outcome}, rated ${rating}`),
    );
    item.dataset.doc = doc;
    return item;
  });
  return element("ol", "hits", ...items);
}

function answerView(row, question) {
  if (question.answer === undefined) return null;
  const said = (title, text) => [element("h4", "", title), element("p", "passage", text || "(none)")];
  const verdicts = Object.entries(question.claims).flatMap(([measure, claims]) => {
    const items = claims.map(([claim, reason, supported]) => {
      const pill = element("span", `pill ${supported ? "relevant" : "empty"}`, supported ? "supported" : "not supported");
      return element("li", "", element("span", "document", claim, element("span", "reason", reason)), pill);
    });
    return [element("h4", "", `Claims, for ${measure}`), element("ul", "", ...items)];
  });
  const references = data.references[row].flatMap((text) => said("Reference", text));
  return element("div", "answer", ...said("Answer", question.answer), ...references, ...verdicts);
}

function passageLists(run, row, measure) {
  const question = run.questions[row];
  const view = question.views[measure?.cutoff];
  const shortened = !data.passages.isWhole && "To keep this page small, only the questions that matter most have all their text.";
  return [
    answerView(row, question),
    truthList(run, row, question, view, measure),
    element("h4", "", "Retrieved"),
    retrievedList(run, row, question, view),
    shortened && element("p", "aside", shortened),
  ];
}
