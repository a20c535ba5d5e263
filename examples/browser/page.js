import { load } from "./model.js";

const [input, status, canvas, list] = ["input", "p", "canvas", "ol"].map((tag) => document.querySelector(tag));
const context = canvas.getContext("2d");
addEventListener("unhandledrejection", ({ reason }) => (status.textContent = reason));

async function show(predict, file) {
  const image = await createImageBitmap(file); // upright
  canvas.width = image.width;
  canvas.height = image.height;
  context.drawImage(image, 0, 0);
  const found = await predict(context.getImageData(0, 0, image.width, image.height));

  context.strokeStyle = context.fillStyle = "lime";
  context.lineWidth = Math.max(image.width / 400, 1);
  context.font = `${10 * context.lineWidth}px sans-serif`;
  context.textBaseline = "top";
  list.replaceChildren();
  for (const { label, score, box = [] } of found) {
    const words = [label, score.toFixed(3), ...box.map((edge) => edge.toFixed(1))];
    list.appendChild(document.createElement("li")).textContent = words.join(" ");
    if (box.length) {
      const [left, top, right, bottom] = box;
      context.strokeRect(left, top, right - left, bottom - top);
      context.fillText(label, left + 2, top + 2);
    }
  }
  status.textContent = `Found ${found.length} in ${file.name}.`;
}

load("model.onnx").then((predict) => {
  input.onchange = () => input.files[0] && show(predict, input.files[0]);
  input.disabled = false;
  status.textContent = "Choose an image.";
});
