async function build(root, data, view) {
  const svg = figure(190, "The distribution after each filter"), status = note(), audio = clip(view, "The result", data.sound);
  const settings = () => sliders.map((slider) => slider.chosen());

  async function show() {
    const { tokens, drawn, stages } = await view.latest("filters", frame.chosen(), +draw.input.value, ...settings());
    const panel = (WIDTH - 30) / stages.length, step = (panel - 14) / tokens.length;
    const y = (chance) => 150 - 120 * Math.sqrt(chance);
    put(svg, [0.01, 0.1, 0.5, 1].map((chance) => text(24, y(chance) + 4, chance, "end")),
      text(WIDTH / 2, 184, `the ${tokens.length} likeliest tokens; grey is before that step, and ▲ is the one that was drawn`, "middle"),
      stages.map(({ name, chances, left }, at) => s("g", { transform: `translate(${30 + at * panel})` },
        text(0, 11, name, "start", { "font-weight": 600 }), text(0, 24, `${left} left`), line([[0, 150], [panel - 14, 150]], GREY),
        chances.map((chance, place) => {
          const before = stages[Math.max(at - 1, 0)].chances[place];
          return [rect(place * step, y(before), 0.9 * step, 150 - y(before), GREY),
            rect((place + 0.15) * step, y(chance), 0.6 * step, 150 - y(chance), at === stages.length - 1 ? ACCENT : COOL),
            tokens[place] === drawn && text((place + 0.45) * step, 163, "▲", "middle")];
        }))));
    const last = stages.at(-1);
    put(status, `${last.left} of ${stages[0].left} tokens can still be drawn, with ${last.bits.toFixed(2)} bits of choice.`);
  }

  const hear = view.button("Hear these settings", async () => {
    audio.src = await view.latest("hear", ...settings());
    await audio.playPart();
  });
  const sliders = data.knobs.map(({ label, stops, start }) => view.slider(label, view.live ? stops.live : stops.stored, start, show));
  const frame = view.slider("Frame", view.live ? range(data.frames) : [data.frame], data.frame, show);
  const draw = view.select("Draw", (view.live ? data.draws : data.draws.slice(0, 1)).map((name, at) => [at, name]), show);
  root.append(bar(sliders), bar(view.live ? [frame, draw] : `Frame ${data.frame}, ${data.draws[0]}`), svg, status,
    bar(hear, audio, !view.live && h("span", { class: "note" }, "This page holds the sound of each temperature alone.")));
  await show();
}
