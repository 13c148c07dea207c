// Numbers and times as text.

const NOTHING = "–";
const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const DECIMALS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

/** @param {number} number */
export function count(number) {
  return WHOLE.format(number);
}

/**
 * @param {number} number
 * @param {string} one
 * @param {string} [many]
 */
export function plural(number, one, many = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : many}`;
}

/** @param {number} perSecond */
export function rate(perSecond) {
  return `${(perSecond < 1 ? DECIMALS : SHORT).format(perSecond)}/s`;
}

/**
 * Rounding never turns "a few" into "none", or "nearly all" into "all".
 * @param {number | null} share From 0 to 1.
 */
export function percent(share) {
  if (share === null) return NOTHING;
  if (share > 0 && share < 0.00005) return "<0.01%";
  if (share < 1 && share >= 0.99995) return ">99.99%";
  return `${DECIMALS.format(share * 100)}%`;
}

/**
 * For a measurement, whose second decimal is noise unless it is all that there is.
 * @param {number | null} share
 */
export function roughPercent(share) {
  const isPlain = share !== null && share > 0.01 && share < 0.99;
  return isPlain ? `${(share * 100).toFixed(1)}%` : percent(share);
}

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds === null) return NOTHING;
  if (seconds >= 0.9995) return `${SHORT.format(seconds)} s`;
  return `${(seconds < 0.001 ? DECIMALS : SHORT).format(seconds * 1000)} ms`;
}

/** @param {number} seconds */
export function span(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min`;
  if (whole < 48 * 3600) return `${Math.floor(whole / 3600)} h`;
  return `${Math.floor(whole / 86_400)} days`;
}

/**
 * In the reader's time zone, with the date unless it is today.
 * @param {number} unixSeconds
 */
export function clock(unixSeconds) {
  const time = new Date(unixSeconds * 1000);
  const ofDay = time.toLocaleTimeString("en", { hourCycle: "h23" });
  if (time.toDateString() === new Date().toDateString()) return ofDay;
  return `${time.toLocaleDateString("en", { month: "short", day: "numeric" })}, ${ofDay}`;
}

/** @param {number} lift As a ratio less 1. */
export function signedPercent(lift) {
  const size = `${SHORT.format(Math.round(Math.abs(lift) * 1000) / 10)}%`;
  return lift === 0 ? size : `${lift > 0 ? "+" : "−"}${size}`;
}

/** @param {number | null} number */
export function amount(number) {
  return number === null ? NOTHING : number.toFixed(2);
}
