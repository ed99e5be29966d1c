// Elements are built here and nowhere else. No string is ever parsed as HTML.

const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

/** Control characters, and those that reorder text, spelled as the terminal's output spells them. */
function printable(text) {
  return String(text).replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0);
    return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

const isShown = (value) => value !== undefined && value !== null && value !== false && value !== "";

function filled(element, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (!isShown(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, printable(value));
  }
  for (const child of children.flat(Infinity)) {
    if (isShown(child)) element.append(child instanceof Node ? child : printable(child));
  }
  return element;
}

const el = (tag, properties, ...children) => filled(document.createElement(tag), properties, children);
const svg = (tag, properties, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
const classes = (...names) => names.filter(Boolean).join(" ");
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const byId = (id) => document.getElementById(id);

/** Buttons of which one is pressed. */
function chooser(label, labels, chosen, choose) {
  const buttons = labels.map((text, index) =>
    el("button", { "aria-pressed": String(index === chosen), onclick: () => press(index) }, text),
  );
  function press(index) {
    buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === index));
    choose(index);
  }
  return el("div", { class: "chooser", role: "group", "aria-label": label }, buttons);
}

const whenShown = new WeakMap();

/** Runs `work` once `element` is in the page and has a size. */
function afterShowing(element, work) {
  element.classList.add("unsettled");
  whenShown.set(element, work);
  return element;
}

function show(parent, ...children) {
  parent.replaceChildren();
  filled(parent, null, children);
  if (!parent.isConnected) return;
  for (const element of parent.querySelectorAll(".unsettled")) {
    element.classList.remove("unsettled");
    whenShown.get(element)();
  }
}
