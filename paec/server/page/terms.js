// The Terms view, and the buttons that decide on a term.
"use strict";

const MOST_TERMS = 200; // shown at once
const DECISIONS = {
  accept: { label: "Accept", done: "Put into the glossary:", title: "Put it into the glossary" },
  reject: { label: "Reject", done: "Rejected", title: "Stop using it, and never learn it again" },
  remove: { label: "Remove", done: "Removed", title: "Take it out of the glossary" },
};

const pairOf = ({ source, target }) => `${source} → ${target}`;
const termNews = (term) => `${term.status === "learned" ? "Learned" : "No longer using"} ${pairOf(term)}.`;

// The buttons that suit the status of `term`.
function decisions(term) {
  const names = { glossary: ["remove"], rejected: ["accept"] }[term.status] ?? ["accept", "reject"];
  return names.map((name) => {
    const { label, done, title } = DECISIONS[name];
    const button = Object.assign(element("button", label), { type: "button", className: "link", title });
    button.ariaLabel = `${label} ${pairOf(term)}`;
    handle(button, "click", async () => {
      const target = name === "remove" ? undefined : term.target;
      const { change } = await ask("POST", `terms/${name}`, { source: term.source, target });
      memoryChanged(change ? `${done} ${pairOf(term)}.` : "Nothing changed.", change);
      byId("dismiss").focus(); // the button is about to go
    });
    return button;
  });
}

const terms = {
  ask: latestOnly(byId("terms-view")),
  listed: [],

  async load() {
    this.listed = (await this.ask("terms", { all: byId("all-terms").checked })).terms;
    this.show();
  },

  show() {
    const wanted = byId("term-filter").value.trim().toLowerCase();
    const found = this.listed.filter((term) => pairOf(term).toLowerCase().includes(wanted));
    byId("term-list").replaceChildren(...found.slice(0, MOST_TERMS).map((term) => this.item(term)));
    const cut = found.length > MOST_TERMS ? `The first ${MOST_TERMS} of ` : "";
    byId("term-count").textContent = cut + counted(found.length, "term");
  },

  item(term) {
    const item = copyOf("term");
    const [source, target] = item.querySelectorAll("bdi");
    source.textContent = term.source;
    target.textContent = term.target;
    item.querySelector(".badge").textContent = term.status;
    item.querySelector(".badge").classList.toggle("ok", ["glossary", "learned"].includes(term.status));
    const facts = [
      term.support && `confidence ${term.confidence.toFixed(2)}`,
      term.support && `${counted(term.support, "correction")} for, ${term.against} against`,
      term.replaces.length && `in place of ${term.replaces.join(", ")}`,
      `#${term.change}`,
      originOf(term),
    ];
    item.querySelector("small").textContent = facts.filter(Boolean).join(" · ");
    for (const correction of term.corrections.slice(0, 1)) {
      const example = item.querySelector(".examples").appendChild(copyOf("example"));
      example.firstElementChild.textContent = correction.source;
      example.lastElementChild.textContent = correction.target;
    }
    item.querySelector(".decisions").append(...decisions(term));
    return item;
  },
};

handle(byId("new-term"), "submit", async () => {
  const { source, target } = byId("new-term").elements;
  const { change, terms: added } = await ask("POST", "terms/add", { source: source.value, target: target.value });
  byId("new-term").reset();
  source.focus();
  memoryChanged(change ? `${DECISIONS.accept.done} ${pairOf(added[0])}.` : "The glossary has this already.", change);
});
handle(byId("all-terms"), "change", () => terms.load());
handle(byId("term-filter"), "input", () => terms.show());
