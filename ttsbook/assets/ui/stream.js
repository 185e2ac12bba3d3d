// Plays a stream while it is being made.

const LEAD = 0.15; // seconds between a late chunk's arrival and its start
const MOST_AHEAD = 30; // seconds of sound that may be waiting to be heard

// Where a chunk starts, in samples: where the last one ends, unless that moment has passed.
function nextStart(end, now, rate) {
  const inTime = end !== null && end >= (now + 0.01) * rate;
  return inTime ? end : Math.ceil((now + LEAD) * rate);
}

function wavOf(parts, rate) {
  const size = sum(parts.map((part) => part.byteLength));
  const numbers = (...values) => new Uint32Array(values);
  // Two of the numbers are pairs of 16-bit fields: PCM with one channel, and 2 bytes a sample of 16 bits.
  const format = numbers(16, 0x10001, rate, 2 * rate, 0x100002);
  const header = ["RIFF", numbers(36 + size), "WAVEfmt ", format, "data", numbers(size)];
  return URL.createObjectURL(new Blob([...header, ...parts], { type: "audio/wav" }));
}

// Each chunk has when it `arrived`, when it `plays`, its `seconds`, and the `work` that Python took to make it.
function report(chunks, underruns) {
  if (chunks.length === 0) return "No sound was made";
  const seconds = sum(chunks.map((chunk) => chunk.seconds));
  const work = sum(chunks.map((chunk) => chunk.work));
  return [
    `first audio ${Math.round(1000 * chunks[0].arrived)} ms`,
    `${(seconds / work).toFixed(1)}× real time`,
    `underruns ${underruns}`,
    `${seconds.toFixed(1)} s of speech`,
  ].join(" · ");
}

function drawTimeline(chunks, width) {
  if (chunks.length === 0) return null;
  const last = chunks.at(-1);
  const box = { left: LEFT, top: 0, width: width - LEFT, height: 40 };
  const time = xAxis(box, "time since the request (s)", 0, Math.max(last.plays + last.seconds, last.arrived));

  function block(start, seconds, top, colour, number) {
    const length = Math.max(time.at(start + seconds) - time.at(start) - 1, 1);
    return rect(time.at(start), top, length, 16, colour, { opacity: number % 2 ? 0.6 : 1 });
  }

  const blocks = chunks.map((chunk, number) => [
    block(Math.max(chunk.arrived - chunk.work, 0), chunk.work, 1, ACCENT, number),
    block(chunk.plays, chunk.seconds, 23, COOL, number),
  ]);
  return { height: box.height + BELOW, marks: [text(0, 13, "made"), text(0, 35, "heard"), blocks, time.marks] };
}

function streamPanel(view, chunks, draw = drawTimeline) {
  const status = note("Waiting for the first chunk…");
  const timeline = plot(view, "When each chunk was made, and when it was heard", (width) => draw(chunks, width));
  const hint = html("div", { class: "note" }, "Each block is a chunk. One that is not made in time leaves a gap: an underrun.");
  const words = note();
  const ending = bar();
  function leave(source, name) {
    put(ending, clip(view, "Replay", source), html("a", { href: source, download: name }, "Download"));
  }
  return { status, words, timeline, ending, leave, element: html("div", {}, status, timeline, hint, words, ending) };
}

// A stream that is over: the same report, by the same rule, from the times that Python noted.
function storedStream(view, { sound, chunks, rate, ending }) {
  const timed = [];
  let arrived = 0;
  let end = null;
  let underruns = 0;
  for (const chunk of chunks) {
    arrived += chunk.work;
    const start = nextStart(end, arrived, rate);
    if (end !== null && start !== end) underruns += 1;
    end = start + Math.round(chunk.seconds * rate);
    timed.push({ ...chunk, arrived, plays: start / rate });
  }

  const panel = streamPanel(view, timed);
  put(panel.status, report(timed, underruns), ending);
  panel.timeline.redraw();
  if (timed.length) panel.leave(sound, "speech.mp3");
  return panel.element;
}

