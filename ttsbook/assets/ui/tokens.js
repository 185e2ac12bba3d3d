async function build(root, data, view) {
  const [SPAN, PICTURE] = [WIDTH - LEFT, 80], tall = clamp(170 / data.rows.length, 2, 20), height = tall * data.rows.length;
  const svg = figure(PICTURE + height + 26, "The spectrogram, and under it the codes of each frame"), readout = note();
  const [picture, grid, marker] = [s("g"), s("g"), s("g")], frames = data.values[0].length;
  const tables = { value: data.values, ...(data.chances && { probability: data.chances, entropy: data.entropies }) };

  function drawGrid() {
    const table = tables[colour.input.value], values = table.flat(), ends = [Math.min, Math.max].map((end) => values.reduce((a, b) => end(a, b)));
    const [low, high] = colour.input.value === "probability" ? [0, 1] : ends;
    const cells = Uint8Array.from(values, (value) => (255 * (value - low)) / (high - low || 1));
    put(grid, image(heat({ rows: table.length, columns: frames, cells }), LEFT, PICTURE + 4, SPAN, height, { class: "cells" }));
    put(scale, `dark ${+low.toFixed(2)}, bright ${+high.toFixed(2)}`);
  }

  function inspect() {
    const [row, at] = [+codebook.input.value, frame.chosen()];
    put(marker, line([[0, 0], [0, PICTURE + height + 4]].map(([, y]) => [LEFT + ((at + 0.5) * SPAN) / frames, y]), "#4cc9f0"),
      rect(LEFT - 4, PICTURE + 4 + row * tall, 3, tall, "#4cc9f0"));
    put(readout, `Frame ${at}, at ${((at * data.seconds) / frames).toFixed(2)} s. ${data.rows[row]}: ${data.values[row][at]}`,
      data.chances && `, drawn with probability ${data.chances[row][at].toFixed(3)} from ${data.entropies[row][at].toFixed(2)} bits of choice.`);
  }

  async function hear(count, play = true) {
    const heard = await view.latest("first", count);
    put(picture, image(heard.picture, LEFT, 0, (SPAN * heard.seconds) / data.seconds, PICTURE));
    counts.forEach((button, at) => button.setAttribute("aria-pressed", data.counts[at] === count));
    audio.src = heard.sound;
    if (play) await audio.playPart();
  }

  const moveTo = (share) => { frame.moveTo(clamp(Math.floor(share * frames), 0, frames - 1)); inspect(); };
  const audio = clip(view, "The speech", null, (now) => moveTo(now / data.seconds)), scale = h("span", { class: "note" });
  const colour = view.select("Colour by", Object.keys(tables).reverse().map((name) => [name, name]), drawGrid);
  const codebook = view.select("Row", data.rows.map((name, at) => [at, name]), inspect);
  const frame = view.slider("Frame", range(frames), 0, inspect);
  const counts = data.counts.map((count) => view.button(String(count), () => hear(count), { "aria-label": `Hear the first ${count}` }));
  svg.addEventListener("click", (event) => {
    const { x, y } = pointIn(svg, event);
    codebook.input.value = clamp(Math.floor((y - PICTURE - 4) / tall), 0, data.rows.length - 1);
    moveTo((x - LEFT) / SPAN);
  });
  put(svg, picture, grid, marker, text(LEFT - 8, PICTURE / 2, "sound", "end"), timeAxis(PICTURE + height + 20, data.seconds),
    data.rows.map((name, at) => at % Math.ceil(10 / tall) === 0 && text(LEFT - 8, PICTURE + 8 + (at + 0.5) * tall, name, "end")));
  const chips = data.layout.map(({ kind, label }) => h("span", { class: `chip ${kind}`, title: kind }, shown(label)));
  root.append(h("div", { class: "bar tight" }, "The model read:", chips), bar(colour, scale, codebook, frame), svg, readout,
    h("div", { class: "bar tight" }, audio, counts.length > 1 && ["Hear the first", counts, "codebooks"]));
  drawGrid();
  inspect();
  await hear(data.counts.at(-1), false);
}
