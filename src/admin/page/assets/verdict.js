// The one line that says whether anything needs a person.

import { html } from "./dom.js";
import { plural } from "./format.js";
import { icon } from "./parts.js";

/** @param {Census} census */
export function verdict({ routes, rollouts, problems }) {
  /** @type {[Tone, number | undefined, string, string][]} The worst comes first. */
  const facts = [
    ["bad", rollouts.stuck, "rollout is stuck", "rollouts are stuck"],
    ["bad", rollouts.rolled_back, "rollout was rolled back", "rollouts were rolled back"],
    ["bad", routes.failing, "route is failing", "routes are failing"],
    ["bad", routes.down, "route lacks endpoints", "routes lack endpoints"],
    ["warn", rollouts.waiting, "rollout waits for a person", "rollouts wait for a person"],
    ["warn", problems, "problem needs a look", "problems need a look"],
    ["warn", routes.degraded, "route has an endpoint down", "routes have endpoints down"],
    ["busy", rollouts.running, "rollout is in progress", "rollouts are in progress"],
  ];
  const [worst, ...others] = facts.flatMap(([tone, number, one, many]) =>
    number ? [{ tone, text: plural(number, one, many) }] : [],
  );
  const rest = others.map(({ text }) => text);
  if (routes.fine) rest.push(plural(routes.fine, "route is healthy", "routes are healthy"));

  const { tone, text } =
    worst ??
    (routes.fine ? { tone: "good", text: "All is well" } : { tone: "calm", text: "No routes" });
  if (tone === "busy") rest.unshift("Nothing needs a person");
  if (tone === "good") rest.unshift("No rollout is in progress");
  const heading = html("h1", {}, html("span", { class: "if-stale" }, "Last known: "), text);
  return [icon(tone), html("div", {}, heading, html("p", { class: "quiet" }, rest.join(" · ")))];
}
