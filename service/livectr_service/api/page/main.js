// Asks for /v1/status once a second, and shows it.

import { reliabilityChart, timeChart } from "./charts.js";
import { $, clock, compact, count, el, fixed, percent, rows, show, span, terms } from "./dom.js";
import { showExplanation } from "./explain.js";

const MARKS = { good: "✓", bad: "✕", unknown: "○" };
const main = document.querySelector("main");
let edited = false;

async function ask(path, options) {
  const token = sessionStorage.getItem("token"), headers = token ? { authorization: `Bearer ${token}` } : {};
  const reply = await fetch(path, { headers, signal: AbortSignal.timeout(10_000), ...options });
  if (reply.ok) return reply.json();
  const { detail } = await reply.json().catch(() => ({ detail: `Status ${reply.status}` }));
  throw Object.assign(new Error(detail), { status: reply.status });
}

const ratio = ({ predicted, observed }) => (observed >= 1 ? fixed(predicted / observed, 2) : "–");
const reveal = (id, wanted) => ($(id).parentElement.hidden = !wanted);

function showVerdict(verdict) {
  const checks = Object.values(verdict);
  show("verdict", ...checks.map(({ level, headline, detail }) =>
    el("section", { class: `card third ${level}` }, el("h2", {}, `${MARKS[level]} ${headline}`), el("p", {}, detail))));
  document.title = [...checks.filter(({ level }) => level === "bad").map(({ headline }) => headline), "livectr"].join(" · ");
}

function showHistory(history, model) {
  const all = history.map(([time, events, lag, drifts, entropy]) => ({ time, events, lag, drifts, entropy }));
  const points = all.slice(Math.max(all.findIndex(({ events }) => events) - 1, 0)); // From just before the first event.
  const times = points.map(({ time }) => time);
  const lines = Object.keys(model.models).map((name) => ({
    name: name === model.served ? `${name} served` : name,
    values: points.map(({ entropy }) => entropy[name]),
  }));
  const bands = points.flatMap(({ time, drifts }, i) => (drifts > points[i - 1]?.drifts ? [[times[i - 1], time]] : []));
  timeChart("curves", times, lines, (value) => String(+value.toFixed(4)), { bands, ideal: 1 });

  // A restart or a rollback takes the count back, which is no rate.
  const rates = points.map(({ time, events }, i) =>
    events >= points[i - 1]?.events ? (events - points[i - 1].events) / (time - times[i - 1]) : null);
  timeChart("throughput-chart", times, [{ values: rates }], compact, { floor: [0, 2] });
  timeChart("lag-chart", times, [{ values: points.map(({ lag }) => lag) }], compact, { floor: [0, 10] });
  const live = !["silent", "stopped"].includes(model.learner.state), lags = Object.values(model.learner.lag);
  show("throughput", live ? `${count(rates.at(-1))} events/s` : "–");
  show("lag", live && lags.length ? `${count(lags.reduce((a, b) => a + b))} records` : "unknown");
}

function showModels({ models, served }) {
  const key = (name, text) => el("span", { class: `key ${name}` }, text), all = Object.entries(models);
  show("legend", ...all.map(([name, { recent }]) =>
    key(name, `${name}${name === served ? " (served)" : ""} ${fixed(recent.normalised_entropy)}`)));
  show("models", ...rows(["Recently", "Log loss", "AUC", "Calibration", "Blend weight"], all.map(([name, { recent, blend_weight }]) =>
    [key(name, name), fixed(recent.log_loss, 4), fixed(recent.auc), fixed(recent.calibration, 2), fixed(blend_weight, 2)])));
  if ($("model").length !== all.length) {
    show("model", ...all.map(([name]) => new Option(name, name, name === served, name === served)));
  }
}

function showCalibration({ reliability, calibration: { progressive, served, field, slices } }) {
  reliabilityChart("reliability", reliability);
  show("as-served", `Predicted / observed: ${ratio(progressive.recent)}`, served.recent.events >= 1 ? `, and ${ratio(served.recent)} as served` : "");
  reveal("slices", field);
  const seen = Object.entries(slices).filter(([, { recent }]) => recent.events >= 1).sort((a, b) => b[1].recent.events - a[1].recent.events);
  show("slices", ...rows([field, "Share", "Clicks", "Calibration"], seen.map(([value, { recent }]) =>
    [value, percent(recent.events / progressive.recent.events), count(recent.observed), ratio(recent)])));
}

function showJoin({ time, model: { join }, join_memory_ratio }) {
  const { impressions_clicked = 0, impressions_unclicked = 0, clicks_matched, ...others } = join.outcomes;
  reveal("join", join.pending_impressions || join.pending_clicks || Object.keys(join.outcomes).length);
  show("join", ...terms({
    "Impressions waiting": count(join.pending_impressions),
    "Impressions labelled": count(impressions_clicked + impressions_unclicked),
    "Clicks matched": percent(join.clicks_matched_share),
    "Labelled up to": join.closed_until ? `${span(time - join.closed_until)} ago` : "–",
    "Memory in use": percent(+join_memory_ratio.toFixed(4)),
    ...Object.fromEntries(Object.entries(others).map(([outcome, events]) => [`Set aside: ${outcome.replace("_", ", ")}`, count(events)])),
  }));
}

function showRejects(rejects, total) {
  show("rejected", total ? `${count(total)} in all` : "none");
  show("rejects", ...rejects.toReversed().map(({ time, origin, reason, detail, value }) =>
    el("li", {}, el("b", {}, reason), detail, el("p", {}, `${clock(time)} at ${origin}  `, el("code", {}, value)))));
}

function showStatus(status) {
  const { model, watched } = status;
  show("summary", `${count(model.events_learned)} events learned · serving ${model.served}, version ${model.version}`);
  showVerdict(status.verdict);
  showHistory(watched.history, model);
  showModels(model);
  showCalibration(watched);
  show("freshness", ...terms({
    "Event to served model": span(status.event_to_served_seconds),
    "Age of the model": span(model.age_seconds),
    "Learner": model.learner.state,
    "Last heartbeat": span(model.learner.heartbeat_age_seconds),
  }));
  showJoin(status);
  showRejects(watched.rejects, model.events_rejected);
  if (!edited && Object.keys(watched.example).length) $("features").value = JSON.stringify(watched.example, null, 2);
}

async function refresh() {
  try {
    const status = await ask("v1/status");
    main.hidden = false;
    $("login").hidden = $("trouble").hidden = true;
    main.classList.remove("stale");
    showStatus(status);
  } catch (error) {
    const locked = error.status === 401;
    $("login").hidden = !locked;
    $("trouble").hidden = locked && !sessionStorage.getItem("token");
    main.classList.add("stale");
    show("trouble", locked ? "That token was refused." : `livectr is not answering, so nothing here is current. ${error.message}`);
    document.title = `${locked ? "Locked" : "Not answering"} · livectr`;
    if (locked) return;
  }
  setTimeout(refresh, 1000);
}

$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value);
  $("login").hidden = true;
  refresh();
});
$("features").addEventListener("focus", () => (edited = true));
$("score").addEventListener("submit", async (event) => {
  event.preventDefault();
  // The text goes as typed: parsing it here would round long ids.
  const body = `{"model":${JSON.stringify($("model").value)},"features":${$("features").value}}`;
  try {
    showExplanation(await ask("v1/explain", { method: "POST", body }));
  } catch (error) {
    show("explanation", el("p", { class: "error" }, error.message));
  }
});
refresh();
