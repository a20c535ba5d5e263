"use strict";
// The tags beside the boxes of an image.
const MOST_COVERED = 0.1; // of a box's area, by all tags together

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
function placeTags(frame, tagged, textOf) {
  frame.querySelectorAll("i").forEach((tag) => tag.remove());
  if (!tagged.length) return;
  const tags = tagged.map((box) => element("i", { className: box.className }, textOf(box)));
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

