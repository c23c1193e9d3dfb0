// One figure with a row for each quantity, so that they zoom together.

const BLUE = "#1259a8", ORANGE = "#d9730d", RED = "#b3261e", GREY = "#586273";

// Gives a sentence for each row that has nothing to show.
function drawCharts(box, model, points, dated) {
  box.hidden = points.length < 2;
  if (box.hidden) return ["The charts begin once there is some history."];
  const [at, coverage, labels, fixed, target, error, estimate, size, alarms] = [...Array(9).keys()].map((i) => points.map((point) => point[i]));
  const x = dated ? at.map(stamp) : at, some = (values) => values.some((value) => value !== null);
  const line = (name, y, style) => ({ x, y, name, mode: "lines", line: { width: 2, ...style } });
  const edge = (sign) => target.map((each, i) => (labels[i] ? Math.min(1, each + sign * margin(each, Math.max(labels[i], 100))) : null));
  const key = (colour, words) => `<span style="color:${colour}">━ ${words}</span>`;
  const kinds = [...new Set([...Object.keys(KINDS), ...alarms.flat()])], narrow = box.clientWidth < 700, gap = narrow ? "<br>" : "   ";
  const lane = (kind, place) => {
    const up = alarms.map((each) => each.includes(kind));
    const y = up.map((is, i) => (is || up[i + 1] ? place : null)); // from the point before, so that a short one shows
    return { ...line(kind, y, { color: KINDS[kind]?.[1] === "failing" ? RED : ORANGE, width: 12 }), hoverinfo: "skip" };
  };
  const rows = [
    {
      title: `<b>Coverage</b>, last 1,000 labels${gap}${key(BLUE, "answers")}   ${some(fixed) ? key(ORANGE, "a fixed threshold") : ""}`,
      height: 190,
      axis: { tickformat: ".1~%" },
      empty: !some(coverage) && "No label has been joined yet, so coverage is not known.",
      traces: [
        { ...line("", edge(-1), { width: 0 }), hoverinfo: "skip" },
        { ...line("", edge(1), { width: 0 }), fill: "tonexty", fillcolor: "rgba(88,98,115,.16)", hoverinfo: "skip" },
        line("target", target, { color: GREY, width: 1, dash: "dash" }),
        line("a fixed threshold", fixed, { color: ORANGE }),
        line("answers", coverage, { color: BLUE }),
      ],
    },
    {
      title: `<b>The model's ${model.classifier ? "error rate" : "mean error"}</b>${gap}${key(BLUE, "by labels")}   ${key(GREY, "estimated before them")}`,
      height: 110,
      axis: { rangemode: "tozero", ...(model.classifier && { tickformat: ".1~%" }) },
      empty: !some(error) && !some(estimate) && "The model's own error is shown for classifiers and regressors that have labels.",
      traces: [line("estimated", estimate, { color: GREY, width: 1.5 }), line("by labels", error, { color: BLUE })],
    },
    {
      title: "<b>Mean size of answers</b>",
      height: 90,
      axis: { rangemode: "tozero" },
      empty: !some(size) && "No answer has been bounded on both sides yet, so there is no size.",
      traces: [line("size", size, { color: BLUE })],
    },
    {
      title: "<b>Alarms</b>",
      height: 72,
      axis: { range: [kinds.length - 0.4, -0.6], tickvals: [...kinds.keys()], ticktext: kinds.map((kind) => kind.split("_")[0]) },
      empty: !alarms.flat().length && "No alarm was up in this time.",
      traces: kinds.map(lane),
    },
  ];
  const shown = rows.filter((row) => !row.empty), notes = rows.map((row) => row.empty).filter(Boolean), head = narrow ? 46 : 32;
  if ((box.hidden = !shown.length)) return notes;
  const whole = shown.reduce((sum, row) => sum + row.height + head, 0), touch = narrow || matchMedia("(pointer: coarse)").matches;
  const layout = {
    height: whole + 50,
    margin: { l: 64, r: 12, t: 0, b: 50 },
    font: { family: "system-ui, sans-serif", size: 12 },
    showlegend: false,
    hovermode: "x unified",
    dragmode: touch ? false : "zoom", // or a finger could not scroll past it
    uirevision: model.model,
    annotations: [],
    xaxis: { type: dated ? "date" : "linear", zeroline: false, anchor: `y${shown.length > 1 ? shown.length : ""}`, title: dated ? undefined : { text: "predictions" } },
  };
  let top = whole;
  const traces = shown.flatMap((row, index) => {
    const number = index ? index + 1 : "";
    top -= head + row.height;
    layout[`yaxis${number}`] = { domain: [top / whole, (top + row.height) / whole], fixedrange: true, zeroline: false, ticklabelstandoff: 5, nticks: 5, ...row.axis };
    layout.annotations.push({ text: row.title, xref: "paper", x: 0, xshift: -64, xanchor: "left", yref: "paper", y: (top + row.height) / whole, yanchor: "bottom", yshift: 2, align: "left", showarrow: false });
    return row.traces.map((trace) => ({ ...trace, yaxis: `y${number}` }));
  });
  Plotly.react(box, traces, layout, { displayModeBar: false, responsive: true, showTips: false });
  const help = [some(coverage) && "Chance alone stays in the grey band 95% of the time.", dated && "Times are UTC.", !touch && "Drag to zoom, and double-click to go back."];
  return [...notes, ...help.filter(Boolean)];
}
