// The page answers four questions in turn: is anything wrong, since when, where, and what do I do?

const TROUBLES = 6; // listed at the top
const element = (id) => document.getElementById(id);
const link = (name) => `#model=${encodeURIComponent(name)}`;
const asked = () => new URLSearchParams(location.hash.slice(1)).get("model");

let data = JSON.parse(element("data").textContent);
let chosen = asked(), order = { column: 1, sign: 1 }, pressed = false;

function write(node, text, tone) {
  if (node.textContent !== text) node.textContent = text;
  if (tone !== undefined) node.className = tone;
}

// Elements are kept from one refresh to the next, and stay in place while they are in use. So focus and clicks survive.
function list(parent, items, html, fill, moveNow = false) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const nodes = items.map((item) => {
    const node = old.get(item.key) ?? (parent.insertAdjacentHTML("beforeend", html), parent.lastElementChild);
    old.delete((node.dataset.key = item.key));
    fill(node, item);
    return node;
  });
  old.forEach((node) => node.remove());
  if (!moveNow && parent.matches(":hover, :focus-within")) return;
  nodes.forEach((node, index) => parent.children[index] === node || parent.insertBefore(node, parent.children[index]));
}

function drawTroubles(parent, troubles, named) {
  list(parent, troubles, "<li><b></b><a></a><time></time><div></div><small></small></li>", (node, trouble) => {
    node.className = trouble.tone;
    [trouble.name, named ? trouble.model : "", trouble.when, trouble.message, trouble.advice].forEach((text, i) => write(node.children[i], text));
    if (named) node.children[1].href = link(trouble.model);
  });
}

function drawState() {
  element("title").textContent = document.title = `qhat: ${data.title}`;
  if (!data.live) return write(element("state"), data.period ? `${moment(data.period[0])} to ${moment(data.period[1])}` : "The events have no times.");
  const part = data.served.length < data.shards && `This process serves ${data.served.length} of ${plural(data.shards, "shard")}, and shows no others.`;
  const words = [`${data.state[0].toUpperCase()}${data.state.slice(1)}, as of ${stamp(data.now).slice(11)} UTC.`, part, !data.models.length && "No prediction has been answered here yet."];
  write(element("state"), words.filter(Boolean).join(" "), !data.ready ? "failing" : part ? "warning" : "");
}

function drawVerdict(models, alarms) {
  const troubles = models.flatMap((model) => model.troubles).sort((a, b) => GRAVITY[a.tone] - GRAVITY[b.tone]);
  const sum = (field) => models.reduce((total, model) => total + model[field], 0), ill = models.filter((model) => model.troubles.length);
  const covered = sum("labels") ? `${percent(1 - sum("misses") / sum("labels"))} of ${plural(sum("labels"), "label")} covered` : "No label was joined";
  const who = models.length > 1 ? `${ill.length} of ${models.length} models ${ill.length > 1 ? "need" : "needs"}` : "The model needs";
  const paused = data.live && !data.ready, short = models.some((model) => model.low);
  element("verdict").className = paused ? "failing" : troubles[0]?.tone ?? (data.live || (!alarms.length && !short && sum("labels")) ? "fine" : "warning");
  write(element("headline"), !data.live ? `${covered} over the whole run, with ${alarms.length ? plural(alarms.length, "alarm") : "no alarms"}` : paused ? "qhat is not answering predictions" : ill.length ? `${who} attention` : "Nothing is wrong");
  const others = [[sum("pending"), data.live ? "wait for a label" : "got no label"], [sum("expired"), "expired"], [data.rejected, "rejected"], [data.unmatched, "labels found no prediction"]];
  const totals = [plural(sum("predictions"), "prediction"), ...others.filter(([number]) => number).map(([number, words]) => `${count(number)} ${words}`)];
  write(element("totals"), `${data.live ? `In all: ${covered}; ` : ""}${totals.join("; ")}.${!data.live && troubles.length ? " At the end of the run:" : ""}`);
  drawTroubles(element("troubles"), troubles.slice(0, TROUBLES), true);
  write(element("more-troubles"), troubles.length > TROUBLES ? `And ${count(troubles.length - TROUBLES)} more. Choose a model to see all of its own.` : "");
}

