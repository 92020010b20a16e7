// The list of cases: filters, keys, and details that are drawn on first opening.

const byId = (id) => document.getElementById(id);
const cases = [...document.querySelectorAll(".case")];
const toggles = [...document.querySelectorAll("button[aria-pressed]")];
const chosen = { status: null, group: null };

function section({ caption, tone, headline, body, remedy, hlo, errors }) {
  return el(
    "div", `section ${tone}`,
    el("h3", "", el("span", "label", caption), ...prose(headline)),
    body && el("pre", "", body),
    errors && errorPictures(errors),
    ...(hlo ? hloChange(hlo) : []),
    remedy && el("p", "aside", ...prose(remedy.replace(/: (xla-golden .*)$/, ": `$1`"))),
  );
}

function draw(row) {
  const data = row.querySelector("script");
  if (!data) return;
  const sections = JSON.parse(data.textContent).map(section);
  data.replaceWith(...(sections.length ? sections : [el("p", "section aside", "No findings.")]));
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const row of cases) {
    row.hidden = !(
      words.every((word) => row.dataset.words.includes(word)) &&
      [null, row.dataset.status].includes(chosen.status) &&
      [null, ...row.dataset.groups.split(" ")].includes(chosen.group)
    );
    shown += !row.hidden;
  }
  for (const button of toggles) {
    const pressed = Object.keys(chosen).some((key) => button.dataset[key] === chosen[key]);
    button.setAttribute("aria-pressed", pressed);
  }
  byId("count").textContent = `${shown} of ${cases.length}`;
  byId("nothing").hidden = shown > 0;
}

for (const button of toggles) {
  const key = "status" in button.dataset ? "status" : "group";
  button.addEventListener("click", () => {
    chosen[key] = chosen[key] === button.dataset[key] ? null : button.dataset[key];
    filter();
  });
}
for (const row of cases) row.addEventListener("toggle", () => draw(row));
byId("filter").addEventListener("input", filter);
byId("fold").addEventListener("click", () => cases.forEach((row) => (row.open = false)));
byId("more-groups")?.addEventListener("click", (event) => {
  toggles.forEach((button) => (button.hidden = false));
  event.target.remove();
});
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === byId("filter")) return;
  if (event.key === "/") {
    event.preventDefault();
    byId("filter").select();
  } else if (event.key === "j" || event.key === "k") {
    const shown = cases.filter((row) => !row.hidden);
    const position = shown.indexOf(document.activeElement.closest(".case"));
    shown[position + (event.key === "j" ? 1 : -1)]?.firstElementChild.focus();
  }
});

filter();
// A small change needs no click, and a large one starts as a list.
const notable = cases.filter((row) => row.matches(".bad, .warn, .note"));
for (const row of notable.length <= 3 ? notable : []) {
  draw(row);
  row.open = true;
}
