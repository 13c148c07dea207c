// What surrounds both views: whose numbers these are, and how old.

import { byId, html, show } from "./dom.js";
import { clock, span } from "./format.js";
import { badge, icon, sentence } from "./parts.js";

/** @type {{ version: string, at: number } | null} */
let last = null;

/** @param {Answer<unknown>} answer */
export function showFresh({ version, replica, ready, started, now }) {
  // Another version may answer in another shape.
  if (last && last.version !== version) location.reload();
  last = { version, at: Date.now() / 1000 };
  document.body.classList.remove("is-stale");
  show(byId("stale"));
  show(byId("pulse"), badge("good", "Live"));
  show(
    byId("scope"),
    replica === null ? "This process only" : ["This replica only: ", html("strong", {}, replica)],
  );
  show(
    byId("notes"),
    !ready && notice("warn", "This process is not ready: it is starting or shutting down."),
    replica !== null &&
      notice(
        "calm",
        "Shares, traffic and endpoint health are this replica’s alone. A rollout’s steps and " +
          "evidence, and an experiment’s results, are over all replicas. For every replica’s " +
          "counts, run `splitway status --kubernetes`.",
      ),
  );
  show(byId("process"), `Splitway ${version} · up ${span(now - started)} · read-only`);
}

/** @param {string} cause */
export function showStale(cause) {
  document.body.classList.add("is-stale");
  const age = last && `What you see is stale: it is from ${clock(last.at)}. `;
  const lead = html("strong", {}, `Cannot reach the proxy (${cause}). `);
  const text = html("span", {}, lead, age, "The page keeps trying.");
  show(byId("stale"), html("p", { class: "wrap" }, icon("warn"), text));
  show(
    byId("pulse"),
    badge("warn", last ? `Stale for ${span(Date.now() / 1000 - last.at)}` : "No data"),
  );
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
function notice(tone, text) {
  return html("p", { class: "notice" }, icon(tone), html("span", { class: tone }, sentence(text)));
}
