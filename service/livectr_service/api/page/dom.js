// Builds elements and formats figures. Strings only ever become text nodes, so users' data cannot be markup.

export const $ = (id) => document.getElementById(id);

export function fill(node, attributes, ...children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, ...children);

// Leaves unchanged content alone, so that a selection in it outlasts the next refresh.
export function show(id, ...children) {
  const fresh = fill($(id).cloneNode(), {}, ...children);
  if (!fresh.isEqualNode($(id))) $(id).replaceChildren(...fresh.childNodes);
}

const row = (tag, cells) => el("tr", {}, ...cells.map((cell) => el(tag, {}, cell)));
export const rows = (head, body) => [row("th", head), ...body.map((cells) => row("td", cells))];
export const terms = (facts) => Object.entries(facts).flatMap(([term, fact]) => [el("dt", {}, term), el("dd", {}, fact)]);

const format = (options) => {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (Number.isFinite(value) ? formatter.format(value) : "–");
};
export const count = format({ maximumFractionDigits: 0 });
export const compact = format({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = format({ style: "percent", maximumSignificantDigits: 3 });
export const fixed = (value, digits = 3) => value?.toFixed(digits) ?? "–";
export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

export function span(seconds) {
  if (seconds === null) return "–";
  if (seconds < 120) return `${fixed(Math.max(seconds, 0), 1)} s`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}
