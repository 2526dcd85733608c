// Click a column's heading to sort by it.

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

for (const heading of document.querySelectorAll("table.sortable th")) {
  const button = document.createElement("button");
  button.type = "button";
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortTable(heading.closest("table"), heading));
}
