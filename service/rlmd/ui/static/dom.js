// Building and updating the page. Strings only ever become text nodes.
import { Refusal } from "./api.js";

const RETRY_MS = 1000;

export function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function tag(word) {
  const node = element("span", { className: "tag" }, word);
  node.dataset.kind = word;
  return node;
}

export const fromTemplate = (id) => document.getElementById(id).content.cloneNode(true);
export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const when = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function showProblem(error) {
  if (error?.name === "AbortError") return;
  const banner = document.getElementById("problem");
  banner.textContent = error?.message ?? "";
  banner.hidden = !error;
}

/** An event handler that runs once at a time, and shows why it failed. */
export function action(work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    const control = event.submitter ?? event.target;
    busy = true;
    control.ariaDisabled = "true";
    showProblem(null);
    await work(event).catch(showProblem);
    busy = false;
    control.ariaDisabled = null;
  };
}

/** Tries `work` until it succeeds or is refused, so that a view outlives a restart. */
export async function persist(work, signal) {
  for (let failed = false; ; failed = true) {
    try {
      const result = await work();
      if (failed) showProblem(null);
      return result;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Refusal && error.status < 500) throw error;
      showProblem(new Error(`${error.message} Trying again.`));
      await pause(RETRY_MS);
    }
  }
}

/** Makes `shown` like `fresh` in place, so focus, scrolling and opened turns are kept. */
export function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const alike = shown instanceof Element && shown.nodeName === fresh.nodeName;
  if (!alike || shown.id !== fresh.id || shown.classList[0] !== fresh.classList[0]) {
    return shown.replaceWith(fresh);
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    else shown.removeAttribute(name);
  }
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  after.forEach((child, at) => (before[at] ? morph(before[at], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}
