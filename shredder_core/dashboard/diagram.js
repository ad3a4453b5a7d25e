export default function ({ data, parentElement, setTriggerValue }) {
  const make = (tag, className, ...children) => {
    const element = document.createElement(tag);
    element.className = className;
    element.append(...children);
    return element;
  };
  const labels = (name, detail) => [make("span", "name", name), make("span", "detail", detail)];
  const end = (drawing, name, detail) => make("div", "stage", make("span", "well", drawing), ...labels(name, detail));

  const layer = ({ name, kind, shape, height }) => {
    const block = make("span", "block");
    block.style.height = `${Math.round(100 * height)}%`;
    const button = make("button", "stage", make("span", "well", block), ...labels(name, shape));
    button.title = `Cut after ${name} (${kind})`;
    button.setAttribute("aria-label", `Cut after ${name}`);
    button.setAttribute("aria-pressed", name === data.chosen);
    button.onclick = () => setTriggerValue("cut", name);
    return button;
  };

  const input = make(data.picture ? "img" : "span", "input");
  if (data.picture) Object.assign(input, { src: data.picture, alt: "A sample input" });
  const split = data.layers.findIndex(({ name }) => name === data.chosen) + 1;
  const side = (className, title, stages) => {
    const element = make("div", `side ${className}`, make("div", "title", title), make("div", "stages", ...stages));
    element.style.flexGrow = stages.length;
    return element;
  };
  parentElement.querySelector(".diagram").replaceChildren(
    side("edge", data.edge, [end(input, "input", data.input), ...data.layers.slice(0, split).map(layer)]),
    make("div", "cut", make("span", "", "cut")),
    side("cloud", data.cloud, [...data.layers.slice(split).map(layer), end(make("span", "answer"), "answer", data.answer)]),
  );
}
