// Draws the network from the data that diagram.py makes. A click on a layer sends its name back as "cut".

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

// One column of the diagram: a drawing above a name and a detail.
function createStage(tag, drawing, name, detail) {
  return createElement(
    tag,
    "stage",
    createElement("span", "drawing", drawing),
    createElement("span", "name", name),
    createElement("span", "detail", detail),
  );
}

// The edge's or the cloud's half, as wide as its share of the stages.
function createSide(className, title, stages) {
  const side = createElement(
    "div",
    `side ${className}`,
    createElement("div", "title", title),
    createElement("div", "stages", ...stages),
  );
  side.style.flexGrow = stages.length;
  return side;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const layers = data.layers.map(({ name, kind, shape, height }) => {
    const block = createElement("span", "block");
    block.style.height = `${Math.round(100 * height)}%`;
    const button = createStage("button", block, name, shape);
    button.title = `Cut after ${name} (${kind})`;
    button.setAttribute("aria-label", `Cut after ${name}`);
    button.setAttribute("aria-pressed", name === data.selected);
    button.onclick = () => setTriggerValue("cut", name);
    return button;
  });

  const picture = createElement(data.inputPicture ? "img" : "span", "input");
  if (data.inputPicture) Object.assign(picture, { src: data.inputPicture, alt: "A sample input" });
  const input = createStage("div", picture, "input", data.inputShape);
  const answer = createStage("div", createElement("span", "answer"), "answer", data.answer);

  const edgeLayerCount = data.layers.findIndex(({ name }) => name === data.selected) + 1;
  parentElement.querySelector(".diagram").replaceChildren(
    createSide("edge", data.edgeTitle, [input, ...layers.slice(0, edgeLayerCount)]),
    createElement("div", "cut", createElement("span", "", "cut")),
    createSide("cloud", data.cloudTitle, [...layers.slice(edgeLayerCount), answer]),
  );
}
