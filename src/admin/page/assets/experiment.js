// An experiment: who wins, on how many visitors, and whether that can be trusted.

import { linkToRoute } from "./address.js";
import { swatch } from "./chart.js";
import { html } from "./dom.js";
import { amount, clock, count, duration, percent, plural, roughPercent } from "./format.js";
import { liftChart, liftText } from "./lift.js";
import { badge, head, number, sentence } from "./parts.js";

/** @param {Experiment} experiment */
export function experimentCard(experiment) {
  const { name, routes, verdict, variants, primary } = experiment;
  const links = routes.map((route) => html("a", { href: linkToRoute(route) }, route));
  const header = html(
    "header",
    {},
    html("div", {}, html("h3", {}, name), links),
    standing(experiment),
  );
  const first = primary?.replace(/\.value$/, "");
  const goals = Object.keys(variants[0]?.goals ?? {}).sort(
    (a, b) => +(b === first) - +(a === first),
  );
  const tables = [goals.map((goal) => goalTable(variants, goal)), guardrails(variants)];
  return html(
    "article",
    { class: "card experiment", "data-key": name },
    header,
    html("p", {}, sentence(verdict)),
    html("div", { class: "story" }, html("div", {}, tables), liftChart(experiment)),
    html("p", { class: "quiet" }, notes(experiment).join(" · ")),
  );
}

/** @param {Experiment} experiment */
function standing({ winner, sample_ratio, variants }) {
  if (!sample_ratio.ok) return badge("bad", "Sample ratio mismatch");
  if (winner !== null) return badge("good", `${winner} wins`);
  const isBreached = variants.some((arm) => arm.guardrails.breached.length > 0);
  return isBreached ? badge("warn", "Guardrail breached") : badge("busy", "No winner yet");
}

/**
 * @param {Arm[]} arms
 * @param {string} name
 */
function goalTable(arms, name) {
  const rates = arms.map((arm, index) => {
    const { visitors = 0, rate = null, lift = null } = arm.goals[name] ?? {};
    const cells = [
      number("Visitors", count(arm.visitors)),
      number("Converted", count(visitors)),
      number("Rate", percent(rate)),
    ];
    return row(arm, index, cells, liftCell(lift));
  });
  const values = arms.flatMap((arm, index) => {
    const value = arm.goals[name]?.value;
    if (!value) return [];
    return [
      row(arm, index, number("Per visitor", amount(value.per_visitor)), liftCell(value.lift)),
    ];
  });
  return [
    table(name, ["Visitors", "Converted", "Rate", "Lift"], rates),
    values.length > 0 && table(`${name}, by value`, ["Per visitor", "Lift"], values),
  ];
}

/** @param {Arm[]} arms */
function guardrails(arms) {
  const rows = arms.map((arm, index) => {
    const { error_rate, p50_ms, p95_ms, breached } = arm.guardrails;
    /**
     * @param {"errors" | "latency"} guardrail
     * @param {string} text
     */
    const marked = (guardrail, text) =>
      breached.includes(guardrail) ? html("strong", { class: "bad" }, `${text}, worse`) : text;
    /** @param {number | null} milliseconds */
    const time = (milliseconds) => marked("latency", duration(milliseconds && milliseconds / 1000));
    return row(arm, index, [
      number("Weight", percent(arm.weight)),
      number("Errors", marked("errors", roughPercent(error_rate))),
      number("p50", time(p50_ms)),
      number("p95", time(p95_ms)),
    ]);
  });
  return table("Guardrails", ["Weight", "Errors", "p50", "p95"], rows);
}

/**
 * @param {string} title
 * @param {string[]} columns
 * @param {Element[]} rows
 */
function table(title, columns, rows) {
  return html("table", { class: "evidence" }, head([title], columns), html("tbody", {}, rows));
}

/**
 * @param {Arm} arm
 * @param {number} index The control is 0, and has no line in the plot.
 * @param {Child[]} cells
 */
function row({ name }, index, ...cells) {
  const key = index > 0 && swatch(index - 1);
  return html("tr", {}, html("th", { scope: "row" }, key, name), cells);
}

/** @param {Lift | null} lift */
function liftCell(lift) {
  if (!lift) return number("Lift", "–");
  const tone = lift.low > 0 ? "good" : lift.high !== null && lift.high < 0 && "bad";
  return number("Lift", html(tone ? "strong" : "span", { class: tone }, liftText(lift)));
}

/** @param {Experiment} experiment */
function notes({ since, periods, exact, sample_ratio }) {
  return [
    since !== null && `Since ${clock(since)}`,
    since !== null && sample_ratio.ok && "visitors divide as the weights say",
    periods > 1 && `weighted over ${plural(periods, "period")} of different weights or goals`,
    !exact && "counts are estimates",
  ].filter((note) => note !== false);
}
