"use strict";

// Addresses do not fit in a double, so whole numbers become BigInts.
function keyOf(cell) {
  const key = cell.dataset.key;
  if (/^\d+$/.test(key)) return BigInt(key);
  return key === "" || Number.isNaN(Number(key)) ? key : Number(key);
}

// Absent values stay last, whichever the direction.
function compare(a, b, direction) {
  if (a === "" || b === "") return (a === "") - (b === "");
  if (typeof a === "string" || typeof b === "string") {
    return direction * String(a).localeCompare(String(b), "en", { numeric: true });
  }
  return direction * ((a > b) - (a < b));
}

function sortBy(heading) {
  const order = heading.getAttribute("aria-sort");
  const descending = order ? order === "ascending" : heading.classList.contains("number");
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const body = heading.closest("table").tBodies[0];
  const keyed = [...body.rows].map((row) => [keyOf(row.cells[heading.cellIndex]), row]);
  keyed.sort(([a], [b]) => compare(a, b, descending ? -1 : 1));
  for (const [, row] of keyed) body.append(row);
}

for (const button of document.querySelectorAll("table.sortable th button")) {
  const heading = button.parentElement;
  heading.addEventListener("click", () => sortBy(heading));
}
