// Line charts in SVG, drawn at the size that the page gives them.

import { $, clock, fill, percent } from "./dom.js";

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, ...children);
const LEFT = 42, RIGHT = 12, TOP = 8, BOTTOM = 20;
const GAP_SECONDS = 15;

// Round values that take in low and high.
function ticks(low, high, most) {
  const rough = (high - low || 1) / most, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough), first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, i) => (first + i) * step);
}

// Draws the axes, and returns the scales.
function frame(node, [x0, x1], xTicks, xLabel, yTicks, yLabel) {
  const { width, height } = node.getBoundingClientRect(), y0 = yTicks[0], y1 = yTicks.at(-1);
  const x = (value) => LEFT + ((value - x0) / (x1 - x0)) * (width - LEFT - RIGHT);
  const y = (value) => height - BOTTOM - ((value - y0) / (y1 - y0)) * (height - TOP - BOTTOM);
  node.replaceChildren(
    ...yTicks.flatMap((tick) => [
      svg("line", { x1: LEFT, x2: x(x1), y1: y(tick), y2: y(tick) }),
      svg("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, yLabel(tick)),
    ]),
    ...xTicks.map((tick) =>
      svg("text", { x: Math.min(x(tick), width - 16), y: height - 3, "text-anchor": "middle" }, xLabel(tick))),
  );
  return { x, y, height: height - TOP - BOTTOM };
}

// Each line has a value, or none, for each of the times. A band is a pair of times.
export function timeChart(id, times, lines, label, { floor = [], bands = [], ideal } = {}) {
  const node = $(id), { width, height } = node.getBoundingClientRect();
  const values = [...lines.flatMap((line) => line.values).filter(Number.isFinite), ...floor];
  if (!values.length || !times.length) return empty(node);
  const start = times[0], end = Math.max(times.at(-1), start + 60);
  const step = [10, 30, 60, 120, 300].find((s) => (end - start) / s < width / 90) ?? (end - start) / 3;
  const marks = [];
  for (let time = Math.ceil(start / step) * step; time <= end; time += step) marks.push(time);
  const levels = ticks(Math.min(...values), Math.max(...values), Math.round(height / 45));
  const { x, y, height: inner } = frame(node, [start, end], marks, (t) => clock(t).slice(0, step < 60 ? 8 : 5), levels, label);
  node.append(...bands.map(([from, to]) => svg("rect", { x: x(from), width: x(to) - x(from), y: TOP, height: inner })));
  if (ideal >= levels[0] && ideal <= levels.at(-1)) {
    node.append(svg("line", { class: "ideal", x1: x(start), x2: x(end), y1: y(ideal), y2: y(ideal) }));
  }
  for (const { name = "", values } of lines) {
    const joined = (i) => Number.isFinite(values[i - 1]) && times[i] - times[i - 1] < GAP_SECONDS;
    const steps = values.map((value, i) => (Number.isFinite(value) ? `${joined(i) ? "L" : "M"}${x(times[i])},${y(value)}` : ""));
    node.append(svg("path", { class: name, d: steps.join("") }));
  }
}

export function reliabilityChart(id, points) {
  const node = $(id);
  if (!points.length) return empty(node);
  const levels = ticks(0, Math.max(...points.flat()), 5), top = levels.at(-1);
  const { x, y } = frame(node, [0, top], levels, percent, levels, percent);
  node.append(
    svg("line", { class: "ideal", x1: x(0), y1: y(0), x2: x(top), y2: y(top) }),
    svg("path", { d: "M" + points.map(([predicted, observed]) => `${x(predicted)},${y(observed)}`).join("L") }),
    ...points.map(([predicted, observed]) => svg("circle", { cx: x(predicted), cy: y(observed), r: 4 })),
  );
}

function empty(node) {
  node.replaceChildren(svg("text", { x: "50%", y: "50%", "text-anchor": "middle" }, "Nothing to show yet"));
}
