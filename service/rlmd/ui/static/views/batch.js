// One batch: its progress, and each item's answer.
import { download, post, query, read, readToShow, remove } from "../api.js";
import {
  button,
  choice,
  code,
  element,
  facts,
  fill,
  fold,
  go,
  heading,
  keepFresh,
  link,
  morph,
  section,
  tag,
} from "../dom.js";
import { unmarked } from "../numbers.js";
import { statusOf } from "../parts/following.js";
import { filterForm, pager, readPage } from "../parts/lists.js";
import { cellOf, layoutOf } from "../parts/table.js";
import { may } from "../session.js";
import { when } from "../times.js";
import { progressOf } from "./batches.js";

const STATUSES = ["", "queued", "running", "succeeded", "failed", "cancelled"];
const CELL_CHARACTERS = 200;
// Each reading of the results is an entry in the audit log.
const RESULTS_GAP_MS = 15_000;

function summary(batch) {
  const { queued, running, failed, cancelled } = batch.counts;
  const others = Object.entries({ running, queued, failed, cancelled }).filter(
    ([, count]) => count,
  );
  const cost = batch.usage.total_cost_usd;
  const script = ({ version, script: text, reason }) =>
    text
      ? fold(`The script that it made, version ${version}`, code(text))
      : fold("A script was rejected", element("p.text", reason));
  return element(
    "div.card.padded.stack",
    element(
      "p.line",
      tag(batch.status),
      element(
        "b",
        { role: "status" },
        [progressOf(batch), ...others.map(([name, count]) => `${count} ${name}`)].join(", "),
      ),
      facts(
        when(batch.created_at),
        cost !== null && `cost $${cost.toFixed(cost && cost < 1 ? 4 : 2)}`,
      ),
      batch.recipe && link(`Recipe ${batch.recipe.name ?? ""}`, `recipes/${batch.recipe.id}`),
    ),
    element("progress", {
      max: batch.total,
      value: batch.total - queued - running,
      ariaLabel: "Items that have ended",
    }),
    batch.paused && element("p.text.danger", `Paused. ${batch.paused}`),
    batch.error && element("p.text.danger", batch.error.message),
    batch.scripts.map(script),
  );
}

function results(items) {
  if (!items.length) return element("p.card.padded.quiet", "Nothing matches.");
  const outputs = [...new Set(items.flatMap((item) => Object.keys(item.payload ?? {})))];
  const layouts = outputs.map((name) => layoutOf(items.map((item) => item.payload?.[name])));

  function outputCell(item, at) {
    const cell = cellOf(item.payload?.[outputs[at]], layouts[at]);
    const text = cell.textContent;
    if (text.length > CELL_CHARACTERS)
      fill(cell, `${text.slice(0, CELL_CHARACTERS)}… `, link("All of it", `ask/${item.run_id}`));
    return cell;
  }

  function row(item) {
    const label = Object.values(item.inputs).join(", ") || `Item ${item.index.rawJSON}`;
    const notes = [item.error, ...item.warnings].filter(Boolean).map((each) => each.message);
    return element(
      "tr",
      element("td", item.run_id ? link(label, `ask/${item.run_id}`) : label),
      outputs.map((_, at) => outputCell(item, at)),
      element("td", tag(statusOf(item))),
      cellOf(notes.join("\n")),
    );
  }

  const heads = [
    element("th", "Item"),
    outputs.map((name, at) => element(layouts[at].isFigures ? "th.figure" : "th", unmarked(name))),
    ["Status", "Warnings and errors"].map((name) => element("th", name)),
  ];
  const grid = element(
    "table",
    element("thead", element("tr", heads)),
    element("tbody", items.map(row)),
  );
  return element("div.card.padded.table", element("div.scroll", { tabIndex: 0 }, grid));
}

export async function showBatch(view, { signal, id, filters, again }) {
  const path = `batches/${id}`;
  const [head, progress, items] = ["div", "div.card", "div"].map((kind) => element(kind));
  const table = (format) => () =>
    download(`${path}/results?${query({ format, status: filters.status })}`, `${id}.${format}`);
  let [wasLive, shownCounts, shownAt] = [null, null, 0];

  async function discard() {
    if (!confirm("Delete this batch, with all of its runs?")) return;
    await remove(path);
    go("batches");
  }

  function controls({ finished_at: ended, counts }) {
    if (!ended) return [button("Cancel batch", () => post(`${path}/cancel`))];
    const retry = () => post(`${path}/retry?cancelled=true`).then(again);
    return [
      counts.failed + counts.cancelled && button("Retry the rest", retry),
      button("Delete", discard, "button.danger"),
    ];
  }

  const search = filterForm(path, filters, choice("Any status", "status", STATUSES));
  fill(view, head, progress, section("Results", search, items));
  await keepFresh(
    async () => {
      const batch = await read(path, { signal });
      const isLive = !batch.finished_at;
      const downloads = [
        button("Download CSV", table("csv")),
        button("Download Parquet", table("parquet")),
      ];
      if (isLive !== wasLive)
        fill(head, heading(batch.title, null, downloads, may.change(batch) && controls(batch)));
      morph(progress, summary(batch));
      const counts = JSON.stringify(batch.counts);
      if (!isLive || (counts !== shownCounts && Date.now() - shownAt > RESULTS_GAP_MS)) {
        const page = await readPage(`${path}/results`, filters, signal, readToShow);
        morph(
          items,
          element("div", results(page.items), pager(path, filters, page.next, ["First", "Next"])),
        );
        [shownCounts, shownAt] = [counts, Date.now()];
      }
      return (wasLive = isLive);
    },
    signal,
    1000,
  );
}
