// The Suggestions view: translations that wait for approval, the oldest first.
"use strict";

const MOST_SUGGESTIONS = 1000; // shown at once

const suggestions = {
  ask: latestOnly(byId("suggestions-view")),
  entries: new Entries(),
  size: PAGE_SIZE,

  async load() {
    const answer = await this.ask("suggestions", { limit: this.size });
    const list = byId("suggestion-list");
    const segments = answer.suggestions.map((each) => ({ ...each, id: null, suggestion: each.id }));
    const forms = this.entries.show(segments).map((entry) => entry.form);
    const place = [...list.children].findIndex((form) => form.contains(document.activeElement));
    const isDecided = place >= 0 && !forms.includes(list.children[place]);
    arrange(list, forms);
    if (isDecided) {
      const next = matchMedia("(hover)").matches && (forms[place] ?? forms.at(-1));
      (next ? next.querySelector("textarea") : byId("suggestion-count")).focus({ preventScroll: true });
    }
    const isThereMore = answer.more && this.size < MOST_SUGGESTIONS;
    showMore(byId("more-suggestions"), isThereMore, forms.at(-1)?.querySelector("textarea"));
    byId("suggestion-count").textContent = answer.waiting
      ? `${counted(answer.waiting, "suggestion")} to approve or reject`
      : "No suggestion is waiting.";
    this.badge(answer.waiting);
  },

  // For the other views, which have their own way to report a fault.
  async count() {
    if (byId("key")?.value === "") return;
    this.badge((await ask("POST", "suggestions", { limit: 1 }).catch(() => ({}))).waiting);
  },

  badge(waiting) {
    byId("waiting").hidden = !waiting;
    byId("waiting").textContent = waiting?.toLocaleString("en") ?? "";
  },
};

handle(byId("more-suggestions"), "click", () => {
  suggestions.size += PAGE_SIZE;
  return suggestions.load();
});
