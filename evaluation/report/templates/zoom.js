// One image at a time: the wheel, + and - zoom, dragging moves, and the arrow keys turn to the next one.
const ZOOM_STEP = 1.5;
const MOST_ZOOM = 24;
const MOST_COVERED = 0.1; // of a box's area, by all tags together
const view = byId("zoom-view");
let zoomedPosition = 0;
let zoom = 1;

function openZoom(position) {
  const entry = matching[position];
  if (!entry?.image) return;
  zoomedPosition = position;
  byId("zoom-name").textContent = entry.name;
  byId("zoom-position").textContent = `${position + 1} of ${matching.length}`;
  byId("zoom-caption").textContent = entry.caption;
  view.replaceChildren(imageWithBoxes(entry));
  if (!byId("zoom").open) byId("zoom").showModal();
  setZoom(1);
}

// The point of the view at x, y keeps showing the same spot of the image.
function setZoom(wanted, x = view.clientWidth / 2, y = view.clientHeight / 2) {
  const frame = view.firstChild;
  const across = (view.scrollLeft + x - (frame.offsetLeft - view.offsetLeft)) / frame.offsetWidth;
  const down = (view.scrollTop + y - (frame.offsetTop - view.offsetTop)) / frame.offsetHeight;
  zoom = Math.min(Math.max(wanted, 1), MOST_ZOOM);
  const fittingWidth = Math.min(view.offsetWidth, view.offsetHeight * matching[zoomedPosition].aspect);
  frame.style.width = `${Math.floor(fittingWidth * zoom)}px`;
  view.scrollTo(across * frame.offsetWidth - x, down * frame.offsetHeight - y);
  placeTags(frame);
}

function overlap(first, second) {
  const width = Math.min(first.right, second.right) - Math.max(first.left, second.left);
  const height = Math.min(first.bottom, second.bottom) - Math.max(first.top, second.top);
  return Math.max(width, 0) * Math.max(height, 0);
}

// Above, below and beside a box, each moved into the image.
function spotsAround(box, { width, height }, bounds) {
  const corners = [
    [box.left, box.top - height], [box.left, box.bottom],
    [box.right - width, box.top - height], [box.right - width, box.bottom],
    [box.right, box.top], [box.left - width, box.top], [box.left, box.top],
  ];
  return corners.map(([left, top]) => new DOMRect(
    Math.max(bounds.left, Math.min(left, bounds.right - width)),
    Math.max(bounds.top, Math.min(top, bounds.bottom - height)),
    width,
    height,
  ));
}

// The rule of inference/tags.py: a tag goes where it hides no box and no other tag, or else is left out.
// Tags keep their size, so zooming in makes room for more of them.
function placeTags(frame) {
  frame.querySelectorAll("i").forEach((tag) => tag.remove());
  const tagged = [...frame.querySelectorAll("b.missed, b.wrong"), ...frame.querySelectorAll("b.right")];
  const tags = tagged.map((box) => element("i", { className: box.className }, box.title));
  frame.append(...tags);
  const bounds = frame.getBoundingClientRect();
  const sizes = tags.map((tag) => tag.getBoundingClientRect());
  const owners = tagged.map((box) => box.getBoundingClientRect());
  const boxes = [...frame.querySelectorAll("b")].map((box) => box.getBoundingClientRect());
  const allowances = boxes.map((box) => MOST_COVERED * box.width * box.height);
  const taken = [];
  const isFree = (spot) =>
    boxes.every((box, index) => overlap(spot, box) <= allowances[index]) && !taken.some((tag) => overlap(spot, tag));
  tags.forEach((tag, number) => {
    const spot = spotsAround(owners[number], sizes[number], bounds).find(isFree);
    if (!spot) return tag.remove();
    taken.push(spot);
    boxes.forEach((box, index) => (allowances[index] -= overlap(spot, box)));
    tag.style.left = `${spot.left - bounds.left}px`;
    tag.style.top = `${spot.top - bounds.top}px`;
  });
}

byId("zoom-in").onclick = () => setZoom(zoom * ZOOM_STEP);
byId("zoom-out").onclick = () => setZoom(zoom / ZOOM_STEP);
byId("zoom-previous").onclick = () => openZoom(zoomedPosition - 1);
byId("zoom-next").onclick = () => openZoom(zoomedPosition + 1);
byId("zoom-close").onclick = () => byId("zoom").close();
byId("zoom-boxes").onchange = () => setZoom(zoom);
byId("zoom").onkeydown = (event) => {
  const buttons = { ArrowLeft: "zoom-previous", ArrowRight: "zoom-next", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out" };
  if (!buttons[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  byId(buttons[event.key]).click();
};
view.onwheel = (event) => {
  event.preventDefault();
  const { left, top } = view.getBoundingClientRect();
  setZoom(zoom * ZOOM_STEP ** (-event.deltaY / 100), event.clientX - left, event.clientY - top);
};
view.onpointermove = (event) => {
  if (event.buttons && event.pointerType === "mouse") view.scrollBy(-event.movementX, -event.movementY);
};