const threshold = (model) => (model.unreachable ? "out of reach" : model.qhat === null ? "warming up" : figure(model.qhat));
// Each has a heading, its text, what to sort by, and perhaps a tone.
const COLUMNS = [
  [() => "model", (model) => model.model, (model) => model.model],
  [() => "state", (model) => model.state, (model) => GRAVITY[model.tone] + (model.shown ?? 1) - model.target, (model) => model.tone],
  [() => (data.live ? "last 1,000" : "coverage"), (model) => percent(model.shown), (model) => model.shown ?? 2, (model) => (model.low ? "failing" : "")],
  [() => "target", (model) => percent(model.target), (model) => model.target],
  [() => "size", (model) => figure(model.size), (model) => model.size ?? 0],
  [() => "predictions", (model) => count(model.predictions), (model) => model.predictions],
  [() => "pending", (model) => count(model.pending), (model) => model.pending],
];

function sorted(models) {
  const by = COLUMNS[order.column][2];
  return [...models].sort((a, b) => order.sign * (by(a) < by(b) ? -1 : by(a) > by(b) ? 1 : 0));
}

function drawModels(models, moveNow) {
  const wanted = element("filter").value.toLowerCase(), shown = sorted(models).filter((model) => model.model.toLowerCase().includes(wanted));
  element("models").hidden = models.length < 2;
  write(element("count"), `${wanted ? `${shown.length} of ` : ""}${plural(models.length, "model")}`);
  list(document.querySelector("#models thead tr"), COLUMNS.map(([heading], column) => ({ key: `${column}`, column, heading })), "<th><button></button></th>", (node, { column, heading }) => {
    write(node.firstChild, heading());
    node.ariaSort = column === order.column ? (order.sign > 0 ? "ascending" : "descending") : null;
    node.firstChild.onclick = () => {
      order = { column, sign: column === order.column ? -order.sign : 1 };
      draw(true);
    };
  });
  const row = `<tr><td><a></a></td>${"<td></td>".repeat(COLUMNS.length - 1)}</tr>`;
  list(document.querySelector("#models tbody"), shown, row, (node, model) => {
    node.className = model.model === chosen ? "chosen" : "";
    node.querySelector("a").href = link(model.model);
    COLUMNS.forEach(([, text, , tone], i) => write(i ? node.cells[i] : node.querySelector("a"), text(model), tone?.(model)));
  }, moveNow);
}

function drawModel(model, alarms) {
  const last = Object.entries(model.pulses).map(([what, [time]]) => `the last ${what.slice(0, -1)} ${time ? `came ${duration(data.now - time)} ago` : "has yet to come"}`);
  const lately = model.coverage === null ? [] : [`${percent(model.coverage)} of the last ${plural(model.recent_labels, "label")} covered`];
  write(element("heading"), model.model + (model.shadow ? " (shadow)" : ""));
  write(element("about"), [`Target ${percent(model.target)}`, ...lately, `${model.score} score, ${model.method}`, ...(model.score === "learned" ? [] : [`qhat ${threshold(model)}`]), ...(data.live ? last : [])].join("; ") + ".");
  const points = new Map(data.history).get(chosen) ?? [];
  write(element("chart-notes"), drawCharts(element("charts"), model, points, data.live || !!data.period).join(" "));
  const listed = new Set([...element("troubles").children].map((node) => node.dataset.key));
  const past = [...model.troubles.filter((each) => !listed.has(each.key)), ...alarms.filter((each) => each.model === chosen && each.over).reverse()];
  write(element("past-heading"), past.length ? (past[0].over ? "Alarms that have cleared, the latest first" : "Also") : "");
  drawTroubles(element("past"), past.slice(0, 500), false);
}

