"use strict";

const VIEW_SIDE = 1200; // the canvas's longer side, in pixels
const MASK_OPACITY = "73"; // as the end of a colour in hex
const CAMERA_QUALITY = 0.9;
const RETRY_MILLISECONDS = 1000;

const element = (id) => document.getElementById(id);
const view = element("view");
const colours = view.dataset.colours.split(",");
const colourOf = (answer) => colours[answer.id % colours.length];

let camera = null; // the MediaStream, while it is on
let turn = 0; // counts the user's choices, so that a late answer to an earlier one is dropped

async function predict(file) {
  const started = performance.now();
  const response = await fetch("predict", { method: "POST", body: file }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const reply = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (reply.error) {
    throw new Error(reply.error);
  }
  const version = response.headers.get("Shardline-Version");
  return { ...reply.images[0], version, milliseconds: performance.now() - started };
}

// `image` is null for a format that the server reads but this browser does not.
function show(image, result) {
  const scale = VIEW_SIDE / Math.max(result.width, result.height);
  view.width = Math.max(1, Math.round(result.width * scale));
  view.height = Math.max(1, Math.round(result.height * scale));
  const pen = view.getContext("2d");
  pen.fillStyle = image ? "white" : "silver"; // the model sees transparent areas as white too
  pen.fillRect(0, 0, view.width, view.height);
  if (image) {
    pen.drawImage(image, 0, 0, view.width, view.height);
  }
  const bestLast = [...result.predictions.entries()].reverse(); // so that it ends up on top
  bestLast.forEach(([, answer]) => answer.mask && drawMask(pen, answer));
  bestLast.forEach(([rank, answer]) => drawAnswer(pen, answer, rank));
  view.hidden = false;
  element("hint").hidden = true;

  const count = result.predictions.length;
  const found = count === 1 ? "1 answer" : `${count} answers`;
  const notice = image ? "" : " This browser cannot show the image.";
  element("status").textContent = `${count ? found : "Nothing found"} in ${Math.round(result.milliseconds)} ms.${notice}`;
  element("unfamiliar").hidden = !result.unfamiliar;
  element("error").textContent = "";
  element("version").textContent = result.version;
  element("answers").replaceChildren(...result.predictions.map(listItem));
}

// COCO's form: signed numbers of five bits a character. From the fourth on, each is added to the last but one.
function runLengths(counts) {
  const runs = [];
  let [value, unit] = [0, 1];
  for (const character of counts) {
    const bits = character.charCodeAt(0) - 48;
    value += (bits & 31) * unit;
    unit *= 32;
    if (!(bits & 32)) {
      runs.push(value - (bits & 16 ? unit : 0) + (runs.length > 2 ? runs.at(-2) : 0));
      [value, unit] = [0, 1];
    }
  }
  return runs;
}

// The runs go down the image's columns, outside and inside the mask by turns. Each pixel of the view takes the nearest.
function drawMask(pen, answer) {
  const [height, width] = answer.mask.size;
  const across = (column) => Math.round((column * view.width) / width);
  const down = (row) => Math.round((row * view.height) / height);
  pen.fillStyle = colourOf(answer) + MASK_OPACITY;
  let end = 0;
  runLengths(answer.mask.counts).forEach((length, index) => {
    const start = end;
    end += length;
    for (let column = Math.floor(start / height); index % 2 && column * height < end; column++) {
      const top = down(Math.max(start - column * height, 0));
      const bottom = down(Math.min(end - column * height, height));
      pen.fillRect(across(column), top, across(column + 1) - across(column), bottom - top);
    }
  });
}

// The labels of a whole image stand below each other in its corner.
function drawAnswer(pen, answer, rank) {
  const [ymin, xmin, ymax, xmax] = answer.box ?? [0, 0, 0, 0];
  const left = xmin * view.width;
  const top = ymin * view.height;
  pen.strokeStyle = colourOf(answer);
  pen.lineWidth = 4;
  if (answer.box) {
    pen.strokeRect(left, top, (xmax - xmin) * view.width, (ymax - ymin) * view.height);
  }

  const caption = `${answer.label} ${answer.score.toFixed(2)}`;
  pen.font = "26px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const margin = 6;
  const tagWidth = pen.measureText(caption).width + 2 * margin;
  const tagHeight = 34;
  const tagLeft = Math.max(0, Math.min(left - pen.lineWidth / 2, view.width - tagWidth));
  const tagTop = answer.box ? Math.max(0, top - tagHeight) : rank * tagHeight;
  pen.fillStyle = colourOf(answer);
  pen.fillRect(tagLeft, tagTop, tagWidth, tagHeight);
  pen.fillStyle = "white";
  pen.fillText(caption, tagLeft + margin, tagTop + tagHeight / 2);
}

function listItem(answer) {
  const item = document.createElement("li");
  item.style.borderColor = colourOf(answer);
  for (const [className, textContent] of [["label", answer.label], ["score", answer.score.toFixed(2)]]) {
    item.append(Object.assign(document.createElement("span"), { className, textContent }));
  }
  return item;
}

function showError(message) {
  view.hidden = true;
  element("hint").hidden = false;
  element("status").textContent = "";
  element("unfamiliar").hidden = true;
  element("answers").replaceChildren();
  element("error").textContent = message;
}

async function useFile(file) {
  if (!file) {
    return;
  }
  stopCamera();
  const thisTurn = turn;
  element("status").textContent = "Predicting…";
  try {
    const [result, image] = await Promise.all([predict(file), createImageBitmap(file).catch(() => null)]);
    if (thisTurn === turn) {
      show(image, result);
    }
    image?.close();
  } catch (error) {
    if (thisTurn === turn) {
      showError(`${file.name}: ${error.message}`);
    }
  }
}

async function startCamera() {
  if (!navigator.mediaDevices) {
    showError("Browsers allow the camera only on localhost or over HTTPS.");
    return;
  }
  turn += 1;
  const thisTurn = turn;
  const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    if (thisTurn !== turn) {
      stream.getTracks().forEach((track) => track.stop());
      return;
    }
    camera = stream;
    camera.getVideoTracks()[0].addEventListener("ended", stopCamera);
    element("camera").textContent = "Stop the camera";
    video.srcObject = camera;
    await video.play();
  } catch (error) {
    if (thisTurn === turn) {
      stopCamera();
      showError(`The camera cannot be used: ${error.message}`);
    }
    return;
  }
  await followCamera(video, thisTurn);
}

