// Asks the proxy again and again, one question at a time.

const EVERY_MS = 1500;
const PATIENCE_MS = 5000;

let stop = () => {};

/**
 * Takes over from the last call, whose answer is never delivered after this.
 * @template View
 * @param {string} url
 * @param {(answer: Answer<View>) => void} onAnswer
 * @param {(cause: string) => void} onFailure
 */
export function poll(url, onAnswer, onFailure) {
  stop();
  const replaced = new AbortController();
  let timer = 0;
  stop = () => {
    replaced.abort();
    clearTimeout(timer);
  };

  const ask = async () => {
    const outcome = await read(url, replaced.signal);
    if (replaced.signal.aborted) return;
    // A tab that nobody sees costs the proxy nothing. Whoever shows it again calls anew.
    timer = setTimeout(() => document.hidden || ask(), EVERY_MS);
    if (typeof outcome === "string") onFailure(outcome);
    else onAnswer(/** @type {Answer<View>} */ (outcome));
  };
  ask();
}

/**
 * @param {string} url
 * @param {AbortSignal} replaced
 * @returns {Promise<object | string>} The JSON, or why there is none.
 */
async function read(url, replaced) {
  const late = AbortSignal.timeout(PATIENCE_MS);
  try {
    const signal = AbortSignal.any([replaced, late]);
    const response = await fetch(url, { signal, cache: "no-store" });
    return response.ok ? await response.json() : `the answer was ${response.status}`;
  } catch (error) {
    if (late.aborted) return `no answer in ${PATIENCE_MS / 1000} s`;
    return error instanceof SyntaxError ? "the answer was not Splitway’s" : "no connection";
  }
}
