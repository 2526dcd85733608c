// Everything from the sheet is set as text, so none of it is read as markup.

const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const gradeButtons = [...document.querySelectorAll("[data-grade]")];
const article = document.querySelector("article");
const STOPPED = "Not saved: ranktrial label has stopped. Your earlier ratings are safe. Start it again, and open the address that it prints.";

// A double click's second half comes within this time, and nobody reads a pair so quickly.
const DOUBLE_CLICK_MS = 500;

let tab = "";
let pair = null;
let busy = false;
let clickableFrom = 0;

const isPicture = (address) => /^(https?:\/\/|data:image\/)/i.test(address);

function post(path, more) {
  const body = JSON.stringify({ tab, ...more });
  return fetch(path, { method: "POST", headers: { "X-Token": token }, body, keepalive: true }).catch(() => null);
}

// A key that is pressed while a rating is being saved would rate a pair that nobody has seen, so it is dropped.
async function act(path, more, messageFor = () => "") {
  if (busy) return;
  busy = true;
  const reply = await post(path, more);
  const view = (await reply?.json().catch(() => null)) ?? {};
  if (!reply || reply.status === 403) view.trouble = STOPPED;
  else if (!view.total && !reply.ok) view.trouble = view.error ?? `Not saved: the server failed (${reply.status}).`;
  else show(view, view.trouble ? "" : messageFor(view));
  Object.assign(byId("trouble"), { textContent: view.trouble, hidden: !view.trouble });
  busy = false;
}

function answer(rating, message) {
  if (pair) return act("/rating", { id: pair.id, rating, was: pair.rating }, () => message);
}

function messageOfUndo(view) {
  if (view.is_undone) return "Undone";
  return view.pair?.rating ? "Rated earlier. A grade replaces that" : "";
}

function ignoreClicksBriefly() {
  clickableFrom = performance.now() + DOUBLE_CLICK_MS;
}

// A key's click has a detail of 0, and never waits. A double tap may come as two single clicks, so time counts too.
function onPress(button, work) {
  button.onclick = async (event) => {
    if (event.detail === 0) return work();
    if (event.detail > 1 || performance.now() < clickableFrom) return;
    await work();
    ignoreClicksBriefly();
  };
}

// The tab's name is stored only while the page is away, so a reload finds it and a duplicated tab does not.
function openTab() {
  tab = sessionStorage.getItem(token) ?? "";
  sessionStorage.removeItem(token);
  act("/open");
}

function leave() {
  sessionStorage.setItem(token, tab);
  post("/leave");
}

async function comeBack() {
  if (document.hidden || !byId("trouble").hidden) return;
  const before = pair?.id;
  await act("/come_back");
  if (pair?.id !== before) ignoreClicksBriefly();
}

function show(view, message) {
  const { rated, skipped, total, shortfall } = view;
  const isSamePair = view.pair?.id === pair?.id;
  tab = view.tab ?? tab;
  pair = view.pair;
  byId("count").textContent = `${rated} of ${total} rated${skipped ? `, ${skipped} skipped` : ""}`;
  Object.assign(byId("progress"), { max: total, value: rated + skipped });
  const needed = view.still_needed ? `${view.still_needed} more to rate` : "";
  byId("saved").textContent = [message, needed].filter(Boolean).join(". ");
  byId("pair").hidden = byId("grades").hidden = byId("skip").hidden = !pair;
  byId("undo").disabled = !view.can_undo;
  byId("done").hidden = Boolean(pair) || Boolean(shortfall);
  byId("unfinished").hidden = Boolean(pair) || !shortfall;
  byId("shortfall").textContent = shortfall;
  Object.assign(byId("again"), { hidden: !skipped, textContent: `Look again at the ${skipped} skipped` });
  for (const button of gradeButtons) button.setAttribute("aria-pressed", button.dataset.grade === pair?.rating);
  if (pair && !isSamePair) showPair();
  if (!pair && shortfall) byId("rate-skipped").focus();
  if (isPicture(view.next_picture)) Object.assign(new Image(), { referrerPolicy: "no-referrer", src: view.next_picture });
}

function showPair() {
  const text = (tag, textContent) => Object.assign(document.createElement(tag), { textContent, dir: "auto" });
  byId("query").textContent = pair.query;
  const { span } = pair;
  const source = span ? `${span.path}, characters ${span.start}–${span.end}` : "";
  byId("source").textContent = source || (pair.is_code ? pair.doc : "");
  byId("title").textContent = pair.title === span?.path ? "" : pair.title || (pair.text || span ? "" : pair.doc);
  byId("text").textContent = pair.text.trim() === pair.title ? "" : pair.text;
  Object.assign(byId("text"), { className: pair.is_code ? "code" : "", dir: pair.is_code ? "ltr" : "auto" });
  byId("fields").replaceChildren(...pair.fields.flatMap(([name, value]) => [text("dt", name), text("dd", value)]));
  // A browser goes on showing the last picture until the next has come.
  const picture = byId("picture");
  picture.removeAttribute("src");
  picture.hidden = true;
  if (isPicture(pair.picture)) picture.src = pair.picture;
  article.scrollTo(0, 0);
  article.focus();
}

article.tabIndex = 0; // This lets the arrow keys scroll the document.
byId("picture").onload = (event) => (event.target.hidden = false);
for (const button of gradeButtons) {
  const message = `Saved: ${button.querySelector("b").textContent}`;
  onPress(button, () => answer(button.dataset.grade, message));
}
onPress(byId("skip"), () => answer("", "Skipped"));
onPress(byId("undo"), () => act("/undo", {}, messageOfUndo));
for (const id of ["again", "rate-skipped"]) onPress(byId(id), () => act("/revisit"));

const buttonOfKey = { s: byId("skip"), u: byId("undo"), z: byId("undo"), backspace: byId("undo") };
for (const button of gradeButtons) buttonOfKey[button.dataset.grade] = button;
addEventListener("keydown", (event) => {
  // On some keyboards the digits need Shift.
  const key = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1] ?? event.key.toLowerCase();
  if (event.repeat || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z") || !buttonOfKey[key]) return;
  event.preventDefault();
  buttonOfKey[key].click();
});

addEventListener("pagehide", leave);
addEventListener("pageshow", (event) => event.persisted && openTab());
document.addEventListener("visibilitychange", comeBack);
openTab();
