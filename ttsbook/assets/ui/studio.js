async function build(root, data, view) {
  const OWN_CLIP = ""; // among the voices of a model that has some, and can imitate a clip too
  const status = note("Waiting for Python…");
  const stage = html("div");
  const reference = bar();
  let hasClip = false;
  let playing = null;
  let recorder = null;

  function field(words, input, wide = false) {
    const label = html("label", { class: wide && "wide" }, words, input);
    label.input = input;
    return label;
  }

  function numberField(words, step) {
    return field(words, html("input", { type: "number", step, min: 0, placeholder: "default" }));
  }

  async function whileSaying(words, work) {
    put(status, words);
    try {
      return await work();
    } finally {
      put(status);
    }
  }

  // `about` describes the model that is loaded, and is null if the chosen one is not.
  function showControls(about) {
    const voices = (about?.voices ?? []).map((name) => [name, name]);
    voice.hidden = voices.length === 0;
    if (about?.clones && hasClip) voices.push([OWN_CLIP, "the clip below"]);
    voice.offer(voices);
    cloning.hidden = !about?.clones;
    noCloning.hidden = !about || about.clones;
    for (const [name, control] of Object.entries(settings)) {
      control.hidden = !about?.settings.includes(name);
    }
    speak.disabled = !about || !view.live;
    download.hidden = true;
  }

  // A choice that is made meanwhile stays the one that is shown.
  async function load() {
    const name = model.input.value;
    showControls(null);
    const about = await whileSaying(`Loading ${name}…`, () => view.latest("load", name));
    loaded = { name, about };
    if (model.input.value === name) showControls(about);
  }

  function chooseModel() {
    const name = model.input.value;
    if (loaded?.name === name) return showControls(loaded.about);
    if (!Object.hasOwn(data.downloads, name)) return startLoading();
    showControls(null);
    put(download, `${name} is a download of ${data.downloads[name]}, unless it is in the cache already.`, confirm);
    download.hidden = false;
  }

  function startLoading() {
    loaded = null; // Python lets the last model go first
    return load();
  }

  function showClip({ name, sound, seconds }) {
    hasClip = true;
    put(reference, clip(view, "The clip to imitate", sound), `${name}, ${seconds.toFixed(1)} s`);
  }

  async function upload(blob, name) {
    if (blob.size > data.mostBytes) throw new Error(`${name} is too large: the limit is ${data.mostBytes >> 20} MB`);
    await whileSaying("Sending the clip…", async () => {
      await sendInParts(view, blob);
      showClip(await view.call("uploaded", name));
    });
    if (loaded?.name === model.input.value) showControls(loaded.about);
    voice.input.value = OWN_CLIP;
  }

  function uploadChosenFile() {
    const [chosen] = file.input.files;
    if (chosen) return upload(chosen, chosen.name);
  }

  async function toggleRecording() {
    if (recorder?.state === "recording") return recorder.stop();
    recorder = await startRecording(view, "upload a clip", (blob) => {
      record.textContent = "Record";
      file.input.value = "";
      return upload(blob, "recording");
    });
    record.textContent = "Stop recording";
  }

  async function speakText() {
    const given = {};
    for (const [name, { hidden, input }] of Object.entries(settings)) {
      if (hidden || input.value === "") continue;
      given[name] = input.type === "number" ? Number(input.value) : input.value;
    }
    await playing?.halt();
    const take = await view.call("speak", words.input.value, voice.input.value, transcript.input.value, given);
    const askForChunk = (index) => view.call("chunk", take, index);
    playing = liveStream(view, askForChunk, () => view.call("stop", take));
    put(stage, playing);
  }

  const sized = (name) => (Object.hasOwn(data.downloads, name) ? `${name} (${data.downloads[name]})` : name);
  const model = view.select("Model", data.models.map((name) => [name, sized(name)]), chooseModel);
  const voice = view.select("Voice", [], () => {});
  const confirm = view.button("Download and load", startLoading);
  const download = bar();
  let loaded = null;

  const fileInput = html("input", { type: "file", accept: "audio/*,video/*", onchange: view.guard(uploadChosenFile) });
  const file = field("Clip to imitate", fileInput);
  const record = view.button("Record", toggleRecording);
  const transcript = field("Transcript", html("input", { type: "text", placeholder: "the words of the clip" }), true);
  const transcribe = view.button("Transcribe", async () => {
    transcript.input.value = await whileSaying("Transcribing with Whisper…", () => view.call("transcribe"));
  }, { title: "Uses Whisper, which is downloaded the first time" });
  const cloning = html("div", {}, bar(file, record, transcribe), reference, transcript);
  const noCloning = note("This model cannot imitate a clip, so there is no Record or upload. mini can.");

  const words = field("Text", html("textarea", { rows: 3 }, data.text), true);
  const settings = {
    seed: numberField("Seed", 1),
    temperature: numberField("Temperature", 0.1),
    top_k: numberField("Top-k", 1),
    top_p: numberField("Top-p", 0.05),
    cfg: numberField("Guidance", 0.1),
    language: field("Language", html("input", { type: "text", placeholder: "auto", size: 8 })),
    instruct: field("Instruction", html("input", { type: "text" })),
  };
  const speak = view.button("Speak", speakText);

  view.cleanups.push(() => {
    if (recorder?.state === "recording") recorder.stop();
  });
  showControls(null);
  put(root, bar(model, voice), download, noCloning, cloning, words, bar(Object.values(settings)), bar(speak, status), stage);

  // Python outlives the page, so after a reload the panel takes up what it holds.
  const current = await view.call("current");
  const held = view.live ? await view.call("reference") : null;
  put(status);
  model.input.value = current.name;
  words.input.value = current.text ?? data.text;
  if (held) {
    showClip(held);
    transcript.input.value = held.transcript;
  }
  if (current.about) {
    loaded = current;
    showControls(current.about);
    const offered = [...voice.input.options].some((option) => option.value === current.voice);
    if (offered) voice.input.value = current.voice;
  }

  if (view.live) {
    if (!current.about) await chooseModel();
  } else {
    for (const control of root.querySelectorAll("input, select, textarea, button")) control.disabled = true;
    put(status, "This is a saved copy of the panel. Run the notebook to use it.");
  }
  if (current.last) put(stage, storedStream(view, current.last));
}
