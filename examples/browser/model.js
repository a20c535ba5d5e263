import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

const METADATA_FIELD = 14; // of ONNX's ModelProto

/** Gives a function from a canvas' ImageData to [{label, score, box}]. A box is left, top, right, bottom in pixels. */
export async function load(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(`${address} cannot be fetched (${response.status}).`);
  const file = new Uint8Array(await response.arrayBuffer());
  const session = await ort.InferenceSession.create(file);
  const { labels, thresholds } = metadataOf(file);

  return async ({ data: rgba, width, height }) => {
    const rgb = new Uint8Array(height * width * 3);
    for (let index = 0; index < rgb.length; index++) rgb[index] = rgba[index + Math.floor(index / 3)];
    // The file resizes the image itself.
    const outputs = await session.run({ image: new ort.Tensor("uint8", rgb, [1, height, width, 3]) });

    if (outputs.probabilities) {
      const scores = outputs.probabilities.data;
      // Only a model that gives an image several labels has thresholds for them.
      const keys = Object.keys(thresholds);
      const ids = keys.length ? keys.filter((id) => scores[id] >= thresholds[id]) : [scores.indexOf(Math.max(...scores))];
      return ids.map((id) => ({ label: labels[id], score: scores[id] }));
    }
    const found = [];
    for (let row = 0; row < outputs.num_detections.data[0]; row++) {
      const id = outputs.detection_classes.data[row];
      const score = outputs.detection_scores.data[row];
      const [top, left, bottom, right] = outputs.detection_boxes.data.subarray(4 * row, 4 * row + 4);
      const box = [left * width, top * height, right * width, bottom * height];
      if (score >= thresholds[id]) found.push({ label: labels[id], score, box });
    }
    return found;
  };
}

/** The file has its labels and thresholds, but onnxruntime-web does not hand them out. */
function metadataOf(file) {
  const metadata = {};
  for (const [number, entry] of protobufFields(file)) {
    if (number !== METADATA_FIELD) continue;
    const [key, value] = [...protobufFields(entry)].map(([, bytes]) => new TextDecoder().decode(bytes));
    metadata[key] = JSON.parse(value);
  }
  return metadata;
}

/** The number and the bytes of each field that is a string or a message. A model's other fields are integers. */
function* protobufFields(bytes) {
  let place = 0;
  function integer() {
    const byte = bytes[place++];
    return byte >= 128 ? byte - 128 + 128 * integer() : byte;
  }
  while (place < bytes.length) {
    const tag = integer();
    const length = integer();
    if (tag % 8 === 2) yield [tag >> 3, bytes.subarray(place, (place += length))];
  }
}
