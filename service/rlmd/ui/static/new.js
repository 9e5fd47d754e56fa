// The form that starts a run.
import { read } from "./api.js";
import { action, element } from "./dom.js";

function inputNameFor(file) {
  const stem = file.name
    .replace(/\.[^.]*$/, "")
    .normalize("NFKC")
    .toLowerCase();
  return stem.replace(/[^\p{L}\p{Nd}]+/gu, "_").replace(/^(?!\p{L})_?/u, "file_");
}

function outputsFrom(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const pairs = lines.map((line) => line.split(/:(.*)/, 2).map((part) => part.trim()));
  const anything = { not: { type: "null" } }; // What a bare name means in a list of outputs.
  if (pairs.every(([, type]) => !type)) return pairs.map(([name]) => name);
  return Object.fromEntries(pairs.map(([name, type]) => [name, type || anything]));
}

function specFrom(fields) {
  let spec;
  try {
    // Numbers are kept as they were typed, since JavaScript would round a long id.
    const exact = (_, value, typed) =>
      typeof value === "number" ? JSON.rawJSON(typed.source) : value;
    spec = JSON.parse(fields.more.value.trim() || "{}", exact);
  } catch (error) {
    throw new Error(`The other fields are not JSON: ${error.message}`);
  }
  for (const value of [spec, spec?.inputs ?? {}]) {
    if (value?.constructor !== Object)
      throw new Error("The other fields, and their inputs, must be JSON objects.");
  }
  if (fields.task.value.trim()) spec.task = fields.task.value;
  if (fields.outputs.value.trim()) spec.outputs = outputsFrom(fields.outputs.value);
  return spec;
}

export async function showForm(view, signal) {
  const form = view.querySelector("form");
  const list = view.querySelector(".attached");
  const attached = new Set();

  function attach(file) {
    const name = element("input", { className: "mono", value: inputNameFor(file), required: true });
    const entry = { file, name, id: null };
    const remove = element(
      "button",
      { type: "button", ariaLabel: `Remove ${file.name}` },
      "Remove",
    );
    const row = element(
      "li",
      {},
      element("label", {}, `Input name for ${file.name}`, name),
      remove,
    );
    remove.onclick = () => {
      attached.delete(entry);
      row.remove();
      list.hidden = !attached.size;
      form.elements.files.focus();
    };
    attached.add(entry);
    list.append(row);
    list.hidden = false;
  }

  form.elements.files.onchange = ({ target }) => {
    [...target.files].forEach(attach);
    target.value = "";
  };
  form.onsubmit = action(async () => {
    const spec = specFrom(form.elements);
    for (const entry of attached) {
      const name = entry.name.value.trim();
      if (Object.hasOwn(spec.inputs ?? {}, name)) throw new Error(`Two inputs are called ${name}.`);
      const body = new FormData();
      body.append("file", entry.file);
      // The id is kept, so that mending a refused spec does not upload the file again.
      entry.id ??= (await read("files", { method: "POST", body, signal })).id;
      spec.inputs = { ...spec.inputs, [name]: { $file: entry.id } };
    }
    const run = await read("runs", { method: "POST", json: spec });
    if (!signal.aborted) location.hash = `#/runs/${run.id}`;
  });
  form.elements.task.focus();
}
