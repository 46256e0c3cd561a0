// An admin's changes to tokens.

import { ask } from "./actions.js";
import { call, describe } from "./api.js";
import { byId } from "./dom.js";

const editor = byId("token-editor", HTMLDialogElement);
const form = byId("token-form", HTMLFormElement);
const errorLine = byId("token-error", HTMLElement);
const issued = byId("issued", HTMLDialogElement);
const secret = byId("secret", HTMLElement);

byId("token-cancel", HTMLButtonElement).onclick = () => editor.close();
byId("copied", HTMLButtonElement).onclick = () => issued.close();
issued.onclose = () => secret.replaceChildren();

/** @param {string} name */
function field(name) {
  return /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
}

/** The limits in the form. An empty field sets none. */
function typedLimits() {
  /** @type {<T>(name: string, read: (text: string) => T) => T | undefined} */
  const given = (name, read) =>
    field(name).value.trim() ? read(field(name).value.trim()) : undefined;
  return {
    weight: given("weight", Number),
    max_priority: given("max_priority", String),
    max_open_jobs: given("max_open_jobs", Number),
    miners: given("miners", (text) => text.split(/[\s,]+/).filter(Boolean)),
    expires: given("expires", String),
  };
}

/** @param {Response | undefined} response */
async function showSecret(response) {
  if (!response) return;
  secret.textContent = (await response.json()).secret;
  issued.showModal();
}

/**
 * Shows the form for a new token, or for the limits of one that exists.
 * @param {Token} [token]
 */
export function edit(token) {
  form.reset();
  errorLine.textContent = "";
  byId("token-title", HTMLElement).textContent = token
    ? `The limits of ${token.name}`
    : "New token";
  const values = token ? { name: token.name, role: token.role, ...token.limits } : {};
  for (const [name, value] of Object.entries(values)) field(name).value = String(value);
  for (const name of ["name", "role"]) field(name).disabled = token !== undefined;
  form.onsubmit = async (event) => {
    event.preventDefault();
    const [limits, name, role] = [typedLimits(), field("name").value, field("role").value];
    try {
      if (token) await call("PUT", `v1/tokens/${name}/limits`, limits);
      else await showSecret(await call("POST", "v1/tokens", { name, role, limits }));
      editor.close();
    } catch (error) {
      errorLine.textContent = describe(error);
    }
  };
  editor.showModal();
  return new Promise((resolve) => editor.addEventListener("close", resolve, { once: true }));
}

/** @param {string} name */
export async function rotate(name) {
  const words = {
    question: `Give ${name} a second secret?`,
    consequence: "Both work until you finish the rotation.",
    verb: "Rotate",
  };
  await showSecret(await ask(words, "POST", `v1/tokens/${name}/secrets`));
}

/**
 * @param {string} name
 * @param {"old" | "new"} age
 */
export function dropSecret(name, age) {
  const words = {
    question: `Drop the ${age} secret of ${name}?`,
    consequence: "Whatever still uses it is refused within a second.",
    verb: "Drop it",
  };
  return ask(words, "DELETE", `v1/tokens/${name}/secrets/${age}`);
}

/** @param {string} name */
export function revoke(name) {
  const words = {
    question: `Revoke ${name}?`,
    consequence: "It is refused within a second. Its jobs go on, and its usage stays.",
    verb: "Revoke",
  };
  return ask(words, "DELETE", `v1/tokens/${name}`);
}
