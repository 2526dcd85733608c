// The tables that follow the chosen candidate and measure. ChosenTables packs their data.

const LONGEST_QUERY = 80;
let tablesShown = null;

function queryLink(row, address) {
  const characters = Array.from((data.texts[row] || data.qids[row]).trim().split(/\s+/).join(" "));
  if (characters.length > LONGEST_QUERY) characters.splice(LONGEST_QUERY - 1, Infinity, "…");
  return Object.assign(element("a", "", element("span", "value", characters.join(""))), { href: address });
}

function tableCell(packed, column, linkTo) {
  const cell = column ? element("td") : Object.assign(element("th", "text"), { scope: "row" });
  if (typeof packed === "number") cell.append(queryLink(packed, linkTo(packed)));
  else if (typeof packed === "string") cell.append(element("span", "value", packed));
  else {
    const [text, tone = "", value = Number(text), share = null] = packed;
    if (share !== null) cell.appendChild(element("span", "bar", element("span"))).firstChild.style.width = `${100 * share}%`;
    cell.append(element("span", "value", text));
    cell.className = tone;
    cell.dataset.value = value;
  }
  return cell;
}

function showChosenTables(run, measure, linkTo) {
  // Tables that stay as they are keep their links, to which Back returns the focus.
  if (tablesShown?.run === run && tablesShown.measure === measure) return;
  tablesShown = { run, measure };
  for (const { key, note, titles, rows } of [...(run.tables.byMeasure[measure?.name] ?? []), ...run.tables.anyMeasure]) {
    const table = document.getElementById(`${key}-table`);
    if (!table) continue;
    table.closest("section").querySelector(".section-head p").textContent = note;
    table.closest(".sheet").hidden = !rows.length;
    titles.forEach((title, column) => (table.tHead.rows[0].cells[column].firstChild.textContent = title));
    table.tBodies[0].replaceChildren(...rows.map((row) => element("tr", "", ...row.map((one, column) => tableCell(one, column, linkTo)))));
    arrange(table);
  }
}
