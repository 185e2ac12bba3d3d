// One turn on one clock: each fragment of text, each chunk of sound, and the language model's cache.
function drawTurn(turn, chunks, width) {
  if (chunks.length === 0) return null;
  const last = chunks.at(-1);
  const box = { left: LEFT, top: 0, width: width - LEFT, height: 112 };
  const time = xAxis(box, "time since the question (s)", 0, turn.delay + Math.max(last.plays + last.seconds, last.arrived));

  function block(start, seconds, top, colour, opacity = 1) {
    const left = time.at(turn.delay + start);
    return rect(left, top, Math.max(time.at(turn.delay + start + seconds) - left - 1, 1), 14, colour, { opacity });
  }

  // What came after an interruption is grey.
  const marks = turn.fragments.map(([when]) => rect(time.at(when), 1, 2, 14, ACCENT));
  let before = 0;
  let silentAt = 0;
  for (const chunk of chunks) {
    const heard = clamp((turn.heard ?? Infinity) - before, 0, chunk.seconds);
    marks.push(block(Math.max(chunk.arrived - chunk.work, 0), chunk.work, 21, ACCENT, 0.6));
    if (heard > 0) {
      marks.push(block(chunk.plays, heard, 41, COOL));
      silentAt = turn.delay + chunk.plays + heard;
    }
    if (heard < chunk.seconds) marks.push(block(chunk.plays + heard, chunk.seconds - heard, 41, GREY));
    before += chunk.seconds;
  }

  // The cache grows with each fragment. At the end it is cut back to what was heard, and to its window.
  const sizes = [[0, turn.cacheBefore], ...turn.fragments.map(([when, , size]) => [when, size])];
  if (turn.cacheAfter !== null) sizes.push([Math.max(silentAt, sizes.at(-1)[0]), turn.cacheAfter]);
  const low = Math.min(...sizes.map(([, size]) => size));
  const high = Math.max(...sizes.map(([, size]) => size));
  const heightOf = (size) => 106 - (40 * (size - low)) / (high - low || 1);
  const points = sizes.flatMap(([when, size], index) => [
    [time.at(when), heightOf(sizes[Math.max(index - 1, 0)][1])],
    [time.at(when), heightOf(size)],
  ]);
  points.push([width, points.at(-1)[1]]);

  const labels = [text(0, 12, "text"), text(0, 32, "made"), text(0, 52, "heard"), text(0, 90, "cache")];
  labels.push(text(LEFT - 4, 72, high, "end"), text(LEFT - 4, 108, low, "end"));
  return { height: box.height + BELOW, marks: [labels, marks, line(points, ACCENT), time.marks] };
}

async function build(root, data, view) {
  const turns = html("div", { class: "turns", role: "log" });
  const writing = html("p");
  const status = note("Waiting for Python…");
  const stage = html("div");
  let playing = null;
  let ending = Promise.resolve(); // of the last turn
  let recorder = null;
  let cache = 0;

  function show(state) {
    cache = state.cache;
    put(turns, state.turns.map(({ question, written, heard, interrupted }) => {
      const words = (sentence) => sentence.split(/\s+/).filter(Boolean);
      const unheard = interrupted && html("del", {}, words(written).slice(words(heard).length).join(" "));
      return html("p", {}, html("b", {}, question), html("br"), heard, " ", unheard);
    }));
    turns.scrollTop = turns.scrollHeight;
    put(writing);
    put(status, `The cache holds ${cache} entries.`);
  }

  async function interrupt() {
    playing?.halt();
    await ending;
  }

  async function ask(question) {
    await interrupt();
    const asked = performance.now();
    const turn = { fragments: [], heard: null, cacheBefore: cache, cacheAfter: null };
    const { number } = await view.call("ask", question);
    turn.delay = (performance.now() - asked) / 1000;

    async function askForChunk(index) {
      const chunk = await view.call("chunk", number, index);
      if (chunk && turn.heard === null) {
        turn.fragments.push(...chunk.fragments);
        put(writing, html("b", {}, question), html("br"), turn.fragments.map(([, fragment]) => fragment));
      }
      return chunk;
    }

    const endTurn = view.guard(async (seconds) => {
      turn.heard = seconds;
      show(await view.call("heard", number, seconds));
      turn.cacheAfter = cache;
      stream.redraw();
    });

    const stream = liveStream(view, askForChunk, () => {}, {
      draw: (chunks, width) => drawTurn(turn, chunks, width),
      onSilent: (seconds) => (ending = endTurn(seconds)),
      stopWords: "Interrupt",
    });
    playing = stream;
    put(stage, stream);
  }

  async function sendTyped() {
    const question = typed.value;
    if (!question.trim()) return;
    typed.value = "";
    try {
      await ask(question);
    } catch (problem) {
      typed.value ||= question; // nothing is lost
      throw problem;
    }
  }

  // To start speaking interrupts the answer, as it would a person's.
  async function toggleRecording() {
    if (recorder?.state === "recording") return recorder.stop();
    await interrupt();
    recorder = await startRecording(view, "type", async (blob) => {
      speak.textContent = "Speak";
      put(status, "Transcribing… The first time, Whisper is a download of 290 MB.");
      try {
        await sendInParts(view, blob);
        await ask(await view.call("listen"));
      } finally {
        put(status);
      }
    });
    speak.textContent = "Done speaking";
  }

  const onkeydown = (event) => event.key === "Enter" && view.guard(sendTyped)();
  const typed = html("input", { type: "text", maxlength: 1000, disabled: !view.live, onkeydown });
  const speak = view.button("Speak", toggleRecording, { disabled: !view.live });
  const send = view.button("Send", sendTyped, { disabled: !view.live });
  put(root, turns, writing, stage, html("label", { class: "wide" }, "Question", typed), bar(send, speak), status);

  show(await view.call("current"));
  if (!view.live) put(status, "Run the notebook to talk.");
}
