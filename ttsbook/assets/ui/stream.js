// Plays a stream while it is being made. `ask(index)` gives a promise of each chunk, and null after the last.

const [LEAD, MOST_AHEAD] = [0.15, 30]; // seconds

// Where a chunk starts, in samples: where the last one ends, unless that moment has passed.
function nextStart(end, now, rate) {
  return end !== null && end >= (now + 0.01) * rate ? end : Math.ceil((now + LEAD) * rate);
}

function wavOf(parts, rate) {
  const size = parts.reduce((sum, part) => sum + part.byteLength, 0);
  const numbers = (...values) => new Uint32Array(values);
  const header = ["RIFF", numbers(36 + size), "WAVEfmt ", numbers(16, 0x10001, rate, 2 * rate, 0x100002), "data", numbers(size)];
  return URL.createObjectURL(new Blob([...header, ...parts], { type: "audio/wav" }));
}

// Each chunk has when it arrived, when it was due to play, its length, and how long Python took to make it.
function report(chunks, underruns) {
  const total = (name) => chunks.reduce((sum, chunk) => sum + chunk[name], 0);
  return `first audio ${Math.round(1000 * chunks[0].arrived)} ms · ` +
    `${(total("seconds") / total("work")).toFixed(1)}× real time · underruns ${underruns} · ${total("seconds").toFixed(1)} s`;
}

function drawTimeline(svg, chunks) {
  const span = Math.max(chunks.at(-1).plays + chunks.at(-1).seconds, chunks.at(-1).arrived), scale = (WIDTH - LEFT) / span;
  const block = (start, seconds, y, colour, at) =>
    rect(LEFT + start * scale, y, Math.max(seconds * scale - 1, 1), 16, colour, { opacity: at % 2 ? 0.6 : 1 });
  put(svg, text(0, 13, "made"), text(0, 35, "heard"), timeAxis(56, span), chunks.map((chunk, at) => [
    block(Math.max(chunk.arrived - chunk.work, 0), chunk.work, 1, ACCENT, at),
    block(chunk.plays, chunk.seconds, 23, COOL, at),
  ]));
}

function streamPanel(view) {
  const [status, words, ending] = [note("Waiting for the first chunk…"), note(), bar()];
  const timeline = figure(60, "When each chunk was made, and when it was heard");
  const leave = (source, name) =>
    put(ending, clip(view, "Replay", source), h("a", { href: source, download: name }, "Download"));
  return { status, words, timeline, ending, leave, element: h("div", {}, status, timeline, words, ending) };
}

// A stream that is over: the same report, by the same rule, from the times that Python noted.
function storedStream(view, { sound, chunks, rate, ending }) {
  const panel = streamPanel(view);
  let [arrived, end, underruns] = [0, null, 0];
  const timed = chunks.map((chunk) => {
    const start = nextStart(end, (arrived += chunk.work), rate);
    underruns += end !== null && start !== end;
    end = start + Math.round(chunk.seconds * rate);
    return { ...chunk, arrived, plays: start / rate };
  });
  put(panel.status, timed.length ? report(timed, underruns) : "No sound was made", ending);
  if (timed.length) { drawTimeline(panel.timeline, timed); panel.leave(sound, "speech.mp3"); }
  return panel.element;
}

function liveStream(view, ask, tellStop) {
  const panel = streamPanel(view), [parts, chunks] = [[], []], began = performance.now();
  let [context, rate, end, underruns, silenced, stopped, epoch] = [null, 0, null, 0, false, false, 0];
  const silence = () => { silenced = true; allow.hidden = stop.hidden = true; if (context && context.state !== "closed") context.close(); };
  const halt = () => { stopped = true; silence(); return tellStop(); };
  const stop = view.button("Stop", halt), allow = view.button("Allow sound", () => context.resume(), { hidden: true });
  view.onHush(panel, () => context && !silenced && silence());
  view.cleanups.push(() => { stopped = true; });
  put(panel.ending, stop, allow);

  function schedule(samples) {
    if (!context) {
      context = new AudioContext({ sampleRate: rate });
      context.onstatechange = () => { allow.hidden = context.state !== "suspended"; };
      setTimeout(context.onstatechange, 300);
      epoch = (performance.now() - began) / 1000;
      view.hushOthers(panel);
    }
    const start = silenced ? end ?? 0 : nextStart(end, context.currentTime, rate);
    underruns += end !== null && start !== end;
    end = start + samples.length;
    if (!silenced) {
      const buffer = new AudioBuffer({ length: samples.length, sampleRate: rate });
      buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(context.destination);
      source.start(start / rate);
    }
    return epoch + start / rate;
  }
  const waitWhile = async (ahead) => {
    while (!silenced && context && end / rate - context.currentTime > ahead) await new Promise((wake) => setTimeout(wake, 100));
  };

  async function pull() {
    let [ending, coming] = [" · stopped", ask(0)];
    try {
      for (let index = 1; !stopped; index++) {
        const following = ask(index); // Python works on this one while we handle the one before
        following.catch(() => {});
        const chunk = await coming;
        if (!chunk) break;
        [coming, rate] = [following, chunk.rate];
        const samples = new Int16Array(bytesOf(chunk.pcm).buffer), arrived = (performance.now() - began) / 1000;
        if (samples.length) {
          parts.push(samples);
          chunks.push({ arrived, plays: schedule(samples), seconds: samples.length / rate, work: chunk.work });
          put(panel.status, report(chunks, underruns));
          put(panel.words, chunk.text);
          drawTimeline(panel.timeline, chunks);
        }
        if (chunk.ending !== null) { ending = chunk.ending; break; }
        await waitWhile(MOST_AHEAD);
      }
    } catch (problem) { view.fail(problem); }
    put(panel.status, chunks.length ? report(chunks, underruns) : "No sound was made", ending);
    if (parts.length) panel.leave(wavOf(parts, rate), "speech.wav");
    panel.ending.prepend(stop, allow);
    await waitWhile(-0.2);
    silence();
  }
  pull();
  return Object.assign(panel.element, { halt });
}
