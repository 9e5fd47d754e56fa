// People's verdicts on answers, and approving them.
import { download, post, remove } from "../api.js";
import { button, element, facts, fill, heading, link, tag } from "../dom.js";
import { filterForm, keeping, listing, readPage } from "../parts/lists.js";
import { may } from "../session.js";
import { when } from "../times.js";

function drawn(row, feedback) {
  const path = `feedback/${feedback.id}`;
  const { verdict, approved, approved_by: approver, run_id: runId } = feedback;
  const approve = async () =>
    drawn(row, await post(`${path}/approve`))
      .querySelector("button")
      .focus();

  async function withdraw() {
    if (!confirm("Withdraw this verdict, so that no later run gets it?")) return;
    await remove(path);
    row.remove();
  }

  return fill(
    row,
    element(
      "p.line",
      tag(verdict),
      runId
        ? link(feedback.task, `ask/${runId}`)
        : element("span.quiet", "Its run has been deleted."),
    ),
    feedback.comment && element("blockquote.text", feedback.comment),
    element(
      "div.line.small",
      !approved && tag("needs approval"),
      facts(
        feedback.created_by,
        when(feedback.created_at),
        `scope ${feedback.scope}`,
        approved && `approved by ${approver}`,
      ),
      element(
        "span.line.end",
        !approved && may.manage() && button("Approve", approve, "button.plain"),
        may.change(feedback) && button("Withdraw", withdraw, "button.plain.danger"),
      ),
    ),
  );
}

export async function showFeedback(view, { signal, filters }) {
  const about =
    "Later runs learn from these. An analyst's verdict reaches others once an admin approves it.";
  const save = () => download("feedback/export", "tasks.jsonl");
  const only = element("input", { name: "unapproved", type: "checkbox", value: "true" });
  fill(
    view,
    heading("Feedback", about, button("Export as test tasks", save)),
    filterForm("feedback", filters, element("label", only, "Only those that need approval")),
  );
  const wanted = { cursor: filters.cursor, limit: filters.unapproved && 500 };
  const matching = keeping((each) => !(filters.unapproved && each.approved));
  const page = await readPage("feedback", wanted, signal, matching);
  const row = (feedback) => drawn(element("li"), feedback);
  view.append(
    listing("feedback", filters, page, row, "No answer has been marked right or wrong yet."),
  );
}
