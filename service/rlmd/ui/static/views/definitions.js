// The business's own terms.
import { query, read } from "../api.js";
import { counted, element, facts, field, fill, fold, heading } from "../dom.js";
import { picker } from "../parts/attachments.js";
import { addButton, entryRow } from "../parts/entries.js";
import { listIn } from "../parts/forms.js";
import { filterForm, keeping, listing, readPage, searchBox } from "../parts/lists.js";
import { may } from "../session.js";
import { when } from "../times.js";

const earlierVersion = ({ version, written_at: at, written_by: by, term, text }) =>
  element("p.small.text", facts(`Version ${version}`, when(at), by), `\n${term}: ${text}`);

function parts({ term, synonyms, text, scope, version, written_by: by, history, earlier }) {
  const others = synonyms.length && element("span.quiet", `also ${synonyms.join(", ")}`);
  return [
    element("div", element("p.line", element("b", term), others), element("p.text", text)),
    facts(`scope ${scope}`, `version ${version}`, by, when(history.at(-1).at)),
    earlier.length && fold("Earlier versions", earlier.toReversed().map(earlierVersion)),
  ];
}

const DEFINITIONS = {
  path: "definitions",
  parts,
  typed: ({ term, synonyms, text }) => ({ term, synonyms: synonyms.join(", "), text }),
  fields: ({ term = "", synonyms = "", text = "" }) => [
    field("Term", "input", { name: "term", value: term, required: true, maxLength: 100 }),
    field("Meaning", "textarea", { name: "text", value: text, required: true, maxLength: 2000 }),
    field(
      "Other names",
      "input",
      { name: "synonyms", value: synonyms },
      "Separate them with commas.",
    ),
  ],
  body: ({ term, synonyms, text }) => ({ term, text, synonyms: listIn(synonyms) }),
  question: "Delete this definition, with all of its versions?",
};

export async function showDefinitions(view, { signal, filters }) {
  const [place, list] = [element("div.opened"), element("div")];
  const outcome = element("p.outcome", { role: "status" });

  /** The service pages but does not search, so pages are read until one has a match. */
  async function load() {
    const words = (filters.query ?? "").toLowerCase().split(/\s+/);
    const holds = (text) => words.every((word) => text.toLowerCase().includes(word));
    const matching = keeping((each) => holds([each.term, each.synonyms, each.text].join(" ")));
    const { scope, cursor } = filters;
    const page = await readPage(
      "definitions",
      { scope, cursor, limit: filters.query && 500 },
      signal,
      matching,
    );
    const row = (definition) => entryRow(DEFINITIONS, definition);
    fill(list, listing("definitions", filters, page, row, "No terms are defined yet."));
  }

  async function importFrom([body]) {
    const path = `definitions/import?${query({ scope: filters.scope })}`;
    const { imported } = await read(path, { method: "POST", body });
    await load();
    outcome.textContent = `Imported ${counted(imported, "definition")}.`;
  }

  fill(
    view,
    heading(
      "Definitions",
      "What your terms mean. A run that meets one is given its definition.",
      may.manage() &&
        picker("Import CSV or YAML", { accept: ".csv,.tsv,.txt,.yaml,.yml" }, importFrom),
      addButton("Add a definition", DEFINITIONS, place, view),
    ),
    place,
    outcome,
    filterForm(
      "definitions",
      filters,
      searchBox("Search terms"),
      searchBox("Only this scope", "scope"),
    ),
    list,
  );
  await load();
}
