// What every view shares. A view's own file follows this one, and defines `build(root, data, view)`.

const [ACCENT, COOL, GREY] = ["var(--accent)", "var(--cool)", "var(--line)"];
const [WIDTH, LEFT] = [780, 64];

// Children become text nodes, never markup, so nothing that a user typed can run.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(3).filter((child) => child != null && child !== false));
  return element;
}
const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const s = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const put = (element, ...children) => { element.replaceChildren(); fill(element, {}, children); };

const range = (count) => Array.from({ length: count }, (_, index) => index);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
const shown = (token) => token.replaceAll("\n", "↵");
const bar = (...children) => h("div", { class: "bar" }, children);
const note = (...children) => h("div", { class: "note", role: "status" }, children);
const figure = (height, label, width = WIDTH) =>
  s("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
const text = (x, y, words, anchor = "start", more = {}) => s("text", { x, y, "text-anchor": anchor, ...more }, String(words));
const rect = (x, y, width, height, colour, more = {}) => s("rect", { x, y, width, height, style: `fill:${colour}`, ...more });
const line = (points, colour, width = 1.5, more = {}) =>
  s("polyline", { points: points.flat().join(" "), style: `fill:none;stroke:${colour};stroke-width:${width}`, ...more });
const image = (href, x, y, width, height, more = {}) => s("image", { href, x, y, width, height, preserveAspectRatio: "none", ...more });
const legend = (x, y, entries, gap = 130) =>
  entries.map(([words, colour], at) => [rect(x + at * gap, y - 9, 10, 10, colour), text(x + at * gap + 14, y, words)]);

function ticks(most, about = 8) {
  const rough = Math.max(most, 1e-3) / about, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return range(Math.floor(most / step + 1e-9) + 1).map((index) => +(index * step).toPrecision(6));
}

const timeAxis = (y, seconds, left = LEFT, width = WIDTH - LEFT, unit = "s") =>
  ticks(seconds).map((at) => text(left + (at / seconds) * width, y, `${at} ${unit}`, at > 0.97 * seconds ? "end" : "middle"));

// A table of bytes as a picture, from black through purple to yellow.
function heat({ rows, columns, cells }, palette = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]]) {
  const canvas = h("canvas", { width: columns, height: rows }), pixels = new ImageData(columns, rows);
  (typeof cells === "string" ? bytesOf(cells) : cells).forEach((value, at) => {
    const place = (value / 255) * (palette.length - 1), low = Math.min(Math.floor(place), palette.length - 2);
    const mixed = palette[low].map((part, channel) => part + (palette[low + 1][channel] - part) * (place - low));
    pixels.data.set([...mixed, 255].slice(0, 4), 4 * at);
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas.toDataURL();
}

// Controls, each inside its label. A failure in any handler is shown in the view.
function makeView(root, call, live) {
  const error = h("div", { class: "error", role: "alert" }), turns = {};
  const fail = (problem) => { error.textContent = problem.message ?? String(problem); };
  const guard = (handler) => async (...args) => {
    error.textContent = "";
    try { await handler(...args); } catch (problem) { fail(problem); }
  };
  const view = {
    call, live, guard, error, fail, cleanups: [],
    // Of several questions on one topic, only the last one's answer is wanted.
    async latest(name, ...args) {
      const turn = (turns[name] = (turns[name] ?? 0) + 1), answer = await call(name, ...args);
      return turn === turns[name] ? answer : new Promise(() => {});
    },
    button: (words, onclick, more = {}) => h("button", { type: "button", onclick: guard(onclick), ...more }, words),
    select(words, options, onchange) {
      const input = h("select", { "aria-label": words, onchange: guard(() => onchange(input.value)) });
      const label = Object.assign(h("label", {}, words, input), { input });
      label.offer = (choices) => put(input, choices.map(([value, name]) => h("option", { value }, name)));
      label.offer(options);
      return label;
    },
    slider(words, stops, start, onchange, format = String) {
      const output = h("output"), input = h("input", { type: "range", min: 0, max: stops.length - 1, "aria-label": words });
      const label = Object.assign(h("label", {}, words, input, output), { input, chosen: () => stops[input.value] });
      label.moveTo = (index) => {
        input.value = index;
        input.setAttribute("aria-valuetext", (output.textContent = format(label.chosen())));
      };
      input.addEventListener("input", guard(() => { label.moveTo(input.value); return onchange(label.chosen()); }));
      label.moveTo(Math.max(stops.indexOf(start), 0));
      return label;
    },
    // One sound at a time on a page.
    hushOthers: (source) => document.dispatchEvent(new CustomEvent("ttsbook-hush", { detail: source })),
    onHush(source, hush) {
      const listener = (event) => event.detail !== source && hush();
      document.addEventListener("ttsbook-hush", listener);
      view.cleanups.push(() => { document.removeEventListener("ttsbook-hush", listener); hush(); });
    },
  };
  root.classList.add("ttsbook");
  // A notebook would take the arrow keys, and any letter, for its own shortcuts.
  root.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey || event.key === "Escape" || event.key === "Tab")) event.stopPropagation();
  });
  return view;
}

