// Draws the table of runs from the data that run_picker.py makes, and sends back "ticks" and "sort".
// A run keeps its row's element when the table changes, so that a click which is under way still lands on that run.

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createTickBox(label) {
  const box = createElement("input", { type: "checkbox" });
  box.setAttribute("aria-label", label);
  return box;
}

function createTable(root, columns) {
  const headings = columns.map(({ title, order, numeric }) =>
    createElement(
      "th",
      { scope: "col", className: numeric ? "numeric" : "" },
      order ? createElement("button", { type: "button" }, title) : title,
    ),
  );
  const tickAll = createTickBox("Tick every run on this page");
  const corner = createElement("th", { className: "tick" }, tickAll);
  const body = createElement("tbody", {});
  const head = createElement("thead", {}, createElement("tr", {}, corner, ...headings));
  root.replaceChildren(createElement("table", {}, head, body));
  return { headings, tickAll, body, rows: new Map(), ticked: new Set(), edition: null };
}

function createRow(id, columns) {
  const box = createTickBox(`Run ${id}`);
  const cells = columns.map(({ title, numeric }) => {
    const cell = createElement("td", { className: numeric ? "numeric" : "" });
    cell.dataset.title = title;
    return cell;
  });
  const element = createElement("tr", {}, createElement("td", { className: "tick" }, box), ...cells);
  // The whole row is a target, unless the visitor is selecting its text to copy it.
  element.onclick = (event) => {
    if (event.target !== box && !String(getSelection())) box.click();
  };
  return { element, box, cells, shown: [] };
}

function updateRows(table, data) {
  const ids = new Set(data.rows.map(({ id }) => id));
  for (const [id, row] of table.rows) {
    if (ids.has(id)) continue;
    row.element.remove();
    table.rows.delete(id);
  }
  data.rows.forEach(({ id, cells }, position) => {
    if (!table.rows.has(id)) table.rows.set(id, createRow(id, data.columns));
    const row = table.rows.get(id);
    cells.forEach((html, column) => {
      if (row.shown[column] !== html) row.cells[column].innerHTML = html; // run_table.py has escaped it
    });
    row.shown = cells;
    const occupant = table.body.children[position] ?? null;
    if (occupant !== row.element) table.body.insertBefore(row.element, occupant);
  });
}

function showTicks(table) {
  for (const [id, row] of table.rows) row.box.checked = table.ticked.has(id);
  const count = [...table.rows.keys()].filter((id) => table.ticked.has(id)).length;
  table.tickAll.checked = count > 0 && count === table.rows.size;
  table.tickAll.indeterminate = count > 0 && count < table.rows.size;
}

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".runs");
  const table = (root.table ??= createTable(root, data.columns));
  if (table.edition !== data.edition) Object.assign(table, { edition: data.edition, ticked: new Set(data.ticked) });
  if (table.view !== data.view) root.scrollTop = 0;
  table.view = data.view;
  updateRows(table, data);
  showTicks(table);

  function tick(ids, isTicked) {
    for (const id of ids) {
      if (isTicked) table.ticked.add(id);
      else table.ticked.delete(id);
    }
    showTicks(table);
    setStateValue("ticks", { ids: [...table.ticked], edition: table.edition });
  }
  for (const [id, { box }] of table.rows) box.onchange = () => tick([id], box.checked);
  table.tickAll.onchange = () => tick([...table.rows.keys()], table.tickAll.checked);

  table.sort ??= data.sort; // It is ahead of the data's while a click is on its way to the server.
  data.columns.forEach(({ order }, column) => {
    if (!order) return;
    const heading = table.headings[column];
    const direction = data.sort.descending ? "descending" : "ascending";
    heading.setAttribute("aria-sort", order === data.sort.order ? direction : "none");
    heading.firstChild.onclick = () => {
      table.sort = { order, descending: order === table.sort.order ? !table.sort.descending : order === "created" };
      setStateValue("sort", table.sort);
    };
  });
}
