"use strict";
const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
let shown = "";
let pending = new AbortController();

function say(message, failed = false) {
  byId("status").textContent = message;
  byId("status").classList.toggle("failed", failed);
}

async function ask(method, path, fields, { accept = "application/json", signal } = {}) {
  const response = await fetch(path, {
    method,
    signal,
    headers: { "Content-Type": "application/json", Accept: accept },
    body: JSON.stringify({ ...fields, api_key: byId("key")?.value }),
  }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer.");
  });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? `Error ${response.status}`);
}

function handle(element, type, action) {
  element.addEventListener(type, (event) => {
    event.preventDefault();
    action().catch((error) => error.name === "AbortError" || say(error.message, true));
  });
}

async function translate(text) {
  pending.abort();
  const { signal } = (pending = new AbortController());
  document.body.ariaBusy = "true";
  try {
    const response = await ask("POST", "explain", { q: text }, { accept: "text/html", signal });
    // The server has escaped all text in it, and the page's policy lets no other script run.
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    show(page.querySelector("main"), text === shown ? drafts() : new Map());
    shown = text;
  } finally {
    if (!signal.aborted) document.body.ariaBusy = "false";
  }
}

// Corrections that are typed but not saved outlast the saving of another.
function drafts() {
  const fields = [...document.querySelectorAll(".correction textarea")];
  const edited = fields.filter((field) => field.value !== field.defaultValue);
  return new Map(edited.map((field) => [field.closest(".passage").dataset.source, field.value]));
}

function show(explanation, typed) {
  for (const passage of explanation.querySelectorAll(".passage")) {
    const { source, translation } = passage.dataset;
    const form = copyOf("correction");
    const field = form.querySelector("textarea");
    field.defaultValue = translation;
    field.value = typed.get(source) ?? translation;
    handle(form, "submit", () => save(source, field.value));
    passage.querySelector(".summary").after(form);
  }
  for (const item of explanation.querySelectorAll("[data-segment]")) {
    const button = copyOf("removal");
    handle(button, "click", () => remove(Number(item.dataset.segment)));
    item.querySelector("small").append(button);
  }
  byId("target").textContent = explanation.dataset.translation;
  byId("explanation").replaceChildren(explanation);
}

async function save(source, target, restore = false) {
  const counts = await (await ask("POST", "segments", { source, target, restore })).json();
  if (counts.removed_before) {
    if (confirm("This translation was once removed. Put it back?")) await save(source, target, true);
  } else if (counts.outdated) {
    say("Not saved: the memory has a translation with a later date.", true);
  } else {
    say(counts.unchanged ? "The memory has this translation already." : "Saved to the memory.");
    await translate(shown);
  }
}

async function remove(id) {
  if (!confirm("Remove this segment from the memory?")) return;
  await ask("DELETE", "segments", { id });
  say("Removed from the memory.");
  await translate(shown);
}

handle(byId("translate"), "submit", async () => {
  say("");
  await translate(byId("source").value);
});
document.addEventListener("input", () => say(""));
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
});
