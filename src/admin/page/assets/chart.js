// Lines over time.

import { html, svg } from "./dom.js";
import { span } from "./format.js";

/** `chart.css` has this many pairs of a colour and a dash pattern. */
const PENS = 6;
export const SIZE = 100;

/** @typedef {{ name: string, values: (number | null)[] }} Line */

/**
 * @param {string} title
 * @param {Line[]} lines
 * @param {number[]} ages How many seconds ago each value was taken.
 * @param {(value: number) => string} format
 * @param {number} least The top of the scale is never lower, so that noise stays flat.
 */
export function chart(title, lines, ages, format, least) {
  const values = lines.flatMap((line) => line.values.map((value) => value ?? 0));
  const top = roundUp(Math.max(least, ...values));
  const { reach, x } = timeScale(ages);
  /** @param {number} index */
  const describe = (index) =>
    lines.flatMap(({ name, values }) => {
      const value = values[index] ?? null;
      return value === null ? [] : [`${name}: ${format(value)}`];
    });

  const rules = [0, SIZE / 2, SIZE].map((y) =>
    svg("line", { class: "grid", x1: 0, x2: SIZE, y1: y, y2: y }),
  );
  const paths = lines.map(({ values }, index) => {
    const [d, dots] = trace(values, x, top);
    return [
      svg("path", { class: pen(index), d }),
      svg("path", { class: `${pen(index)} dots`, d: dots }),
    ];
  });
  const columns = ages.map((age, index) => {
    const start = Math.max(0, (x(index - 1) + x(index)) / 2);
    const end = index + 1 < ages.length ? (x(index) + x(index + 1)) / 2 : SIZE;
    const tip = svg("title", {}, [`${Math.round(age)} s ago`, ...describe(index)].join("\n"));
    return svg("rect", { class: "column", x: start, width: end - start, height: SIZE }, tip);
  });
  const label = `${title}, latest: ${describe(ages.length - 1).join(", ") || "no requests"}`;
  const ticks = [top, top / 2, 0].map((value) => html("span", {}, value ? format(value) : "0"));
  return html(
    "figure",
    { class: "chart" },
    html("figcaption", {}, title),
    html("div", { class: "y-axis", "aria-hidden": "true" }, ticks),
    plot({ role: "img", "aria-label": label }, rules, paths, columns),
    html(
      "div",
      { class: "x-axis", "aria-hidden": "true" },
      html("span", {}, `${span(reach)} ago`),
      html("span", {}, "now"),
    ),
  );
}

/**
 * @param {number[]} values
 * @param {number[]} ages
 */
export function sparkline(values, ages) {
  if (values.length < 2) return null;
  const { x } = timeScale(ages);
  const [d] = trace(values, x, Math.max(...values) * 1.1);
  const area = svg("path", { class: "area", d: `${d}V${SIZE}H${x(0)}z` });
  return plot(
    { class: "sparkline", "aria-hidden": "true" },
    area,
    svg("path", { class: pen(0), d }),
  );
}

/**
 * A piece of the line of this index, for a legend.
 * @param {number} index
 */
export function swatch(index) {
  const line = svg("path", { class: pen(index), d: "M1 4h26" });
  return svg("svg", { class: "swatch", "aria-hidden": "true" }, line);
}

/** @param {number} index */
export function pen(index) {
  return `line pen-${index % PENS}`;
}

/**
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function plot(attributes, ...children) {
  const stretched = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" };
  return svg("svg", { ...stretched, ...attributes }, children);
}

/**
 * It ends at the latest value, and grows by minutes while the history is young.
 * @param {number[]} ages
 */
function timeScale(ages) {
  const [oldest, latest] = [ages[0] ?? 0, ages.at(-1) ?? 0];
  const reach = Math.max(1, Math.ceil((oldest - latest) / 60)) * 60;
  /** @param {number} index */
  const x = (index) => SIZE * (1 - ((ages[index] ?? oldest) - latest) / reach);
  return { reach, x };
}

/**
 * A missing value breaks the line. A canary may live for a single period, so such a value is a dot.
 * @param {(number | null)[]} values
 * @param {(index: number) => number} x
 * @param {number} top
 * @returns {[string, string]} The path of the line, and that of the dots.
 */
function trace(values, x, top) {
  let [line, dots] = ["", ""];
  values.forEach((value, index) => {
    if (value === null) return;
    const point = `${x(index).toFixed(2)} ${(SIZE * (1 - value / top)).toFixed(2)}`;
    const [before, after] = [values[index - 1] ?? null, values[index + 1] ?? null];
    if (before === null && after === null) dots += `M${point}h0.001`;
    else line += `${before === null ? "M" : "L"}${point}`;
  });
  return [line, dots];
}

/**
 * To a number whose half is round too.
 * @param {number} value
 */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => factor * power >= value) ?? 10);
}
