// Records in the browser, and sends a file to Python.

const PART_BYTES = 3 * 2 ** 16; // one message of a megabyte is more than Colab will carry

async function sendInParts(view, blob) {
  for (let start = 0; start === 0 || start < blob.size; start += PART_BYTES) {
    const bytes = new Uint8Array(await blob.slice(start, start + PART_BYTES).arrayBuffer());
    const characters = Array.from(bytes, (byte) => String.fromCharCode(byte));
    await view.call("part", start, btoa(characters.join("")));
  }
}

// Gives a recorder that has started. When it is stopped, `onRecorded` gets the file.
async function startRecording(view, otherWay, onRecorded) {
  if (!navigator.mediaDevices) throw new Error(`The browser allows recording only on https or localhost; ${otherWay} instead.`);
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  const release = () => microphone.getTracks().forEach((track) => track.stop());
  view.cleanups.push(release);

  const recorder = new MediaRecorder(microphone);
  recorder.ondataavailable = view.guard((event) => {
    release();
    return onRecorded(event.data);
  });
  recorder.start();
  return recorder;
}
