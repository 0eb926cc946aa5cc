// Shows a reply of /v1/explain.

import { el, fixed, percent, rows, show } from "./dom.js";

const SHOWN = 8;

export function showExplanation({ probability, logit, bias, features, pairs, model, version }) {
  const parts = [
    ...features.map(({ field, value, contribution }) => [`${field} = ${value}`, contribution]),
    ...pairs.map(({ fields, values, contribution }) => [fields.map((field, i) => `${field} = ${values[i]}`).join(" × "), contribution]),
  ].sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, SHOWN);
  const rest = logit - bias - parts.reduce((sum, [, amount]) => sum + amount, 0);
  const all = [["Bias", bias], ...parts, ["All else", rest]];
  const largest = Math.max(...all.map(([, amount]) => Math.abs(amount)), 1e-9);
  show(
    "explanation",
    el("p", {}, el("strong", {}, percent(probability)), ` chance of a click, by ${model} at version ${version}`),
    el("table", {}, ...rows(["Part", "Logit", ""], all.map(([name, amount]) => [name, fixed(amount), bar(amount / largest)]))),
  );
}

function bar(share) {
  const node = el("div", { class: share < 0 ? "bar lr" : "bar" });
  Object.assign(node.style, { left: `${50 + 50 * Math.min(share, 0)}%`, width: `${50 * Math.abs(share)}%` });
  return node;
}
