// Everything from the sheet is set as text, so none of it is read as markup.

const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const gradeButtons = [...document.querySelectorAll("[data-grade]")];
const article = document.querySelector("article");
const STOPPED = "Not saved: ranktrial label has stopped. Your earlier ratings are safe. Start it again, and open the address that it prints.";

let pairs = [];
let current = -1;
let busy = false;
let revisiting = false;
// The rating that each answer replaced is kept for undo, and survives a reload.
const replaced = JSON.parse(sessionStorage.getItem(token) ?? "[]");

const isOpen = (pair) => !pair.rating && !pair.skipped;
const isSkipped = (pair) => !pair.rating && pair.skipped;
const hasPicture = (pair) => /^(https?:\/\/|data:image\/)/i.test(pair.picture);

async function call(path, body) {
  const options = { method: body ? "POST" : "GET", headers: { "X-Token": token }, body: JSON.stringify(body) };
  const reply = await fetch(path, options).catch(() => null);
  if (!reply || reply.status === 403) throw new Error(STOPPED);
  const content = await reply.json().catch(() => ({}));
  if (reply.status === 409) await load();
  if (!reply.ok) throw new Error(content.error ?? `Not saved: the server failed (${reply.status}).`);
  return content;
}

// A key that is pressed while a rating is being saved would rate a pair that nobody has seen.
async function oneAtATime(work) {
  if (busy) return;
  busy = true;
  try {
    await work();
    byId("trouble").hidden = true;
  } catch (error) {
    Object.assign(byId("trouble"), { textContent: error.message, hidden: false });
  }
  busy = false;
}

async function load() {
  ({ pairs } = await call("/pairs"));
  show(pairs.findIndex(isOpen));
}

async function save(pair, rating, skipped) {
  await call("/rating", { id: pair.id, rating, skipped, was: pair.rating });
  Object.assign(pair, { rating, skipped });
}

function remember(change) {
  change(replaced);
  sessionStorage.setItem(token, JSON.stringify(replaced));
}

async function answer(rating, message) {
  const pair = pairs[current];
  if (!pair) return;
  const before = { id: pair.id, rating: pair.rating, skipped: pair.skipped };
  if (rating || !pair.rating) {
    await save(pair, rating, !rating);
    remember((list) => list.push(before));
    byId("saved").textContent = message;
  }
  const nextSkipped = revisiting ? pairs.findIndex((other, at) => at > current && isSkipped(other)) : -1;
  show(nextSkipped < 0 ? pairs.findIndex(isOpen) : nextSkipped);
}

async function undo() {
  const last = replaced.at(-1);
  const at = pairs.findIndex((pair) => pair.id === last?.id);
  if (at < 0) return stepBack();
  await save(pairs[at], last.rating, last.skipped);
  remember((list) => list.pop());
  byId("saved").textContent = "Undone";
  show(at);
}

// A rating from before this page was opened stays until another is given.
function stepBack() {
  const at = (current < 0 ? pairs.length : current) - 1;
  if (at < 0) return;
  byId("saved").textContent = "Rated earlier. A grade replaces that";
  show(at);
}

function show(at) {
  current = at;
  revisiting &&= at >= 0;
  const pair = pairs[at];
  const [rated, skipped] = [pairs.filter((one) => one.rating).length, pairs.filter(isSkipped).length];
  byId("count").textContent = `${rated} of ${pairs.length} rated${skipped ? `, ${skipped} skipped` : ""}`;
  Object.assign(byId("progress"), { max: pairs.length, value: rated + skipped });
  Object.assign(byId("again"), { hidden: !skipped, textContent: `Look again at the ${skipped} skipped` });
  byId("pair").hidden = byId("grades").hidden = byId("skip").hidden = !pair;
  byId("done").hidden = Boolean(pair);
  byId("undo").disabled = at === 0 && !replaced.length;
  if (pair) showPair(pair);
  const next = pairs.find((other) => other !== pair && isOpen(other));
  if (next && hasPicture(next)) Object.assign(new Image(), { referrerPolicy: "no-referrer", src: next.picture });
}

function showPair(pair) {
  const text = (tag, textContent) => Object.assign(document.createElement(tag), { textContent, dir: "auto" });
  byId("query").textContent = pair.query;
  byId("title").textContent = pair.title || (pair.text ? "" : pair.doc);
  byId("text").textContent = pair.text === pair.title ? "" : pair.text;
  byId("fields").replaceChildren(...pair.fields.flatMap(([name, value]) => [text("dt", name), text("dd", value)]));
  // A browser goes on showing the last picture until the next has come.
  const picture = byId("picture");
  picture.removeAttribute("src");
  picture.hidden = true;
  if (hasPicture(pair)) picture.src = pair.picture;
  for (const button of gradeButtons) button.setAttribute("aria-pressed", button.dataset.grade === pair.rating);
  article.scrollTop = 0;
  article.focus();
}

article.tabIndex = 0; // This lets the arrow keys scroll the document.
byId("picture").onload = (event) => (event.target.hidden = false);
for (const button of gradeButtons) {
  const message = `Saved: ${button.querySelector("b").textContent}`;
  button.onclick = () => oneAtATime(() => answer(button.dataset.grade, message));
}
byId("skip").onclick = () => oneAtATime(() => answer("", "Skipped"));
byId("undo").onclick = () => oneAtATime(undo);
byId("again").onclick = () => {
  revisiting = true;
  show(pairs.findIndex(isSkipped));
};

const buttonOfKey = { s: byId("skip"), u: byId("undo"), z: byId("undo"), backspace: byId("undo") };
for (const button of gradeButtons) buttonOfKey[button.dataset.grade] = button;
addEventListener("keydown", (event) => {
  // On some keyboards the digits need Shift.
  const key = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1] ?? event.key.toLowerCase();
  if (event.repeat || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z") || !buttonOfKey[key]) return;
  event.preventDefault();
  buttonOfKey[key].click();
});

oneAtATime(load);