// One request at a time, each shown on the frame that it was made from.
async function followCamera(video, thisTurn) {
  const frame = document.createElement("canvas");
  while (thisTurn === turn) {
    frame.width = video.videoWidth;
    frame.height = video.videoHeight;
    frame.getContext("2d").drawImage(video, 0, 0);
    try {
      const result = await predict(await new Promise((done) => frame.toBlob(done, "image/jpeg", CAMERA_QUALITY)));
      if (thisTurn === turn) {
        show(frame, result);
      }
      await new Promise(requestAnimationFrame); // which also rests while the tab is hidden
    } catch (error) {
      if (thisTurn === turn) {
        showError(error.message);
      }
      await new Promise((done) => setTimeout(done, RETRY_MILLISECONDS));
    }
  }
}

function stopCamera() {
  turn += 1;
  camera?.getTracks().forEach((track) => track.stop());
  camera = null;
  element("camera").textContent = "Start the camera";
}

element("camera").addEventListener("click", () => (camera ? stopCamera() : startCamera()));
element("choose").addEventListener("click", () => element("file").click());
element("file").addEventListener("change", (event) => {
  useFile(event.target.files[0]);
  event.target.value = ""; // so that the same file can be chosen again
});
document.addEventListener("paste", (event) => useFile(event.clipboardData.files[0]));
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  useFile(event.dataTransfer.files[0]);
});
