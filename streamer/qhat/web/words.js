"use strict";
// Figures and troubles in words. Names come from users, so they reach the document only as text.

const percent = (share) => (share === null ? "-" : `${(100 * share).toFixed(1)}%`);
const figure = (value) => (value === null ? "-" : String(Number(value.toPrecision(4))));
const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const stamp = (seconds) => new Date(1000 * seconds).toISOString().replace("T", " ").slice(0, 19);
const moment = (seconds) => `${stamp(seconds).slice(0, 16)} UTC`;
const margin = (target, labels, deviations = 1.96) => deviations * Math.sqrt((target * (1 - target)) / labels);

function duration(seconds) {
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([each]) => seconds >= 2 * each) ?? [1, "second"];
  return plural(Math.max(0, Math.round(seconds / size)), unit);
}

// Each kind of alarm: what to call it, how grave it is, and what to do.
const KINDS = {
  coverage_drop: ["Coverage drop", "failing", "Rule out bad labels first. If the model or its input has changed, run qhat recalibrate --recent 500."],
  segment_drop: ["Segment drop", "failing", "Find what changed for this segment: a feature, a source or its labels. Recalibrating will not mend it."],
  score_drift: ["Score drift", "warning", "Look for a deployment, a broken feature or a change in the labels at that time."],
  output_drift: ["Output drift", "warning", "Look for a deployment, a broken feature or a new source of traffic. Labels may not show it yet."],
};
const FINDINGS = {
  class_order: ["Class order", "failing"],
  suspect_labels: ["Suspect labels", "failing"],
  looks_like_classes: ["Classes taken for numbers", "warning"],
  labels_too_late: ["Labels too late", "warning"],
  selective_labels: ["Selective labels", "warning"],
  class_undercovered: ["A class is missed", "warning"],
};
const STOPPED = {
  predictions: "Look at the model server, and at the topic of predictions.",
  labels: "Its coverage is old news. Look at the producer of labels, and run qhat check.",
};
const GRAVITY = { failing: 0, warning: 1, fine: 2 };

function ofAlarm(alarm) {
  const [name, usual, advice] = KINDS[alarm.kind] ?? [alarm.kind, "warning", ""];
  const grave = alarm.kind === "score_drift" && alarm.direction === "up" && alarm.recent - alarm.usual >= 0.5;
  const from = alarm.since ? moment(alarm.since) : `prediction ${count(alarm.at ?? 0)}`;
  const to = alarm.cleared ? moment(alarm.cleared) : alarm.until === null ? null : count(alarm.until);
  const key = JSON.stringify([alarm.model, alarm.kind, alarm.where, alarm.since, alarm.at]);
  const when = to ? `${from} to ${to}` : `since ${from}`;
  return { key, model: alarm.model, name, tone: grave ? "failing" : usual, when, message: alarm.message, advice: to ? "" : advice, over: !!to };
}

// All that is wrong with a model now, the gravest first.
function troublesOf(model, alarms) {
  const about = (name, tone, message, advice = "") => ({ key: JSON.stringify([model.model, name]), model: model.model, name, tone, when: "", message, advice });
  const found = [
    ...model.findings.map(({ kind, message }) => about(...(FINDINGS[kind] ?? [kind, "warning"]), message)),
    ...alarms.filter((each) => each.model === model.model && !each.over),
    ...Object.entries(model.stopped).map(([what, seconds]) => about(`No ${what}`, "warning", `None for ${duration(seconds)}, which is longer than it usually pauses.`, STOPPED[what])),
    ...(model.unreachable ? [about("Out of reach", "failing", "Too few outputs hold the true answer for any threshold to meet the target.", "Set classes, or raise alpha.")] : []),
    ...(model.frozen ? [about("Frozen", "warning", "It learns from no label.", "Run qhat resume once the labels are sound.")] : []),
  ];
  return found.map((each) => (model.shadow ? { ...each, tone: "warning" } : each)).sort((a, b) => GRAVITY[a.tone] - GRAVITY[b.tone]);
}
