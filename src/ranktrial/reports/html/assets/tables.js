// A column's heading sorts by it, the address keeps the sort, and a long table starts with its first rows.

const FIRST_ROWS = 12; // page.css has the same number.
const collator = new Intl.Collator(undefined, { numeric: true });
const sorts = new Map(); // The column and the order, by the table's id.

for (const sort of new URLSearchParams(location.hash.slice(1)).getAll("sort")) {
  const [id, column, order] = sort.split(".");
  const isKnown = document.getElementById(id)?.tHead?.rows[0].cells[column]?.scope && ["ascending", "descending"].includes(order);
  if (isKnown) sorts.set(id, [Number(column), order]);
}

// A sort holds wherever the reader goes on the page, so every address gets it.
function withSorts(address) {
  if (!sorts.size) return address;
  const hash = new URL(address, location.href).hash.slice(1);
  const others = hash.includes("=") ? hash.split("&").filter((part) => !part.startsWith("sort=")) : hash ? [`at=${hash}`] : [];
  return `#${[...others, ...[...sorts].map(([id, how]) => `sort=${[id, ...how].join(".")}`)].join("&")}`;
}

const keepSorts = () => history.replaceState(history.state, "", withSorts(location.href));

function sortRows(table, column, order) {
  const headings = table.tHead.rows[0].cells;
  for (const heading of headings) heading.removeAttribute("aria-sort");
  headings[column].setAttribute("aria-sort", order);
  const [rows, sign] = [[...table.tBodies[0].rows], order === "ascending" ? 1 : -1];
  const isText = rows.every((row) => row.cells[column].dataset.value === undefined);
  rows.sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[column]);
    if (isText) return sign * collator.compare(a.textContent, b.textContent);
    // A cell without a figure goes last either way.
    const [lacksA, lacksB] = [a, b].map((cell) => cell.dataset.value === undefined);
    return lacksA || lacksB ? lacksA - lacksB : sign * (a.dataset.value - b.dataset.value);
  });
  table.tBodies[0].append(...rows);
}

// Sorts and folds a table as the reader left it. It is called again when the rows have been replaced.
function arrange(table) {
  if (sorts.has(table.id)) sortRows(table, ...sorts.get(table.id));
  const [button, rows] = [table.parentElement.nextElementSibling, table.tBodies[0].rows.length];
  const isWhole = button.getAttribute("aria-expanded") === "true";
  button.hidden = rows <= FIRST_ROWS + 2;
  button.textContent = isWhole ? `Show the first ${FIRST_ROWS} rows` : `Show all ${rows.toLocaleString("en")} rows`;
  table.classList.toggle("folded", !isWhole && !button.hidden);
}

function makeSortable(table, heading) {
  const button = document.createElement("button");
  button.type = "button";
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => {
    const before = heading.getAttribute("aria-sort");
    const flipped = before === "ascending" ? "descending" : "ascending";
    sorts.set(table.id, [heading.cellIndex, before ? flipped : (heading.dataset.first ?? "descending")]);
    arrange(table);
    keepSorts();
  });
}

for (const table of document.querySelectorAll("table")) {
  for (const heading of table.tHead.rows[0].cells) makeSortable(table, heading);
  const button = document.createElement("button");
  button.className = "all-rows";
  button.setAttribute("aria-controls", table.id);
  button.setAttribute("aria-expanded", "false");
  button.addEventListener("click", () => {
    button.setAttribute("aria-expanded", String(table.classList.contains("folded")));
    arrange(table);
    if (table.classList.contains("folded")) button.scrollIntoView({ block: "nearest" });
  });
  table.parentElement.after(button);
  arrange(table);
}
addEventListener("hashchange", keepSorts);
