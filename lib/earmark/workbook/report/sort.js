// Sort a table by the column whose heading is pressed; a second press reverses the order.
document.addEventListener("click", (event) => {
  const heading = event.target.closest("th:has(button)");
  if (!heading) return;
  const body = heading.closest("table").tBodies[0];
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = direction === 1 ? "ascending" : "descending";
  const getText = (row) => row.cells[heading.cellIndex].textContent;
  const compareRows = (first, second) => {
    const difference = getText(first).replaceAll(",", "") - getText(second).replaceAll(",", "");
    return Number.isNaN(difference) ? getText(first).localeCompare(getText(second), "en", { numeric: true }) : difference;
  };
  body.append(...[...body.rows].sort((first, second) => direction * compareRows(first, second)));
});
