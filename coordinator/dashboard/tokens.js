// The page of tokens, for an admin.

import { badge, button, empty, h, heading, table } from "./dom.js";
import { counted, UNKNOWN } from "./format.js";

/**
 * Each limit in a few words.
 * @param {Limits} limits
 */
export function describeLimits({ weight, max_priority, max_open_jobs, miners, expires }) {
  return [
    weight && `weight ${weight}`,
    max_priority && `at most ${max_priority} priority`,
    max_open_jobs && `at most ${counted(max_open_jobs, "unfinished job")}`,
    miners && `only ${miners.join(", ")}`,
    expires && `until ${expires.slice(0, 16).replace("T", " ")} UTC`,
  ].filter((words) => typeof words === "string");
}

/** @param {Token} token */
function buttons({ name, source, rotating }) {
  if (source === "file") return [h("span.muted", {}, "in the tokens file")];
  const rotation = rotating
    ? [button("Finish", "finishRotation", name), button("Undo", "undoRotation", name)]
    : [button("Rotate", "rotate", name)];
  return [button("Limits", "editToken", name), ...rotation, button("Revoke", "revoke", name)];
}

/**
 * @param {Token} token
 * @param {number} now
 */
function row(token, now) {
  const hasExpired = Date.parse(token.limits.expires ?? "") <= now;
  return h(
    "tr",
    { "data-key": `${token.source}/${token.name}` },
    h("td.first.text.name", {}, token.name),
    h("td.state", {}, hasExpired && badge("expired"), token.rotating && badge("rotating")),
    h("td", {}, token.role),
    h("td.text.limits", {}, describeLimits(token.limits).join("; ") || UNKNOWN),
    h("td.changes", {}, h("div.buttons", {}, buttons(token))),
  );
}

/**
 * @param {Token[] | string} list The tokens, or a message to show in their place.
 * @param {number} now
 */
export function tokens(list, now) {
  if (typeof list === "string") return [heading("Tokens"), empty(list)];
  return [
    heading("Tokens", button("New token", "editToken", "", { class: "primary" })),
    table(
      [["Name"], [""], ["Role"], ["Limits"], [""]],
      list.map((token) => row(token, now)),
    ),
  ];
}
