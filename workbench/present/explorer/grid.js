// Shows the model's rows as a table, and tells Python which heading or row was clicked.

const CELL = "padding: 1px 10px; text-align: left; white-space: nowrap; border-bottom: 1px solid #8884";
const HEADING = "position: sticky; top: 0; background: var(--jp-layout-color2, #eee)";

function render({ model, el }) {
  el.classList.add("tex2jax_ignore", "mathjax_ignore");
  const area = el.appendChild(document.createElement("div"));
  area.style.cssText = "max-height: 20em; overflow: auto; color: var(--jp-ui-font-color1)";
  const table = area.appendChild(document.createElement("table"));
  table.style.cssText = "border-collapse: collapse; font-size: 13px; cursor: pointer; font-variant-numeric: tabular-nums";

  function addCell(line, tag, text, look) {
    const cell = line.appendChild(document.createElement(tag));
    cell.textContent = text;
    cell.style.cssText = `${CELL}; ${look}`;
    return cell;
  }

  function show() {
    table.replaceChildren();
    const head = table.createTHead().insertRow();
    model.get("headings").forEach((text, column) => {
      Object.assign(addCell(head, "th", text, HEADING), { scope: "col", onclick: () => model.send({ column }) });
    });
    const body = table.createTBody();
    model.get("cells").forEach((texts, row) => {
      const line = body.insertRow();
      for (const text of texts) addCell(line, "td", text, model.get("chosen").includes(row) ? "background: #0072b244" : "");
      line.onclick = () => model.send({ row });
    });
  }

  model.on("change:headings change:cells change:chosen", show);
  show();
}

export default { render };