function drawSegments(model) {
  const fields = (new Map(data.segments).get(chosen) ?? []).map((each) => ({ ...each, key: each.field }));
  const broken = (field, value) => model.alarms.some((alarm) => alarm.where?.[field] === value);
  const low = (share, labels) => share < model.target - margin(model.target, labels, 3) - 1.5 / labels;
  write(element("where-notes"), fields.length
    ? `Coverage of each segment. The bar is for ${data.live ? "about its last 200 labels" : "the whole run"}, and the mark is the target. Red is beyond chance.`
    : "Coverage by group, class and predicted value is shown once labels have come.");
  const table = "<div><h3></h3><div class=scroll><table><thead><tr><th></th><th></th><th>last 200</th><th>all</th><th>labels</th></tr></thead><tbody></tbody></table></div></div>";
  list(element("segments"), fields, table, (node, { field, rows, count: all }) => {
    write(node.firstChild, `By ${field.replaceAll("_", " ")}${all > rows.length ? `: the ${rows.length} least covered of ${count(all)}` : all > 10 ? `: all ${all}` : ""}`);
    const items = rows.map(([key, labels, misses, lately]) => ({ key, labels, lately, overall: 1 - misses / labels }));
    items.sort((a, b) => broken(field, b.key) - broken(field, a.key));
    list(node.querySelector("tbody"), items, "<tr><td></td><td><div></div></td><td></td><td></td><td></td></tr>", (row, { key, labels, lately, overall }) => {
      const lows = [low(lately, Math.min(labels, 400)), low(overall, Math.min(labels, 2000))];
      write(row.cells[0], key + (broken(field, key) ? " (alarm)" : ""), broken(field, key) ? "failing" : "");
      row.cells[1].className = lows[data.live ? 0 : 1] ? "bar failing" : "bar";
      row.cells[1].style.setProperty("--share", percent(data.live ? lately : overall));
      row.cells[1].style.setProperty("--target", percent(model.target));
      [percent(lately), percent(overall), count(labels)].forEach((text, i) => write(row.cells[2 + i], text, lows[i] ? "failing" : ""));
    });
  });
}

function draw(moveNow = false) {
  drawState();
  if ((document.querySelector("main").hidden = !data.models.length)) return;
  const alarms = data.alarms.map(ofAlarm);
  const models = data.models.map((model) => {
    const troubles = troublesOf(model, alarms), [shown, labels] = data.live || !model.labels ? [model.coverage, model.recent_labels] : [1 - model.misses / model.labels, model.labels];
    const over = data.live ? 0 : alarms.filter((each) => each.model === model.model).length;
    const state = [...new Set(troubles.map((each) => each.name))].join(", ") || (over ? `${plural(over, "alarm")}, cleared` : model.qhat === null ? "warming up" : "fine");
    const low = shown !== null && shown < model.target - margin(model.target, Math.min(labels, 10000), 3);
    return { ...model, key: model.model, troubles, shown, low, state, tone: troubles[0]?.tone ?? "fine" };
  });
  const model = models.find((each) => each.model === chosen) ?? sorted(models)[0];
  if (model.model !== chosen && data.live) setTimeout(refresh);
  chosen = model.model;
  drawVerdict(models, alarms);
  drawModels(models, moveNow);
  drawModel(model, alarms);
  drawSegments(model);
}

async function refresh() {
  try {
    const wanted = chosen, reply = await (await fetch(`status.json?model=${encodeURIComponent(wanted ?? "")}`, { signal: AbortSignal.timeout(5000) })).json();
    if (wanted !== chosen || pressed) return;
    data = reply;
  } catch {
    write(element("state"), `qhat does not answer${data ? `, so these figures are from ${stamp(data.now)} UTC` : ""}.`, "failing");
    return document.querySelector("main").classList.add("old");
  }
  document.querySelector("main").classList.remove("old");
  draw();
}

async function follow() {
  await refresh();
  setTimeout(follow, 2000);
}

element("filter").oninput = () => draw(true);
addEventListener("pointerdown", (event) => (pressed = event.button === 0), true);
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, (event) => (pressed &&= event.target !== window && end === "blur"), true);
addEventListener("resize", () => data && !data.live && draw());
addEventListener("hashchange", () => {
  chosen = asked();
  data?.live === false ? draw() : refresh();
});
data ? draw() : follow();
