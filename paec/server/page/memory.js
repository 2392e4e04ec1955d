// The Memory view, which searches the segments, and the Changes view.
"use strict";

const PAGE_SIZE = 20;

const memory = {
  ask: latestOnly(byId("memory-view")),
  entries: new Entries(),
  q: "",
  size: PAGE_SIZE,

  // Loads all that is shown, since a change can add or drop a segment anywhere in the list.
  async load() {
    const segments = [];
    let more = true;
    while (more && segments.length < this.size) {
      const limit = Math.min(this.size - segments.length, 10 * PAGE_SIZE);
      const answer = await this.ask("search", { q: this.q, limit, offset: segments.length });
      segments.push(...answer.segments);
      more = answer.more;
    }
    const forms = this.entries.show(segments).map((entry) => entry.form);
    arrange(byId("entries"), forms);
    showMore(byId("more-entries"), more, forms.at(-1)?.querySelector("textarea"));
    const count = `${more ? "The newest " : ""}${counted(segments.length, "segment")}`;
    byId("found").textContent = this.q ? `${count} with “${this.q}”` : count;
  },
};

const changes = {
  ask: latestOnly(byId("changes-view")),
  oldest: null,

  async load(before = null) {
    const answer = await this.ask("changes", { limit: PAGE_SIZE, before });
    const items = answer.changes.map((change) => this.item(change));
    if (before === null) byId("change-list").replaceChildren();
    byId("change-list").append(...items);
    this.oldest = answer.changes.at(-1)?.id;
    showMore(byId("more-changes"), answer.more, items[0]?.querySelector("button"));
  },

  item(change) {
    const item = copyOf("change");
    const counts = ["added", "replaced", "removed"].filter((name) => change[name]);
    const effect = counts.map((name) => `${change[name].toLocaleString("en")} ${name}`).join(", ");
    const title = `#${change.id} ${change.kind}${change.undoes ? ` of #${change.undoes}` : ""}`;
    item.querySelector("b").textContent = title;
    item.querySelector(".badge").hidden = !change.undone_by;
    item.querySelector("small").textContent = [effect, originOf(change)].filter(Boolean).join(" · ");
    for (const { source, target } of change.examples) {
      const example = item.querySelector(".examples").appendChild(copyOf("example"));
      example.firstElementChild.textContent = source;
      example.lastElementChild.textContent = target;
      if (change.undoes) example.replaceChildren(example.firstElementChild); // either may be meant
    }
    const button = item.querySelector("button");
    button.hidden = Boolean(change.undone_by) || change.kind === "purge";
    button.ariaLabel = `Undo #${change.id}`;
    handle(button, "click", async () => {
      const isLarge = counts.some((name) => change[name] > 1);
      if (isLarge && !confirm(`Undo ${title} (${effect})?`)) return;
      await undo(change.id);
      byId("dismiss").focus();
    });
    return item;
  },
};

function showMore(button, isThereMore, nextFocus) {
  if (!isThereMore && document.activeElement === button) nextFocus?.focus();
  button.hidden = !isThereMore;
}

handle(byId("search"), "submit", () => {
  Object.assign(memory, { q: byId("query").value.trim(), size: PAGE_SIZE });
  return memory.load();
});
handle(byId("more-entries"), "click", () => {
  memory.size += PAGE_SIZE;
  return memory.load();
});
handle(byId("more-changes"), "click", () => changes.load(changes.oldest));
