// A figure holds a picture for each choice of its lists. A value is an option's position and its text.
for (const figure of document.querySelectorAll("figure:has(.lists)")) {
  const lists = [...figure.querySelectorAll("select")];
  const choices = [...figure.querySelectorAll(".choice")].map((node) => ({ node, values: JSON.parse(node.dataset.values) }));

  // Each list offers what the ones before it leave, and keeps its value if it can.
  const show = () => {
    let left = choices;
    lists.forEach((list, at) => {
      const inOrder = left.map((choice) => choice.values[at]).sort(([a], [b]) => a - b);
      const texts = [...new Set(inOrder.map(([, text]) => text))];
      const value = texts.includes(list.value) ? list.value : left[0].values[at][1];
      list.replaceChildren(...texts.map((text) => new Option(text, text, false, text === value)));
      list.parentElement.hidden = texts.length < 2;
      left = left.filter((choice) => choice.values[at][1] === value);
    });
    for (const choice of choices) choice.node.hidden = choice !== left[0];
  };
  figure.onchange = show;
  show();
}

document.querySelector("#show-code").onchange = ({ target }) => {
  for (const code of document.querySelectorAll("details.code")) code.open = target.checked;
};
