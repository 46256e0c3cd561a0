// The actions on jobs and workers. Those that change something ask for confirmation in a dialog.

import { call, describe, jobPath } from "./api.js";
import { byId } from "./dom.js";

const dialog = byId("ask", HTMLDialogElement);
const errorLine = byId("ask-error", HTMLElement);
const yes = byId("yes", HTMLButtonElement);
byId("no", HTMLButtonElement).onclick = () => dialog.close();

/**
 * Asks for confirmation, and then sends the request. If that fails, the dialog stays open and shows
 * the error. The promise resolves when the dialog closes, whatever the answer.
 * @param {{question: string, consequence: string, verb: string}} words
 * @param {string} method
 * @param {string} path
 */
function ask({ question, consequence, verb }, method, path) {
  byId("question", HTMLElement).textContent = question;
  byId("consequence", HTMLElement).textContent = consequence;
  errorLine.textContent = "";
  yes.textContent = verb;
  yes.onclick = async () => {
    yes.disabled = true;
    try {
      await call(method, path);
      dialog.close();
    } catch (error) {
      errorLine.textContent = describe(error);
    }
    yes.disabled = false;
  };
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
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
 * Saves a job's proof. It is fetched by script, because an ordinary link cannot send the token.
 * @param {string} id
 */
export async function download(id) {
  const proof = await (await call("GET", `${jobPath(id)}/proof`)).blob();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(proof);
  link.download = `${id}.proof`;
  link.click();
  URL.revokeObjectURL(link.href);
}
