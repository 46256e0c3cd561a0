// The actions on jobs and workers. Those that change something ask for confirmation in a dialog.

import { call, describe, jobPath } from "./api.js";
import { byId } from "./dom.js";

const dialog = byId("ask", HTMLDialogElement);
const errorLine = byId("ask-error", HTMLElement);
const yes = byId("yes", HTMLButtonElement);
byId("no", HTMLButtonElement).onclick = () => dialog.close();

/**
 * Asks for confirmation, and then sends the request. If that fails, the dialog stays open and shows
 * the error. The promise resolves when the dialog closes, with the response if there was one.
 * @param {{question: string, consequence: string, verb: string}} words
 * @param {string} method
 * @param {string} path
 * @returns {Promise<Response | undefined>}
 */
export function ask({ question, consequence, verb }, method, path) {
  byId("question", HTMLElement).textContent = question;
  byId("consequence", HTMLElement).textContent = consequence;
  errorLine.textContent = "";
  yes.textContent = verb;
  /** @type {Response | undefined} */
  let response;
  yes.onclick = async () => {
    yes.disabled = true;
    try {
      response = await call(method, path);
      dialog.close();
    } catch (error) {
      errorLine.textContent = describe(error);
    }
    yes.disabled = false;
  };
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(response), { once: true }),
  );
}

/** @param {string} id */
export function cancel(id) {
  const words = {
    question: `Cancel job ${id}?`,
    consequence: "Its partitions are dropped, the proved ones too. It can be submitted again.",
    verb: "Cancel the job",
  };
  return ask(words, "DELETE", jobPath(id));
}

/** @param {FleetWorker} worker */
export function drain(worker) {
  const words = {
    question: `Drain ${worker.name}?`,
    consequence: "It finishes its partitions, and gets no more until it is released.",
    verb: "Drain",
  };
  return ask(words, "POST", `v1/workers/${worker.id}/drain`);
}

/** @param {FleetWorker} worker */
export function release(worker) {
  const words = {
    question: `Release ${worker.name}?`,
    consequence: "It gets work again, and its earlier failures no longer count against it.",
    verb: "Release",
  };
  return ask(words, "POST", `v1/workers/${worker.id}/release`);
}

/**
 * Saves a file. It is fetched by script, because an ordinary link cannot send the token.
 * @param {string} path
 * @param {string} name
 */
export async function download(path, name) {
  try {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await (await call("GET", path)).blob());
    link.download = name;
    link.click();
    URL.revokeObjectURL(link.href);
  } catch (error) {
    alert(describe(error));
  }
}
