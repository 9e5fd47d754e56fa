// Running a recipe on new inputs: once, or as a batch if an input is given several files.
import { action, element, field, go } from "../dom.js";
import { draftOf } from "../drafts.js";
import { parseExactly } from "../numbers.js";
import { attachments, uploadedInputs } from "./attachments.js";

const UPLOADED = ["file", "folder"];
const REFERENCES = {
  lakehouse: "Its path or URL",
  database: "Its name",
  semantic_model: 'Its id, or {"$semantic_model": "Sales", "workspace": "Finance"}',
  destination: "Its path or URL",
};

function valueOf(name, kind, text) {
  if (kind === "string") return text;
  if (kind in REFERENCES && !text.trim().startsWith("{")) return { [`$${kind}`]: text.trim() };
  try {
    return parseExactly(text);
  } catch {
    throw new Error(`${name} must be ${kind === "number" ? "a number, such as 1250.5" : "JSON"}.`);
  }
}

export function recipeForm(id, version, signal) {
  const draft = draftOf(`recipe ${id}`);
  // A name with a bracket is a file inside a list or an object, which that input's JSON holds.
  const shapes = Object.entries(version.inputs).filter(([name]) => !name.includes("["));
  const listed = (lead, named = {}) =>
    Object.keys(named).length && `${lead} ${Object.keys(named).join(", ")}. `;
  const needs = ({ columns, mask }) => [
    listed("It had the columns", columns),
    listed("Masked:", mask),
  ];

  function control([name, shape]) {
    if (!UPLOADED.includes(shape.kind)) {
      const hint = REFERENCES[shape.kind] ?? { string: "Text", number: "A number" }[shape.kind];
      return field(name, "input", { name: `input ${name}`, required: true }, hint ?? "As JSON");
    }
    const files = attachments(draft, signal, { slot: name });
    const group = element(
      "div.stack",
      { role: "group", ariaLabel: name },
      element("p.line", element("b", name), element("span.quiet.small", needs(shape))),
      element("p", files.pickers[UPLOADED.indexOf(shape.kind)]),
      files.list,
    );
    files.takeDrops(group);
    return group;
  }

  async function run() {
    const attached = await uploadedInputs(draft);
    const given = shapes.map(([name, { kind, mask }]) => {
      const masked = (value) => (mask ? { mask, ...value } : value);
      if (!UPLOADED.includes(kind))
        return [name, [masked(valueOf(name, kind, form.elements[`input ${name}`].value))]];
      const handles = attached.filter(([slot]) => slot === name).map(([, handle]) => handle);
      if (!handles.length) throw new Error(`Add a ${kind} for ${name}.`);
      return [name, handles.map(masked)];
    });
    const [varied, another] = given.filter(([, values]) => values.length > 1);
    if (another) throw new Error("Only one input may have several files.");
    const fixed = given.filter((input) => input !== varied).map(([name, [value]]) => [name, value]);
    const spec = { recipe: `${id}@${version.version}`, inputs: Object.fromEntries(fixed) };
    const each = varied?.[1].map((handle) => ({ [varied[0]]: handle }));
    const path = each ? "batches" : "runs";
    const started = await draft.send(path, each ? { spec, each } : spec);
    if (!signal.aborted) go(`${each ? "batches" : "ask"}/${started.id}`);
  }

  const hasFiles = shapes.some(([, { kind }]) => UPLOADED.includes(kind));
  const hint = hasFiles && element("span.quiet.small", "Several files for one input make a batch.");
  const form = element(
    "form.card.padded.fields",
    { onsubmit: action(run) },
    shapes.map(control),
    element("p.line", element("button.primary", "Run recipe"), hint),
  );
  draft.bind(form);
  return form;
}