// `ask(index)` gives a promise of each chunk, and of null after the last.
// `onSilent(seconds)` is told once how much was heard, when the sound ends or is stopped.
function liveStream(view, ask, tellStop, { draw, onSilent, stopWords = "Stop" } = {}) {
  const parts = [];
  const chunks = [];
  const panel = streamPanel(view, chunks, draw);
  const began = performance.now();
  const elapsed = () => (performance.now() - began) / 1000;
  let context = null;
  let contextBegan = 0;
  let rate = 0;
  let end = null; // of the last chunk, in samples on the context's clock
  let underruns = 0;
  let silenced = false; // another sound took over, but the chunks still come
  let stopped = false;

  function secondsHeard() {
    const now = context ? contextBegan + context.currentTime : 0;
    return sum(chunks.map((chunk) => clamp(now - chunk.plays, 0, chunk.seconds)));
  }

  function silence() {
    if (!silenced) onSilent?.(secondsHeard());
    silenced = true;
    allow.hidden = true;
    stop.hidden = true;
    if (context && context.state !== "closed") context.close();
  }

  function halt() {
    stopped = true;
    silence();
    return tellStop();
  }

  const stop = view.button(stopWords, halt);
  const allow = view.button("Allow sound", () => context.resume(), { hidden: true });
  put(panel.ending, stop, allow);
  view.onHush(panel, () => {
    if (context && !silenced) silence();
  });
  view.cleanups.push(() => {
    stopped = true;
  });

  function openContext() {
    context = new AudioContext({ sampleRate: rate });
    context.onstatechange = () => {
      allow.hidden = context.state !== "suspended";
    };
    setTimeout(context.onstatechange, 300); // a context that the browser refuses never changes its state
    contextBegan = elapsed();
    view.hushOthers(panel);
  }

  // Books the samples, and gives the time at which they play.
  function schedule(samples) {
    if (!context) openContext();
    const start = silenced ? end ?? 0 : nextStart(end, context.currentTime, rate);
    if (end !== null && start !== end) underruns += 1;
    end = start + samples.length;
    if (!silenced) {
      const buffer = new AudioBuffer({ length: samples.length, sampleRate: rate });
      buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(context.destination);
      source.start(start / rate);
    }
    return contextBegan + start / rate;
  }

  function receive(chunk) {
    const arrived = elapsed();
    const samples = new Int16Array(bytesOf(chunk.pcm).buffer);
    if (samples.length === 0) return;
    rate = chunk.rate;
    parts.push(samples);
    chunks.push({ arrived, plays: schedule(samples), seconds: samples.length / rate, work: chunk.work });
    put(panel.status, report(chunks, underruns));
    put(panel.words, chunk.text);
    panel.timeline.redraw();
  }

  async function waitWhileAhead(seconds) {
    while (!silenced && context && end / rate - context.currentTime > seconds) {
      await new Promise((wake) => setTimeout(wake, 100));
    }
  }

  async function pull() {
    let ending = " · stopped";
    let coming = ask(0);
    try {
      for (let index = 1; !stopped; index++) {
        const following = ask(index); // Python works on this one while we handle the one before
        following.catch(() => {}); // its failure is reported when its turn comes
        const chunk = await coming;
        if (!chunk) break;
        coming = following;
        receive(chunk);
        if (chunk.ending !== null) {
          ending = chunk.ending;
          break;
        }
        await waitWhileAhead(MOST_AHEAD);
      }
    } catch (problem) {
      view.fail(problem);
    }
    put(panel.status, report(chunks, underruns), ending);
    if (parts.length) panel.leave(wavOf(parts, rate), "speech.wav");
    panel.ending.prepend(stop, allow);
    await waitWhileAhead(-0.2); // until the last chunk has been heard
    silence();
  }

  pull();
  return Object.assign(panel.element, { halt, redraw: panel.timeline.redraw });
}
