// Making elements and spelling numbers. Strings only ever become text nodes or attribute values.
// The build joins these scripts into one, in the order of CMakeLists.txt.
"use strict";

// As in base/invisible.c: controls and format characters, but for a joiner within emoji or a script.
const UNSEEN =
  /(?![\t\n]|(?<=[^\p{ASCII}\p{C}\p{Z}])[\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

function spellOut(text) {
  return text.replaceAll("\r\n", "\n").replace(UNSEEN, (letter) => {
    const code = letter.codePointAt(0).toString(16);
    if (code.length <= 2) return `\\x${code.padStart(2, "0")}`;
    return code.length <= 4 ? `\\u${code.padStart(4, "0")}` : `\\U${code.padStart(8, "0")}`;
  });
}

// Children may be nodes, strings, numbers, or lists of them. False, null and undefined are skipped.
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(spellOut(String(child)));
  }
  return node;
}

// A function is a listener, and a name that starts with "--" a property for the style sheet.
function equip(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

// `selector` is a tag and its classes, as in "span.badge.won". The attributes may be left out.
function maker(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".").filter(Boolean);
    const node = create(tag);
    node.classList.add(...classes);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    return equip(node, attributes, children);
  };
}

const el = maker((tag) => document.createElement(tag));
const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
const byId = (id) => document.getElementById(id);

function table(headings, rows) {
  const head = el(
    "tr",
    headings.map((heading) => el("th", { scope: "col" }, heading)),
  );
  const body = rows.map((cells) =>
    el(
      "tr",
      cells.map((cell) => el("td", cell)),
    ),
  );
  return el("div.scrolls", el("table", el("thead", head), el("tbody", body)));
}

// `choices` are [value, text].
function menu(label, choices, change) {
  const options = choices.map(([value, text]) => el("option", { value }, text));
  return el("select", { "aria-label": label, change }, options);
}

const section = (title, note, ...children) =>
  el("section", el("h2", title), note && el("p.dim", note), children);

const sum = (values) => values.reduce((total, value) => total + value, 0);
const most = (values, floor = -Infinity) => values.reduce((a, b) => Math.max(a, b), floor);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const unique = (values) => [...new Set(values)];

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = (number) => WHOLE.format(number);
const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(0)}%`;
const range = ([low, high]) => `${(100 * low).toFixed(0)} to ${(100 * high).toFixed(0)}`;

function brief(number, digits = 3) {
  if (Math.abs(number) >= 1000) return BRIEF.format(number);
  const rounded = Number(number.toPrecision(digits));
  return rounded && Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

const signed = (number) => (number > 0 ? "+" : "") + brief(number);

function duration(seconds) {
  if (seconds < 120) return `${brief(seconds)} s`;
  return seconds < 7200 ? `${brief(seconds / 60)} min` : `${brief(seconds / 3600)} h`;
}
