// Shows the model's PNG, and tells Python which of its `points` the mouse is over or has clicked.
// A point is [x, y, half width, half height], in fractions of the picture.

function element(tag, style, parent) {
  const made = parent.appendChild(document.createElement(tag));
  made.style.cssText = style;
  return made;
}

function render({ model, el }) {
  const frame = element("div", "position: relative; width: fit-content; max-width: 100%; margin: 8px 0", el);
  const image = element("img", "display: block; max-width: 100%", frame);
  const rings = element("div", "position: absolute; inset: 0; pointer-events: none", frame);
  const tip = element(
    "div",
    "position: absolute; display: none; pointer-events: none; z-index: 5; white-space: pre-wrap; width: max-content;" +
      "max-width: min(26em, 48%); padding: 4px 8px; border-radius: 4px; background: #222; color: white; font-size: 12px",
    frame,
  );
  tip.setAttribute("role", "tooltip");
  tip.className = "tex2jax_ignore mathjax_ignore";
  let hovered = -1;

  function pointAt(event) {
    const box = image.getBoundingClientRect();
    const [x, y] = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    let [nearest, least] = [-1, 1];
    model.get("points").forEach(([px, py, rx, ry], number) => {
      const distance = Math.max(Math.abs(x - px) / rx, Math.abs(y - py) / ry);
      if (distance < least) [nearest, least] = [number, distance];
    });
    return nearest;
  }

  function hover(number) {
    if (number === hovered) return;
    hovered = number;
    tip.style.display = "none";
    image.style.cursor = number >= 0 && model.get("clickable") ? "pointer" : "";
    if (number >= 0) model.send({ hovered: number });
  }

  function showTip({ point, text }) {
    if (point !== hovered) return;
    const [x, y] = model.get("points")[point];
    const [across, down] = [x < 0.5 ? "12px" : "calc(-100% - 12px)", y < 0.5 ? "12px" : "calc(-100% - 12px)"];
    tip.textContent = text;
    Object.assign(tip.style, { display: "block", left: `${100 * x}%`, top: `${100 * y}%` });
    tip.style.transform = `translate(${across}, ${down})`;
  }

  function showPicture() {
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(new Blob([model.get("png")], { type: "image/png" }));
    image.alt = model.get("title");
    hover(-1);
  }

  function showRings() {
    rings.replaceChildren();
    for (const [number, name] of model.get("ringed")) {
      const [x, y, rx, ry] = model.get("points")[number];
      const place = `left: ${100 * (x - rx)}%; top: ${100 * (y - ry)}%; width: ${200 * rx}%; height: ${200 * ry}%;`;
      const look = "position: absolute; box-sizing: border-box; border: 2px solid black; outline: 1px solid white";
      const badge = "position: absolute; top: -15px; left: -2px; padding: 0 3px; background: black; color: white";
      element("span", `${badge}; font: 11px/14px sans-serif`, element("div", place + look, rings)).textContent = name;
    }
  }

  image.onmousemove = (event) => hover(pointAt(event));
  image.onmouseleave = () => hover(-1);
  image.onclick = (event) => {
    hover(pointAt(event)); // a touch screen has no hovering
    if (hovered >= 0) model.send({ clicked: hovered });
  };
  model.on("change:png", showPicture);
  model.on("change:points change:ringed", showRings);
  model.on("msg:custom", showTip);
  showPicture();
  showRings();
  return () => URL.revokeObjectURL(image.src);
}

export default { render };
