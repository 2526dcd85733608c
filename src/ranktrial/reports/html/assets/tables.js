// A column's heading sorts by it, and a long table starts with its first rows.

const FIRST_ROWS = 12; // page.css has the same number.
const collator = new Intl.Collator(undefined, { numeric: true });

function sortTable(table, heading) {
  const before = heading.getAttribute("aria-sort");
  const flipped = before === "ascending" ? "descending" : "ascending";
  const order = before ? flipped : (heading.dataset.first ?? "descending");
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);

  const sign = order === "ascending" ? 1 : -1;
  const isText = heading.classList.contains("text");
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    if (isText) return sign * collator.compare(a.textContent, b.textContent);
    // A cell without a figure goes last either way.
    const [lacksA, lacksB] = [a, b].map((cell) => cell.dataset.value === undefined);
    return lacksA || lacksB ? lacksA - lacksB : sign * (a.dataset.value - b.dataset.value);
  });
  table.tBodies[0].append(...rows);
}

for (const heading of document.querySelectorAll("table.sortable thead th")) {
  const button = document.createElement("button");
  button.type = "button";
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortTable(heading.closest("table"), heading));
}

for (const table of document.querySelectorAll("table")) {
  const rows = table.tBodies[0].rows.length;
  if (rows <= FIRST_ROWS + 2) continue;
  const button = document.createElement("button");
  const fold = (isFolded) => {
    table.classList.toggle("folded", isFolded);
    button.setAttribute("aria-expanded", String(!isFolded));
    button.textContent = isFolded ? `Show all ${rows.toLocaleString("en")} rows` : `Show the first ${FIRST_ROWS} rows`;
  };
  button.className = "all-rows";
  button.setAttribute("aria-controls", table.id);
  button.addEventListener("click", () => {
    fold(!table.classList.contains("folded"));
    if (table.classList.contains("folded")) button.scrollIntoView({ block: "nearest" });
  });
  table.parentElement.after(button);
  fold(true);
}
