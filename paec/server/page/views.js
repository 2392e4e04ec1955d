// Shows the view that the address names, and keeps it up to date.
"use strict";

const views = new Map(Object.entries({ review, memory, changes, terms, suggestions }));
const currentView = () => (views.has(location.hash.slice(1)) ? location.hash.slice(1) : "review");
let isReviewStale = false; // translating costs time, so it is not repeated without need

async function refresh() {
  if (currentView() !== "suggestions") suggestions.count();
  if (currentView() === "review") {
    if (!isReviewStale) return;
    isReviewStale = false;
  }
  await views.get(currentView()).load();
}

function switchView() {
  for (const name of views.keys()) {
    byId(`${name}-view`).hidden = name !== currentView();
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === currentView() ? "page" : null;
  }
  if (currentView() === "memory" && matchMedia("(hover)").matches) byId("query").focus();
  return refresh();
}

handle(window, "hashchange", switchView);
handle(document, "memorychange", () => {
  isReviewStale = true;
  return refresh();
});
if (byId("login")) {
  handle(byId("login"), "submit", () => {
    say("");
    if (currentView() !== "review") return refresh();
    return byId("source").value ? byId("translate").requestSubmit() : byId("source").focus();
  });
}
if (byId("pair")) {
  // Each store has a page of its own. The key and the text go along, and are then forgotten.
  const fields = ["key", "source"].map(byId).filter(Boolean);
  const shown = byId("pair").selectedIndex;
  for (const field of fields) {
    field.value = sessionStorage.getItem(field.id) ?? field.value;
    sessionStorage.removeItem(field.id);
  }
  handle(byId("pair"), "change", () => {
    const query = new URLSearchParams(storeOf(byId("pair").selectedOptions[0]));
    byId("pair").selectedIndex = shown; // the user may choose to stay with an unsaved edit
    const carry = () => fields.forEach((field) => sessionStorage.setItem(field.id, field.value));
    addEventListener("pagehide", carry, { once: true });
    location.search = query;
  });
}
attempt(switchView);
