// One image at a time: the wheel, + and - zoom, dragging moves, and the arrow keys turn to the next one.
const ZOOM_STEP = 1.5;
const MOST_ZOOM = 24;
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
  const tagged = [...frame.querySelectorAll("b.missed, b.wrong"), ...frame.querySelectorAll("b.right")];
  placeTags(frame, tagged, (box) => box.title);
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
