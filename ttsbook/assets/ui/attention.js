async function build(root, data, view) {
  const [TOP, HEIGHT, PAST] = [data.keys.some((key) => key.label.length > 1) ? 78 : 22, 250, 150];
  const width = Math.max(WIDTH, LEFT + PAST + 20 + 9 * data.keys.length), wide = width - LEFT - PAST - 20;
  const svg = figure(TOP + HEIGHT + 36, "Attention weights", width), status = note(), playhead = s("g");
  svg.style.minWidth = width > WIDTH ? `${width}px` : "";
  let [now, weights] = [0, null];
  const stepAt = (time) => clamp(Math.floor((time / data.seconds) * data.steps), 0, data.steps - 1);
  const across = (x, y, label, anchor) => text(x, y, label, anchor);
  const upright = (x, label) => text(0, 0, shown(label).slice(0, 13), "start", { transform: `translate(${x + 4} ${TOP - 4}) rotate(-90)` });

  function drawSlow() {
    const column = wide / data.keys.length, past = width - PAST;
    put(svg,
      image(heat(weights.prompt), LEFT, TOP, wide, HEIGHT, { class: "cells" }),
      image(heat(weights.past), past, TOP, PAST, HEIGHT, { class: "cells" }),
      data.keys.map(({ label, kind }, at) => s("g", { opacity: kind === "text" ? 1 : 0.6 },
        TOP > 22 ? upright(LEFT + (at + 0.5) * column, label) : across(LEFT + (at + 0.5) * column, TOP - 6, label, "middle"))),
      ticks(data.seconds, 6).map((at) => text(LEFT - 6, TOP + 4 + (at / data.seconds) * HEIGHT, `${at} s`, "end")),
      ticks(data.seconds, 3).map((at) => text(past + (at / data.seconds) * PAST, TOP - 6, `${at} s`, "middle")),
      text(0, 0, "the moment being spoken", "middle", { transform: `translate(12 ${TOP + HEIGHT / 2}) rotate(-90)` }),
      text(LEFT + wide / 2, TOP + HEIGHT + 16, "looks at these tokens of the prompt…", "middle"),
      text(past + PAST / 2, TOP + HEIGHT + 16, "…and at its own speech", "middle"), playhead);
    put(playhead, line([[LEFT, 0], [width, 0]], "#4cc9f0"));
  }

  function drawFast() {
    const { rows, columns, cells } = weights.frames, count = data.codes, size = count * columns;
    const start = Math.min(stepAt(now), rows / count - 1) * size, [tall, broad] = [(HEIGHT + TOP - 22) / count, 520 / columns];
    const slot = (at) => (at === 0 ? "state" : at === 1 ? "main" : `c${at - 2 + data.firstCode}`);
    put(svg, image(heat({ rows: count, columns, cells: bytesOf(cells).slice(start, start + size) }), LEFT, 22, 520, tall * count, { class: "cells" }),
      range(columns).map((at) => text(LEFT + (at + 0.5) * broad, 16, slot(at), "middle")),
      range(count).map((at) => text(LEFT - 6, 26 + (at + 0.5) * tall, `code ${at + data.firstCode}`, "end")),
      text(LEFT + 260, TOP + HEIGHT + 16, `what each code of the frame at ${now.toFixed(2)} s looked at`, "middle"));
  }

  function follow(time) {
    now = time;
    if (weights?.frames) drawFast();
    playhead.setAttribute("transform", `translate(0 ${TOP + Math.min(now / data.seconds, 1) * HEIGHT})`);
    words.forEach((button, at) => button.setAttribute("aria-pressed", now >= data.words[at].start && now < data.words[at].end));
  }

  async function show() {
    const [kind, chosen] = [which.input.value, [+layer.input.value, +head.input.value]];
    weights = await view.latest("weights", kind, ...chosen);
    const rank = data.ranking.findIndex(([l, h]) => l === chosen[0] && h === chosen[1]);
    if (kind === "slow") drawSlow();
    put(status, kind === "slow" ? `Follows the text with a score of ${data.ranking[rank][2].toFixed(2)}: number ${rank + 1} of ${data.ranking.length}. ` : "",
      "Brighter is more attention (square-root scale).", data.full && " The recording reached its limit, and stops early.");
    best.forEach((button, at) => button.setAttribute("aria-pressed", kind === "slow" && at === rank));
    follow(now);
  }

  function choose(kind, ...chosen) {
    which.input.value = kind;
    [layer, head].forEach((control, at) => {
      control.offer(range(data.sizes[kind][at]).map((number) => [number, String(number)]));
      control.input.value = chosen[at];
    });
    return show();
  }

  const which = view.select("Transformer", Object.keys(data.sizes).map((kind) => [kind, kind]),
    (kind) => choose(kind, ...(kind === "slow" ? data.ranking[0] : [0, 0])));
  const [layer, head] = [view.select("Layer", [], show), view.select("Head", [], show)];
  const best = data.ranking.slice(0, 5).map(([l, h, score]) =>
    view.button(`${l}·${h}  ${score.toFixed(2)}`, () => choose("slow", l, h), { "aria-label": `Layer ${l}, head ${h}, score ${score.toFixed(2)}` }));
  const audio = clip(view, "The speech", data.sound, follow);
  const words = data.words.map(({ word, start, end }) => view.button(word, () => audio.playPart(start, end)));
  svg.addEventListener("click", (event) => {
    if (!weights?.frames) audio.currentTime = clamp((pointIn(svg, event).y - TOP) / HEIGHT, 0, 1) * data.seconds;
  });
  root.append(bar(which, layer, head), h("div", { class: "bar tight" }, "Best at following the text:", best),
    h("div", { class: "scroll" }, svg), h("div", { class: "bar tight" }, audio, words), status);
  await choose("slow", ...data.ranking[0]);
}
