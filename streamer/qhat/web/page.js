"use strict";
// Names come from users, so they reach the document only as text, and Plotly only escaped.
const BLUE = "#1259a8", ORANGE = "#d9730d", RED = "#b3261e", GREY = "#586273";
const KINDS = ["coverage_drop", "score_drift", "output_drift"];
const element = (id) => document.getElementById(id);
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const percent = (share) => (share === null ? "-" : `${(100 * share).toFixed(1)}%`);
const figure = (value) => (value === null ? "-" : String(Number(value.toPrecision(4))));
const margin = (target, labels) => 1.96 * Math.sqrt((target * (1 - target)) / labels);

let data = JSON.parse(element("data").textContent);
let chosen = null;

function drawTable() {
  const rows = data.models.map((model) => {
    const row = document.createElement("tr");
    row.className = model.model === chosen ? "chosen" : "";
    const button = row.insertCell().appendChild(document.createElement("button"));
    button.textContent = model.model;
    button.onclick = () => {
      chosen = model.model;
      data.live ? refresh() : draw();
    };
    const low = model.coverage !== null && model.coverage < model.target - margin(model.target, model.recent_labels);
    const qhat = model.unreachable ? "out of reach" : model.qhat === null ? "warming up" : figure(model.qhat);
    for (const [text, bad] of [
      [percent(model.coverage), low],
      [percent(model.target)],
      [qhat + (model.frozen ? " (frozen)" : "")],
      [figure(model.size)],
      [model.predictions.toLocaleString("en")],
      [model.pending.toLocaleString("en")],
      [model.active.join(", ") || "none", model.active.length],
    ]) {
      Object.assign(row.insertCell(), { textContent: text, className: bad ? "bad" : "" });
    }
    return row;
  });
  document.querySelector("tbody").replaceChildren(...rows);
}

function plot(id, traces, { xaxis, yaxis, ...more }) {
  const layout = {
    height: 210,
    margin: { l: 10, r: 12, t: 8, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12 },
    showlegend: false,
    uirevision: chosen,
    xaxis: { automargin: true, zeroline: false, ...xaxis },
    yaxis: { automargin: true, zeroline: false, ...yaxis },
    ...more,
  };
  Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
}

function drawHistory(points) {
  const [at, coverage, labels, reference, qhat, size, target, alarms] = [...Array(8).keys()].map((i) => points.map((point) => point[i]));
  const x = data.live ? at.map((seconds) => new Date(1000 * seconds)) : at;
  const xaxis = { range: x.length > 1 ? [x[0], x.at(-1)] : undefined, ...(data.live ? { type: "date" } : { title: { text: "predictions" } }) };
  const line = (name, y, style) => ({ x, y, name, mode: "lines", line: { width: 2, ...style } });
  const edge = (sign) => target.map((each, i) => Math.min(1, each + sign * margin(each, Math.max(labels[i], 100))));
  plot(
    "coverage",
    [
      { ...line("", edge(-1), { width: 0 }), showlegend: false, hoverinfo: "skip" },
      { ...line("sampling band", edge(1), { width: 0 }), fill: "tonexty", fillcolor: "rgba(88,98,115,.16)", hoverinfo: "skip" },
      line("target", target, { color: GREY, width: 1, dash: "dash" }),
      line("a fixed threshold", reference, { color: ORANGE }),
      line("issued answers", coverage, { color: BLUE }),
    ],
    { height: 300, xaxis, yaxis: { tickformat: ".1~%" }, hovermode: "x unified", showlegend: true, legend: { orientation: "h", y: 1.02, yanchor: "bottom" } },
  );
  plot("qhat", [line("qhat", qhat, { color: BLUE })], { xaxis });
  plot("size", [line("size", size, { color: BLUE })], { xaxis, yaxis: { rangemode: "tozero" } });
  const lanes = KINDS.map((kind, lane) => {
    const up = alarms.map((each) => each.includes(kind));
    const y = up.map((is, i) => (is || up[i + 1] ? lane : null)); // from the point before, so that a short one shows
    return { ...line(kind, y, { color: lane ? ORANGE : RED, width: 16 }), hoverinfo: "x+name" };
  });
  plot("alarms", lanes, { xaxis, yaxis: { range: [2.6, -0.6], tickvals: [0, 1, 2], ticktext: KINDS } });
}

function drawClasses(model) {
  const classes = Object.entries(model.classes)
    .map(([name, [labels, misses]]) => ({ name, labels, coverage: 1 - misses / labels }))
    .sort((a, b) => a.coverage - b.coverage)
    .slice(0, 10);
  element("no-classes").hidden = classes.length > 0;
  element("classes").hidden = !classes.length;
  if (!classes.length) return;
  const places = [...classes.keys()];
  const bars = {
    type: "bar",
    orientation: "h",
    y: places,
    x: classes.map((each) => each.coverage),
    text: classes.map((each) => `${percent(each.coverage)} of ${each.labels.toLocaleString("en")}`),
    insidetextanchor: "start",
    hoverinfo: "skip",
    marker: { color: classes.map((each) => (each.coverage < model.target - margin(model.target, each.labels) ? RED : BLUE)) },
  };
  plot("classes", [bars], {
    xaxis: { range: [0, 1], tickformat: ".0%" },
    yaxis: { autorange: "reversed", tickvals: places, ticktext: classes.map(({ name }) => escaped(name.length > 20 ? `${name.slice(0, 19)}…` : name) + " ") },
    shapes: [{ type: "line", x0: model.target, x1: model.target, yref: "paper", y0: 0, y1: 1, line: { color: "#1c2430", width: 1, dash: "dash" } }],
  });
}

function draw() {
  const model = data.models.find((each) => each.model === chosen) ?? data.models[0];
  element("title").textContent = document.title = `qhat: ${data.title}`;
  element("state").textContent = data.state ?? "";
  document.querySelector("main").hidden = !model;
  if (!model) return element("state").append(". No prediction has been answered here yet.");
  chosen = model.model;
  element("heading").textContent = `Coverage of ${model.model} (${model.score}, ${model.method})`;
  drawTable();
  drawHistory(new Map(data.history).get(chosen) ?? []);
  drawClasses(model);
}

async function refresh() {
  try {
    data = await (await fetch(`status.json?model=${encodeURIComponent(chosen ?? "")}`)).json();
    element("state").className = "";
    draw();
  } catch {
    Object.assign(element("state"), { textContent: "qhat does not answer, so these figures are old.", className: "bad" });
  }
}

if (data) draw();
else refresh().then(() => setInterval(refresh, 2000));
