// Each arm's lift over the control, and its interval, over the life of an experiment.

import { pen, plot, roundUp, SIZE } from "./chart.js";
import { html, svg } from "./dom.js";
import { clock, signedPercent } from "./format.js";

/**
 * @param {Experiment} experiment
 * @returns {Element | null} Nothing until some arm has an interval.
 */
export function liftChart({ variants, primary, control, updated }) {
  const series = variants.map((arm) => withLatest(arm, updated));
  const times = series.flat().map((point) => point.at);
  if (times.length === 0) return null;
  const [start, end] = [Math.min(...times), Math.max(...times)];
  const levels = scale(series);
  const [top, bottom] = [Math.max(...levels), Math.min(...levels)];
  /** @param {number} at */
  const x = (at) => (end > start ? (SIZE * (at - start)) / (end - start) : SIZE);
  // The first intervals are far wider than the last, and are cut off at the edge.
  /** @param {number} lift */
  const y = (lift) => SIZE * Math.max(0, Math.min(1, (top - lift) / (top - bottom)));

  const shapes = series.map((points, index) => {
    if (points.length === 0) return null;
    /** @param {"low" | "estimate" | "high"} key */
    const along = (key) => {
      const corners = points.map(
        (point) => `${x(point.at).toFixed(2)} ${y(point[key]).toFixed(2)}`,
      );
      // A single point is drawn across the whole width.
      return end > start ? corners : [...points.map((point) => `0 ${y(point[key])}`), ...corners];
    };
    const band = `M${[...along("high"), ...along("low").reverse()].join("L")}z`;
    return [
      svg("path", { class: `band band-${index - 1}`, d: band }),
      svg("path", { class: pen(index - 1), d: `M${along("estimate").join("L")}` }),
    ];
  });
  const rules = levels.map((level) => {
    const kind = level === 0 ? "zero" : "grid";
    return svg("line", { class: kind, x1: 0, x2: SIZE, y1: y(level), y2: y(level) });
  });
  const title = `Lift in ${primary} over ${control}, with its 95% interval`;
  const latest = variants.flatMap(({ name, lift }) => (lift ? [`${name}: ${liftText(lift)}`] : []));
  const ticks = levels.map((lift) => html("span", {}, signedPercent(lift)));
  return html(
    "figure",
    { class: "chart lift" },
    html("figcaption", {}, title),
    html("div", { class: "y-axis", "aria-hidden": "true" }, ticks),
    plot({ role: "img", "aria-label": `${title}, latest: ${latest.join(", ")}` }, rules, shapes),
    html(
      "div",
      { class: "x-axis", "aria-hidden": "true" },
      [start, end].map((at) => html("span", {}, clock(at))),
    ),
  );
}

/** @param {Lift} lift */
export function liftText({ estimate, low, high }) {
  const interval = `${signedPercent(low)} ${high === null ? "or more" : `to ${signedPercent(high)}`}`;
  return estimate === null ? interval : `${signedPercent(estimate)} (${interval})`;
}

/**
 * The history is thinned, so the present lift is seldom in it.
 * @param {Arm} arm
 * @param {number | null} at
 * @returns {Point[]}
 */
function withLatest({ history, lift }, at) {
  if (at === null || !lift || lift.estimate === null || lift.high === null) return history;
  const latest = { at, estimate: lift.estimate, low: lift.low, high: lift.high };
  return [...history.filter((point) => point.at < at), latest];
}

/**
 * The lifts that get a line, from the top. They span 0 and the later half of each arm's intervals.
 * @param {Point[][]} series
 */
function scale(series) {
  const later = series.flatMap((points) => points.slice(Math.floor(points.length / 2)));
  const highest = Math.max(0.01, ...later.map(({ high }) => high));
  const lowest = Math.min(0, ...later.map(({ low }) => low));
  const step = roundUp((highest - lowest) / 4);
  const [above, below] = [Math.ceil(highest / step), Math.ceil(-lowest / step)];
  return Array.from({ length: above + below + 1 }, (_, index) => (above - index) * step);
}
