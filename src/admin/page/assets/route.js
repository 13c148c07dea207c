// The view of one route.

import { linkToSearch } from "./address.js";
import { chart, swatch } from "./chart.js";
import { html } from "./dom.js";
import { experimentCard } from "./experiment.js";
import { count, duration, percent, plural, rate } from "./format.js";
import {
  badge,
  empty,
  errorShare,
  head,
  healthBadge,
  icon,
  leftOut,
  number,
  problemList,
  section,
} from "./parts.js";
import { decisions, rolloutCard } from "./rollout.js";
import { shares, sharesHeading } from "./shares.js";

/**
 * @param {Answer<Detail | null>} answer
 * @param {string} name
 * @param {string} back The link to the overview.
 */
export function route({ view, now, ages }, name, back) {
  const title = html(
    "header",
    { class: "title" },
    html("a", { href: back, "aria-keyshortcuts": "Escape" }, "← All routes"),
    html("h1", { tabindex: -1 }, name),
    view && healthBadge(view.health),
  );
  if (!view) {
    return [title, empty("There is no such route", "It will show here if it is added.")];
  }
  const { problems, rollouts, experiments, rules, variants, backends } = view;
  const stories = rollouts.items.map((each) => [rolloutCard(each, now), decisions(each)]);
  return [
    title,
    problems.total + view.other_problems > 0 &&
      section(
        "Problems",
        "",
        problems.total > 0 && problemList(problems.items),
        view.other_problems > 0 && otherProblems(view.other_problems),
      ),
    rollouts.total > 0 &&
      section("Rollout", "", html("div", { class: "cards" }, stories), leftOut(rollouts)),
    experiments.total > 0 &&
      section("Experiments", "", experiments.items.map(experimentCard), leftOut(experiments)),
    section(
      "Shares",
      "Of requests, observed since the wanted shares last changed",
      html("div", { class: "card" }, rules.items.map(rule)),
      leftOut(rules),
    ),
    section("Traffic", "By variant, every 5 s", traffic(variants.items, ages), leftOut(variants)),
    backends.total > 0 &&
      section(
        "Endpoints",
        "",
        html("div", { class: "cards small" }, backends.items.map(backend)),
        leftOut(backends),
      ),
  ];
}

/** @param {number} total */
function otherProblems(total) {
  const text = plural(total, "problem elsewhere", "problems elsewhere");
  const link = html("a", { href: linkToSearch("") }, text);
  const words = html("p", {}, link, ", such as in the file or in DNS, may affect this route.");
  return html("ul", { class: "card problems" }, html("li", {}, icon("warn"), words));
}

/** @param {Rule} rule */
function rule({ matches, redirects, guards, sticky, overrides, experiments, shares: portions }) {
  const isSplit = portions.filter(({ wanted }) => wanted > 0).length > 1;
  const keys = sticky.join(", ") || (experiments.length === 0 && "nothing: each request is drawn");
  /** @type {[string, string[], Child?][]} */
  const all = [
    ["Matches", matches.items, leftOut(matches)],
    ["Redirects", redirects],
    ["Guards", guards],
    ["Overrides", overrides.map(({ when, to }) => `${when} → ${to}`)],
    ["Experiments", experiments],
    ["Sticky by", isSplit && keys ? [keys] : []],
  ];
  const facts = all
    .filter(([, lines]) => lines.length > 0)
    .map(([term, lines, rest = null]) => {
      const values = lines.map((line) => html("p", {}, line));
      return [html("dt", {}, term), html("dd", {}, values, rest)];
    });
  const heading = html("div", { class: "heading", "aria-hidden": "true" }, sharesHeading());
  return html(
    "div",
    { class: "rule" },
    html("div", {}, portions.length > 0 && [heading, shares(portions)]),
    html("dl", { class: "facts" }, facts),
  );
}

/**
 * @param {Variant[]} variants
 * @param {number[]} ages
 */
function traffic(variants, ages) {
  if (variants.every(({ readings }) => readings.length === 0)) {
    return empty("No requests in the last five minutes", "New ones show here within seconds.");
  }
  /** @param {Variant} variant */
  const label = ({ name }) => name || "(redirects and refusals)";
  /** @param {keyof Reading} field */
  const lines = (field) =>
    variants.map((variant) => ({
      name: label(variant),
      values: variant.readings.map((reading) => reading[field] ?? null),
    }));
  // Such a variant answers nothing, so it would seem to have neither traffic nor errors.
  const failsOver = variants.some(({ readings }) => readings.some((it) => it.failovers > 0));
  const rows = variants.map((variant, index) =>
    html(
      "tr",
      { "data-key": variant.name },
      html("th", { scope: "row" }, swatch(index), label(variant)),
      number("Requests", rate(variant.recent.rate)),
      number("Errors", errorShare(variant.recent.errors)),
      number("Mean latency", duration(variant.recent.mean)),
      failsOver && number("Failed over", rate(variant.recent.failovers)),
    ),
  );
  const columns = ["Requests", "Errors", "Mean latency", ...(failsOver ? ["Failed over"] : [])];
  const heading = head(["Last minute"], columns);
  return html(
    "div",
    { class: "card traffic" },
    html("table", {}, heading, html("tbody", {}, rows)),
    html(
      "div",
      { class: "charts" },
      chart("Requests", lines("rate"), ages, rate, 1),
      chart("Errors (5xx)", lines("errors"), ages, percent, 0.01),
      failsOver && chart("Failed over, for want of an endpoint", lines("failovers"), ages, rate, 1),
      chart("Mean latency", lines("mean"), ages, duration, 0.001),
      chart("99th percentile", lines("p99"), ages, duration, 0.001),
    ),
  );
}

/** @param {Backend} backend */
function backend({ name, usable, endpoints }) {
  const tone = usable === 0 ? "bad" : usable < endpoints.total ? "warn" : "good";
  const standing = `${count(usable)} of ${count(endpoints.total)} usable`;
  const rows = endpoints.items.map((endpoint) =>
    html(
      "li",
      { "data-key": endpoint.address },
      html("code", {}, endpoint.address),
      html("span", { class: "quiet" }, `${count(endpoint.in_flight)} in flight`),
      endpoint.usable ? badge("good", "Usable") : badge("bad", "Down"),
    ),
  );
  return html(
    "article",
    { class: "card backend", "data-key": name },
    html(
      "header",
      {},
      html("h3", {}, name),
      badge(tone, endpoints.total ? standing : "No endpoint"),
    ),
    rows.length > 0 && html("ul", {}, rows),
    leftOut(endpoints),
  );
}
