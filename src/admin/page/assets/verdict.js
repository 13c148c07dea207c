// The one line that says whether anything needs a person.

import { linkToSearch } from "./address.js";
import { html } from "./dom.js";
import { plural } from "./format.js";
import { icon } from "./parts.js";

/** @param {Census} census */
export function verdict({ routes, rollouts, problems }) {
  /**
   * The worst comes first. Each has the tag that a search finds it by.
   * @type {[Tone, number | undefined, string, string, string][]}
   */
  const facts = [
    ["bad", routes.failing, "failing", "route is failing", "routes are failing"],
    ["bad", rollouts.stuck, "stuck", "rollout is stuck", "rollouts are stuck"],
    [
      "bad",
      rollouts.rolled_back,
      "rolled-back",
      "rollout was rolled back",
      "rollouts were rolled back",
    ],
    ["bad", routes.down, "no-endpoint", "route lacks endpoints", "routes lack endpoints"],
    [
      "warn",
      rollouts.waiting,
      "waiting",
      "rollout waits for a person",
      "rollouts wait for a person",
    ],
    ["warn", problems, "", "problem needs a look", "problems need a look"],
    [
      "warn",
      routes.degraded,
      "endpoint-down",
      "route has an endpoint down",
      "routes have endpoints down",
    ],
    ["busy", rollouts.running, "in-progress", "rollout is in progress", "rollouts are in progress"],
  ];
  const [worst, ...others] = facts.flatMap(([tone, number, tag, one, many]) => {
    // A search is the keyboard's way there, so these add no stops before it.
    const link = { href: linkToSearch(tag && `is:${tag}`), tabindex: -1 };
    return number ? [{ tone, text: html("a", link, plural(number, one, many)) }] : [];
  });
  /** @type {Child[]} */
  const rest = others.map(({ text }) => text);
  if (routes.fine) rest.push(plural(routes.fine, "route is healthy", "routes are healthy"));

  const { tone, text } =
    worst ??
    (routes.fine ? { tone: "good", text: "All is well" } : { tone: "calm", text: "No routes" });
  if (tone === "busy") rest.unshift("Nothing needs a person");
  if (tone === "good") rest.unshift("No rollout is in progress");
  const heading = html("h1", {}, html("span", { class: "if-stale" }, "Last known: "), text);
  const line = rest.map((part, index) => [index > 0 && " · ", part]);
  return [icon(tone), html("div", {}, heading, html("p", { class: "quiet" }, line))];
}
