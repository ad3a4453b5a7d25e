// Draws the network from the data that diagram.py gathers. A click on a layer sends its name back as "cut".
// Every column has the same five rows, whose heights are fixed in diagram.css, so that they line up with the legend.

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

// A picture or a few words, in a square.
function createTile({ picture, text }, description) {
  if (!picture) return createElement("span", "tile words", text);
  return Object.assign(createElement("img", "tile"), { src: picture, alt: description });
}

// A bar that fills from the bottom, so that the row reads as a chart from the input to the last layer.
function createMeter(className, measure) {
  if (!measure) return createElement("span", `meter ${className}`);
  const fill = createElement("span", "fill");
  fill.style.height = `${100 * measure.share}%`;
  const meter = createElement("span", `meter ${className}`, fill, createElement("span", "value", measure.label));
  meter.title = measure.detail;
  return meter;
}

function createStage(tag, { name, detail, drawing, recovered, privacy, work }) {
  return createElement(
    tag,
    "stage",
    createElement("span", "label", createElement("span", "name", name), createElement("span", "detail", detail)),
    createElement("span", "drawing", drawing),
    createElement("span", "recovered", recovered ?? ""),
    createMeter("privacy", privacy),
    createMeter("work", work),
  );
}

function createLayer(layer, isSelected) {
  const block = createElement("span", "block");
  block.style.height = `${Math.round(100 * layer.height)}%`;
  const button = createStage("button", {
    ...layer,
    detail: layer.shape,
    drawing: layer.activation ? createTile({ picture: layer.activation }, `The activation of ${layer.name}`) : block,
    recovered: layer.recovered && createTile(layer.recovered, `What an attacker recovers from ${layer.name}`),
  });
  button.title = `Cut after ${layer.name} (${layer.kind}, ${layer.shape})`;
  button.setAttribute("aria-label", `Cut after ${layer.name}`);
  button.setAttribute("aria-pressed", isSelected);
  return button;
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

function createLegend() {
  const rows = { label: "", drawing: "Activation", recovered: "Attacker recovers", meter: "Privacy" };
  const cells = Object.entries(rows).map(([className, text]) => createElement("span", className, text));
  cells.push(createElement("span", "meter", "Device's work"));
  return createElement("div", "legend", createElement("div", "title"), createElement("div", "stage", ...cells));
}

export default function ({ data, parentElement, setTriggerValue }) {
  const layers = data.layers.map((layer) => {
    const button = createLayer(layer, layer.name === data.selected);
    button.onclick = () => setTriggerValue("cut", layer.name);
    return button;
  });
  const none = { share: 0, label: "0%", detail: "Sending the input itself costs no work and hides nothing." };
  const input = createStage("div", {
    name: "input",
    detail: data.input.shape,
    drawing: createTile(data.input, "A sample input"),
    recovered: createTile(data.input, "The same input"),
    privacy: none,
    work: none,
  });
  const answer = createStage("div", { name: "answer", detail: data.answer, drawing: createElement("span", "dot") });
  answer.classList.add("answer");

  const edgeLayerCount = data.layers.findIndex(({ name }) => name === data.selected) + 1;
  const cut = createElement("div", "cut", createElement("span", "", "cut"));
  const halves = createElement(
    "div",
    "halves",
    createSide("edge", "Edge", [...(data.inputIsCut ? [] : [input]), ...layers.slice(0, edgeLayerCount)]),
    cut,
    createSide("cloud", "Cloud", [...layers.slice(edgeLayerCount), answer]),
  );
  parentElement
    .querySelector(".root")
    .replaceChildren(
      createElement("div", "diagram", createLegend(), halves),
      createElement("div", "note", createElement("b", "", data.sent), ` ${data.note}`),
    );
  // Where the strip is wider than the screen, bring the cut into view.
  halves.scrollLeft = cut.offsetLeft - 0.7 * halves.clientWidth;
}
