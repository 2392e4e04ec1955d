// What all views share: requests, the notice at the foot of the page, and undo.
"use strict";

const byId = (id) => document.getElementById(id);
const copyOf = (name) => byId(`${name}-template`).content.firstElementChild.cloneNode(true);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Users' text enters the page only through textContent and value.
const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });

function localTime(time) {
  return time && new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

// Where a translation came from: a line of a file, the server, or the name of an API key.
function originOf({ origin, line, context, plural, time }) {
  const parts = [
    [origin, line].filter(Boolean).join(":"),
    localTime(time),
    context && `context “${context}”`,
    Number.isInteger(plural) && `plural form ${plural}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

// The fields that name a store, from an element that has its languages.
const storeOf = ({ dataset }) => ({ source_language: dataset.source, target_language: dataset.target });

// Resolves to the answer. A refusal is thrown as an Error that has the answer's fields.
async function ask(method, path, fields, signal) {
  const response = await fetch(path, {
    method,
    signal,
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...fields, ...storeOf(document.documentElement), api_key: byId("key")?.value }),
  }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer.");
  });
  if (response.ok) return response.json();
  const answer = await response.json().catch(() => ({}));
  if (response.status === 403) byId("key")?.focus();
  throw Object.assign(new Error(answer.error ?? `Error ${response.status}`), answer);
}

// An `ask` whose every call cancels the one before it, so that a late answer cannot win.
function latestOnly(view) {
  let pending = new AbortController();
  return async (path, fields) => {
    pending.abort();
    const { signal } = (pending = new AbortController());
    view.ariaBusy = "true";
    try {
      return await ask("POST", path, fields, signal);
    } finally {
      if (!signal.aborted) view.ariaBusy = "false";
    }
  };
}

let noticedChange = null;

function say(message, { failed = false, change = null } = {}) {
  noticedChange = change;
  if (!change && document.activeElement === byId("undo")) byId("dismiss").focus();
  byId("notice").hidden = !message;
  byId("notice").classList.toggle("failed", failed);
  byId("undo").hidden = byId("undo").disabled = !change;
  byId("status").textContent = message;
}

async function attempt(action) {
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") say(error.message, { failed: true });
  }
}

function handle(target, type, action) {
  target.addEventListener(type, (event) => {
    event.preventDefault();
    attempt(action);
  });
}

// Tell the user, and let the visible view load again.
function memoryChanged(message, change) {
  say(message, { change });
  document.dispatchEvent(new Event("memorychange"));
}

const undoneChanges = new Set();

async function undo(change) {
  await ask("POST", "undo", { change });
  undoneChanges.add(change);
  memoryChanged("Undone.");
}

// A function that makes a key of a name, and another key each time that the name comes again.
function uniqueKeys() {
  const seen = new Map();
  return (name) => `${seen.set(name, (seen.get(name) ?? 0) + 1).get(name)} ${name}`;
}

// Make `nodes` the children of `parent`, leaving in place those that are, and keeping the focus.
function arrange(parent, nodes) {
  const focused = document.activeElement;
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  nodes.forEach((node, place) => {
    if (parent.children[place] !== node) parent.insertBefore(node, parent.children[place] ?? null);
  });
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
}

handle(byId("undo"), "click", () => undo(noticedChange));
handle(byId("dismiss"), "click", () => say(""));