// A player that tells `ontime` where it is, many times a second, and can play just a part.
function clip(view, label, source, ontime = () => {}) {
  const audio = h("audio", { controls: true, src: source, "aria-label": label });
  let until = Infinity;
  const tick = () => {
    if (audio.currentTime >= until) audio.pause();
    ontime(audio.currentTime);
    if (!audio.paused) requestAnimationFrame(tick);
  };
  audio.addEventListener("play", () => { view.hushOthers(audio); tick(); });
  audio.addEventListener("pause", () => { until = Infinity; });
  audio.addEventListener("seeked", () => ontime(audio.currentTime));
  view.onHush(audio, () => audio.pause());
  audio.playPart = (start = 0, end = Infinity) => {
    [audio.currentTime, until] = [start, end];
    return audio.play().catch((problem) => { if (problem.name !== "AbortError") throw problem; });
  };
  return audio;
}

// Where in a figure a click landed, in the figure's own units.
function pointIn(svg, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
}

function mount(element, data, call, live) {
  const root = h("div", { role: "group", "aria-label": data.title }), view = makeView(root, call, live);
  put(element, h("style", {}, STYLE), root);
  const built = view.guard(() => build(root, data, view))();
  root.append(view.error);
  built.then(() => root.append(view.error));
  return () => view.cleanups.forEach((cleanup) => cleanup());
}

// With a kernel, a question goes to Python.
function render({ model, el }) {
  const waiting = new Map();
  const listener = ({ id, answer, error }) => {
    waiting.get(id)?.[error ? 1 : 0](error ? new Error(error) : answer);
    waiting.delete(id);
  };
  const call = (name, ...args) => new Promise((...settle) => {
    const id = Math.random().toString(36);
    waiting.set(id, settle);
    model.send({ id, name, args });
  });
  model.on("msg:custom", listener);
  const cleanup = mount(el, model.get("_data"), call, true);
  return () => { cleanup(); model.off("msg:custom", listener); };
}

// Without one, it is looked up among the answers that were stored with the page.
async function showStored(kind) {
  for (const element of document.querySelectorAll(`[data-ttsbook="${kind}"]`)) {
    if (element.claimed) continue;
    element.claimed = true;
    const stream = new Blob([bytesOf(element.dataset.pack)]).stream().pipeThrough(new DecompressionStream("gzip"));
    const { data, answers } = await new Response(stream).json();
    const stored = new Map(answers.map(([question, answer]) => [JSON.stringify(question), answer]));
    mount(element, data, async (...question) => {
      if (stored.has(JSON.stringify(question))) return stored.get(JSON.stringify(question));
      throw new Error("This page does not hold that one. Run the notebook to try it.");
    }, false);
  }
}
