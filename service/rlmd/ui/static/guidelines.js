// Reviewing guidelines.
import { call, query, read } from "./api.js";
import { action, counted, element, fromTemplate, tag, when } from "./dom.js";

/** Opens the form in `place`, for `guideline` or for a new one. */
function edit(place, guideline, save, close) {
  place.replaceChildren(fromTemplate("guideline-form"));
  const form = place.querySelector("form");
  const { text, scope, tools } = form.elements;
  if (guideline) {
    text.value = guideline.text;
    tools.value = guideline.tools.join(", ");
    scope.closest("label").remove();
  }
  form.querySelector(".close").onclick = close;
  form.onsubmit = action(() =>
    save({
      // Sending the text restarts its trial, so it goes only if it changed.
      text: text.value === guideline?.text ? undefined : text.value,
      scope: guideline ? undefined : scope.value.trim(),
      tools: tools.value.split(/[\s,]+/).filter(Boolean),
    }),
  );
  text.focus();
}

function history(guideline) {
  const changes = guideline.history.map(({ at, action: did, reason, run_id: id }) =>
    element(
      "p",
      { className: "small" },
      `${when(at)}, ${did}: ${reason} `,
      id && element("a", { href: `#/runs/${id}` }, "See the run"),
    ),
  );
  return element("details", { className: "fold" }, element("summary", {}, "History"), ...changes);
}

function fill(row, guideline) {
  const path = `guidelines/${guideline.id}`;
  const button = (label, onclick) => element("button", { className: "plain", onclick }, label);
  const refill = (latest, focus) => fill(row, latest).querySelectorAll("button")[focus].focus();
  const change = async (json, focus) => refill(await read(path, { method: "PATCH", json }), focus);
  const controls = [
    button("Edit", () =>
      edit(
        row,
        guideline,
        (json) => change(json, 0),
        () => refill(guideline, 0),
      ),
    ),
    button(
      guideline.pinned ? "Unpin" : "Pin",
      action(() => change({ pinned: !guideline.pinned }, 1)),
    ),
    button(
      guideline.retired ? "Restore" : "Retire",
      action(() => change({ retired: !guideline.retired }, 2)),
    ),
    button(
      "Delete",
      action(async () => {
        if (!confirm("Delete this guideline? Unlike a retired one, it can be learned again."))
          return;
        await call(path, { method: "DELETE" });
        row.remove();
      }),
    ),
  ];
  controls.at(-1).classList.add("danger");
  const labels = [
    guideline.pinned && "pinned",
    guideline.retired && "retired",
    guideline.tier === "strategic" && "strategic",
  ];
  const facts = [
    `scope ${guideline.scope}`,
    guideline.tools.length && `for ${guideline.tools.join(", ")}`,
    guideline.recurrence && `learned from ${counted(guideline.recurrence, "run")}`,
    `shown to ${counted(guideline.shown, "run")}`,
    guideline.recurred && `its failure came back in ${guideline.recurred}`,
  ];
  row.className = guideline.retired ? "retired" : "";
  row.replaceChildren(
    element("p", { className: "text" }, guideline.text),
    element(
      "div",
      { className: "line small" },
      ...labels.filter(Boolean).map(tag),
      element("span", { className: "quiet" }, facts.filter(Boolean).join(" · ")),
      element("span", { className: "controls" }, ...controls),
    ),
    history(guideline),
  );
  return row;
}

export async function showGuidelines(view, signal) {
  const [list, search, add, adding, older] = ["ul", ".search", ".add", ".adding", ".older"].map(
    (each) => view.querySelector(each),
  );
  const rowFor = (guideline) => fill(element("li", {}), guideline);
  const none = element(
    "li",
    { className: "quiet" },
    "No guidelines here. Runs that repair a failure leave one behind.",
  );
  let wanted;

  async function load(filter) {
    wanted = filter;
    const page = await read(`guidelines?${query(filter)}`, { signal });
    if (filter !== wanted) return;
    if (!filter.cursor) list.replaceChildren(...(page.items.length ? [] : [none]));
    list.append(...page.items.map(rowFor));
    older.hidden = !page.next;
    older.onclick = action(() => load({ ...filter, cursor: page.next }));
  }

  function closeForm() {
    adding.hidden = true;
    adding.replaceChildren();
    add.focus();
  }

  async function create(json) {
    list.prepend(rowFor(await read("guidelines", { method: "POST", json })));
    none.remove();
    closeForm();
  }

  add.onclick = () => {
    adding.hidden = false;
    edit(adding, null, create, closeForm);
  };
  search.onsubmit = action(() => load(Object.fromEntries(new FormData(search))));
  await load({});
}
