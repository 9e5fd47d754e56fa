// Lists whose filters and page are in the address, so that Back and a reload keep them.
import { query, read } from "../api.js";
import { element, fill, go, link } from "../dom.js";

const MAX_EMPTY_PAGES = 20;

export const rowLink = (place, ...parts) =>
  element("li", element("a.row", { href: `#/${place}` }, ...parts));

export function filterForm(page, filters, ...controls) {
  const isTyped = controls.some((control) => control.type === "search");
  const form = element(
    "form.search",
    { role: "search" },
    controls,
    isTyped && element("button", "Search"),
  );
  form.onchange = ({ target }) => {
    if (["select-one", "checkbox"].includes(target.type)) form.requestSubmit();
  };
  for (const control of form.elements) {
    if (control.type === "checkbox") control.checked = control.name in filters;
    else if (control.name) control.value = filters[control.name] ?? "";
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    go(`${page}?${query(Object.fromEntries(new FormData(form)))}`);
  };
  return form;
}

export const searchBox = (label, name = "query") =>
  element("input", { name, type: "search", ariaLabel: label, placeholder: label });

/** A filter may leave a page empty with more to come, so those are passed over. */
export async function readPage(path, fields, signal, reader = read) {
  let page = { items: [], next: fields.cursor };
  for (let count = 0; count < MAX_EMPTY_PAGES; count++) {
    page = await reader(`${path}?${query({ ...fields, cursor: page.next })}`, { signal });
    if (page.items.length || !page.next) break;
  }
  return page;
}

/** A reader for `readPage`, for a filter that the service lacks. */
export const keeping = (isWanted) => async (path, options) => {
  const { items, next } = await read(path, options);
  return { items: items.filter(isWanted), next };
};

export function pager(page, filters, next, [first, more] = ["Newest", "Older"]) {
  const to = (text, cursor) => link(text, `${page}?${query({ ...filters, cursor })}`);
  return element("p.pager", filters.cursor && to(first), next && to(more, next));
}

/** One page of a list, as a card of rows with its pager. */
export function listing(page, filters, { items, next }, rowOf, none) {
  const isFiltered = Object.values(filters).some(Boolean);
  const empty = element("li.quiet.none", isFiltered ? "Nothing matches." : none);
  const rows = fill(element("ul.card.rows"), items.length ? items.map(rowOf) : empty);
  return element("div", rows, pager(page, filters, next));
}
