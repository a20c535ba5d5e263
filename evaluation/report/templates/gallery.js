// The grid and its filters. Names and captions are users' text, so they only ever become text nodes.
const PAGE_SIZE = 24;
const byId = (id) => document.getElementById(id);
const entries = JSON.parse(byId("gallery-entries").textContent);
let matching = entries;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A thumbnail has room only for the scores of its wrong predictions. Its caption names their classes.
const thumbnails = new ResizeObserver((resized) => {
  for (const { target } of resized) {
    const scored = [...target.querySelectorAll("b.wrong")].filter((box) => box.dataset.score);
    placeTags(target, scored, (box) => box.dataset.score);
  }
});

// `path` is from shapes.py, and is stretched over its box.
function shape(path) {
  const [svg, outline] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 99 99");
  svg.setAttribute("preserveAspectRatio", "none");
  outline.setAttribute("d", path);
  svg.append(outline);
  return svg;
}

function imageWithBoxes(entry) {
  const frame = element("span", { className: "image" });
  frame.style.setProperty("--aspect", entry.aspect);
  frame.append(element("img", { src: entry.image, alt: entry.name, draggable: false }));
  const chosenClass = byId("class-filter").value;
  for (const [kind, className, text, ymin, xmin, ymax, xmax, path] of entry.marks) {
    const box = element("b", { className: kind, title: text });
    box.dataset.score = text.slice(className.length).trim();
    box.toggleAttribute("data-faded", Boolean(chosenClass) && className !== chosenClass);
    box.style.inset = [ymin, 1 - xmax, 1 - ymax, xmin].map((share) => `${100 * share}%`).join(" ");
    if (path) box.append(shape(path));
    frame.append(box);
  }
  return frame;
}

function figure(entry, position) {
  const name = element("span", { className: "muted" }, entry.name);
  const caption = element("figcaption", {}, entry.caption, element("br", {}), name);
  if (!entry.image) return element("figure", {}, caption);
  const frame = imageWithBoxes(entry);
  thumbnails.observe(frame);
  const button = element("button", { onclick: () => openZoom(position) }, frame);
  return element("figure", {}, button, caption);
}

function showMore() {
  const grid = byId("gallery");
  const first = grid.childElementCount;
  const added = matching.slice(first, first + Math.max(PAGE_SIZE, first));
  grid.append(...added.map((entry, offset) => figure(entry, first + offset)));
  const shown = grid.childElementCount;
  byId("gallery-more").hidden = shown === matching.length;
  byId("gallery-count").textContent = `Showing ${shown.toLocaleString("en")} of ${matching.length.toLocaleString("en")}`;
}

// An empty kind or class stands for all of them.
function topicsOf(entry, kind, className) {
  return entry.topics.filter((topic) => (!kind || topic[0] === kind) && (!className || topic[1] === className));
}

// Each option says how many images it leads to, given the other filter.
function fillOptions(select, allText, valuesOf) {
  const chosen = select.value;
  const counts = new Map(chosen ? [[chosen, 0]] : []);
  for (const entry of entries) {
    for (const value of new Set(valuesOf(entry))) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  const values = [...counts.keys()].sort(new Intl.Collator("en", { numeric: true }).compare);
  const options = values.map((value) => new Option(`${value} (${counts.get(value).toLocaleString("en")})`, value));
  select.replaceChildren(new Option(allText, ""), ...options);
  select.value = chosen;
}

function applyFilters() {
  const kind = byId("kind-filter").value;
  const className = byId("class-filter").value;
  fillOptions(byId("kind-filter"), "All kinds", (entry) => topicsOf(entry, "", className).map((topic) => topic[0]));
  fillOptions(byId("class-filter"), "All classes", (entry) => topicsOf(entry, kind, "").map((topic) => topic[1]));
  matching = kind || className ? entries.filter((entry) => topicsOf(entry, kind, className).length) : entries;
  thumbnails.disconnect();
  byId("gallery").replaceChildren();
  showMore();
}

byId("kind-filter").onchange = applyFilters;
byId("class-filter").onchange = applyFilters;
byId("gallery-more").onclick = showMore;
applyFilters();

