async function build(root, data, view) {
  const svg = figure(330, "Pitch, source and output"), status = note(), SPAN = WIDTH - LEFT, playhead = line([[0, 0], [0, 160]], "#4cc9f0");
  const audio = clip(view, "The result", null, (now) => playhead.setAttribute("transform", `translate(${LEFT + (SPAN * now) / data.seconds})`));

  async function show() {
    const made = await view.latest("render", shift.chosen(), seams.input.value);
    const trace = (values, middle, colour, peak) =>
      line(values.map((value, at) => [LEFT + (SPAN * at) / (values.length - 1), middle - (28 * value) / peak]), colour, 1.2);
    const peak = (values) => Math.max(...values.map(Math.abs), 1e-6);
    put(svg, text(0, 30, "pitch"), text(0, 120, "output"), text(0, 222, "source"), text(0, 284, "output"),
      [0, data.highest].map((hertz) => text(LEFT - 4, 64 - (56 * hertz) / data.highest, `${hertz} Hz`, "end")),
      line(made.pitch.map((hertz, at) => [LEFT + (SPAN * at) / made.pitch.length, 60 - (56 * Math.min(hertz, data.highest)) / data.highest]), ACCENT),
      image(made.picture, LEFT, 72, SPAN, 88), timeAxis(174, data.seconds), playhead,
      made.seams.map((at) => line([[LEFT + (SPAN * at) / data.seconds, 64], [LEFT + (SPAN * at) / data.seconds, 72]], "currentColor")),
      s("circle", { cx: LEFT + (SPAN * data.closeUp) / data.seconds, cy: 67, r: 3.5, style: `fill:${COOL}` }),
      rect(LEFT, 186, SPAN, 126, "var(--wash)"), line([[LEFT + SPAN / 2, 186], [LEFT + SPAN / 2, 312]], GREY),
      trace(made.source, 218, ACCENT, peak(made.source)), trace(made.output, 280, COOL, peak(made.output)),
      text(LEFT + SPAN / 2, 326, `${data.milliseconds} ms around the blue dot, where two chunks meet`, "middle"));
    playhead.setAttribute("transform", `translate(${LEFT})`);
    put(status, seams.input.value === "whole" ? "Made in one piece." : `Differs from the whole by ${(100 * made.difference).toFixed(1)}%.`);
    const playing = !audio.paused;
    audio.src = made.sound;
    if (playing) await audio.playPart();
  }

  const shift = view.slider("Semitones", view.live ? range(25).map((at) => at - 12) : data.shifts, 0, show, (value) => (value > 0 ? `+${value}` : `${value}`));
  const seams = view.select("Chunks", [["whole", "one piece"], ["carried", "state carried"], ["dropped", "state dropped"]], show);
  root.append(bar(shift, seams, audio), svg, status);
  await show();
}
